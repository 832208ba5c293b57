from itertools import pairwise

import pytest

from model_server import Call, Run, Say, ScriptedModel, Write
from support.builtin_rig import Picks, configure, results, running
from support.builtin_server import RawModel, calls, say
from tiller.turn.inbox import Reply

LIST = Call("list")


async def test_each_step_has_a_receipt_that_its_calls_link_to(home, workspace):
    steps = [
        Run("ls"),
        Write("private-name.txt", "x"),
        Run("python3 -c 'exit(1)'"),
        LIST,
        Say("ok"),
    ]
    picks = ["inspect", "implement", "verify", "inspect", "answer"]
    with ScriptedModel(steps) as model:
        configure(home, model.url, mode="local")
        async with running(workspace, selector=Picks(*picks)) as rig:
            assert (await rig.send()).status == "done"
            receipts = rig.focus_receipts
    assert [(r.applied, r.source) for r in receipts] == [(pick, "selector") for pick in picks]
    assert [r.outcome for r in receipts] == [
        *("tools_ran", "tools_ran", "tool_failed", "tools_ran", "replied")
    ]
    assert [(c.focus, c.receipt) for c in rig.calls] == [(r.applied, r.id) for r in receipts[:4]]
    assert "answer" not in [candidate.id for candidate in receipts[3].candidates]
    assert "private-name" not in str(receipts)
    for pick, request in zip(picks, model.requests, strict=True):
        assert f"[Tiller focus: {pick}." in request.body["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("focus", "call"),
    [
        ("inspect", Write("a", "x")),
        ("inspect", Run("touch a")),
        ("verify", Write("a", "x")),
        ("implement", Run('python3 -c \'open("a", "w")\'')),
        ("answer", Write("a", "x")),
    ],
)
async def test_a_wrong_focus_costs_one_request(home, workspace, focus, call):
    with ScriptedModel([LIST, call, Run("ls"), call, Say("ok"), LIST]) as model:
        configure(home, model.url, mode="local")
        async with running(workspace, selector=Picks("inspect", focus, "inspect")) as rig:
            assert (await rig.send()).changed_files == ["a"]
            await rig.send("a new turn asks again")
            receipts = rig.focus_receipts
    assert rig.outputs[1].startswith("Not run") and rig.outputs[2] == "[No output]"
    assert receipts[1].outcome == "outside_bundle"
    assert [(r.status, r.applied) for r in receipts[2:5]] == [("skipped", None)] * 3
    assert receipts[5].applied == "inspect"


async def test_calls_after_a_refused_one_do_not_run(home, workspace):
    batch = calls(("list", {}), ("write", {"path": "a", "content": ""}), ("list", {}))
    with RawModel(batch, say("ok")) as model:
        configure(home, model.url, mode="local")
        async with running(workspace, selector=Picks("inspect")) as rig:
            await rig.send()
    assert [text.startswith("Not run") for text in results(model.requests[1])] == [
        False,
        True,
        True,
    ]


async def test_an_open_plan_keeps_answer_off_the_menu(home, workspace):
    plans = [
        Call("plan", {"steps": [{"text": "a", "status": s}]}) for s in ("pending", "completed")
    ]
    with ScriptedModel([LIST, *plans]) as model:
        configure(home, model.url)
        async with running(workspace) as rig:
            await rig.send()
            menus = [[c.id for c in receipt.candidates] for receipt in rig.focus_receipts]
    assert ["answer" in menu for menu in menus] == [False, True, False, True]


async def test_a_definition_that_changes_before_dispatch_rejects_the_decision(home, workspace):
    def turn_the_sandbox_off(request):
        configure(home, model.url, mode="local", rest="[permissions]\nsandbox = false")
        return calls(("shell", {"command": "touch a"}))

    with RawModel(turn_the_sandbox_off, say("ok")) as model:
        configure(home, model.url, mode="local")
        async with running(workspace, selector=Picks("implement", "inspect")) as rig:
            await rig.send()
            stale, fresh = rig.focus_receipts
    assert not (workspace / "a").exists()
    assert (stale.status, fresh.status) == ("rejected", "selected") and stale.tools != fresh.tools


@pytest.mark.parametrize("api", ["openai", "anthropic"])
async def test_a_request_repeats_the_one_before_whatever_the_focus(home, workspace, api):
    steps = [Write(f"{n}.txt", "x") if n % 2 else LIST for n in range(6)]
    with ScriptedModel([*steps, Say("ok"), LIST]) as model:
        configure(home, model.url, api=api, mode="local")
        async with running(workspace, selector=Picks(*["inspect", "implement"] * 3)) as first:
            await first.send()
        async with running(workspace) as rig:
            rig.task = first.task
            await rig.send("after a restart")
    bodies = [str(request.body) for request in model.requests]
    assert len(bodies) == 9
    for before, after in pairwise(bodies):
        assert after.startswith(before.removesuffix("]}"))


async def test_a_question_waits_for_its_answer(home, workspace):
    with ScriptedModel([Call("ask", {"question": "Which?", "options": ["a", "b"]})]) as model:
        configure(home, model.url)
        async with running(workspace, answer=lambda q: Reply(text=q.options[1])) as rig:
            await rig.send(access="ask")
    assert results(model.requests[-1]) == ["The user answered: b"]
