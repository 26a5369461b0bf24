"""The dashboard, at 80×24"""

import random
import time

from .. import events
from ..harness import Bench
from ..measure import Figure, cpu_seconds, memory_mb
from ..terminal import Dashboard

# More than the default budget lets through.
FULL_LOAD = 25_000
VIEWS = {"2": "Rollout", "3": "Parks", "4": "Replays", "5": "Loops", "1": "Overview"}


def first_frame(command: list[str]) -> float:
    start = time.monotonic()
    with Dashboard(command) as dashboard:
        dashboard.press("", "Overview")
        return (time.monotonic() - start) * 1000


def quiet(bench: Bench, partitions: int) -> None:
    command = bench.parkwatch(bench.posthog(bench.topic("quiet", partitions)))
    with Dashboard(command) as dashboard:
        dashboard.watch(3)
        before = cpu_seconds(dashboard.pid)
        dashboard.watch(12)
        cpu = (cpu_seconds(dashboard.pid) - before) / 12 * 100
    bench.row(f"CPU on a quiet cluster, {partitions} partitions", f"{cpu:.2f}% of a core", "under 1%", cpu < 1)
    if partitions == events.PARTITIONS:
        first = Figure((first_frame(command) for _ in range(bench.runs)), " ms")
        bench.row("Launch to first frame", first, "under 200 ms", first.median < 200)


def loaded(bench: Bench, partitions: int) -> None:
    with (
        events.traffic(bench, partitions, FULL_LOAD) as topic,
        Dashboard(bench.parkwatch(bench.posthog(topic))) as dashboard,
    ):
        dashboard.watch(3)
        before = cpu_seconds(dashboard.pid)
        output = dashboard.watch(10) / 10 / 1000
        cpu = (cpu_seconds(dashboard.pid) - before) / 10 * 100
        waits = []
        for _ in range(60):
            for key, name in VIEWS.items():
                dashboard.watch(random.uniform(0.02, 0.06))
                # A view's name in the top row is written only when it is opened or left.
                waits.append(dashboard.press(key, name) * 1000)
        peak = memory_mb(dashboard.pid, "VmHWM")
    waits.sort()
    slow = waits[len(waits) * 99 // 100]
    bench.row(f"Under full load, {partitions} partitions: CPU", f"{cpu:.0f}% of a core")
    bench.row("Peak memory", f"{peak:.0f} MB", "under 100 MB", peak < 100)
    bench.row(
        f"Key to frame, {len(waits)} keys",
        f"{Figure(waits, ' ms')}, 99% within {slow:.1f} ms",
        "under 30 ms",
        slow < 30,
    )
    bench.row("Output of the Overview", f"{output:.2f} KB/s", "under 4 KB/s", output < 4)


def run(bench: Bench) -> None:
    for partitions in (events.PARTITIONS, 512):
        quiet(bench, partitions)
        loaded(bench, partitions)
