"""Times commands side by side, and reads a running process's memory, CPU and sockets."""

import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Usage:
    seconds: float
    cpu: float
    peak_mb: float
    stdout: str


class Figure:
    """Several measurements of one thing."""

    def __init__(self, values: Iterable[float], unit: str = "") -> None:
        self.values, self.unit = sorted(values), unit
        self.median = statistics.median(self.values)

    def __str__(self) -> str:
        least, median, most = (
            f"{x:,.0f}" if x >= 100 else f"{x:#.3g}" for x in (self.values[0], self.median, self.values[-1])
        )
        return f"{median}{self.unit} ({least}–{most})"


def timed(command: list[str] | str, count_lines: bool = False) -> Usage:
    """Runs a command, or a shell pipeline, to its end. Its children's CPU counts too.

    With `count_lines` it prints into a pipe to `wc -l`, whose CPU does not count.
    """
    argv = ["bash", "-o", "pipefail", "-c", command] if isinstance(command, str) else command
    with (
        tempfile.TemporaryFile("w+") as out,
        tempfile.TemporaryFile("w+") as errors,
        tempfile.NamedTemporaryFile("r") as peak,
    ):
        counter = subprocess.Popen(["wc", "-l"], stdin=subprocess.PIPE, stdout=out) if count_lines else None
        stdout = counter.stdin if counter else out
        start = time.monotonic()
        # A child of this process would inherit its peak memory, so GNU time stands between them.
        child = subprocess.Popen(
            ["time", "-f%M", "-o", peak.name, *argv], stdin=subprocess.DEVNULL, stdout=stdout, stderr=errors
        )
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if counter:
            counter.communicate()
        out.seek(0)
        errors.seek(0)
        if child.returncode:
            raise RuntimeError(f"{command} exited with {child.returncode}: {errors.read()[-2000:]}")
        return Usage(seconds, usage.ru_utime + usage.ru_stime, int(peak.read()) * 1024 / 1e6, out.read())


@dataclass
class Runs:
    seconds: Figure
    cpu: Figure
    peak_mb: Figure

    def __str__(self) -> str:
        return f"{self.seconds}, CPU {self.cpu}, memory {self.peak_mb}"


def side_by_side(runs: int, contenders: Mapping[str, Callable[[], Usage]]) -> dict[str, Runs]:
    """Takes turns, so that a slow minute falls on all of them. Each contender checks its own answer."""
    rounds = [{name: contender() for name, contender in contenders.items()} for _ in range(runs)]
    return {
        name: Runs(
            Figure((one[name].seconds for one in rounds), " s"),
            Figure((one[name].cpu for one in rounds), " s"),
            Figure((one[name].peak_mb for one in rounds), " MB"),
        )
        for name in contenders
    }


def memory_mb(pid: int, field: str = "VmRSS") -> float:
    """`VmHWM` is the peak."""
    return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime(~pid << 3 | 2)


def bytes_received(pid: int) -> int:
    """By the kernel's count, on the process's open TCP sockets."""
    listing = subprocess.run(["ss", "-tinpHO"], capture_output=True, text=True, check=True).stdout
    mine = (line for line in listing.splitlines() if f"pid={pid}," in line)
    return sum(int(count) for line in mine for count in re.findall(r"bytes_received:(\d+)", line))
