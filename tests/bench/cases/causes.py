"""Causes on labelled log messages"""

import csv
import json
import os
from collections import Counter
from pathlib import Path
from statistics import mean

from ..harness import Bench, Message
from ..measure import timed

# It needs a copy of Loghub's sets of 2,000 lines, which are not part of this project.
SLOW = True


def score(labels: list[str], reasons: list[str]) -> tuple[float, int]:
    """The share of lines whose group is exactly their labelled group, and how many groups mix labels."""
    labelled, grouped, both = Counter(labels), Counter(reasons), Counter(zip(labels, reasons, strict=True))
    right = sum(lines for (label, reason), lines in both.items() if labelled[label] == grouped[reason] == lines)
    return right / len(labels), len({reason for (_, reason), lines in both.items() if lines < grouped[reason]})


def run(bench: Bench) -> None:
    folder = os.environ.get("PARKWATCH_LOGHUB")
    files = sorted(Path(folder).glob("*/*_2k.log_structured.csv")) if folder else []
    assert files, "set PARKWATCH_LOGHUB to a folder that has HDFS/HDFS_2k.log_structured.csv and the like"
    scores = []
    for file in files:
        with file.open(newline="", encoding="utf-8") as lines:
            rows = list(csv.DictReader(lines))
        parks: list[Message] = [(0, None, "{}", [("error", row["Content"])]) for row in rows]
        topic = bench.filled_topic(f"causes-{file.parent.name}", 1, parks)
        table = f'[pipelines.logs]\npreset = "custom"\ntopic = "logs"\ndlq_topic = "{topic}"\nformat.reason = "header.error"\n'
        exported = timed([*bench.parkwatch(table), "parks", "--export", "-"]).stdout.splitlines()
        scores.append(
            score([row["EventId"] for row in rows], [json.loads(line)["park"]["reason"] for line in exported])
        )
        bench.row(file.parent.name, f"{scores[-1][0]:.1%} right, {scores[-1][1]} groups that mix labels")
    accuracy = mean(accuracy for accuracy, _ in scores)
    bench.row(
        "All",
        f"{accuracy:.1%} right, {sum(mixed for _, mixed in scores)} groups that mix labels",
        "85%",
        accuracy >= 0.85,
    )
