"""A backfill's memory, and its share of the ledger"""

import json
import time

from ..harness import Bench
from ..measure import timed
from .replay import PARTITIONS, lago_events, pipeline


def run(bench: Bench) -> None:
    for count in (bench.size(100_000), bench.size(1_000_000)):
        with pipeline(bench) as (raw, expanded):
            events = (event.replace(f'"{key.rsplit("-sub", 1)[0]}"', '"org"') for key, event in lago_events(count))
            bench.produce(raw, ((number % PARTITIONS, None, event, []) for number, event in enumerate(events)))
            while sum(bench.ends(expanded)) <= count:
                time.sleep(0.1)
            names = f"topic = '{raw}'\ngroup = '{raw}'\ndlq_topic = '{bench.topic('dlq')}'\n"
            outputs = f"enriched_topic = '{bench.topic('enriched')}'\nexpanded_topic = '{expanded}'\n"
            ledger = bench.topic("ledger", retention_ms="-1")
            command = bench.parkwatch(f"[pipelines.lago]\npreset = 'lago'\n{names}{outputs}", ledger)
            backfill = ["replay", "backfill", "--organization", "org", "--rate", "0", "--yes", "--json"]
            usage = timed([*command, "--budget", "off", *backfill])
            [done] = json.loads(usage.stdout)["runs"]
            assert (done["confirmed"], sum(bench.ends(raw))) == (count, 2 * count + 1), done
            size, megabytes = bench.bytes_on_disk(ledger), usage.peak_mb
            bench.row(f"{count:,} events: time", f"{usage.seconds:.1f} s")
            bench.row(f"{count:,} events: peak memory", f"{megabytes:.0f} MB", "under 200 MB", megabytes < 200)
            bench.row(f"{count:,} events: added to the ledger", f"{size / 1e3:.0f} KB", "under 1 MB", size < 1e6)
