"""loop-control, through the real host. The host's rule and its caps win over any pick."""

import json
import sys

import pytest

from model_server import Call, Say
from support import acp_rig
from support.builtin_rig import results
from support.loop_families import Prefers, play_with, sent, settled, staged
from tiller.host.host import Host, Plugins
from tiller.model.events import Question
from tiller.model.task import Message, NewTask
from tiller.turn.inbox import Reply
from tiller_providers.acp.source import AcpSource

FAMILY = "loop-control"
CIRCLING = [Call("read", {"path": "missing"})] * 12
ADVANCING = [Call("read", {"path": f"{n}"}) for n in range(8)]
FIVE_STEPS = "[budget]\nsteps = 5"


def picking(move):
    return Prefers(FAMILY, lambda candidate, state: candidate.facts["move"] == move)


async def test_stop_ends_the_turn_at_once_and_observe_changes_nothing(home, workspace):
    active = await play_with(home, workspace, CIRCLING, picking("stop"), "active")
    assert len(active.requests) == 3 and active.result.status == "failed"
    assert "The selector stopped it" in active.result.error
    assert [(r.source, r.outcome) for r in active.receipts] == [("selector", "stopped_the_turn")]

    off = await play_with(home, workspace, CIRCLING, picking("stop"), "off")
    observed = await play_with(home, workspace, CIRCLING, picking("stop"), "observe")
    assert sent(observed) == sent(off) and observed.result.error == off.result.error
    assert [(r.choice, r.applied) for r in observed.receipts] == [("stop", "change_strategy")] * 3


@pytest.mark.parametrize("selector", [Prefers(FAMILY), picking("continue")])
async def test_the_hosts_rule_and_its_cap_stand(home, workspace, selector):
    rig = await play_with(home, workspace, CIRCLING, selector, "active")
    assert "in a loop" in rig.result.error and len(rig.requests) == 11
    warned = ["Try something different" in text for text in results(rig.requests[-1])]
    assert warned == [False] * 2 + [True] * 8
    assert {(r.source, r.applied) for r in rig.receipts} == {("fallback", "change_strategy")}
    assert [e.id for e in rig.receipts[0].excluded] == ["continue", "ask"]  # nobody is there


@pytest.mark.parametrize(
    ("said", "status", "requests", "heard"),
    [
        ("Stop", "cancelled", 3, None),
        ("Go on", "failed", 11, "Try something different"),
        ("Look in src", "failed", 11, "The user answered: Look in src"),
    ],
)
async def test_the_user_is_asked_once(home, workspace, said, status, requests, heard):
    answer = lambda question: Reply(text=said)  # noqa: E731
    rig = await play_with(home, workspace, CIRCLING, picking("ask"), "active", answer=answer)
    assert [question.state for question in rig.of(Question)] == ["pending", "answered"]
    assert (rig.result.status, len(rig.requests)) == (status, requests)
    assert not heard or heard in results(rig.requests[-1])[2]


@pytest.mark.parametrize(("move", "is_told"), [("continue", False), ("change_strategy", True)])
async def test_a_budget_warning_is_decided_once_and_the_budget_holds(
    home, workspace, move, is_told
):
    rig = await play_with(home, workspace, ADVANCING, picking(move), "active", rest=FIVE_STEPS)
    assert (rig.result.status, len(rig.requests)) == ("budget_exceeded", 6)
    assert [(r.applied, r.fallback) for r in rig.receipts] == [(move, "continue")]
    assert "This turn has used 80% of its budget." in rig.notices
    assert ("nearly spent" in results(rig.requests[-1])[3]) == is_told


async def test_work_that_advances_asks_nothing(home, workspace):
    rig = await play_with(home, workspace, [*ADVANCING, Say("ok")], picking("stop"), "active")
    assert (rig.result.status, rig.receipts) == ("done", [])


@pytest.mark.parametrize(
    ("move", "stage", "ending", "status"),
    [
        ("stop", "active", {"await": "session/cancel"}, "failed"),
        ("stop", "observe", {"sleep": 0.3}, "done"),
        ("change_strategy", "active", {"await": "_session/steering"}, "done"),
    ],
)
async def test_an_outside_agent_is_stopped_or_steered(
    home, workspace, tmp_path, move, stage, ending, status
):
    calls = [
        acp_rig.update("tool_call", toolCallId=f"c{n}", title="make", status="failed")
        for n in range(3)
    ]
    hello = {"protocolVersion": 1, "_meta": {"steering": {"supported": True}}}
    script = {
        "initialize": [[{"result": hello}]],
        "session/new": [[{"result": {"sessionId": "s"}}]],
        "session/prompt": [[*calls, ending, acp_rig.END]],
    }
    (tmp_path / "script.json").write_text(json.dumps(script))
    command = json.dumps([sys.executable, "-S", str(acp_rig.SCRIPT_AGENT), str(tmp_path)])
    (home / "config.toml").write_text(
        f"[providers.mine]\ncommand = {command}\n{staged(FAMILY, stage)}"
    )
    host = Host(
        Plugins(lambda m: [AcpSource(m)], lambda: picking(move), list),
        attended=True,
        wait_for_selector=False,
    )
    try:
        task = await host.turns.create_task(NewTask(workspace), Message("go", access="full"))
        result = await host.turns.send(task.id, Message("go", route="mine"))
        (receipt,) = await settled(host, FAMILY)
    finally:
        await host.close()
    assert (result.status, receipt.choice, receipt.fallback) == (status, move, "continue")
    is_steered = "Try something different" in (tmp_path / "received.jsonl").read_text()
    assert is_steered == (move == "change_strategy")
