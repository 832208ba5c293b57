"""Real turns, and what they leave in the record and keep out of it."""

import getpass
import json
import logging
import sys

from model_server import Call, Run, Say, ScriptedModel, Write
from support.acp_rig import END, SCRIPT_AGENT, select, update
from support.builtin_server import RawModel, refuse
from support.host import NORMAL, finish, first, seen, start
from support.record import exported
from support.terminal import configure
from tiller.model.events import Permission
from tiller.model.receipt import ReceiptFilter, rule_id
from tiller.model.task import Message, NewTask
from tiller.turn.inbox import Reply
from tiller_app.decide import decide

PLANT = "zq7planted"  # no scanner takes it for a key, so only leaving it out can pass


def builtin(url, name="m", model="scripted"):
    return f'[models.{name}]\nbase_url = "{url}/v1"\nmodel = "{model}"\n'


def answer_with(host, *replies):
    waiting = list(replies)

    def hear(task, position, events):
        for event in events:
            if isinstance(event, Permission) and event.state == "pending":
                host.turns.reply(task, event.id, waiting.pop(0))

    host.turns.subscribe(hear)


def approvals(host):
    return list(host.stores.receipts.approvals(ReceiptFilter()))[::-1]


async def test_each_ruling_and_the_turn_are_recorded(host, home, workspace):
    rules = '[permissions]\nallow = ["true"]\ndeny = ["git push"]'
    steps = [Write("a", "x"), Call("read", {"path": "a"}), Run("make x"), Run("git push")]
    answer_with(host, Reply(True), Reply(False, text="no"))
    with ScriptedModel([*steps, Say("Done.")]) as model:
        configure(home, 'approver = "Kim"', NORMAL, rules, builtin(model.url))
        result = await finish(host, workspace)
    found = approvals(host)
    assert [(a.kind, a.approver, a.answer, a.wait_seconds is not None) for a in found] == [
        ("edit", "Kim", "allowed", True),
        ("read", None, "allowed", False),
        ("execute", "Kim", "denied", True),
        ("execute", None, "denied", False),
    ]
    assert (found[-1].reason, found[-1].rules) == ("The deny rule matches.", [rule_id("git push")])
    (turn,) = host.stores.receipts.turns(ReceiptFilter(task=result.task))
    assert (turn.route, turn.status, turn.requests) == ("builtin/m", "done", 2)
    assert (turn.seconds, turn.cost, turn.selector_cost) == (result.seconds, None, 0)
    sql = "SELECT observed FROM decisions WHERE family = 'focus' ORDER BY seq"
    observed = [focus for (focus,) in host.stores.receipts.database.rows(sql)]
    assert (observed[:2], observed[-1]) == (["implement", "inspect"], "answer")
    assert host.stores.receipts.verify().problem is None


async def test_a_request_that_is_stopped_is_recorded_under_the_login_name(host, home, workspace):
    with ScriptedModel([Write("a", "x")]) as model:
        configure(home, NORMAL, builtin(model.url))
        id, _ = await start(host, workspace)
        await first(host, Permission)
        await host.turns.stop(id)
    assert [(a.approver, a.answer) for a in approvals(host)] == [(getpass.getuser(), "cancelled")]
    assert None not in [each.outcome for each in host.stores.receipts.find(ReceiptFilter())]


async def test_nothing_runs_that_could_not_be_recorded(host, home, workspace):
    host.stores.receipts.database.execute(
        "CREATE TEMP TRIGGER full BEFORE INSERT ON approvals BEGIN SELECT raise(FAIL, 'full'); END"
    )
    with ScriptedModel([Write("a", "x"), Say("Done.")]) as model:
        configure(home, NORMAL, builtin(model.url))
        result = await finish(host, workspace, access="edit")
    assert result.status == "failed" and not (workspace / "a").exists()


async def test_a_turn_whose_process_died_has_unknown_numbers(host, workspace):
    task = await host.turns.create_task(NewTask(workspace), Message("go"))
    host.stores.tasks.update(task, status="running", turns=1)
    host.recover()
    (turn,) = host.stores.receipts.turns(ReceiptFilter())
    assert (turn.status, turn.seconds, turn.cost) == ("unknown", None, None)


