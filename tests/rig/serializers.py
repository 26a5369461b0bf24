"""Writes records with Confluent's serializers, and prints them as JSON with what a registry would answer for them.

Usage: serializers.py REGISTRY FOLDER TOPIC. REGISTRY is a URL, or mock:// for the library's own registry in memory.
FOLDER gets the compiled Protobuf files, with a descriptor set in payment.desc. TOPIC is what the envelopes name.
"""

import base64
import datetime
import decimal
import importlib
import json
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any
from urllib.parse import quote

from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

CASES = Path(__file__).resolve().parent.parent / "cases" / "schemas"
IN_HEADER = {"schema.id.serializer": header_schema_id_serializer}
PLACED = datetime.datetime(2026, 3, 5, 8, 40, 0, 123000, tzinfo=datetime.UTC)
INVOICE = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "Invoice", "type": "object"}

url, folder, origin = sys.argv[1:]
registry = SchemaRegistryClient.new_client({"url": url})
records: dict[str, list[dict[str, object]]] = {}


def encoded(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def write(name: str, serializer: Any, value: object, keys: Any = None, key: object = None) -> None:
    headers: list[Any] = []
    key_bytes = keys(key, SerializationContext(name, MessageField.KEY, headers)) if keys else None
    value_bytes = serializer(value, SerializationContext(name, MessageField.VALUE, headers))
    named = [[header, encoded(data)] for header, data in headers]
    records.setdefault(name, []).append({"key": encoded(key_bytes), "value": encoded(value_bytes), "headers": named})


def avro(file: str, settings: dict[str, Any] | None = None) -> Any:
    return AvroSerializer(registry, (CASES / file).read_text(), conf=settings)


def write_orders(name: str, settings: dict[str, Any] | None = None) -> None:
    values, keys = avro("order.avsc", settings), avro("order-key.avsc", settings)
    for n in range(6):
        order = {
            "id": 1669859068457630240 + n,
            "account": ["acme", "globex", "initech"][n % 3],
            "note": None if n % 2 else "rush",
            "total": decimal.Decimal("-12345678901234567890.10"),
            "placed": PLACED,
            "due": datetime.date(1969, 12, 31),
            "cutoff": datetime.time(17, 30, 0, 250),
            "ref": uuid.UUID(int=7),
            "state": "PAID",
            "items": [{"sku": "a", "weight": 1.5}, {"sku": "b", "weight": float("nan")}],
            "gift": {"sku": "g", "weight": 0.1},
            "tags": {"z": True, "a": False},
            "blob": b"\xff\x00",
        }
        write(name, values, order, keys, {"shop": "north", "n": n})


def write_payments() -> None:
    common_protos = Path(importlib.import_module("google.type").__path__[0]).parent.parent
    outputs = [f"--python_out={folder}", f"--descriptor_set_out={folder}/payment.desc", "--include_imports"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{CASES}", f"-I{common_protos}"]
    subprocess.run([*protoc, *outputs, "party.proto", "payment.proto"], check=True)
    sys.path.append(folder)
    types = importlib.import_module("payment_pb2")
    full = types.Payment(id=2**64 - 1, account="acme", state="PAID", retry_count=-3, note="", steps=[-1, 2**62])
    full.MergeFrom(types.Payment(payer={"name": "Ann"}, labels={7: "x"}, voucher=b"\xff\x00", fee={"value": 0}))
    full.MergeFrom(types.Payment(amount={"currency_code": "EUR", "units": 12}))
    full.at.FromDatetime(PLACED)
    full.took.FromMilliseconds(-1500)
    full.extra.update({"list": [1.5, None, "s", {"deep": True}]})
    full.detail.Pack(full.payer)
    for suffix, settings in [("", {}), ("-in-header", IN_HEADER)]:
        payments = ProtobufSerializer(types.Payment, registry, settings)
        write(f"payments{suffix}", payments, full)
        write(f"payments{suffix}", payments, types.Payment())
        write(
            f"payments{suffix}", ProtobufSerializer(types.Refund.Line, registry, settings), types.Refund.Line(sku="a")
        )


def write_deliveries() -> None:
    registry.register_schema("shop/address", Schema((CASES / "address.avsc").read_text(), "AVRO"))
    schema = Schema((CASES / "delivery.avsc").read_text(), "AVRO", [SchemaReference("shop.Address", "shop/address", 1)])
    write("deliveries", AvroSerializer(registry, schema), {"to": {"city": "Köln"}})


def replies() -> dict[str, object]:
    """By path."""
    found: dict[str, object] = {"/subjects": registry.get_subjects()}
    for subject in registry.get_subjects():
        for version in registry.get_versions(subject):
            one = registry.get_version(subject, version)
            paths = [f"/schemas/ids/{one.schema_id}", f"/schemas/guids/{one.guid}"]
            paths.append(f"/subjects/{quote(subject, safe='')}/versions/{version}")
            found |= dict.fromkeys(paths, one.schema.to_dict())
    return found


write_orders("orders")
write("invoices", JSONSerializer(json.dumps(INVOICE), registry), {"account": "acme", "id": 1669859068457630240})
is_mock = url.startswith("mock://")
if is_mock:
    write_orders("orders-in-header", IN_HEADER)
    write_payments()
    write_deliveries()
    envelope = {"error": "no stock", "topic": origin, "original": b"\x00\xff raw", "summary": {"n": 1}}
    write("envelopes", avro("envelope.avsc"), envelope)
json.dump({"records": records, "replies": replies() if is_mock else {}}, sys.stdout)
