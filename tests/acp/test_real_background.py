"""Real agents that delegate, work in the background, or run a long command."""

import asyncio
import json
import socket
import subprocess

import pytest

from model_server import Call, Fail, Run, Say, ScriptedModel, Write
from support import limit_scenarios, scenarios
from support.real_agents import NAMES, cases, isolated, use_agents
from support.terminal import configure, flood_entry, json_lines, of_type, reply, tiller
from tiller.model.events import Result
from tiller.model.task import Message, NewTask
from tiller_app.wiring import build_host

SERVER = "python3 -m http.server 8123 --bind 127.0.0.1"


@pytest.fixture
def play(workspace, tmp_path, monkeypatch):
    def play(name, steps, *options, subagents=None, access="full", prepare=lambda: None):
        subprocess.run(["git", "init", "-q", workspace], check=True)
        with ScriptedModel(steps, subagents=subagents) as model:
            use_agents(monkeypatch, [name], model.url, tmp_path / "user")
            prepare()
            given = "--route", name, "--access", access, "--cwd", workspace
            lines = json_lines("run", "Go.", *given, *options, timeout=150)
        print(*(json.dumps(line)[:400] for line in lines), sep="\n")
        return lines

    return play


@cases([*scenarios.RESUMING, "copilot"], "claude")
@isolated
def test_work_after_a_background_command_is_checked_and_can_be_undone(name, play, workspace):
    start = scenarios.in_background(name, "sleep 3; echo built > built.txt")
    steps = [start, Say("Started."), Write("after.txt", "x\n"), Say("Finished.")]
    lines = play(name, steps, "--verify", "test -f after.txt")
    result = lines[-1]
    assert result["status"] == "done" and reply(lines).endswith("Finished.")
    assert sorted(result["changed_files"]) == ["after.txt", "built.txt"]
    assert not any("repair" in notice["text"] for notice in of_type(lines, "notice"))
    tiller("tasks", "undo", result["task"])
    assert not list(workspace.glob("*.txt"))


@cases([*scenarios.RESUMING, "copilot"])
@isolated
async def test_in_the_window_later_work_is_a_turn_of_its_own(
    name, workspace, tmp_path, monkeypatch
):
    start = scenarios.in_background(name, "sleep 500")
    with ScriptedModel([start, Say("Started."), Write("after.txt", "x\n"), Say("Done.")]) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        host, events = build_host(stays_open=True), asyncio.Queue()
        host.turns.subscribe(lambda _task, _position, batch: events.put_nowait(batch[-1]))
        try:
            first = await host.turns.send(NewTask(workspace), Message("Go.", name, "full"))
            [process] = host.turns.processes(first.task)
            await host.turns.stop_process(first.task, process.id)
            while not isinstance(second := await events.get(), Result) or second == first:
                pass
        finally:
            await host.close()
    assert (first.changed_files, second.changed_files, second.status) == ([], ["after.txt"], "done")


@cases(["claude"])
@isolated
def test_work_after_a_command_that_passed_its_timeout(name, play):
    command = "python3 -c 'import time; time.sleep(6)'"
    steps = [Call("Bash", {"command": command, "timeout": 1000}), Say("It runs on.")]
    lines = play(name, [*steps, Write("after.txt", "x\n"), Say("Finished.")])
    assert (lines[-1]["status"], lines[-1]["changed_files"]) == ("done", ["after.txt"])


@cases(["claude"])
@isolated
def test_work_after_a_wake_up(name, play):
    wake = Call("ScheduleWakeup", {"delaySeconds": 60, "reason": "CI", "prompt": "Look again."})
    lines = play(name, [wake, Say("Later."), Write("after.txt", "x\n"), Say("Finished.")])
    assert lines[-1]["status"] == "done" and "after.txt" in lines[-1]["changed_files"]


