from types import SimpleNamespace

import pytest

from support.acp_rig import select, update
from support.safeguards import Agent, Told, guarded, stages
from support.terminal import configure
from tiller.decide.routes.alternatives import of_other_tier
from tiller.decide.routes.catalog import Listing
from tiller.model.receipt import ReceiptFilter
from tiller.model.route import Offer, Route
from tiller.record import figures
from tiller.store.queries import EntryQuery

SAID = update("agent_message_chunk", content={"type": "text", "text": "Done."})
HARD = "Find the root cause of the deadlock"


@pytest.fixture
def play(home, workspace, tmp_path):
    """An agent's models are known once it has run, so a pinned task goes first."""

    async def play(
        pick="Flash", stage="active", *, default="opus", prompt="go", rest="", route_pick=None,
        then=None, **options,
    ):  # fmt: skip
        models = [select("model", default, "opus", "sonnet", "flash")]
        agent = Agent(tmp_path, [SAID], id="gemini", session={"configOptions": models})
        configure(home, rest, agent.entry, stages(model_routing=stage))
        async with guarded(workspace, Told(model_routing=pick, route=route_pick)) as rig:
            await rig.send(route="gemini")
            rig.task = None
            rig.result = await rig.send(prompt, **options)
            if then:
                await then(rig)
            rig.routed, rig.decided = rig.receipts("route"), rig.receipts("model-routing")
            rig.records = rig.host.stores.receipts.route_records()
            counts = EntryQuery(
                rig.host.stores.receipts.database, ReceiptFilter(task=rig.task)
            ).counts(by=("family", "source", "applied", "outcome", "verdict"))
            rig.insights = [row.values["route"] for row in figures.routes(counts, set()).figures]
        rig.set = [m["params"]["value"] for m in agent.received if "value" in m.get("params", {})]
        return rig

    return play


async def test_the_pick_runs_the_task_and_gets_its_record(play):
    rig = await play(then=lambda rig: rig.send("more"))
    assert (rig.result.route, rig.set) == ("gemini/flash", ["flash"])
    assert [(r.applied, r.source, r.outcome) for r in rig.decided] == [
        ("gemini/flash", "selector", "done")
    ]
    assert {id: r.unknown for id, r in rig.records.items()} == {"gemini": 1, "gemini/flash": 1}
    assert rig.insights == ["gemini/flash"]


async def test_an_overrule_counts_against_the_picked_model(play):
    rig = await play(then=lambda rig: rig.host.turns.overrule(rig.task, "gemini"))
    assert {id: r.failed for id, r in rig.records.items()} == {"gemini": 0, "gemini/flash": 1}


@pytest.mark.parametrize(
    ("pick", "stage", "choice"), [(None, "active", None), ("Flash", "observe", "gemini/flash")]
)
async def test_a_failure_or_observe_keeps_the_configured_model(play, pick, stage, choice):
    rig = await play(pick, stage)
    assert (rig.result.route, rig.set, list(rig.records)) == ("gemini", [], ["gemini"])
    assert [(r.choice, r.applied, r.source) for r in rig.decided] == [
        (choice, "gemini", "fallback")
    ]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"route": "gemini"}, "pinned"),
        ({"verify": "true"}, "a check"),
        ({"prompt": "/multitask 2 Review the parser"}, "A team"),
        ({"rest": '[selector]\nallow = ["gemini/opus"]', "route_pick": "Opus"}, "route decision"),
    ],
)
async def test_its_skips(play, options, reason):
    rig = await play(**options)
    assert "flash" not in rig.set
    assert [(r.status, reason in r.reason) for r in rig.decided] == [("skipped", True)]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"prompt": "Fix the typo"}, "nothing in the task calls for"),
        ({"rest": '[selector]\npreference = "cheap"'}, "you prefer cheap"),
        ({"rest": "[budget]\ndollars = 0.05"}, "budget"),
        ({"rest": '[selector]\nrefuse = ["gemini/opus", "gemini/sonnet"]'}, "refusal list"),
    ],
)
async def test_an_upgrade_that_is_refused(play, options, reason):
    rig = await play("Opus", default="flash", **{"prompt": HARD} | options)
    assert (rig.result.route, rig.decided[0].status) == ("gemini", "skipped")
    assert reason in {each.id: each.reason for each in rig.decided[0].excluded}["gemini/opus"]


async def test_an_upgrade_that_is_justified(play):
    assert (await play("Opus", default="flash", prompt=HARD)).result.route == "gemini/opus"


def test_it_never_takes_the_code_off_the_device_or_to_another_provider():
    def offer(id, tier, billing):
        return Offer(route=Route.parse(id), label=id, tier=tier, billing=billing)

    own = offer("builtin/big", "strong", "device")
    others = [offer("builtin/far", "cheap", "metered"), offer("builtin/small", "cheap", "device")]
    rows = [
        Listing(each, True, None, None) for each in [own, *others, offer("x", "cheap", "device")]
    ]
    found = of_other_tier(SimpleNamespace(listings=lambda _: rows), own, "ask")
    assert [(row.offer.label, row.reason) for row in found] == [
        ("builtin/far", "needs your yes to move there"),
        ("builtin/small", None),
    ]
