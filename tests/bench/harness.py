"""What every case gets: the broker, the binary, a scratch folder and the table."""

import os
import tempfile
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

Headers = list[tuple[str, str | bytes | None]]
# Partition, key, value, headers.
Message = tuple[int, str | None, str | bytes, Headers]


class Bench:
    def __init__(self, scale: float, runs: int, keep: bool) -> None:
        self.scale, self.runs, self.keep = scale, runs, keep
        self.binary = os.environ["PARKWATCH"]
        lines = Path(os.environ["PARKWATCH_TEST_RIG"], "env").read_text().splitlines()
        self.rig = dict(line.split("=", 1) for line in lines)
        self.brokers, self.cache = self.rig["BROKERS"], Path(self.rig["CACHE"])
        self.missed = False
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)
        self._admin = AdminClient({"bootstrap.servers": self.brokers, "log_level": 3})
        self._consumer = Consumer({"bootstrap.servers": self.brokers, "group.id": "bench", "log_level": 3})
        self._topics: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._topics:
            self.delete(*self._topics)
        self._consumer.close()
        self._scratch.cleanup()

    def size(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def row(self, measure: str, figure: object, target: str = "", met: bool = True) -> None:
        self.missed |= not met
        print(f"| {measure} | {figure} | {target}{'' if met else ' **missed**'} |", flush=True)

    def topic(self, stem: str, partitions: int = 1, **settings: str) -> str:
        """A new topic, deleted at the end. `retention_ms="-1"` sets `retention.ms`."""
        name = f"bench-{stem}-{uuid.uuid4().hex[:8]}"
        self._create(name, partitions, {key.replace("_", "."): value for key, value in settings.items()})
        self._topics.add(name)
        return name

    def filled_topic(self, stem: str, partitions: int, messages: Iterable[Message]) -> str:
        """A topic that cases share, and runs too with `--keep`. `messages` is read only if it is not there yet."""
        name = f"bench-{stem}"
        if name not in self._admin.list_topics(timeout=30).topics:
            self._create(name, partitions, {})
            self.produce(name, messages)
        if not self.keep:
            self._topics.add(name)
        return name

    def shared_topics(self, names: list[str]) -> list[str]:
        """Makes many topics of one partition, as `filled_topic` does. Gives those that were not there yet."""
        known = self._admin.list_topics(timeout=30).topics
        new = [name for name in names if name not in known]
        for start in range(0, len(new), 200):
            batch = [NewTopic(name, 1, 1) for name in new[start : start + 200]]
            for done in self._admin.create_topics(batch, request_timeout=120).values():
                done.result()
        if not self.keep:
            self._topics.update(names)
        return new

    def _create(self, name: str, partitions: int, settings: dict[str, str]) -> None:
        self._admin.create_topics([NewTopic(name, partitions, 1, config=settings)])[name].result()
        deadline = time.monotonic() + 120
        while True:
            try:
                if sum(end >= 0 for end in self.ends(name)) == partitions:
                    return
            except Exception:
                if time.monotonic() > deadline:
                    raise
            time.sleep(0.1)

    def delete(self, *topics: str) -> None:
        self._topics -= set(topics)
        for done in self._admin.delete_topics(list(topics)).values():
            done.result()

    def ends(self, topic: str) -> list[int]:
        count = len(self._admin.list_topics(topic, timeout=30).topics[topic].partitions)
        asked = [TopicPartition(topic, partition, OFFSET_END) for partition in range(count)]
        ends = self._consumer.offsets_for_times(asked, timeout=30)
        return [end.offset for end in sorted(ends, key=lambda end: end.partition)]

    def bytes_on_disk(self, topic: str) -> int:
        segments = Path(os.environ["PARKWATCH_TEST_RIG"], "data").glob(f"{topic}-*/*.log")
        return sum(segment.stat().st_size for segment in segments)

    def commit_ends(self, group: str, topic: str) -> None:
        consumer = Consumer({"bootstrap.servers": self.brokers, "group.id": group})
        offsets = [TopicPartition(topic, partition, end) for partition, end in enumerate(self.ends(topic))]
        consumer.commit(offsets=offsets, asynchronous=False)
        consumer.close()

    def produce(self, topic: str, messages: Iterable[Message]) -> None:
        produce(self.brokers, topic, messages)

    def kcat_reading(self, topic: str) -> str:
        # By default kcat sleeps for up to a second at a full queue and at the end, which would flatter our time.
        tuning = "-X fetch.error.backoff.ms=10 -X fetch.wait.max.ms=10"
        return f"kcat -b {self.brokers} -C -t {topic} -o beginning -e -q {tuning}"

    def parkwatch(self, tables: str, ledger: str | None = None) -> list[str]:
        """The start of a command line, with a profile of this broker, a ledger and `tables`."""
        profile = self.folder / f"{uuid.uuid4().hex}.toml"
        ledger = ledger or self.topic("ledger", retention_ms="-1")
        profile.write_text(f"[clusters.main]\nbrokers = '{self.brokers}'\n[ledger]\ntopic = '{ledger}'\n{tables}")
        return [self.binary, "-c", str(profile)]

    def posthog(self, events: str, dlq: str | None = None) -> str:
        """The table of a PostHog pipeline whose group has caught up."""
        self.commit_ends(f"{events}-group", events)
        names = f"topic = '{events}'\ngroup = '{events}-group'\ndlq_topic = '{dlq or self.topic('dlq')}'"
        return f"[pipelines.posthog]\npreset = 'posthog'\n{names}\nstaging_topic = '{self.topic('staging')}'\n"


def produce(brokers: str, topic: str, messages: Iterable[Message]) -> None:
    producer = Producer({"bootstrap.servers": brokers, "compression.type": "snappy", "linger.ms": 20})
    for count, (partition, key, value, headers) in enumerate(messages):
        producer.produce(topic, value, key, partition, headers=headers)
        while count % 1000 == 0 and len(producer) > 20_000:
            producer.poll(0.01)
    if producer.flush(120):
        raise TimeoutError(f"could not fill {topic}")
