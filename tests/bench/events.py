"""Varied PostHog-shaped events of about 2 KB, as a finished topic or as live traffic."""

import itertools
import json
import multiprocessing
import random
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from .harness import Bench, Headers, Message, produce

PARTITIONS = 12
NAMES = ["$pageview"] * 6 + ["$autocapture"] * 6 + ["$pageleave", "$identify", "$feature_flag_called", "signed up"]
# The kinds of record in each thousand. One in a thousand is also from `RARE_TEAM`, and has a coupon.
KINDS = ["header"] * 905 + ["missing"] * 70 + ["malformed"] * 10 + ["mismatch"] * 5 + ["tag"] * 10
RARE_TEAM = 77777
SYLLABLES = ["ka", "lo", "mi", "ren", "tor", "vu", "sha", "pel", "dor", "in", "ques", "ba", "zy", "é", "ult"]


def quoted(fields: dict[str, object]) -> str:
    """An object's members, as they stand inside a JSON string."""
    return json.dumps(json.dumps(fields, separators=(",", ":"), ensure_ascii=False), ensure_ascii=False)[2:-2]


@cache
def sessions() -> list[tuple[int, str, str, str]]:
    """The team, person id, properties and person properties that a visitor's events share."""
    rng = random.Random(1)

    def word() -> str:
        return "".join(rng.choices(SYLLABLES, k=rng.randint(2, 4)))

    def session() -> tuple[int, str, str, str]:
        host, path, version = (
            f"app.{word()}.example",
            f"/{word()}/{word()}/{rng.randrange(10**6)}",
            rng.randint(90, 140),
        )
        browser, flags = rng.choice(["Chrome", "Firefox", "Safari"]), [word() for _ in range(rng.randint(1, 9))]
        properties: dict[str, object] = {
            "$os": rng.choice(["Mac OS X", "Windows", "iOS", "Android"]),
            "$browser": browser,
            "$browser_version": version,
            "$raw_user_agent": f"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) {browser}/{version}.0",
            "$current_url": f"https://{host}{path}?utm_source={word()}",
            "$host": host,
            "$pathname": path,
            "$referrer": f"https://{word()}.example/{word()}",
            "$screen_width": rng.randint(360, 3840),
            "$screen_height": rng.randint(640, 2160),
            "$lib": "web",
            "$lib_version": f"1.{rng.randint(100, 300)}.0",
            "$device_id": uuid(rng),
            "$session_id": uuid(rng),
            "$window_id": uuid(rng),
            "$geoip_city_name": word(),
            "$geoip_latitude": round(rng.uniform(-90, 90), 4),
            "$geoip_longitude": round(rng.uniform(-180, 180), 4),
            "$active_feature_flags": flags,
            **{f"$feature/{flag}": rng.choice([True, False, "control"]) for flag in flags},
            "title": f'The "{word()}" page\n{word()}',
            "team_id": rng.randint(1, 99),
            **{word(): word() for _ in range(rng.randint(0, 10))},
        }
        person: dict[str, object] = {
            "email": f"{word()}@{host}",
            "plan": word(),
            "$initial_current_url": f"https://{host}{path}",
        }
        return int(rng.paretovariate(0.5)) % 5000 + 1, uuid(rng), quoted(properties), quoted(person)

    return [session() for _ in range(5000)]


def uuid(rng: random.Random) -> str:
    digits = f"{rng.getrandbits(128):032x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


@cache
def utc(second: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(second))


def body(key: str, name: str, properties: str, team: int, person_id: str = "", person: str = "") -> str:
    now = time.time()
    at = f"{utc(int(now))}.{int(now % 1 * 1000):03}"
    return (
        f'{{"uuid":"{key}","event":"{name}","properties":"{{{properties}}}","timestamp":"{at}","team_id":{team},'
        f'"project_id":{team},"distinct_id":"{person_id}","elements_chain":"","created_at":"{at}","captured_at":"{at}",'
        f'"person_id":"{person_id}","person_properties":"{{{person}}}","person_created_at":"2026-01-01 00:00:00",'
        f'"person_mode":"full"}}'
    )


def tag_properties(account: str, tag: str, workflow: str) -> str:
    return quoted(
        {"account_id": account, "account_name": account, "tag": tag, "actor_type": "workflow", "workflow_id": workflow}
    )


def kind_of(number: int) -> str:
    return KINDS[number * 613 % 1000]


def event(rng: random.Random, number: int, partition: int, kind: str) -> Message:
    team, person_id, properties, person = rng.choice(sessions())
    team = RARE_TEAM if number % 1000 == 0 else team
    key, name = uuid(rng), rng.choice(NAMES)
    properties = f'\\"$insert_id\\":\\"{rng.getrandbits(64):016x}\\",\\"$time\\":{rng.random() * 1e9:.3f},{properties}'
    if kind == "tag":
        name, properties = "$account_tag_added", tag_properties(uuid(rng), "imported", f"sync-{team}")
    if team == RARE_TEAM:
        properties += ',\\"coupon\\":\\"blackfriday\\"'
    headers: Headers = [("productTrack", "general")]
    if kind != "missing":
        headers.append(("team_id", {"malformed": "undefined", "mismatch": str(team + 1)}.get(kind, str(team))))
    return partition, key, body(key, name, properties, team, person_id, person), headers


def history(bench: Bench, count: int) -> tuple[str, dict[str, int]]:
    """A topic of `count` events, and the answers that `rollout` must give for it. Each partition ends in a rare one."""
    rng = random.Random(2)
    places = [(number, rng.randrange(PARTITIONS)) for number in range(count - PARTITIONS)]
    places += [(0, partition) for partition in range(PARTITIONS)]
    messages = (event(rng, number, partition, kind_of(number)) for number, partition in places)
    kinds = Counter(kind_of(number) for number, _ in places)
    fallback = kinds["missing"] + kinds["malformed"]
    answers = {"records": count, "header": count - fallback, "body": fallback, "mismatch": kinds["mismatch"]}
    return bench.filled_topic(f"history-{count}", PARTITIONS, messages), answers


def _produce_live(brokers: str, topic: str, partitions: int, rate: int, skewed: bool) -> None:
    def paced() -> Iterator[Message]:
        rng, start = random.Random(), time.monotonic()
        for number in itertools.count():
            if number % 50 == 0:
                time.sleep(max(0.0, start + number / rate - time.monotonic()))
            if skewed:
                hot = number % 5 > 0
                yield event(rng, number, 0 if hot else rng.randrange(1, partitions), "missing" if hot else "header")
            else:
                yield event(rng, number, rng.randrange(partitions), kind_of(number))

    produce(brokers, topic, paced())


@contextmanager
def traffic(bench: Bench, partitions: int, rate: int, skewed: bool = False) -> Iterator[str]:
    """A topic that gets `rate` events a second. If `skewed`, partition 0 gets four in five, none with the header."""
    topic = bench.topic("live", partitions, retention_ms="120000", segment_ms="60000")
    arguments = (bench.brokers, topic, partitions, rate, skewed)
    producer = multiprocessing.get_context("spawn").Process(target=_produce_live, args=arguments, daemon=True)
    producer.start()
    try:
        while sum(bench.ends(topic)) < rate and producer.is_alive():
            time.sleep(0.2)
        yield topic
    finally:
        producer.kill()
        producer.join()
        bench.delete(topic)
