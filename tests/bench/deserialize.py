"""Filters a topic on one field with Confluent's deserializers, and prints the offset of each match.

Usage: deserialize.py BROKERS REGISTRY TOPIC RECORDS ACCOUNT [FOLDER]. With the folder of payment_pb2, it reads Protobuf.
"""

import importlib
import operator
import sys
from collections.abc import Callable
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

brokers, url, topic, records, account, *folder = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
settings = {"subject.name.strategy.type": "TOPIC"}
deserialize: Any
account_of: Callable[[Any], Any]
if folder:
    sys.path += folder
    deserialize = ProtobufDeserializer(importlib.import_module("payment_pb2").Payment, settings, registry)
    account_of = operator.attrgetter("account")
else:
    deserialize, account_of = AvroDeserializer(registry, conf=settings), operator.itemgetter("account")

consumer = Consumer({"bootstrap.servers": brokers, "group.id": "bench-unused", "enable.auto.commit": False})
partitions = consumer.list_topics(topic, timeout=30).topics[topic].partitions
consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in partitions])
context, left = SerializationContext(topic, MessageField.VALUE), int(records)
while left:
    for message in consumer.consume(min(left, 1000), 1):
        left -= 1
        if account_of(deserialize(message.value(), context)) == account:
            print(message.offset())
consumer.close()
