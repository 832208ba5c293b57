"""Resume, edit, fork, and the agent's own commands."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model_server import Say, ScriptedModel
from support import builtin_rig
from support.acp_rig import END, say, update
from support.conversation import PNG, SEES, Agent, copies
from support.host import finish, seen
from support.terminal import tiller
from tiller.errors import UsageError
from tiller.model.events import Notice, Prompt, Result, Steer, Text
from tiller.model.task import Message, in_context
from tiller.turn.attachments import NEW_TASK, attach_bytes, content_of
from tiller.turn.forks import fork
from tiller.turn.handover import briefing
from tiller.turn.prompts import SlashCommands
from tiller.workspace.checkpoints import Checkpoints
from tiller_providers.acp.memory import Trust

LOADS = {"loadSession": True}
LISTS = [
    update(
        "available_commands_update",
        availableCommands=[{"name": "review", "description": "Look"}, {"name": 7}],
    )
]


def stored(host, task, kind):
    return [event for _, event in host.stores.tasks.events(task) if isinstance(event, kind)]


def test_a_resume_that_fails_is_said_and_the_conversation_handed_over(home, workspace):
    error = [{"error": {"code": -32603, "message": "No such session"}}]
    agent = Agent(home, [say("It is blue."), END], can=LOADS, session_load=error)
    task = json.loads(
        tiller("run", "Which colour?", "--cwd", workspace, "--json").stdout.splitlines()[-1]
    )["task"]
    said = tiller("run", "Why?", "--task", task).stderr
    assert "could not resume its own session. It said: No such session" in said
    assert "handed over the conversation" in said
    assert "User: Which colour?\n\nAgent: It is blue." in agent.prompts[1]

    forked = tiller("tasks", "fork", task, "--turn", 1).stdout.strip()
    assert tiller("run", "Which size?", "--task", forked, "--edit", 1).returncode == 0
    assert agent.prompts[2] == "Which size?"
    assert "Replaces turn 1" in tiller("tasks", "show", forked).stdout


async def test_an_edit_keeps_the_old_turns_and_the_agent_gets_none_of_them(host, home, workspace):
    agent = Agent(home, can=LOADS, session_load=[{"result": {}}])
    task = (await finish(host, workspace, "alpha")).task
    for prompt in ("beta", "gamma"):
        await host.turns.send(task, prompt)
    await host.turns.send(task, Message("delta", replaces=2))
    assert [each.text for each in stored(host, task, Prompt)] == ["alpha", "beta", "gamma", "delta"]
    told = agent.prompts[-1]
    assert "alpha" in told and told.endswith("delta") and "beta" not in told and "gamma" not in told
    assert len(agent.sent("session/new")) == 2 and not agent.sent("session/load")
    with pytest.raises(UsageError, match="no turn 9"):
        await host.turns.send(task, Message("again", replaces=9))


async def test_a_stored_mask_is_not_sent_again_as_if_it_were_the_key(host, home, workspace):
    agent = Agent(home)
    result = await finish(host, workspace, "Set DB_PASSWORD=tigerlily")
    (prompt,) = stored(host, result.task, Prompt)
    with pytest.raises(UsageError, match="did not store the key"):
        await host.turns.send(result.task, Message(f"{prompt.text} please", replaces=1))
    with pytest.raises(UsageError, match="did not store the key"):
        await host.turns.overrule(result.task, result.route)
    assert agent.prompts == ["Set DB_PASSWORD=tigerlily"]


async def test_an_edit_clears_the_built_in_agents_own_history(home, workspace):
    with ScriptedModel([Say("one"), Say("two"), Say("three")]) as model:
        builtin_rig.configure(home, model.url)
        async with builtin_rig.running(workspace) as rig:
            await rig.send("alpha")
            await rig.send("beta")
            await rig.host.turns.send(rig.task, Message("delta", replaces=2))
    told = json.dumps(model.requests[-1].body["messages"][1:])
    assert "alpha" in told and "delta" in told and "beta" not in told and "two" not in told


@given(st.lists(st.integers(0, 12), max_size=12))
def test_the_context_is_the_path_of_turns_that_leads_to_the_last(picks):
    events, paths = [], [[]]  # the context after each turn
    for number, pick in enumerate(picks, 1):
        replaces = pick if 0 < pick < number else None
        events += [Prompt(str(number), "", replaces=replaces), Text(str(number))]
        paths.append([*paths[(replaces or number) - 1], str(number), str(number)])
    assert [event.text for event in in_context(events)] == paths[-1]


def test_a_hand_over_holds_what_was_steered():
    events = [
        Prompt("a", ""),
        Steer("left"),
        Result("t", "done", None, ""),
        Prompt("b", ""),
        Steer("up"),
    ]
    text = briefing("b", events, "")
    assert "User: a\n\nleft" in text and text.endswith("b\n\nup")


async def test_a_fork_and_its_origin_each_outlive_the_other(host, home, workspace):
    agent = Agent(home, [{"run": "echo x >> a.txt"}, say("Fine."), END], can=SEES)
    image = attach_bytes(NEW_TASK, "a.png", PNG)
    result = await finish(host, workspace, "alpha", attachments=[image])
    await host.turns.send(result.task, "beta")
    await host.tasks.delete(fork(host.stores.tasks, result.task).id)
    assert "+x" in await Checkpoints(workspace).patch(*result.checkpoints, "a.txt")

    forked = fork(host.stores.tasks, result.task, 1)
    await host.tasks.delete(result.task)
    assert content_of(stored(host, forked.id, Prompt)[0].attachments[0]) == PNG
    assert (await host.turns.send(forked.id, "gamma")).status == "done"
    assert "alpha" in agent.prompts[-1] and "beta" not in agent.prompts[-1]
    with pytest.raises(UsageError, match="no turn 5"):
        fork(host.stores.tasks, forked.id, 5)
    await host.tasks.delete(forked.id)
    assert copies(home) == []


async def test_a_command_goes_untouched_and_the_hand_over_follows(host, home, workspace):
    agent = Agent(home, on_new=LISTS)
    (workspace / "a.py").touch()
    origin = (await finish(host, workspace, "alpha")).task
    assert [each.name for each in SlashCommands(host.memos).of("mine", "/elsewhere")] == ["review"]
    task = fork(host.stores.tasks, origin).id
    await host.turns.send(task, "/review @a.py")
    assert agent.sent("session/prompt")[-1]["prompt"] == [{"type": "text", "text": "/review @a.py"}]
    await host.turns.send(task, "/tmp/x is full")
    assert "User: alpha" in agent.prompts[-1] and "User: /review" in agent.prompts[-1]


async def test_revoked_trust_ends_the_agent_that_loaded_the_projects_settings(
    host, home, workspace
):
    agent = Agent(home)
    Trust(host.memos).add(str(workspace), "mine")
    task = (await finish(host, workspace)).task
    await host.turns.send(task, "again")
    assert len(agent.sent("initialize")) == 1
    Trust(host.memos).revoke(str(workspace), "mine")
    await host.turns.send(task, "and again")
    assert len(agent.sent("initialize")) == 2
    assert any("handed over" in notice.text for notice in seen(host, Notice))
