"""A replay at the default cap, over a slow link"""

import asyncio
import json
import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ..harness import Bench
from ..measure import Figure, timed
from .replay import PARTITIONS, parks, pipeline, profile

CAP = 500


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    on_the_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def take() -> None:
        try:
            while data := await reader.read(1 << 16):
                on_the_way.put_nowait((time.monotonic() + delay, data))
        finally:
            on_the_way.put_nowait((0, b""))

    async def deliver() -> None:
        while (next_up := await on_the_way.get())[1]:
            await asyncio.sleep(next_up[0] - time.monotonic())
            writer.write(next_up[1])
        writer.close()

    await asyncio.gather(take(), deliver(), return_exceptions=True)


def serve(front: str, back: str, round_trip: float) -> None:
    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        host, port = back.split(":")
        answers, requests = await asyncio.open_connection(host, port)
        await asyncio.gather(relay(reader, requests, round_trip / 2), relay(answers, writer, round_trip / 2))

    async def listen() -> None:
        host, port = front.split(":")
        await (await asyncio.start_server(connect, host, int(port))).serve_forever()

    asyncio.run(listen())


@contextmanager
def slow_link(bench: Bench, round_trip: float) -> Iterator[str]:
    """The address that the broker's tunnel listener advertises, with a delaying proxy behind it."""
    front = bench.rig["CLOSED_ADDRESS"]
    proxy = multiprocessing.get_context("spawn").Process(
        target=serve, args=(front, bench.rig["TUNNEL_BROKERS"], round_trip)
    )
    proxy.start()
    try:
        yield front
    finally:
        proxy.kill()
        proxy.join()


def run(bench: Bench) -> None:
    count, dlq = bench.size(10_000), bench.topic("parks", PARTITIONS)
    bench.produce(dlq, parks(count))

    def rate(round_trip: float) -> float:
        with slow_link(bench, round_trip) as brokers, pipeline(bench) as (raw, enriched):
            command = [*profile(bench, raw, enriched, dlq), "-b", brokers]
            timed([*command, "replay", "start", "--yes"])
            [done] = json.loads(timed([*command, "replay", "list", "--json"]).stdout)["runs"]
            assert (done["confirmed"], sum(bench.ends(raw))) == (count, count + 1), done
            # The pipeline's own first record and the canary come before the run is at speed.
            times = sorted(map(int, timed(f"{bench.kcat_reading(raw)} -f '%T\\n'").stdout.split()))[11:]
            return (len(times) - 1) * 1000 / (times[-1] - times[0])

    for milliseconds in (60, 200):
        rates = Figure((rate(milliseconds / 1000) for _ in range(bench.runs)), " a second")
        target = f"at least {CAP * 0.9:.0f}" if milliseconds == 60 else ""
        bench.row(f"A round trip of {milliseconds} ms", rates, target, not target or rates.median >= CAP * 0.9)