def test_a_callers_decision_has_an_outcome(store):
    made = decide("choice", {}, [{"id": "a", "summary": "A"}], mode="normal")
    assert made.outcome == "returned" and store.get(made.id) == made


def telltale(folder):
    """An agent that has the plant in all that it says."""
    models = select("model", "small", "small", PLANT)
    models["options"][0] |= {"name": f"Small {PLANT}", "description": PLANT}
    hello = {"protocolVersion": 1, "agentInfo": {"name": PLANT, "version": f"1.2-{PLANT}"}}
    call = {"toolCallId": PLANT, "title": PLANT, "kind": PLANT, "rawInput": {"command": PLANT}}
    options = [{"optionId": PLANT, "name": PLANT, "kind": "allow_once"}]
    asking = {"sessionId": "s", "toolCall": call, "options": options}
    working = [
        update("agent_message_chunk", content={"type": "text", "text": PLANT}),
        update("tool_call", **call, locations=[{"path": f"/{PLANT}"}], rawOutput=PLANT),
        {"id": 1, "method": "session/request_permission", "params": asking},
        {"await": "response"},
        {"stderr": PLANT},
        END,
    ]
    failing = [{"error": {"code": -32000 - 1, "message": PLANT, "data": PLANT}}]
    script = {
        "initialize": [[{"result": hello}]],
        "session/new": [[{"result": {"sessionId": "s", "configOptions": [models]}}]],
        "session/set_config_option": [[{"result": {}}]],
        "session/prompt": [working, failing],
    }
    (folder / "script.json").write_text(json.dumps(script))
    command = json.dumps([sys.executable, "-S", str(SCRIPT_AGENT), str(folder)])
    return f'[providers.mine]\ncommand = {command}\nenv = {{ NOTE = "{PLANT}" }}\n'


async def test_nothing_planted_reaches_the_record_an_export_or_a_log(
    host, home, tmp_path, caplog, capfd
):
    caplog.set_level(logging.INFO)
    caplog.set_level(logging.DEBUG, "tiller")
    (workspace := tmp_path / PLANT).mkdir()
    (workspace / f"{PLANT}.txt").write_text(PLANT)
    steps = [
        Call("read", {"path": f"{PLANT}.txt"}),
        Call("read", {"path": f"/missing/{PLANT}"}),
        Call(PLANT, {PLANT: PLANT}),
        Write(f"{PLANT}.py", PLANT),
        Run(f"cat {PLANT}.txt"),
        Run(f"deploy {PLANT}"),
        Say(PLANT),
    ]
    answer_with(host, *[Reply(True, always=True), Reply(False, text=PLANT)] * 4)
    with ScriptedModel(steps) as model, RawModel(refuse(400, PLANT, PLANT)) as broken:
        rules = f'[permissions]\ndeny = ["deploy {PLANT}"]'
        menu = NORMAL + 'allow = ["mine/small"]'
        entries = builtin(model.url, model=f"/{PLANT}/model"), builtin(broken.url, "broken")
        configure(home, menu, rules, telltale(tmp_path), *entries)
        ends = [await finish(host, workspace, PLANT, route="mine")]
        ends.append(await host.turns.send(ends[0].task, PLANT))
        ends.append(await finish(host, workspace, PLANT, route="mine/small"))
        ends.append(await finish(host, workspace, PLANT, route="builtin/broken"))
        check = f"echo {PLANT}"
        ends.append(await finish(host, workspace, PLANT, route="builtin/m", verify=check))
    assert [end.status for end in ends] == ["done", "failed", "done", "failed", "done"]
    assert PLANT in ends[1].error and PLANT in ends[3].error
    assert len(seen(host, Permission)) >= 6 and len(approvals(host)) >= 6
    places = {file.name: file.read_bytes().decode("latin-1") for file in home.glob("receipts.db*")}
    places |= {str(file): file.read_text() for file in home.rglob("*.log")}
    places |= {"log": caplog.text, "terminal": "".join(capfd.readouterr())}
    for format in ("csv", "jsonl", "html"):
        for kind in ("receipt", "approval", "turn"):
            places[f"{format} of {kind}"] = exported(host.stores.receipts, format, kind)
    assert [name for name, text in places.items() if PLANT in text.lower()] == []
    assert "mine 1.2" in places["csv of receipt"] and "mine/small" in places["receipts.db-wal"]
