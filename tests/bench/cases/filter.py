"""A filtered scan, against yozefu"""

import json
import os
import shutil
import subprocess
import time
from functools import partial

from .. import events
from ..harness import Bench
from ..measure import Usage, cpu_seconds, memory_mb, side_by_side, timed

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
    topic, _ = events.history(bench, count)
    matches = len(range(0, count - events.PARTITIONS, 1000)) + events.PARTITIONS
    yozf = [installed_yozefu(bench), "--config-dir", str(bench.folder)]
    settings = json.loads(timed([yozf[0], "config", *yozf[1:]]).stdout)
    settings["clusters"] = {"bench": {"kafka": {"bootstrap.servers": bench.brokers}}}
    (bench.folder / "config.json").write_text(json.dumps(settings))
    peer = [*yozf, "-c", "bench", "-t", topic, "--headless"]

    def parkwatch(query: str) -> Usage:
        options = ["-b", bench.brokers, "--budget", "off", "tail", topic, "--from", "start", "--json"]
        usage = timed([bench.binary, *options, "--filter", query])
        assert len(usage.stdout.splitlines()) == matches
        return usage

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
        contenders = {"parkwatch": partial(parkwatch, our_query), "yozefu": partial(yozefu, their_query)}
        ours, theirs = side_by_side(bench.runs, contenders).values()
        cpu, seconds = ours.cpu.median / theirs.cpu.median, ours.seconds.median / theirs.seconds.median
        bench.row(f"parkwatch, on a {name}", ours)
        bench.row(f"yozefu, on a {name}", theirs)
        met = cpu <= 1 / 3 and seconds < 1
        bench.row(
            "The one against the other", f"CPU {cpu:.2f}×, time {seconds:.2f}×", "CPU 0.33× at most, less time", met
        )
