"""An agent's plan and its questions, through the host, the terminal and an editor."""

import asyncio
import json
import os
import pty
import subprocess

import pytest

from model_server import Call, Say, ScriptedModel, Write
from support import behaviours
from support.acp_rig import ANSWERED, END, ask, request, say, update
from support.editor import editing, script
from support.host import NORMAL, finish, first, seen, start
from support.real_agents import isolated
from support.terminal import TILLER, configure, json_lines, of_type, tiller
from tiller.model.events import Plan, ProposedPlan, Question, ToolCall
from tiller.turn.inbox import Reply

PLAN = "# Totals\n\n1. Round <once> &#27;[2J"
OFFER = [ask(kind="switch_mode", title="Go on?", rawInput={"plan": PLAN}), ANSWERED]
WRITE = [request("fs/write_text_file", path="a.txt", content="a"), ANSWERED]


def answers(received):
    return [each["result"] for each in received() if "result" in each]


def prompts(received):
    sent = [each["params"] for each in received() if each.get("method") == "session/prompt"]
    return [each["prompt"][0]["text"] for each in sent]


@pytest.mark.parametrize(
    ("access", "status", "picked"),
    [
        ("full", "done", "id-allow_once"),
        ("edit", "done", "id-allow_once"),
        ("ask", "needs_approval", "id-reject_once"),
    ],
)
def test_with_nobody_there_the_access_decides(home, workspace, access, status, picked):
    received = script(home, [*OFFER, END])
    done = tiller("run", "go", "--cwd", workspace, "--access", access)
    assert done.stdout == PLAN + "\n" and "{" not in done.stderr
    assert json_lines("tasks", "list")[0]["status"] == status
    assert answers(received)[0]["outcome"]["optionId"] == picked


async def test_nothing_is_written_while_a_plan_is_revised(host, home, workspace):
    received = script(home, [*OFFER, END], [*WRITE, *OFFER, END], [*WRITE, END])
    task, turn = await start(host, workspace, access="full")
    for reply in (Reply(text="Shorter."), Reply(allowed=True, text="1. Mine")):
        plan = await first(host, ProposedPlan)
        assert not (workspace / "a.txt").exists()
        host.turns.reply(task, plan.id, reply)
        host.seen.clear()
        answered = await first(host, ProposedPlan)
        host.seen.remove(answered)
    assert (answered.state, answered.text) == ("approved", "1. Mine")
    assert (await turn).changed_files == ["a.txt"]
    assert [text.splitlines()[-1] for text in prompts(received)] == ["go", "Shorter.", "1. Mine"]


async def test_an_approval_does_not_widen_the_agents_mode(host, home, workspace):
    moves = [update("current_mode_update", currentModeId=mode) for mode in ("plan", "yolo")]
    set_back = {"await": "session/set_mode"}
    received = script(home, [moves[0], *OFFER, moves[1], set_back, END])
    plays = json.loads((home / "script.json").read_text())
    modes = [{"id": mode} for mode in ("asking", "plan", "yolo")]
    plays["session/new"][0][0]["result"]["modes"] = {
        "currentModeId": "asking",
        "availableModes": modes,
    }
    (home / "script.json").write_text(json.dumps(plays))
    task, turn = await start(host, workspace)
    host.turns.reply(task, (await first(host, ProposedPlan)).id, Reply(allowed=True))
    assert (await turn).status == "done"
    assert received()[-1]["params"]["modeId"] == "asking"


@isolated
def test_a_plan_that_claude_sends_late_is_still_shown(workspace, tmp_path, monkeypatch):
    trial = behaviours.Trial("claude", workspace, tmp_path / "user", monkeypatch)
    offer = [Call("EnterPlanMode"), Call("ExitPlanMode", {"plan": PLAN})]
    with trial.playing([*offer, Write("a.txt", "a"), Say("Done.")]):
        lines = trial.run(access="edit")
    assert [line["text"] for line in of_type(lines, "proposal")] == [PLAN]
    assert lines[-1]["changed_files"] == ["a.txt"]


async def test_a_switch_of_mode_with_no_plan_is_still_denied(host, home, workspace):
    received = script(home, [ask(kind="switch_mode", title="Stop asking"), ANSWERED, END])
    await finish(host, workspace, access="full")
    assert answers(received)[0]["outcome"]["optionId"] == "id-reject_once"


async def test_a_question_outlasts_its_prompt(host, home, workspace):
    schema = {"properties": {"colour": {"type": "string", "title": "Colour"}}}
    asks = request("elicitation/create", message="Which?", requestedSchema=schema)
    received = script(home, [asks, END], [END])
    task, turn = await start(host, workspace)
    question = await first(host, Question)
    await asyncio.sleep(0.3)
    host.turns.reply(task, question.id, Reply(values={"colour": "teal"}))
    assert (await turn).status == "done"
    assert "teal" in json.dumps(received())