@cases(scenarios.RESUMING)
@isolated
def test_work_after_a_background_subagent(name, play):
    steps, own = scenarios.subagent(name, [Run("sleep 3")], run_in_background=True)
    steps += [Say("Started."), Write("after.txt", "x\n"), Say("Finished.")]
    lines = play(name, steps, subagents=own)
    assert (lines[-1]["status"], lines[-1]["changed_files"]) == ("done", ["after.txt"])


@cases([*NAMES, "copilot"])
@isolated
def test_a_server_is_listed_and_not_waited_for(name, play):
    lines = play(name, [scenarios.in_background(name, SERVER), Run("echo 1 > a"), Say("It is up.")])
    assert lines[-1]["status"] == "done"
    [process] = of_type(lines, "process")
    assert SERVER in process["command"] and process["status"] == "running"


@cases([name for name in NAMES if name != "gemini"])  # it starts none
@isolated
def test_a_subagent_works_under_tillers_rules(name, play, home, workspace):
    configure(home, '[permissions]\ndeny = ["touch denied.txt"]')
    work = [Run("echo 1 > ran.txt"), Write(str(workspace / "new.txt"), "x\n")]
    steps, own = scenarios.subagent(name, [*work, Run("touch denied.txt")])
    lines = play(name, [*steps, Say("Finished.")], subagents=own)
    assert lines[-1]["status"] == "done" and scenarios.REPORT not in reply(lines)
    assert sorted(lines[-1]["changed_files"]) == ["new.txt", "ran.txt"]
    allowed = [each["call"] for each in of_type(lines, "permission") if each["state"] == "allowed"]
    assert {"execute", "edit"} <= {call["kind"] for call in allowed}
    calls = {call["id"]: call for call in of_type(lines, "tool")}
    [ran] = [call for call in calls.values() if "ran.txt" in (call["command"] or "")]
    assert ran["status"] == "completed" and ran["parent"] in calls


@cases(["opencode"])
@isolated
def test_a_subagent_that_its_settings_allow_everything_is_still_asked_about(name, play, tmp_path):
    def allow():
        file = tmp_path / "user/.config/opencode/opencode.json"
        agent = {"agent": {"general": {"permission": {"bash": "allow"}}}}
        file.write_text(json.dumps(json.loads(file.read_text()) | agent))

    steps, own = scenarios.subagent(name, [Run("echo 1 > ran.txt")])
    lines = play(name, steps, subagents=own, access="ask", prepare=allow)
    assert (lines[-1]["status"], lines[-1]["changed_files"]) == ("needs_approval", [])


@cases(NAMES)
@isolated
def test_a_long_command_is_not_silence(name, play, home):
    configure(home, "[agents]\nsilence_seconds = 25")
    lines = play(name, [scenarios.long_command(name, 30, "touch a"), Say("Finished.")])
    assert (lines[-1]["status"], lines[-1]["changed_files"]) == ("done", ["a"])


@cases(["claude", "codex", "opencode", "qwen"])
@isolated
def test_the_deny_rules_of_a_project_hold_though_it_is_not_trusted(name, play, home, workspace):
    file = workspace / ("opencode.json" if name == "opencode" else f".{name}/settings.json")
    version = {"$version": 4} if name == "qwen" else {}  # or it rewrites the file
    text = json.dumps(scenarios.denial(name, "mkdir") | version)
    if name == "codex":
        file = workspace / ".codex/rules/team.rules"
        text = 'prefix_rule(pattern=["mkdir"], decision="forbidden")'
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    configure(home, '[permissions]\nallow = ["mkdir", "touch"]')
    lines = play(name, [Run("touch a"), Run("mkdir denied"), Say("Finished.")], access="edit")
    assert lines[-1]["changed_files"] == ["a"] and not (workspace / "denied").exists()


@cases(NAMES)
@isolated
def test_no_command_waits_for_an_editor(name, play, monkeypatch, workspace):
    def prepare():
        for variable in ("EDITOR", "GIT_EDITOR"):
            monkeypatch.setenv(variable, "sleep 600;:")

    git = "git -c user.name=a -c user.email=a@example.com commit --allow-empty"
    lines = play(name, [Run(f"{git} -e -m one && touch a"), Say("Finished.")], prepare=prepare)
    assert lines[-1]["status"] == "done" and (workspace / "a").exists()


