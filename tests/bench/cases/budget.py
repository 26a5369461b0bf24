"""A skewed topic that carries ten times the budget"""

import json
import subprocess
import time

from .. import events
from ..harness import Bench
from ..measure import Figure, bytes_received

BUDGET = 1_000_000
# At about 650 bytes each on the wire.
EVENTS_A_SECOND = 16_000
TRUE_SHARE = 0.2
SECONDS = 12


def watch(command: list[str]) -> tuple[float, dict[str, float]]:
    """The bytes a second that all its sockets took from its launch on, and what it made of the topic."""
    start = time.monotonic()
    options = ["--budget", str(BUDGET), "rollout", "--for", f"{SECONDS}s", "--json"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE) as child:
        time.sleep(SECONDS - 0.5)
        rate = bytes_received(child.pid) / (time.monotonic() - start)
        return rate, json.loads(child.communicate()[0])["wire"]


def run(bench: Bench) -> None:
    for partitions in (12, 512):
        with events.traffic(bench, partitions, EVENTS_A_SECOND, skewed=True) as topic:
            command = bench.parkwatch(bench.posthog(topic))
            start, before = time.monotonic(), bench.bytes_on_disk(topic)
            runs = [watch(command) for _ in range(bench.runs)]
            load = (bench.bytes_on_disk(topic) - before) / (time.monotonic() - start) / BUDGET
        fetched = Figure((rate / BUDGET for rate, _ in runs), "×")
        share, margin, coverage = (
            Figure((100 * wire[name] for _, wire in runs), "%") for name in ("share", "margin", "coverage")
        )
        holds = abs(share.median - 100 * TRUE_SHARE) <= margin.median
        bench.row(f"{partitions} partitions: traffic against the budget", f"{load:.1f}×")
        bench.row("Bytes at the sockets against the budget", fetched, "0.8× to 1.2×", abs(fetched.median - 1) <= 0.2)
        bench.row("Coverage", coverage)
        bench.row("Header share, and its margin", f"{share} ± {margin}", f"the truth is {TRUE_SHARE:.0%}", holds)
