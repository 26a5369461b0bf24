"""Varied dead letters, as PostHog, Spring, Kafka Connect and Lago write them."""

import json
import random
import time
from collections.abc import Callable, Iterator
from functools import cache

from . import events
from .harness import Headers, Message

FRAMES = 80
TENANTS = 5000


def word(rng: random.Random) -> str:
    """One of some 50,000."""
    return "".join(rng.choices(events.SYLLABLES, k=rng.randint(2, 4)))


def host(rng: random.Random) -> str:
    return f"{rng.choice(['db', 'cache', 'ledger'])}-{rng.randrange(40)}.{rng.choice(['eu', 'us'])}.internal"


# Each fault's share of the parks, its Java class, and its message. Nearly every message differs from all others, by
# ids and numbers, and two in five by a word too.
FAULTS: list[tuple[int, str, Callable[[random.Random], str]]] = [
    (20, "java.net.SocketTimeoutException", lambda r: f"Command timed out after {r.randint(900, 9000)}ms on {host(r)}"),
    (10, "java.net.ConnectException", lambda r: f"connect ECONNREFUSED 10.{r.randrange(9)}.{r.randrange(250)}.7:6379"),
    (15, "com.shop.MissingOrderException", lambda r: f"Order {events.uuid(r)} was not found for customer {word(r)}"),
    (10, "java.lang.NullPointerException", lambda r: f"Cannot read properties of undefined (reading '{word(r)}')"),
    (
        10,
        "com.shop.GatewayException",
        lambda r: (
            f"POST https://{word(r)}.example/hooks/{r.getrandbits(40):x} failed with status {r.choice([429, 503])}"
        ),
    ),
    (
        10,
        "org.postgresql.util.PSQLException",
        lambda r: (
            'ERROR: duplicate key value violates unique constraint "orders_pkey"\n'
            f"  Detail: Key (id)=({r.getrandbits(40)}) already exists."
        ),
    ),
    (10, "java.lang.IllegalStateException", lambda r: f"Could not run function {events.uuid(r)}: out of memory"),
    (10, "java.lang.IllegalArgumentException", lambda r: f"No plan for {word(r)}@{word(r)}.example in {word(r)}"),
    (5, "com.fasterxml.jackson.core.JsonParseException", lambda r: f"Unexpected end of input at {r.randrange(5000)}"),
]
WEIGHTS = [share for share, _, _ in FAULTS]


def fault(rng: random.Random) -> tuple[str, str]:
    [(_, name, message)] = rng.choices(FAULTS, WEIGHTS)
    return name, message(rng)


@cache
def stacks() -> list[str]:
    """Half of a trace, in 500 forms."""
    rng = random.Random(6)

    def frame() -> str:
        package = rng.choice(["org.springframework.kafka.listener", "com.shop.orders", "org.hibernate.engine"])
        name = word(rng).title() + rng.choice(["Service", "Adapter", "Container"])
        return f"\n\tat {package}.{name}.{word(rng)}({name}.java:{rng.randrange(3000)})"

    frames = [frame() for _ in range(400)]
    shared = "".join(frames[: FRAMES // 4])
    return ["".join(rng.sample(frames, FRAMES // 4)) + shared for _ in range(500)]


def trace(rng: random.Random, wrapper: str, cause: str) -> str:
    return f"{wrapper}{rng.choice(stacks())}\nCaused by: {cause}{rng.choice(stacks())}\n\t... 12 more\n"


def order(rng: random.Random) -> str:
    items = [{"sku": word(rng), "cents": rng.randrange(10**5)} for _ in range(rng.randint(1, 12))]
    return json.dumps({"id": events.uuid(rng), "shop": rng.randrange(TENANTS), "note": word(rng), "items": items})


def posthog(count: int) -> Iterator[Message]:
    """One in a thousand is from `events.RARE_TEAM`."""
    rng = random.Random(7)
    for number in range(count):
        partition, key, body, [_, (_, team)] = events.event(rng, number, rng.randrange(events.PARTITIONS), "header")
        own = {
            "step": rng.choice(["process", "inputs", "filter"]),
            "reason": fault(rng)[1],
            "timestamp": time.strftime("%FT%T.000Z", time.gmtime()),
            "hog_function_ids": events.uuid(random.Random(team)),
            "kinds": "hog_function",
            "team_id": team,
            "topic": "clickhouse_events_json",
            "partition": str(partition),
            "offset": str(number),
        }
        yield partition, key, body, [("team_id", team), *((f"dlq_{name}", value) for name, value in own.items())]


def spring(count: int, origin: str) -> Iterator[Message]:
    rng = random.Random(8)
    wrapper = "org.springframework.kafka.listener.ListenerExecutionFailedException"
    for number in range(count):
        (name, message), partition = fault(rng), rng.randrange(events.PARTITIONS)
        outer = f"Listener method 'public void com.shop.Orders.on(com.shop.Order)' threw exception; {message}"
        own: Headers = [
            ("exception-fqcn", wrapper),
            ("exception-cause-fqcn", name),
            ("exception-message", outer),
            ("exception-stacktrace", trace(rng, f"{wrapper}: {outer}", f"{name}: {message}")),
            ("original-topic", origin),
            ("original-partition", partition.to_bytes(4, "big")),
            ("original-offset", number.to_bytes(8, "big")),
            ("original-timestamp", int(time.time() * 1000).to_bytes(8, "big")),
            ("original-timestamp-type", "CreateTime"),
            ("original-consumer-group", f"{origin}-group"),
        ]
        yield partition, events.uuid(rng), order(rng), [(f"kafka_dlt-{name}", value) for name, value in own]


def connect(count: int, origin: str) -> Iterator[Message]:
    rng = random.Random(9)
    wrapper = "org.apache.kafka.connect.errors.ConnectException"
    for number in range(count):
        (name, message), partition = fault(rng), rng.randrange(events.PARTITIONS)
        own = {
            "topic": origin,
            "partition": str(partition),
            "offset": str(number),
            "connector.name": "warehouse",
            "task.id": str(partition % 4),
            "stage": rng.choice(["TASK_PUT", "TRANSFORMATION"]),
            "class.name": "org.apache.kafka.connect.sink.SinkTask",
            "exception.class.name": wrapper,
            "exception.message": "Could not write the record",
            "exception.stacktrace": trace(rng, f"{wrapper}: Could not write the record", f"{name}: {message}"),
        }
        headers: Headers = [(f"__connect.errors.{name}", value) for name, value in own.items()]
        yield partition, events.uuid(rng), order(rng), headers


def lago(count: int) -> Iterator[Message]:
    rng = random.Random(10)
    for number in range(count):
        event = {
            "organization_id": events.uuid(random.Random(rng.randrange(TENANTS))),
            "external_subscription_id": f"sub_{rng.getrandbits(48):x}",
            "transaction_id": events.uuid(rng),
            "code": rng.choice(["api_calls", "storage", "seats"]),
            "properties": {word(rng): word(rng) for _ in range(rng.randint(1, 8))},
            "precise_total_amount_cents": "0.0",
            "timestamp": 1772700000 + number,
            "ingested_at": "2026-03-05T08:40:00",
        }
        park = {
            "event": event,
            "initial_error_message": fault(rng)[1],
            "error_message": "Error enriching event",
            "error_code": rng.choice(["fetch_billable_metric", "fetch_subscription"]),
            "failed_at": time.strftime("%FT%TZ", time.gmtime()),
        }
        yield rng.randrange(events.PARTITIONS), None, json.dumps(park, separators=(",", ":")), []