@cases(["opencode"])
@isolated
def test_a_project_that_is_not_trusted_still_denies_for_one_agent(name, play, home, workspace):
    agent = {"agent": {"build": {"permission": {"bash": {"mkdir *": "deny"}}}}}
    (workspace / "opencode.json").write_text(json.dumps(agent))
    configure(home, '[permissions]\nallow = ["mkdir", "touch"]')
    lines = play(name, [Run("touch a"), Run("mkdir denied"), Say("Finished.")], access="edit")
    assert lines[-1]["changed_files"] == ["a"] and not (workspace / "denied").exists()


@cases(["copilot"])
@isolated
def test_a_subagent_works_beside_a_server_and_the_next_turn_too(
    name, workspace, tmp_path, monkeypatch
):
    async def talk():
        host = build_host(stays_open=True)
        try:
            first = await host.turns.send(NewTask(workspace), Message("Go.", name, "full"))
            second = await host.turns.send(first.task, "More.")
            socket.create_connection(("127.0.0.1", 8123)).close()
        finally:
            await host.close()
        return [(result.status, sorted(result.changed_files)) for result in (first, second)]

    steps, own = scenarios.subagent(name, [Run("sleep 2; touch a")])
    steps = [scenarios.in_background(name, SERVER), *steps, Run("sleep 2; touch b"), Say("Up.")]
    with ScriptedModel([*steps, Run("touch c"), Say("Done.")], subagents=own) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        assert asyncio.run(talk()) == [("done", ["a", "b"]), ("done", ["c"])]


@cases(["claude"])
@isolated
async def test_a_server_outlives_five_other_tasks(name, home, workspace, tmp_path, monkeypatch):
    configure(home, flood_entry("other"))
    with ScriptedModel([scenarios.in_background(name, SERVER), Say("It is up.")]) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        host = build_host(stays_open=True)
        try:
            routes = [name, *["other"] * 5]
            results = [
                await host.turns.send(NewTask(workspace), Message("Go.", route, "full"))
                for route in routes
            ]
            assert {result.status for result in results} == {"done"}
            assert len(host.turns.processes(results[0].task)) == 1
            socket.create_connection(("127.0.0.1", 8123)).close()
        finally:
            await host.close()


@cases(["opencode", "qwen"])
@isolated
def test_silent_retries_at_an_overload_are_shown_and_end_the_turn(name, play):
    lines = play(name, [Run("touch a"), Fail(529, "Overloaded", 999)])
    assert [limit["overloaded"] for limit in of_type(lines, "limit")] == [True]
    assert any("is tried again" in notice["text"] for notice in of_type(lines, "notice"))


@cases(["opencode", "qwen"])
@isolated
def test_a_budget_stops_an_agent_that_takes_none(name, play, home, tmp_path):
    def name_a_model_with_a_price():
        if (file := tmp_path / "user/.qwen/settings.json").exists():
            file.write_text(file.read_text().replace('"one"', '"gpt-5.4"'))

    configure(home, "[budget]\ndollars = 0.05")
    lines = play(name, limit_scenarios.spending(), prepare=name_a_model_with_a_price)
    assert lines[-1]["status"] == "budget_exceeded" and len(lines[-1]["changed_files"]) < 14
    assert not of_type(lines, "process")  # OpenCode's own git commands are none


@cases(["opencode"])
@isolated
def test_the_budget_holds_for_a_subagent(name, play, home):
    configure(home, "[budget]\ndollars = 0.03")
    steps, own = scenarios.subagent(name, limit_scenarios.spending())
    result = play(name, steps, subagents=own)[-1]
    assert result["status"] == "budget_exceeded" and len(result["changed_files"]) < 14
