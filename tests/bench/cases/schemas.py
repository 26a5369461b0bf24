"""Avro and Protobuf filtered on one field, against Confluent's Python deserializers"""

import datetime
import decimal
import importlib
import json
import random
import subprocess
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from ..harness import Bench, Message
from ..measure import Usage, side_by_side, timed

BENCH = Path(__file__).resolve().parent.parent
SCHEMAS = BENCH.parent / "cases" / "schemas"
PARTITIONS = 4
# One record in a thousand has this account.
RARE = "account-0"
START = datetime.datetime(2026, 3, 5, tzinfo=datetime.UTC)


def order(n: int, draw: random.Random) -> dict[str, object]:
    items = [{"sku": f"SKU-{draw.randrange(9999)}", "weight": draw.random()} for _ in range(draw.randint(1, 5))]
    return {
        "id": draw.getrandbits(62),
        "account": f"account-{n % 1000}",
        "note": draw.choice([None, "leave it with a neighbour"]),
        "total": decimal.Decimal(draw.randrange(100_000)).scaleb(-2),
        "placed": START + datetime.timedelta(seconds=n),
        "due": START.date(),
        "cutoff": datetime.time(17, 30),
        "ref": uuid.UUID(int=draw.getrandbits(128)),
        "state": draw.choice(["NEW", "PAID"]),
        "items": items,
        "gift": None,
        "tags": {"express": n % 2 == 0},
        "blob": draw.randbytes(16),
    }


def payment(payment_type: Any, n: int, draw: random.Random) -> object:
    return payment_type(
        id=draw.getrandbits(62),
        account=f"account-{n % 1000}",
        state=draw.choice(["NEW", "PAID"]),
        retry_count=draw.randrange(3),
        payer={"name": f"Customer {draw.randrange(99_999)}"},
        steps=[draw.randrange(-500, 500) for _ in range(draw.randint(1, 5))],
        labels={1: "web", 2: f"campaign-{draw.randrange(99)}"},
        card=str(uuid.UUID(int=draw.getrandbits(128))),
        at={"seconds": int(START.timestamp()) + n},
        amount={"currency_code": "EUR", "units": draw.randrange(1000)},
    )


def compiled_payment(folder: Path) -> Any:
    common_protos = Path(importlib.import_module("google.type").__path__[0]).parent.parent
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{SCHEMAS}", f"-I{common_protos}"]
    subprocess.run([*protoc, f"--python_out={folder}", "party.proto", "payment.proto"], check=True)
    sys.path.append(str(folder))
    return importlib.import_module("payment_pb2").Payment


def messages(count: int, name: str, serializer: Any, make: Callable[[int, random.Random], object]) -> Iterator[Message]:
    draw, context = random.Random(16), SerializationContext(name, MessageField.VALUE)
    return ((n % PARTITIONS, None, serializer(make(n, draw), context), []) for n in range(count))


@contextmanager
def served(registry: Any) -> Iterator[str]:
    """Serves the library's own registry, which is in memory, over HTTP."""

    class Schemas(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            _, kind, name, *_, last = urlsplit(self.path).path.split("/")
            schema = (
                registry.get_schema(int(last)) if kind == "schemas" else registry.get_version(name, int(last)).schema
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(schema.to_dict()).encode())

        def log_message(self, *_: Any) -> None:
            pass

    with HTTPServer(("127.0.0.1", 0), Schemas) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def run(bench: Bench) -> None:
    count, registry = bench.size(500_000), SchemaRegistryClient.new_client({"url": "mock://"})
    payment_type = compiled_payment(bench.folder)
    kinds: list[tuple[str, Any, Callable[[int, random.Random], object], list[str]]] = [
        ("Avro", AvroSerializer(registry, (SCHEMAS / "order.avsc").read_text()), order, []),
        ("Protobuf", ProtobufSerializer(payment_type, registry), partial(payment, payment_type), [str(bench.folder)]),
    ]

    def filtering(command: list[str]) -> Usage:
        usage = timed(command)
        assert len(usage.stdout.splitlines()) == len(range(0, count, 1000))
        return usage

    with served(registry) as url:
        for name, serializer, make, compiled in kinds:
            topic = bench.topic(name.lower(), PARTITIONS)
            bench.produce(topic, messages(count, name, serializer, make))
            tail = ["tail", topic, "--from", "start", "--json", "--filter", f".account = {RARE}"]
            parkwatch = [bench.binary, "-b", bench.brokers, "--registry", url, "--budget", "off", *tail]
            python = [sys.executable, str(BENCH / "deserialize.py"), bench.brokers, url, topic, str(count), RARE]
            contenders = {"parkwatch": partial(filtering, parkwatch), "Python": partial(filtering, python + compiled)}
            ours, theirs = side_by_side(bench.runs, contenders).values()
            cpu = ours.cpu.median / theirs.cpu.median
            bench.row(f"parkwatch, on {count:,} {name} records", ours)
            bench.row(f"Confluent's {name} deserializer", theirs)
            bench.row("The one against the other", f"CPU {cpu:.3f}×", "CPU 0.2× at most", cpu <= 0.2)
