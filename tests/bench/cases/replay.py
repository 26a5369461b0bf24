"""A replay with no rate cap, against a kcat pipe"""

import json
import multiprocessing
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from confluent_kafka import Consumer, Producer

from .. import events
from ..harness import Bench, Message
from ..measure import Figure, Usage, side_by_side, timed

PARTITIONS = events.PARTITIONS


def lago_events(count: int) -> Iterator[tuple[str, str]]:
    """Keys and raw events. With a number for its timestamp, an event can stand for its own enriched record."""
    rng = random.Random(5)
    for number in range(count):
        organization, subscription = f"org-{rng.randrange(50)}", f"sub-{rng.randrange(5000)}"
        event = {
            "organization_id": organization,
            "external_subscription_id": subscription,
            "transaction_id": events.uuid(rng),
            "code": "api_calls",
            "properties": {
                "region": rng.choice(["eu", "us"]),
                "request": events.uuid(rng),
                "bytes": rng.randrange(10**6),
            },
            "precise_total_amount_cents": "0.0",
            "timestamp": 1772700000 + number,
            "source_metadata": None,
            "ingested_at": "2026-03-05T08:40:00",
        }
        yield f"{organization}-{subscription}", json.dumps(event, separators=(",", ":"))


def parks(count: int) -> Iterator[Message]:
    failure = f'"error_code":"fetch_billable_metric","failed_at":"{time.strftime("%FT%TZ", time.gmtime())}"'
    for number, (_, event) in enumerate(lago_events(count)):
        yield number % PARTITIONS, None, f'{{"event":{event},"initial_error_message":"timeout",{failure}}}', []


def process(brokers: str, raw: str, enriched: str) -> None:
    """The least that a processor can do: write each event's output, and only then commit."""
    settings = {"group.id": raw, "enable.auto.commit": False, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 5}
    consumer, producer = Consumer({"bootstrap.servers": brokers, **settings}), Producer({"bootstrap.servers": brokers})
    consumer.subscribe([raw])
    while True:
        if batch := consumer.consume(10_000, 0.01):
            for record in batch:
                producer.produce(enriched, record.value())
            producer.flush()
            consumer.commit(asynchronous=False)


@contextmanager
def pipeline(bench: Bench) -> Iterator[tuple[str, str]]:
    """A raw and an enriched topic, with a processor between them that has shown that it runs."""
    raw, enriched = bench.topic("raw", PARTITIONS), bench.topic("enriched", PARTITIONS)
    bench.commit_ends(raw, raw)
    processor = multiprocessing.get_context("spawn").Process(target=process, args=(bench.brokers, raw, enriched))
    processor.start()
    try:
        bench.produce(raw, [(0, None, "{}", [])])
        while not sum(bench.ends(enriched)) and processor.is_alive():
            time.sleep(0.1)
        yield raw, enriched
    finally:
        processor.kill()
        processor.join()
        bench.delete(raw, enriched)


def profile(bench: Bench, raw: str, enriched: str, dlq: str) -> list[str]:
    names = f"topic = '{raw}'\ngroup = '{raw}'\ndlq_topic = '{dlq}'\nenriched_topic = '{enriched}'\n"
    return bench.parkwatch(f"[pipelines.lago]\npreset = 'lago'\n{names}expanded_topic = '{bench.topic('expanded')}'\n")


def run(bench: Bench) -> None:
    count = bench.size(200_000)
    dlq, plain = bench.topic("parks", PARTITIONS), bench.topic("plain", PARTITIONS)
    bench.produce(dlq, parks(count))
    bench.produce(plain, ((number % PARTITIONS, *event, []) for number, event in enumerate(lago_events(count))))
    sending = []

    def parkwatch() -> Usage:
        with pipeline(bench) as (raw, enriched):
            command = profile(bench, raw, enriched, dlq)
            usage = timed([*command, "--budget", "off", "replay", "start", "--rate", "0", "--yes"])
            [done] = json.loads(timed([*command, "replay", "list", "--json"]).stdout)["runs"]
            assert (done["confirmed"], sum(bench.ends(raw))) == (count, count + 1), done
            return usage

    def pipe() -> Usage:
        with pipeline(bench) as (raw, enriched):
            start = time.monotonic()
            usage = timed(f"{bench.kcat_reading(plain)} -K '|' | kcat -b {bench.brokers} -P -t {raw} -K '|'")
            assert sum(bench.ends(raw)) == count + 1
            while sum(bench.ends(enriched)) <= count:
                time.sleep(0.01)
            sending.append(usage.seconds)
            return replace(usage, seconds=time.monotonic() - start)

    ours, bare = side_by_side(bench.runs, {"parkwatch": parkwatch, "kcat": pipe}).values()
    sent, ratio = Figure(sending, " s"), bare.seconds.median / ours.seconds.median
    bench.row(f"parkwatch: {count:,} parks, from launch until all are confirmed", ours)
    bench.row("kcat into kcat: the same events, until the processor has put out all", bare)
    bench.row("The same pipe, until all are sent", sent)
    bench.row("Rate against the pipe with its processor", f"{ratio:.2f}×", "at least 0.5×", ratio >= 0.5)
    bench.row("Rate against the pipe's sending alone", f"{sent.median / ours.seconds.median:.2f}×")
