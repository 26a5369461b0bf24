"""The dashboard in a pseudo-terminal."""

import os
import pty
import select
import subprocess
import termios
import time
from typing import Self


class Dashboard:
    def __init__(self, command: list[str], columns: int = 80, rows: int = 24) -> None:
        self._terminal, side = pty.openpty()
        termios.tcsetwinsize(side, (rows, columns))
        environment = {**os.environ, "TERM": "xterm-256color", "LANG": "C.UTF-8"}
        self._child = subprocess.Popen(
            ["setsid", "--ctty", *command], stdin=side, stdout=side, stderr=side, env=environment
        )
        os.close(side)
        self.pid = self._child.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.kill()
        self._child.wait()
        os.close(self._terminal)

    def _read(self, deadline: float) -> bytes:
        ready, _, _ = select.select([self._terminal], [], [], max(0.0, deadline - time.monotonic()))
        return os.read(self._terminal, 1 << 16) if ready else b""

    def watch(self, seconds: float) -> int:
        """Lets it run, and gives the number of bytes that it wrote."""
        deadline, written = time.monotonic() + seconds, 0
        while time.monotonic() < deadline:
            written += len(self._read(deadline))
        return written

    def press(self, keys: str, until: str) -> float:
        """The seconds from the keys to the output that holds `until`. Only changed cells are written: use one word."""
        start, output = time.monotonic(), b""
        os.write(self._terminal, keys.encode())
        while until.encode() not in output:
            if time.monotonic() > start + 60:
                raise TimeoutError(f"{until!r} did not show after {keys!r}")
            output += self._read(start + 60)
        return time.monotonic() - start

    def shows(self, word: str, seconds: float = 1) -> bool:
        """Has the whole screen drawn again, and says whether `word` shows within that time."""
        deadline, output = time.monotonic() + seconds, b""
        os.write(self._terminal, b"\x0c")
        while time.monotonic() < deadline:
            output += self._read(deadline)
        return word.encode() in output
