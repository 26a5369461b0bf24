"""A cluster with no profile"""

import json
import os
import random
import time

from confluent_kafka import Consumer, Producer, TopicPartition

from ..harness import Bench, Headers
from ..measure import Figure, cpu_seconds, memory_mb, side_by_side, timed
from ..terminal import Dashboard

TOPICS = 2000
PARKS = 20
RECORDS = 30
SETTLES_IN = 20
WATCHED = 60
# One name in five has no word for failure, so that only its headers give it away.
NAMES = ("{}-dlt", "{}.DLT", "dlq.{}", "{}-errors", "{}-sidelined")
STACK = "".join(f"\n\tat com.example.layer{frame}.Service.call(Service.java:{frame})" for frame in range(40))


def park_headers(origin: str, offset: int, conventions: int) -> Headers:
    error = random.choice(("Connection to db-{}:5432 refused", "No price for SKU {}")).format(random.randrange(999))
    if conventions % 2:
        named = {"topic": origin, "partition": "0", "offset": str(offset), "message": error, "stacktrace": STACK}
        return [(f"__streams.errors.{key}", value) for key, value in {**named, "exception": "Failure"}.items()]
    return [
        ("kafka_dlt-original-topic", origin),
        ("kafka_dlt-original-partition", bytes(4)),
        ("kafka_dlt-original-offset", offset.to_bytes(8, "big")),
        ("kafka_dlt-original-consumer-group", f"{origin}-group"),
        ("kafka_dlt-exception-message", error),
        ("kafka_dlt-exception-stacktrace", error + STACK),
    ]


def fill(bench: Bench, topics: int) -> int:
    """A tenth of the topics are dead letters, each with an origin and a group. Gives how many those are."""
    inputs = [f"bench-service{n}" for n in range(topics - topics // 10)]
    dead = {NAMES[n % len(NAMES)].format(inputs[n]): inputs[n] for n in range(topics // 10)}
    new = bench.shared_topics([*inputs, *dead])
    producer = Producer({"bootstrap.servers": bench.brokers, "linger.ms": 50})
    for number, topic in enumerate(new):
        for offset in range(PARKS if topic in dead else RECORDS):
            headers = park_headers(dead[topic], offset, number) if topic in dead else []
            producer.produce(topic, json.dumps({"id": offset, "note": os.urandom(200).hex()}), headers=headers)
        producer.poll(0)
    if producer.flush(600):
        raise TimeoutError("could not fill the topics")
    for origin in set(dead.values()) & set(new):
        consumer = Consumer({"bootstrap.servers": bench.brokers, "group.id": f"{origin}-group"})
        consumer.commit(offsets=[TopicPartition(origin, 0, RECORDS)], asynchronous=False)
        consumer.close()
    return len(dead)


def run(bench: Bench) -> None:
    topics = bench.size(TOPICS)
    dead = fill(bench, topics)
    command = bench.parkwatch("[discovery]\nonly = ['*bench-service*']\n")
    found = json.loads(timed([*command, "pipelines", "--json"]).stdout)["pipelines"]
    assert [(row["parks"], row["ready"]) for row in found] == [(PARKS, True)] * dead
    title = f"`pipelines`, with {dead} dead-letter topics among {topics:,}"
    bench.row(*side_by_side(bench.runs, {title: lambda: timed([*command, "pipelines"])}).popitem())

    firsts, alls, loads, threads, peaks = [], [], [], [], []
    for _ in range(bench.runs):
        start = time.monotonic()
        with Dashboard(command, 120, 40) as dashboard:
            dashboard.press("", "quit")
            dashboard.press("7", "bench-service")
            firsts.append(time.monotonic() - start)
            while not dashboard.shows(f"{dead * PARKS:,}", 0.1):
                assert time.monotonic() < start + 120, "not all were found"
            alls.append(time.monotonic() - start)
            dashboard.watch(SETTLES_IN)
            before, most = cpu_seconds(dashboard.pid), 0
            for _ in range(WATCHED):
                dashboard.watch(1)
                most = max(most, len(os.listdir(f"/proc/{dashboard.pid}/task")))
            loads.append((cpu_seconds(dashboard.pid) - before) / WATCHED * 100)
            threads.append(most)
            peaks.append(memory_mb(dashboard.pid, "VmHWM"))
    for measure, figure, target in (
        ("The dashboard's first rows", Figure(firsts, " s"), 2),
        ("All found, and their parks counted", Figure(alls, " s"), 10),
        ("Then its most threads", Figure(threads), 60),
        ("Its peak memory", Figure(peaks, " MB"), 100),
        ("Its CPU, as a share of a core", Figure(loads, "%"), 3),
    ):
        bench.row(measure, figure, f"at most {target}{figure.unit}", figure.median <= target)
