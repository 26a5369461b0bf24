"""A million parks"""

import json
import random
import time
from collections import defaultdict
from collections.abc import Iterator

from .. import events
from ..harness import Bench, Headers, Message
from ..measure import Figure, Usage, memory_mb, side_by_side, timed
from ..terminal import Dashboard

# A terminal is sent only the cells that changed, so each word that is waited for has letters of its own.
BUSIEST_TEAM, EVENT, CAUSE = 424242, "PAGEVIEW", "Redis"


def parks(count: int) -> Iterator[Message]:
    """Three causes, whose every error has its own ids and numbers, over 5,000 teams."""
    rng = random.Random(4)
    for number in range(count):
        _, person_id, properties, person = rng.choice(events.sessions())
        key, team = events.uuid(rng), BUSIEST_TEAM if number % 4 == 0 else rng.randint(1, 5000)
        step, reason = [
            ("process", f"{CAUSE} command timed out after {rng.randint(5000, 9000)}ms on 10.0.{number % 250}.7:6379"),
            ("inputs", f"Could not execute bytecode for input field of function {events.uuid(rng)}"),
            ("filter", f"Cannot read properties of undefined (reading 'field_{number}')"),
        ][max(0, number % 10 - 7)]
        headers: Headers = [("team_id", str(team)), ("dlq_step", step), ("dlq_reason", reason)]
        headers += [("dlq_hog_function_ids", f"function-{team}"), ("dlq_team_id", str(team)), ("dlq_topic", "events")]
        headers += [("dlq_partition", "0"), ("dlq_offset", str(number))]
        yield number % events.PARTITIONS, key, events.body(key, EVENT, properties, team, person_id, person), headers


def await_index(dashboard: Dashboard, count: int) -> None:
    """Waits until the screen counts every waiting park."""
    deadline = time.monotonic() + 600
    while not dashboard.shows(f"{count - count // 10:,}"):
        assert time.monotonic() < deadline, "the count never became whole"


def triage(command: list[str], count: int) -> dict[str, float]:
    """Milliseconds from a key to its answer on screen, and the peak memory after all of them."""
    with Dashboard(command) as dashboard:
        times = {"First groups, from launch, under the default budget": dashboard.press("3", CAUSE)}
    with Dashboard([*command, "--budget", "off"]) as dashboard:

        def after(keys: str, last: str, until: str) -> float:
            dashboard.press(keys, "")
            dashboard.watch(0.5)
            return dashboard.press(last, until)

        dashboard.press("3", CAUSE)
        await_index(dashboard, count)
        times["Regroup by 5,000 tenants"] = after("o", "o", str(BUSIEST_TEAM))
        times["Regroup by event"] = after("", "o", EVENT)
        times["List the parks of one group"] = after("", "\r", "Offset")
        after("\x1b", "ooo", CAUSE)
        times["Filter on indexed fields"] = after("/reason ~ /timed out|bytecode/ team != 7 time > 9d", "\r", "matches")
        times["First matches of a filter on bodies"] = after("/\x15has .properties.$os", "\r", CAUSE)
        await_index(dashboard, count)
        return {**{name: 1000 * taken for name, taken in times.items()}, "": memory_mb(dashboard.pid, "VmHWM")}


def run(bench: Bench) -> None:
    for count in (bench.size(100_000), bench.size(1_000_000)):
        topic = bench.filled_topic(f"parks-{count}", events.PARTITIONS, parks(count))
        command = bench.parkwatch(bench.posthog(bench.topic("events"), topic))
        # A lookup in an empty ledger costs nothing, so a tenth of the parks are in it.
        timed([*command, "--budget", "off", "replay", "dismiss", "--filter", "step = inputs", "--note", "x", "--yes"])

        def report(command: list[str] = command, count: int = count) -> Usage:
            usage = timed([*command, "--budget", "off", "parks", "--json"])
            answer = json.loads(usage.stdout)
            assert (answer["total"], answer["waiting"], len(answer["groups"])) == (count, count - count // 10, 3)
            return usage

        def timeline(command: list[str] = command, count: int = count) -> Usage:
            usage = timed([*command, "--budget", "off", "timeline", "--from", "start", "--json"])
            answer = json.loads(usage.stdout)
            assert (answer["parks"], answer["causes"]) == (count, 3)
            return usage

        reports = {f"{count:,} parks: `--budget off parks`": report, "`--budget off timeline --from start`": timeline}
        for name, runs in side_by_side(bench.runs, reports).items():
            bench.row(name, runs)
        figures: dict[str, list[float]] = defaultdict(list)
        for _ in range(bench.runs):
            for name, value in triage(command, count).items():
                figures[name].append(value)
        memory = Figure(figures.pop(""), " MB")
        for name, values in figures.items():
            figure, most = Figure(values, " ms"), 1000 if name.startswith("First") else 200
            bench.row(name, figure, f"under {most:,} ms", figure.median < most)
        bench.row("The dashboard's peak memory", memory, "under 250 MB", memory.median < 250)
