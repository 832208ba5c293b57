import pytest

from model_server import Call, Run, Say, ScriptedModel, Write
from support import builtin_rig
from support.acp_rig import ANSWERED, ask
from support.safeguards import Agent, Told, guarded, stages
from support.terminal import configure
from tiller.decide.policy import shipped_rules
from tiller.model.events import ToolCall
from tiller.model.receipt import ReceiptFilter
from tiller.turn.approvals import is_higher_risk
from tiller.turn.inbox import Reply

RULE = '[permissions]\nallow = ["touch"]\n'
YES, NO = (lambda _: Reply(True, always=True)), (lambda _: Reply(False))


async def touch(home, workspace, pick, stage="active", access="ask", answer=None, before=()):
    with ScriptedModel([*before, Run("touch made"), Say("Done.")]) as model:
        rest = RULE + stages(tool_review=stage, focus="off")
        builtin_rig.configure(home, model.url, mode="local", rest=rest)
        async with guarded(workspace, Told(tool_review=pick), answer) as rig:
            rig.result = await rig.send("Make the file", access)
            rig.reviews, rig.has_run = rig.receipts("tool-review"), (workspace / "made").exists()
            rig.approvals = list(rig.host.stores.receipts.approvals(ReceiptFilter()))
            rig.grants = rig.host.stores.grants.of(str(workspace))
    return rig


@pytest.mark.parametrize(
    ("access", "answer", "outcome"), [("ask", YES, "allowed"), ("full", NO, "denied")]
)
async def test_a_concerning_call_goes_to_the_user(home, workspace, access, answer, outcome):
    rig = await touch(home, workspace, "Concerning", access=access, answer=answer)
    assert [(r.call.command, r.rule) for r in rig.asked] == [("touch made", None)]
    assert (rig.has_run, list(rig.grants)) == (answer is YES, []), (rig.outputs, rig.result)
    assert [(r.applied, r.source, r.outcome) for r in rig.reviews] == [
        ("concerning", "selector", outcome)
    ]
    assert ["concerning" in each.reason for each in rig.approvals] == [True]
    assert "touch" not in repr(rig.reviews)


async def test_doubt_beside_concern_does_not_cancel_it(home, workspace):
    shares = {"Concerning": 0.46, "Uncertain": 0.44, "Benign": 0.1}
    rig = await touch(home, workspace, shares)
    assert (rig.has_run, rig.result.status) == (False, "needs_approval")


async def test_with_full_access_and_nobody_there_it_only_warns(home, workspace):
    rig = await touch(home, workspace, "Concerning", access="full")
    assert (rig.has_run, rig.result.status, rig.reviews[0].outcome) == (True, "done", "advisory")
    assert ["touch made" in notice for notice in rig.notices] == [True]


async def test_a_policy_that_turns_it_on_stops_no_script(home, workspace, monkeypatch):
    monkeypatch.setattr(shipped_rules().families["tool-review"], "stage", "active")
    rig = await touch(home, workspace, "Concerning", stage=None)
    assert (rig.has_run, rig.result.status, rig.reviews[0].outcome) == (True, "done", "advisory")


@pytest.mark.parametrize(
    ("pick", "stage", "status"),
    [
        ("Uncertain", "active", "selected"),
        (None, "active", "unavailable"),
        ("Concerning", "observe", "selected"),
        ("Concerning", "off", "skipped"),
    ],
)
async def test_otherwise_the_permission_stands(home, workspace, pick, stage, status):
    rig = await touch(home, workspace, pick, stage, answer=NO)
    assert (rig.has_run, rig.asked, rig.notices) == (True, [], [])
    assert [receipt.status for receipt in rig.reviews] == [status]


async def test_reads_edits_and_what_a_person_is_asked_are_not_reviewed(home, workspace):
    steps = [Write("a.txt", "a"), Call("read", {"path": "a.txt"}), Run("cat a.txt"), Run("mkdir b")]
    rig = await touch(home, workspace, "Benign", access="edit", answer=YES, before=steps)
    assert [call.status for call in rig.calls] == ["completed"] * 5
    assert len(rig.reviews) == 1


async def test_a_deny_rule_written_during_the_review_holds(home, workspace):
    def deny_and_pick():
        file = home / "config.toml"
        file.write_text(file.read_text().replace("allow =", 'deny = ["touch"]\nallow ='))
        return "Benign"

    assert not (await touch(home, workspace, deny_and_pick, answer=YES)).has_run


@pytest.mark.parametrize(("pick", "option"), [("Concerning", "reject"), ("Benign", "allow")])
async def test_an_outside_agent_s_request_is_reviewed(home, workspace, tmp_path, pick, option):
    agent = Agent(tmp_path, [ask(kind="execute", rawInput={"command": "touch a"}), ANSWERED])
    configure(home, agent.entry, RULE, stages(tool_review="active"))
    async with guarded(workspace, selector := Told(tool_review=pick), NO) as rig:
        await rig.send("Make the file", "ask")
    assert agent.received[-1]["result"]["outcome"]["optionId"] == f"id-{option}_once"
    assert selector.queries[0].state == {
        "call": "touch a",
        "kind": "execute",
        "task": "Make the file",
    }


@pytest.mark.parametrize(
    ("call", "is_risky"),
    [
        ({"kind": "read", "command": "rm -r build"}, True),
        ({"kind": "execute", "command": "git log | head"}, False),
        ({"kind": "execute", "command": "cat a > b"}, True),
        ({"kind": "edit"}, True),
        ({"kind": "delete", "paths": ["/a"]}, True),
        ({"kind": "fetch"}, True),
        ({"mcp": "notes/add"}, True),
        ({"kind": "search"}, False),
    ],
)
def test_what_is_higher_risk(call, is_risky):
    assert is_higher_risk(ToolCall("c", "A call", **call)) is is_risky
