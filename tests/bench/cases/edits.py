"""A replay with an edit, against the same replay without one"""

import json
from functools import partial

from ..harness import Bench
from ..measure import Usage, side_by_side, timed
from .replay import PARTITIONS, parks, pipeline, profile

EDIT = ["--edit", ".properties.region |= ascii_upcase"]


def run(bench: Bench) -> None:
    count, dlq = bench.size(100_000), bench.topic("parks", PARTITIONS)
    bench.produce(dlq, parks(count))

    def replay(flags: list[str]) -> Usage:
        with pipeline(bench) as (raw, enriched):
            command = profile(bench, raw, enriched, dlq)
            usage = timed([*command, "--budget", "off", "replay", "start", "--rate", "0", "--yes", *flags])
            [done] = json.loads(timed([*command, "replay", "list", "--json"]).stdout)["runs"]
            assert done["confirmed"] == count, done
            return usage

    contenders = {f"{count:,} parks as they are": partial(replay, []), "With an edit": partial(replay, EDIT)}
    for name, usage in side_by_side(bench.runs, contenders).items():
        bench.row(name, usage)
