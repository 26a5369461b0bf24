"""Launch on a ledger of many replayed parks"""

import json
import random
import time
from collections.abc import Iterator
from typing import Any

from confluent_kafka import Producer

from ..harness import Bench
from ..measure import Usage, cpu_seconds, memory_mb, side_by_side, timed
from ..terminal import Dashboard
from .replay import parks as lago_parks

PARTITIONS, PARKS_PER_ENTRY, BATCH = 12, 4000, 500
# Each run's share of 500,000 parks. A few incidents make most of a ledger.
RUNS = [200_000, 100_000, 50_000, 50_000] + [5_000] * 16 + [250] * 80
# A figure that the dashboard shows only once it has read the whole ledger.
LAST_RUN = 4321
WAITING = 1000
BY = {"user": "oncall", "host": "web-1", "pid": 4101}
HOME = "\x1b[H"
Entry = dict[str, Any]


class History:
    """The entries that finished Lago runs at the default rate, and a few dismissals, leave in one version."""

    def __init__(self, version: int, dlq: str) -> None:
        self.version, self.dlq, self.rng = version, dlq, random.Random(version)
        self.at, self.offset, self.parked = 1_772_700_000_000, 0, 0

    def entries(self, runs: list[int]) -> Iterator[str]:
        for number, parks in enumerate(runs):
            for kind, entries in (("r", self.run(parks)), ("d", self.dismissal() if number % 10 == 1 else [])):
                for entry in entries:
                    self.at += 300
                    whole = {"v": self.version, "at": self.at, "id": f"{kind}-{number:08x}", **entry}
                    yield json.dumps(whole, separators=(",", ":"))
                    self.offset += 1

    def dismissal(self) -> Iterator[Entry]:
        yield {"by": BY, "event": {"listed": {"part": 0, "events": list(self.listed(50))}}}
        yield {"by": BY, "event": {"dismissed": {"dlq_topic": self.dlq, "note": "test data", "parts": 1}}}

    def listed(self, parks: int) -> Iterator[list[object]]:
        for partition in range(PARTITIONS):
            for place in range(partition, parks, PARTITIONS):
                park = [partition, self.parked + place // PARTITIONS, self.at + place * 20 + self.rng.randrange(20)]
                yield [f"{self.rng.getrandbits(128):032x}", [park]]
        self.parked += parks // PARTITIONS + 1

    def plan(self, parks: int) -> Entry:
        outputs = ("enriched", "expanded") if self.version == 1 else ("full", "partial")
        proof = {"kind": "output", outputs[0]: "enriched", outputs[1]: None}
        plan: Entry = {"pipeline": "lago", "dlq_topic": self.dlq, "cluster": "main", "cluster_id": None, "proof": proof}
        plan |= {"targets": ["raw"], "group": "raw", "selection": "all parks", "records": parks, "backfill": None}
        plan |= {"included": [], "rate": BATCH, "canary": 0, "hash": "xxh3-128"}
        return plan if self.version == 1 else plan | {"dlq_cluster": {"name": "main", "id": None}}

    def run(self, parks: int) -> Iterator[Entry]:
        events, seen, starts = list(self.listed(parks)), self.offset, range(0, parks, PARKS_PER_ENTRY)
        for part, start in enumerate(starts):
            yield {"by": BY, "event": {"listed": {"part": part, "events": events[start : start + PARKS_PER_ENTRY]}}}
        yield {
            "by": BY,
            "event": {"planned": {"plan": self.plan(parks), "note": "", "parts": len(starts), "seen": seen}},
        }
        claim = self.offset
        yield {
            "by": BY,
            "event": {"claimed": {"after": None, "token": 1, "lease_ms": 20_000, "delivery_timeout_ms": 8000}},
        }
        for seq, event in enumerate([*self.batches(parks), "finished"], 1):
            yield {"claim": claim, "seq": seq, "event": event}

    def batches(self, parks: int) -> Iterator[Entry]:
        for batch, start in enumerate(range(0, parks, BATCH)):
            end = min(parks, start + BATCH)
            ends = {topic: [self.parked * 1000 + start] * PARTITIONS for topic in ("raw", "enriched", self.dlq)}
            to, mark = {"slot": end}, {"records": end - start, "slots": [[start, end]]}
            yield {"sending": {"to": to, "records": end - start, "ends": ends, "ids": dict.fromkeys(ends, "A" * 22)}}
            yield {"sent": {"to": to, "until": {"raw": ends["raw"]}, "marks": [{"state": "sent", **mark}]}}
            yield {"outcomes": {"batch": batch, "marks": [{"state": "consumed", **mark}]}}
            yield {"outcomes": {"batch": batch, "marks": [{"state": "confirmed", **mark}]}}


def compare(bench: Bench, version: int, runs: list[int], most_mb: int | None = None) -> None:
    runs = [*runs, LAST_RUN]
    parks, dlq = sum(runs), bench.filled_topic("waiting", PARTITIONS, lago_parks(WAITING))
    ledger = f"bench-history-v{version}-{parks}"
    if bench.shared_topics([ledger]):
        # parkwatch does not compress its entries, as the harness would.
        producer = Producer({"bootstrap.servers": bench.brokers, "batch.size": 262_144})
        for entry in History(version, dlq).entries(runs):
            producer.produce(ledger, entry)
            producer.poll(0)
        assert not producer.flush(120)
    command = bench.parkwatch(f"[pipelines.lago]\npreset = 'lago'\ndlq_topic = '{dlq}'\n", ledger)

    def list_runs() -> Usage:
        usage = timed([*command, "replay", "list", "--json"])
        assert [run["confirmed"] for run in json.loads(usage.stdout)["runs"]] == runs[::-1]
        return usage

    def count_parks() -> Usage:
        usage = timed([*command, "parks", "--json"])
        assert json.loads(usage.stdout)["waiting"] == WAITING
        return usage

    def dashboard() -> Usage:
        start = time.monotonic()
        with Dashboard(command) as screen:
            screen.press("", "Overview")
            screen.press("4", "Replays")
            while not screen.shows(f"{LAST_RUN:,}", 0.03):
                screen.press(HOME, "")
                assert time.monotonic() < start + 120, "the last run did not show"
            return Usage(time.monotonic() - start, cpu_seconds(screen.pid), memory_mb(screen.pid, "VmHWM"), "")

    contenders = {
        f"Version {version}, {parks:,} parks in {len(runs):,} runs: `replay list`": list_runs,
        f"`parks`, of {WAITING:,} that wait": count_parks,
        "The dashboard, until it shows the last run": dashboard,
        "kcat, discarding": lambda: timed(f"{bench.kcat_reading(ledger)} -f ''"),
    }
    for name, usage in side_by_side(bench.runs, contenders).items():
        if most_mb and not name.startswith("kcat"):
            bench.row(name, usage, f"under {most_mb} MB", usage.peak_mb.median < most_mb)
        else:
            bench.row(name, usage)


def run(bench: Bench) -> None:
    runs = [bench.size(parks) for parks in RUNS]
    compare(bench, 1, runs)
    compare(bench, 2, runs)
    compare(bench, 2, runs * 10, 250)
