"""A scan against jq, and a filtered one against yozefu"""

import json
import os
import shlex
import shutil
import subprocess
import time
from collections import Counter
from functools import partial

from .. import events
from ..harness import Bench
from ..measure import Usage, cpu_seconds, memory_mb, side_by_side, timed
from .scans import rare_events, rollout, tail

# It compiles yozefu.
SLOW = True
JQ = """
((.headers // []) as $h | first(range(0; $h | length; 2) | select($h[.] == "team_id") | $h[. + 1] | tonumber?) // null) as $team
| if $team == null then "body" elif $team == (.payload | fromjson | .team_id) then "header" else "mismatch" end
"""
RARE = events.RARE_TEAM
# Ours, and yozefu's.
FILTERS = {
    "header": (f"header.team_id = {RARE}", f'headers.team_id == "{RARE}"'),
    "body field": (f"body.team_id = {RARE}", f'value.team_id == "{RARE}"'),
}


def installed_yozefu(bench: Bench) -> str:
    if not shutil.which("yozf"):
        install = ["cargo", "install", "--locked", "--root", str(bench.cache / "peers"), "yozefu@0.0.32"]
        subprocess.run(install, env={**os.environ, "RUSTFLAGS": "--cfg tokio_unstable"}, check=True)
    return "yozf"


def run(bench: Bench) -> None:
    count = bench.size(1_000_000)
    topic, answers = events.history(bench, count)
    against_jq(bench, topic, answers)
    against_yozefu(bench, topic, rare_events(count))


def against_jq(bench: Bench, topic: str, answers: dict[str, int]) -> None:
    def through_jq() -> Usage:
        usage = timed(f"{bench.kcat_reading(topic)} -J | jq -r {shlex.quote(JQ)}")
        found = Counter(usage.stdout.split())
        assert [found.total(), found["body"], found["mismatch"]] == [
            answers[it] for it in ("records", "body", "mismatch")
        ]
        return usage

    parkwatch = partial(rollout, bench.parkwatch(bench.posthog(topic)), answers)
    ours, theirs = side_by_side(bench.runs, {"parkwatch": parkwatch, "jq": through_jq}).values()
    speed = theirs.seconds.median / ours.seconds.median
    bench.row("`rollout --from start`", ours)
    bench.row("`kcat -J` into jq", theirs)
    bench.row("The one against the other", f"{speed:.1f}× the speed", "at least 5×", speed >= 5)


def against_yozefu(bench: Bench, topic: str, matches: int) -> None:
    yozf = [installed_yozefu(bench), "--config-dir", str(bench.folder)]
    settings = json.loads(timed([yozf[0], "config", *yozf[1:]]).stdout)
    settings["clusters"] = {"bench": {"kafka": {"bootstrap.servers": bench.brokers}}}
    (bench.folder / "config.json").write_text(json.dumps(settings))
    peer = [*yozf, "-c", "bench", "-t", topic, "--headless"]

    def yozefu(query: str) -> Usage:
        """It never ends by itself, so it is stopped at the last match, which is a partition's last record."""
        start = time.monotonic()
        command = [*peer, "--disable-progress", "--format", "simple", f"from begin {query}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as child:
            try:
                found = 0
                for line in child.stdout or []:
                    found += "offset:" in line
                    if found == matches:
                        return Usage(
                            time.monotonic() - start, cpu_seconds(child.pid), memory_mb(child.pid, "VmHWM"), ""
                        )
                raise RuntimeError(f"yozefu ended after {found} of {matches} matches")
            finally:
                child.kill()

    for name, (our_query, their_query) in FILTERS.items():
        parkwatch = partial(tail, bench, topic, matches, "--json", "--filter", our_query)
        contenders = {"parkwatch": parkwatch, "yozefu": partial(yozefu, their_query)}
        ours, theirs = side_by_side(bench.runs, contenders).values()
        cpu, seconds = ours.cpu.median / theirs.cpu.median, ours.seconds.median / theirs.seconds.median
        bench.row(f"parkwatch, on a {name}", ours)
        bench.row(f"yozefu, on a {name}", theirs)
        met = cpu <= 1 / 3 and seconds < 1
        bench.row(
            "The one against the other", f"CPU {cpu:.2f}×, time {seconds:.2f}×", "CPU 0.33× at most, less time", met
        )
