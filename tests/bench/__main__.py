"""Runs the benchmark's cases, and prints a Markdown table for each."""

import argparse
import importlib
import os
import pkgutil
import re
import sys
import traceback
from pathlib import Path

from . import cases
from .harness import Bench


def main() -> int:
    names = [module.name for module in pkgutil.iter_modules(cases.__path__)]
    modules = {name: importlib.import_module(f"{cases.__name__}.{name}") for name in names}
    titles = {name: str(module.__doc__).splitlines()[0] for name, module in modules.items()}
    parser = argparse.ArgumentParser(
        prog="tests/bench/run",
        epilog="cases:\n" + "\n".join(f"  {name:12}{title}" for name, title in titles.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("case", nargs="*", help="by default all but the slow ones")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of each case's full size")
    parser.add_argument("--runs", type=int, default=3, help="how often each comparison is run")
    parser.add_argument("--keep", action="store_true", help="leave the topics on the broker, for the next run")
    options = parser.parse_args()
    if unknown := set(options.case) - set(names):
        parser.error(f"no case is called {', '.join(sorted(unknown))}")

    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or ["unknown"]
    print(f"{os.cpu_count()} cores, {model[0]}; load {os.getloadavg()[0]:.1f}; scale {options.scale:g}.")
    print(f"Medians of {options.runs} runs, with the least and the most in brackets.")
    failed = False
    with Bench(options.scale, options.runs, options.keep) as bench:
        for name in options.case or [name for name in names if not getattr(modules[name], "SLOW", False)]:
            print(f"\n### {titles[name]}\n\n| Measure | Figure | Target |\n| --- | --- | --- |", flush=True)
            try:
                modules[name].run(bench)
            except Exception:  # noqa: BLE001
                traceback.print_exc()
                failed = True
    return int(failed or bench.missed)


sys.exit(main())
