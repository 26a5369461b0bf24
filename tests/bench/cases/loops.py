"""Finding loops"""

import json
import random
from collections.abc import Iterator

from .. import events
from ..harness import Bench, Message
from ..measure import Figure, Usage, side_by_side, timed
from ..terminal import Dashboard

rng = random.Random(3)


def tagged(account: str, tag: str, workflow: str) -> Message:
    key = events.uuid(rng)
    value = events.body(key, "$account_tag_added", events.tag_properties(account, tag, workflow), 42)
    return rng.randrange(events.PARTITIONS), key, value, [("team_id", "42")]


def tagged_once(accounts: int) -> Iterator[Message]:
    """Each account is tagged once, and three laps of a real loop are spread among them."""
    for number in range(accounts):
        yield tagged(events.uuid(rng), "imported", "sync")
        if number in (0, accounts // 2, accounts - 1):
            yield from (tagged("caught", "y", "a"), tagged("caught", "x", "b"))


def flow(name: str, heard: list[str], actions: list[tuple[str, list[str]]]) -> dict[str, object]:
    filters = {"events": [{"id": "$account_tag_added"}], "properties": [{"key": "tag", "value": heard}]}
    inputs = [{"tags": {"value": tags}, "tags_mode": {"value": mode}} for mode, tags in actions]
    return {
        "id": name,
        "status": "active",
        "trigger": {"type": "event", "filters": filters},
        "actions": [{"config": {"template_id": "template-posthog-tag-account", "inputs": one}} for one in inputs],
    }


def templated(count: int) -> list[dict[str, object]]:
    """Each sets a template and a tag of its own, so that any of them can trigger any other."""
    return [flow(f"w{n}", [f"heard-{n}"], [("set", ["{event.properties.plan}", f"made-{n}"])]) for n in range(count)]


def hopeless(count: int) -> list[dict[str, object]]:
    """Each is a cycle that dies out from every start, so the search for a run that repeats finds none."""
    return [flow(f"w{n}", [f"t{n}"], [("add", [f"t{n}"]), ("remove", [f"t{n}"])]) for n in range(count)]


def until_the_alert(bench: Bench) -> float:
    topic = bench.topic("laps", events.PARTITIONS)
    with Dashboard(bench.parkwatch(bench.posthog(topic))) as dashboard:
        dashboard.watch(1 + rng.random())
        bench.produce(topic, [tagged("caught", tag, tag) for tag in "xyxyx"])
        return dashboard.press("", "LOOP")


def run(bench: Bench) -> None:
    def live(accounts: int) -> Usage:
        topic = bench.filled_topic(f"tags-{accounts}", events.PARTITIONS, tagged_once(accounts))
        command = bench.parkwatch(f"[loops]\nwindow = '1d'\n{bench.posthog(topic)}")
        usage = timed([*command, "--budget", "off", "loops", "--from", "start", "--json"])
        assert [(one["workflows"], one["accounts"]) for one in json.loads(usage.stdout)["live"]] == [(["a", "b"], 1)]
        return usage

    def predicted(definitions: list[dict[str, object]], sizes: list[int]) -> Usage:
        flows = bench.folder / "flows.json"
        flows.write_text(json.dumps(definitions))
        usage = timed([bench.binary, "loops", "--flows", str(flows), "--json"])
        assert [len(cycle["workflows"]) for cycle in json.loads(usage.stdout)["cycles"]] == sizes
        return usage

    accounts, flows = bench.size(1_000_000), bench.size(5000)
    contenders = {
        f"One loop amid {accounts // 10:,} accounts tagged once": lambda: live(accounts // 10),
        f"One loop amid {accounts:,}": lambda: live(accounts),
        f"{flows // 10:,} workflows with templated tags": lambda: predicted(templated(flows // 10), [flows // 10]),
        f"{flows:,} of them": lambda: predicted(templated(flows), [flows]),
        f"{flows:,} cycles that die out": lambda: predicted(hopeless(flows), [1] * flows),
    }
    few, many, small, large, searched = side_by_side(bench.runs, contenders).items()
    bench.row(*few)
    bench.row(*many, "under 100 MB", many[1].peak_mb.median < 100)
    bench.row(*small)
    for name, usage in (large, searched):
        bench.row(name, usage, "under 1 s", usage.seconds.median < 1)
    alert = Figure((until_the_alert(bench) for _ in range(bench.runs)), " s")
    bench.row("From the third lap to the alert on screen", alert, "within 2 s", alert.values[-1] < 2)
