"""Reads records with Confluent's deserializers, and prints what each holds on a line.

Usage: deserializers.py REGISTRY FOLDER RECORDS. FOLDER has the Protobuf files that serializers.py compiled. RECORDS is a
JSON list, each with its `kind`, its `value` in base64, and its `headers` as pairs of a name and base64.
"""

import base64
import importlib
import json
import sys
from typing import Any

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

url, folder, records = sys.argv[1:]
sys.path.append(folder)
registry = SchemaRegistryClient.new_client({"url": url})
types = importlib.import_module("payment_pb2")
json_format = importlib.import_module("google.protobuf.json_format")
by_topic = {"subject.name.strategy.type": "TOPIC"}
readers: dict[str, Any] = {
    "avro": AvroDeserializer(registry, conf=by_topic),
    "json": JSONDeserializer(None, schema_registry_client=registry, conf=by_topic),
    "payment": ProtobufDeserializer(types.Payment),
    "line": ProtobufDeserializer(types.Refund.Line),
}

for record in json.loads(records):
    headers: list[Any] = [(name, base64.b64decode(data)) for name, data in record["headers"]]
    context = SerializationContext("edited", MessageField.VALUE, headers)
    read = readers[record["kind"]](base64.b64decode(record["value"]), context)
    if not isinstance(read, dict):
        read = json_format.MessageToDict(read, preserving_proto_field_name=True)
    print(json.dumps(read, default=str))