async def test_cursors_own_methods_are_answered(host, home, workspace):
    options = [{"id": id, "label": id.title()} for id in ("red", "blue")]
    questions = [{"id": "q", "prompt": "Which?", "options": options, "allowMultiple": True}]
    todos = [{"id": id, "content": f"Step {id}", "status": "pending"} for id in "12"]
    progress = {"merge": True, "todos": [{"id": "1", "status": "completed"}]}
    steps = [
        *(request("cursor/ask_question", questions=questions), ANSWERED),
        *(request("cursor/create_plan", name="Tabs", plan="1. Do it", todos=todos), ANSWERED),
        {"method": "cursor/update_todos", "params": progress},
        *(request("cursor/task", toolCallId="t", description="Explore"), ANSWERED),
    ]
    received = script(home, [*steps, END])
    task, turn = await start(host, workspace)
    host.turns.reply(task, (await first(host, Question)).id, Reply(values={"q": ["blue"]}))
    plan = await first(host, ProposedPlan)
    host.turns.reply(task, plan.id, Reply(allowed=True))
    assert ((await turn).status, plan.text) == ("done", "## Tabs\n\n1. Do it")
    assert [each["outcome"] for each in answers(received)] == [
        {"outcome": "answered", "answers": [{"questionId": "q", "selectedOptionIds": ["blue"]}]},
        {"outcome": "accepted"},
        {"outcome": "completed"},
    ]
    steps = [(entry.text, entry.status) for entry in seen(host, Plan)[-1].entries]
    assert steps == [("Step 1", "completed"), ("Step 2", "pending")]
    assert seen(host, ToolCall)[-1].title == "Subagent: Explore"


def test_the_terminal_renders_a_plan_and_takes_a_revision(home, workspace):
    received = script(home, [*OFFER, END], [say("Noted."), END])
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([TILLER, "run", "go"], cwd=workspace, **streams) as process:
        screen = b""
        while b"what should change: " not in screen:
            screen += os.read(ours, 4096)
        os.write(ours, b"Shorter.\n")
    assert process.returncode == 0 and prompts(received)[1].endswith("Shorter.")
    assert b"<once>" in screen and b"# Totals" not in screen and b"\x1b[2J" not in screen


def test_an_editor_approves_a_plan(home, workspace):
    received = script(home, [*OFFER, END])
    with editing(workspace) as editor:
        editor.open()
        assert editor.prompt()["stopReason"] == "end_turn"
        (asked,) = editor.params_of("session/request_permission")
    assert asked["toolCall"]["content"][0]["content"]["text"] == PLAN
    assert answers(received)[0]["outcome"]["optionId"] == "id-allow_once"


def test_one_model_plans_and_another_builds(home, workspace):
    steps = [Write("a.txt", "early"), Say("1. Write a.txt"), Write("a.txt", "a"), Say("Done.")]
    with ScriptedModel(steps) as model:
        entry = f'api = "openai"\nbase_url = "{model.url}/v1"\nmodel = "m"'
        configure(home, NORMAL, f"[models.one]\n{entry}", f"[models.two]\n{entry}")
        options = ("--cwd", workspace, "--access", "full", "--verify", "touch checked")
        lines = json_lines("run", "go", "--plan", "--route", "builtin/one", *options)
        assert (lines[-1]["status"], list(workspace.iterdir())) == ("done", [])
        assert [line["text"] for line in of_type(lines, "proposal")] == ["1. Write a.txt"]
        task = lines[-1]["task"]
        lines = json_lines("run", "Build the plan.", "--task", task, "--route", "builtin/two")
    assert "a.txt" in lines[-1]["changed_files"]
    assert "1. Write a.txt" in json.dumps(model.requests[-1].body)


async def test_an_agent_that_stops_without_a_plan_is_asked_once_more(
    host, home, workspace, monkeypatch
):
    monkeypatch.setenv("HOME", str(workspace.parent))
    (folder := workspace.parent / ".cursor").mkdir()  # where the sandbox lets it write its log
    script(folder, [END], [say("1. Do it"), END])
    configure(home, (folder / "config.toml").read_text().replace(".mine]", ".cursor]"))
    result = await finish(host, workspace, plan=True, route="cursor")
    assert (result.status, seen(host, ProposedPlan)[0].text) == ("done", "1. Do it"), result


def test_a_team_makes_no_plan(home, workspace):
    script(home, [END])
    done = tiller("run", "go", "--plan", "--collaborative", "--cwd", workspace)
    assert done.returncode == 2 and "One agent makes a plan" in done.stderr


@isolated
def test_claude_code_revises_and_builds_its_plan(workspace, tmp_path, monkeypatch):
    behaviours.plan(behaviours.Trial("claude", workspace, tmp_path / "user", monkeypatch))
