"""Memory over 30 minutes of watching (slow)"""

import sys
from contextlib import ExitStack

from .. import events
from ..harness import Bench
from ..measure import memory_mb
from ..terminal import Dashboard

SLOW = True
EVENTS_A_SECOND = 1000
# The default budget reads all of this traffic, and the small one samples it.
WATCHES = [(12, "10MB"), (12, "200KB"), (512, "10MB"), (512, "200KB")]
READINGS = 6


def run(bench: Bench) -> None:
    step = bench.size(30 * 60) / READINGS
    with ExitStack() as stack:
        topics = {count: stack.enter_context(events.traffic(bench, count, EVENTS_A_SECOND)) for count in (12, 512)}
        commands = [[*bench.parkwatch(bench.posthog(topics[count])), "--budget", budget] for count, budget in WATCHES]
        dashboards = [stack.enter_context(Dashboard(command)) for command in commands]
        readings = []
        for _ in range(READINGS):
            for _ in range(round(step)):
                for dashboard in dashboards:
                    dashboard.watch(1 / len(dashboards))
            readings.append([memory_mb(dashboard.pid) for dashboard in dashboards])
            print(*(f"{figure:.1f} MB" for figure in readings[-1]), file=sys.stderr)
    for (count, budget), megabytes in zip(WATCHES, zip(*readings, strict=True), strict=True):
        # The loop detector's window is ten minutes, so the first half sets the level.
        is_flat = max(megabytes) < min(100, max(megabytes[:3]) * 1.1)
        figures = ", ".join(f"{figure:.1f}" for figure in megabytes)
        bench.row(
            f"{count} partitions, budget {budget}, every {step:.0f} s", f"{figures} MB", "under 100 MB, flat", is_flat
        )
