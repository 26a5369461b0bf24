"""The demo: its broker, its simulated services and the dashboard, in one process"""

from ..harness import Bench
from ..measure import Figure, cpu_seconds, memory_mb
from ..terminal import Dashboard
from .dashboard import first_frame


def run(bench: Bench) -> None:
    # A demo that is killed cannot remove its profile.
    command = ["env", f"TMPDIR={bench.folder}", bench.binary, "demo"]
    first = Figure((first_frame(command) for _ in range(bench.runs * 3)), " ms")
    bench.row("Launch to first frame", first, "under 200 ms", first.median < 200)
    seconds = bench.size(60)
    with Dashboard(command) as dashboard:
        dashboard.watch(3)
        before = cpu_seconds(dashboard.pid)
        dashboard.watch(seconds)
        cpu = (cpu_seconds(dashboard.pid) - before) / seconds * 100
        peak = memory_mb(dashboard.pid, "VmHWM")
    bench.row(f"CPU over {seconds} s", f"{cpu:.1f}% of a core")
    bench.row("Peak memory", f"{peak:.0f} MB", "under 100 MB", peak < 100)
