"""Every reading command, beside kcat"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import dead_letters, events
from ..harness import Bench, Message
from ..measure import Runs, Usage, side_by_side, timed

RARE = events.RARE_TEAM
SMALL = 100


@dataclass
class Work:
    """A command, kcat's command for the same records, and the most CPU that it may take as a multiple of kcat's."""

    name: str
    floor: str
    run: Callable[[], Usage]
    target: float | None = None


def report(command: list[str], is_right: Callable[[Any], bool]) -> Usage:
    usage = timed([*command, "--json"])
    assert is_right(json.loads(usage.stdout)), f"{command}: {usage.stdout[:2000]}"
    return usage


def lines(command: list[str], count: int) -> Usage:
    usage = timed(command, count_lines=True)
    assert int(usage.stdout) == count, f"{command} printed {usage.stdout} lines, not {count}"
    return usage


def rollout(command: list[str], answers: dict[str, int]) -> Usage:
    wire = {**answers, "coverage": 1}.items()
    return report([*command, "--budget", "off", "rollout", "--from", "start"], lambda it: wire <= it["wire"].items())


def tail(bench: Bench, topic: str, count: int, *options: str) -> Usage:
    return lines(
        [bench.binary, "-b", bench.brokers, "--budget", "off", "tail", topic, "--from", "start", *options], count
    )


def rare_events(count: int) -> int:
    return len(range(0, count - events.PARTITIONS, 1000)) + events.PARTITIONS


def on_events(bench: Bench, count: int) -> Iterator[Work]:
    topic, answers = events.history(bench, count)
    floor, rare = f"{bench.kcat_reading(topic)} -f ''", rare_events(count)
    yield Work("`rollout --from start`", floor, partial(rollout, bench.parkwatch(bench.posthog(topic)), answers), 1.3)
    for name, query, target in (
        ("a header", f"header.team_id = {RARE}", 1.5),
        ("a JSON path", f"body.team_id = {RARE}", 1.5),
        ("a path into JSON in a string", ".properties.coupon = blackfriday", None),
        ("a word", "blackfriday", 1.5),
    ):
        yield Work(f"`tail --filter` on {name}", floor, partial(tail, bench, topic, rare, "--filter", query), target)
    yield Work("`tail`", floor, partial(tail, bench, topic, count))
    yield Work("`tail --json`", floor, partial(tail, bench, topic, count, "--json"))


def dead_letter_pipeline(bench: Bench, preset: str, count: int) -> tuple[str, list[str]]:
    """A topic of `count` parks, and the start of a command line that has its pipeline."""
    origin = bench.filled_topic("orders", events.PARTITIONS, [])
    parks: dict[str, Iterable[Message]] = {
        "posthog": dead_letters.posthog(count),
        "spring": dead_letters.spring(count, origin),
        "connect": dead_letters.connect(count, origin),
        "lago": dead_letters.lago(count),
    }
    topic = bench.filled_topic(f"{preset}-parks-{count}", events.PARTITIONS, parks[preset])
    table = (
        f"[pipelines.parks]\npreset = '{preset}'\ntopic = '{origin}'\ngroup = '{origin}-group'\ndlq_topic = '{topic}'\n"
    )
    bench.commit_ends(f"{origin}-group", origin)
    return topic, [*bench.parkwatch(bench.posthog(origin, topic) if preset == "posthog" else table), "--budget", "off"]


def parks(command: list[str], count: int, *options: str) -> Usage:
    def is_right(answer: Any) -> bool:
        return bool(answer["waiting"] == count == sum(group["count"] for group in answer["groups"]))

    return report([*command, "parks", *options], is_right)


def pipelines(command: list[str], count: int) -> Usage:
    return report([*command, "pipelines"], lambda it: [row["parks"] for row in it["pipelines"]] == [count])


def plan(command: list[str], count: int) -> Usage:
    return report([*command, "replay", "start", "--dry-run"], lambda it: it["plans"][0]["planned"] == count)


def on_parks(bench: Bench, count: int) -> Iterator[Work]:
    for writer, target in (("PostHog", 2.5), ("Spring", 2.5), ("Connect", None), ("Lago", None)):
        topic, command = dead_letter_pipeline(bench, writer.lower(), count)
        floor, export = f"{bench.kcat_reading(topic)} -f ''", [*command, "parks", "--export", "-"]
        yield Work(f"`parks`, {writer}", floor, partial(parks, command, count), target)
        if writer in ("PostHog", "Spring"):
            yield Work(f"`parks --export -`, {writer}", floor, partial(lines, export, count), 5)
        if writer == "PostHog":
            search = partial(parks, command, len(range(0, count, 1000)), "--filter", f".team_id = {RARE}")
            yield Work("`parks --filter` on a JSON path, PostHog", floor, search)
            yield Work("`parks --by tenant`, PostHog", floor, partial(parks, command, count, "--by", "tenant"))
            yield Work("`pipelines`, PostHog", floor, partial(pipelines, command, count))
        if writer == "Spring":
            yield Work("`replay start --dry-run`, Spring", floor, partial(plan, command, count))


def on_a_small_cluster(bench: Bench) -> dict[str, Callable[[], Usage]]:
    _, command = dead_letter_pipeline(bench, "spring", SMALL)
    now = ["--for", "0s"]
    return {
        "`kcat -L`": partial(timed, ["kcat", "-b", bench.brokers, "-L"]),
        "`status --for 0s`": partial(report, [*command, "status", *now], lambda it: it["parks"]["total"] == SMALL),
        "`consumers --for 0s`": partial(report, [*command, "consumers", *now], lambda it: len(it["consumers"]) == 1),
        "`pipelines`": partial(pipelines, command, SMALL),
        "`parks`": partial(parks, command, SMALL),
        "`doctor`": partial(timed, [*command, "doctor"]),
    }


def warm(command: str) -> Usage:
    """The first read of a topic that has left the broker's page cache costs its reader more, which would flatter us."""
    timed(command)
    return timed(command)


def measure(bench: Bench, count: int) -> list[tuple[Work, Runs, Runs]]:
    """Each work's figures, and kcat's. PARKWATCH_ONLY keeps the works whose names have that text."""
    all_works = (*on_events(bench, count), *on_parks(bench, count))
    works = [work for work in all_works if os.environ.get("PARKWATCH_ONLY", "") in work.name]
    contenders: dict[str, Callable[[], Usage]] = {}
    for work in works:
        contenders |= {work.floor: partial(warm, work.floor), work.name: work.run}
    runs = side_by_side(bench.runs, contenders)
    return [(work, runs[work.name], runs[work.floor]) for work in works]


def run(bench: Bench) -> None:
    count = bench.size(150_000)
    for (work, ours, kcat), (_, tenth, _) in zip(measure(bench, count), measure(bench, count // 10), strict=True):
        ratio = ours.cpu.median / kcat.cpu.median
        growth = ours.cpu.median / tenth.cpu.median, ours.peak_mb.median / tenth.peak_mb.median
        figures = f"**{ratio:.2f}×** kcat's CPU of {kcat.cpu}: {ours}. From a tenth: CPU {growth[0]:.1f}×, memory {growth[1]:.1f}×"
        target = f"{work.target}× kcat, and " if work.target else ""
        bench.row(work.name, figures, f"{target}growth of 10×", ratio <= (work.target or ratio) and max(growth) <= 10)
    for name, runs in side_by_side(bench.runs, on_a_small_cluster(bench)).items():
        bench.row(f"{name}, with {SMALL} parks", runs)
