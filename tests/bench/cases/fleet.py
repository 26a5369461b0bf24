"""Scraping a fleet"""

import json
import multiprocessing
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..harness import Bench
from ..measure import Usage, cpu_seconds, memory_mb, side_by_side, timed
from ..terminal import Dashboard

SERIES = 5000
ERROR_TEXTS = 200
INTERVAL = 5
WATCHED = 30

OTHERS = "".join(
    f'http_request_duration_ms_bucket{{le="{n % 12 * 50}",route="/api/projects/:id/route_{n // 12}",code="200"}} {n}\n'
    for n in range(SERIES - ERROR_TEXTS - 3)
)
ERRORS = "".join(
    f"cdp_function_parse_error{{error=\"Expected ',' or '}}' after property value in JSON at position {n}\"}} 1\n"
    for n in range(ERROR_TEXTS)
)
STILL = f"{OTHERS}{ERRORS}process_start_time_seconds 1700000000\n".encode()


class Pod(BaseHTTPRequestHandler):
    """Every path is a pod that takes nine team ids in ten from the header."""

    def do_GET(self) -> None:
        ticks = int(time.monotonic() * 100)
        counts = (("header", ticks * 9), ("body", ticks))
        moving = "".join(f'cdp_events_team_id_source{{source="{source}"}} {n}\n' for source, n in counts).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(STILL) + len(moving)))
        self.end_headers()
        self.wfile.write(STILL + moving)

    def log_message(self, *_: object) -> None:
        pass


class Fleet(ThreadingHTTPServer):
    request_queue_size = 1024


def measure(bench: Bench, port: int) -> None:
    def command(pods: int) -> list[str]:
        return [bench.binary, *(f"--metrics=http://127.0.0.1:{port}/{pod}" for pod in range(pods))]

    def two_rounds(pods: int) -> Usage:
        usage = timed([*command(pods), "rollout", "--for", "0s", "--json"])
        metrics = json.loads(usage.stdout)["metrics"]
        assert [pod["state"] for pod in metrics["pods"]] == ["reporting"] * pods
        assert abs(metrics["share"] - 0.9) < 1e-6
        assert sum(metrics["parse_errors"].values()) == pods * ERROR_TEXTS
        return usage

    pods = bench.size(200)
    contenders = {
        f"Two rounds of {max(1, pods // 10)} pods, {SERIES:,} series each": lambda: two_rounds(max(1, pods // 10)),
        f"Two rounds of {pods}": lambda: two_rounds(pods),
    }
    few, many = side_by_side(bench.runs, contenders).items()
    bench.row(*few)
    bench.row(*many, f"a round within its {INTERVAL} s", many[1].seconds.median < INTERVAL)

    with Dashboard(command(pods), 200, 50) as dashboard:
        dashboard.watch(INTERVAL + 1)
        before = cpu_seconds(dashboard.pid)
        dashboard.watch(WATCHED)
        load = (cpu_seconds(dashboard.pid) - before) / WATCHED
        delays, deadline = [], time.monotonic() + 3 * INTERVAL
        while time.monotonic() < deadline:
            delays += [dashboard.press("2", "Before/after"), dashboard.press("1", "source")]
            dashboard.watch(0.02)
        peak, slow = memory_mb(dashboard.pid, "VmHWM"), sorted(delays)[len(delays) * 99 // 100] * 1000
    bench.row("The dashboard on that fleet: CPU", f"{load:.1%} of a core")
    bench.row("Its peak memory", f"{peak:.0f} MB", "under 100 MB", peak < 100)
    bench.row(f"Key to frame at 200×50, 99th percentile of {len(delays)}", f"{slow:.1f} ms", "under 30 ms", slow < 30)


def run(bench: Bench) -> None:
    with Fleet(("127.0.0.1", 0), Pod) as fleet:
        # In a process of its own, so that serving pages does not hold up the timing of keys.
        server = multiprocessing.get_context("fork").Process(target=fleet.serve_forever)
        server.start()
        try:
            measure(bench, fleet.server_port)
        finally:
            server.kill()
            server.join()
