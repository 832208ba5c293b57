"""Ticking an agent is enough: the real catalog and host, with a scripted agent."""

from datetime import UTC, datetime, timedelta

import pytest

from support.acp_rig import select
from support.safeguards import Agent, Told, guarded
from support.terminal import configure
from tiller.model.quota import QuotaWindow
from tiller.model.receipt import ReceiptFilter
from tiller.store.quotas import Quotas

EFFORTS = select("thought_level", "medium", "low", "medium", "high", "max", "ultra")
MODELS = {
    "claude": ["claude-sonnet-5-5", "claude-opus-5-5", "claude-fable-5-2", "claude-haiku-5-5"],
    "codex": ["gpt-6.2-sol", "gpt-6-luna"],
}
OPUS = "claude/claude-opus-5-5"


@pytest.fixture
async def rig(home, workspace, tmp_path):
    agents = {
        id: Agent(
            tmp_path,
            id=id,
            session={"configOptions": [select("model", models[0], *models), EFFORTS]},
        )
        for id, models in MODELS.items()
    }
    entries = [agent.entry for agent in agents.values()]
    configure(home, *entries)
    async with guarded(workspace, told := Told()) as rig:
        for id in agents:
            await rig.send(route=id)
            rig.task = None
        rig.agents, rig.told = agents, told.picks
        rig.configure = lambda text: configure(home, text, *entries)
        yield rig


def use(rig, agent, used):
    window = QuotaWindow(label="5-hour", used=used, resets=datetime.now(UTC) + timedelta(hours=2))
    Quotas(rig.host.memos).keep(agent, [window])


def usable(rig):
    return [row.offer.route.id for row in rig.host.routes.catalog.choices("ask") if not row.reason]


async def test_the_rule_picks_a_model_and_an_effort_from_a_short_menu(rig):
    assert (await rig.send()).route == f"{OPUS}#high"
    (receipt,) = rig.receipts("route")
    assert receipt.reason.startswith("Claude Code · Claude-Opus-5-5 · high: the best value.")
    ids = [each.id for each in receipt.candidates]
    assert len(ids) < 10 and not [id for id in ids if id.startswith("claude#") or "ultra" in id]
    assert {each.id: each.reason for each in receipt.excluded}["claude/claude-fable-5-2"] == (
        "billed on top of the plan"
    )


async def test_the_users_settings_hold_for_every_variant(rig):
    assert not [id for id in usable(rig) if "fable" in id]
    rig.configure(
        '[selector]\nallow = ["claude/claude-fable-5-2"]\n'
        'refuse = ["claude#max", "codex/gpt-6.2-sol"]'
    )
    ids = usable(rig)
    assert "claude/claude-fable-5-2#high" in ids and "codex/gpt-6-luna#max" in ids
    assert f"{OPUS}#max" not in ids and "codex#high" not in ids
    rig.configure('default_route = "codex"')
    picked = await rig.host.picks.pick("go", mode="normal")
    assert picked.route == "codex" and "your default route" in picked.reason


async def test_quota_decides_between_near_equals_and_steps_down(rig):
    async def pick():
        return await rig.host.picks.pick("go", mode="normal")

    receipts = len(list(rig.host.stores.receipts.find(ReceiptFilter())))
    use(rig, "claude", 0.6)
    use(rig, "codex", 0.1)
    assert (await pick()).reason.startswith(
        "Codex · high: the best value, and Claude Code has 40% left."
    )
    use(rig, "codex", 1)
    assert (await pick()).route == f"{OPUS}#high"
    use(rig, "claude", 0.88)
    assert (await pick()).route == f"{OPUS}#medium"
    use(rig, "claude", 1)
    assert (await pick()).route is None
    assert len(list(rig.host.stores.receipts.find(ReceiptFilter()))) == receipts


async def test_a_later_prompt_raises_the_effort_in_the_same_session_and_none_lowers_it(rig):
    routes = []
    for effort in ("low", None, "high", "low"):
        rig.told["route"] = effort and f"Opus-5-5 · {effort}"
        routes.append((await rig.send()).route)
    assert routes == [f"{OPUS}#{effort}" for effort in ("low", "low", "high", "high")]
    received = rig.agents["claude"].received
    values = [m["params"]["value"] for m in received if "value" in m.get("params", {})]
    assert values == ["claude-opus-5-5", "low", "high"]
    assert rig.host.stores.receipts.route_records()[f"{OPUS}#low"].unknown == 1
