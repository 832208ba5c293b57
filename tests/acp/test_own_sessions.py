"""Sessions begun elsewhere, handing a task back, native forks and other options."""

import json

import pytest

from model_server import Say, ScriptedModel
from support.acp_rig import END, say, select, update
from support.own_sessions import in_its_terminal, keep_session, typed
from support.real_agents import cases, isolated, use_agents
from support.terminal import configure, json_lines, tiller
from tiller.errors import UsageError
from tiller.model.events import Notice, Prompt, Text, ToolCall
from tiller.model.sessions import Mark, PastTurn, unseen
from tiller.settings.schema import Settings
from tiller_app.wiring import unattended_host
from tiller_providers.acp.definition import definitions
from tiller_providers.acp.own_sessions import AgentSessions
from tiller_providers.acp.replay import past_turns

KEY = "sk-ant-api03-" + "aB3x" * 20


@pytest.fixture
async def host(rig, home):
    rig.script()
    command = json.dumps(rig.settings.providers["mine"].command)
    configure(home, f'[selector]\nmode = "normal"\n[providers.mine]\ncommand = {command}')
    async with unattended_host() as host:
        yield host


def said(host, task):
    return [event.text for _, event in host.tasks.events(task) if isinstance(event, Prompt | Text)]


async def test_a_session_becomes_one_task_that_goes_on_in_it(rig, host, workspace):
    keep_session(rig, ("One", f"Use {KEY}"), title=f"Try {KEY}")
    (listed,) = (await host.sessions.listed(workspace, "mine")).sessions
    assert (listed.session, listed.task, host.sessions.known()) == ("old", None, [listed])
    task = await host.sessions.adopt("ol", workspace, "mine")
    assert host.sessions.known() == []
    await host.turns.send(task.id, "Two")
    assert [(p["sessionId"], p["prompt"][0]["text"]) for p in rig.sent("session/prompt")] == [
        ("old", "Two")
    ]
    keep_session(rig, ("One", "…"), ("Two", ""), ("Two", "Again, in the terminal."))
    for _ in range(2):
        again = await host.sessions.adopt("old", workspace, "mine")
    assert (again.id, again.turns, len(host.tasks.listed())) == (task.id, 3, 1)
    assert said(host, task.id)[2:] == ["Two", "Two", "Again, in the terminal."]
    assert KEY not in str([listed, again, said(host, task.id)])
    await host.tasks.delete(task.id)
    assert host.sessions.known() == []
    with pytest.raises(UsageError, match="No agent has a session 'foreign'"):
        await host.sessions.adopt("foreign", workspace, "mine")


async def test_a_fork_copies_the_session_only_while_that_has_not_moved_on(rig, host, workspace):
    keep_session(rig, ("One", "Done."), session_fork=[{"result": {"sessionId": "copy"}}])
    await host.turns.send(id := (await host.sessions.adopt("old", workspace, "mine")).id, "Two")
    early, late = host.tasks.fork(id), host.tasks.fork(id)
    for task in (early.id, id, late.id):
        await host.turns.send(task, "More")
    sent = [(p["sessionId"], p["prompt"][0]["text"][:14]) for p in rig.sent("session/prompt")]
    assert sent[1:] == [("copy", "More"), ("old", "More"), ("s", "You are taking")]


def test_in_its_own_terminal_an_agent_keeps_the_users_editor(rig):
    rig.script(id="codex")
    user_env = {"PATH": "/usr/bin", "EDITOR": "vi"}
    agent = definitions(rig.settings)["codex"]
    env = AgentSessions(agent, rig.settings, user_env, None).terminal("s", rig.workspace).env
    assert env["EDITOR"] == "vi"
    assert not env.keys() & {"NO_COLOR", "GIT_TERMINAL_PROMPT", "SSH_ASKPASS", *agent.env}


def test_only_what_follows_the_last_known_turn_is_new():
    reply = [Text("a"), Text("b")]
    turns = [PastTurn("A summary"), PastTurn("go\n[note]", reply), PastTurn("go")]
    assert unseen(turns, [Mark.of("compacted away"), Mark.of("go")]) == turns[2:]
    assert unseen(turns[:2], [Mark.of("go", 1)]) == [PastTurn("go\n[note]", reply[1:])]


def test_a_replay_leaves_out_what_the_user_never_typed(workspace):
    steps = [typed("<session_context>"), typed("Fix "), typed("it"), say("On it.")]
    steps += [update("tool_call", toolCallId="c", title="ls"), typed("[Function Response: ls]")]
    steps += [update("tool_call_update", toolCallId="c", status="completed"), say("Done.")]
    updates = [step["params"]["update"] for step in steps]
    assert past_turns(updates, definitions(Settings())["gemini"], workspace) == [
        PastTurn("Fix it", [Text("On it."), ToolCall("c", "ls", status="completed"), Text("Done.")])
    ]


async def test_an_option_is_set_unless_it_would_widen_access(rig):
    options = [select("speed", "off", "off", "on"), select("permissions", "off", "off", "on")]
    rig.script([END], session={"configOptions": options})
    rig.configure(agents={"options": {"mine": {"the-speed": True, "the-permissions": "on"}}})
    await rig.turn()
    sent = rig.sent("session/set_config_option")
    assert [(each["configId"], each["value"]) for each in sent] == [("the-speed", "on")]
    assert "does not offer the-permissions = on" in rig.of(Notice)[-1].text
    assert [(each.id, each.current) for each in (await rig.offer()).options] == [
        ("the-speed", "on")
    ]


@cases(["claude", "copilot"], "claude")
@isolated
def test_a_task_goes_to_its_agents_terminal_and_back(name, home, workspace, tmp_path, monkeypatch):
    configure(home, '[selector]\nmode = "normal"')
    with ScriptedModel([Say("First."), Say("Second."), Say("Third.")]) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        task = json_lines("run", "One", "--route", name, "--cwd", workspace)[-1]["task"]
        *_, flag, session = tiller("tasks", "hand-back", task).stdout.replace("=", " ").split()
        in_its_terminal(name, workspace, "Two", session)
        assert json_lines("run", "Three", "--task", task)[-1]["status"] == "done"
    shown = [
        e["text"] for e in json_lines("tasks", "show", task) if e["type"] in ("prompt", "text")
    ]
    assert (flag, shown) == ("--resume", ["One", "First.", "Two", "Second.", "Three", "Third."])
    assert "Second." in str([each for each in model.requests if not each.side][-1].body)
