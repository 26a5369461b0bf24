"""Checking every body against its header"""

import json
import shlex
from collections import Counter

from .. import events
from ..harness import Bench
from ..measure import Usage, side_by_side, timed

JQ = """
((.headers // []) as $h | first(range(0; $h | length; 2) | select($h[.] == "team_id") | $h[. + 1] | tonumber?) // null) as $team
| if $team == null then "body" elif $team == (.payload | fromjson | .team_id) then "header" else "mismatch" end
"""


def rollout(command: list[str], answers: dict[str, int]) -> Usage:
    usage = timed([*command, "--budget", "off", "rollout", "--from", "start", "--json"])
    wire = json.loads(usage.stdout)["wire"]
    assert {field: wire[field] for field in answers} == answers and wire["coverage"] == 1, wire
    return usage


def run(bench: Bench) -> None:
    count = bench.size(1_000_000)
    (topic, answers), (small, small_answers) = events.history(bench, count), events.history(bench, count // 10)
    whole, tenth = bench.parkwatch(bench.posthog(topic)), bench.parkwatch(bench.posthog(small))
    kcat = bench.kcat_reading(topic)

    def through_jq() -> Usage:
        usage = timed(f"{kcat} -J | jq -r {shlex.quote(JQ)}")
        found = Counter(usage.stdout.split())
        assert (found.total(), found["body"], found["mismatch"]) == (count, answers["body"], answers["mismatch"])
        return usage

    sizes = [int(size) for size in timed(f"{kcat} -f '%S\\n'").stdout.split()]
    assert len(sizes) == count
    runs = side_by_side(
        bench.runs,
        {
            "parkwatch": lambda: rollout(whole, answers),
            "kcat, discarding": lambda: timed(f"{kcat} -f ''"),
            "`kcat -J` into jq": through_jq,
            "parkwatch, a tenth of the events": lambda: rollout(tenth, small_answers),
        },
    )
    bench.row("Events", f"{count:,} of {sum(sizes) / count:,.0f} bytes on average")
    for name, figures in runs.items():
        bench.row(name, figures)
    ours, bare, jq, less = runs.values()
    cpu, speed = ours.cpu.median / bare.cpu.median, jq.seconds.median / ours.seconds.median
    time, memory = ours.seconds.median / less.seconds.median, ours.peak_mb.median / less.peak_mb.median
    bench.row("CPU against kcat", f"{cpu:.2f}×", "at most 2×", cpu <= 2)
    bench.row("Speed against kcat and jq", f"{speed:.1f}×", "at least 5×", speed >= 5)
    work = ours.cpu.median / less.cpu.median
    growth = f"time {time:.1f}×, CPU {work:.1f}×, memory {memory:.1f}×"
    bench.row("Growth from a tenth", growth, "CPU and memory at most 10×", max(work, memory) <= 10)
