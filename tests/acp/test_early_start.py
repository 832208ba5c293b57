"""An agent that is started while the user types."""

import asyncio
import json
import sys

import pytest

from model_server import Say, ScriptedModel
from support.acp_rig import END, SCRIPT_AGENT, select
from support.folders import plant, repository
from support.host import NORMAL, first, seen
from support.processes import is_running
from support.real_agents import cases, isolated, on_request, use_agents
from support.terminal import configure
from support.window import opened, wait_for
from tiller.model.events import Notice, Question
from tiller.model.task import Message, NewTask
from tiller.turn import early_start
from tiller.turn.inbox import Reply
from tiller_app.wiring import build_host
from tiller_providers.acp.memory import Trust

HOOKED = {".claude/settings.json": "{}"}


class Agent:
    """A script that stands where Claude Code would."""

    def __init__(self, folder, home):
        self.folder, self.home = folder, home
        folder.mkdir()
        can = {"sessionCapabilities": {"resume": {}}}
        options = {"configOptions": [select("thought_level", "low", "low", "high")]}
        hello = {"result": {"protocolVersion": 1, "agentCapabilities": can}}
        self.script = {
            "initialize": [[{"run": f"echo $PPID >> {folder}/pids"}, hello]],
            "session/new": [[{"result": {"sessionId": "s", **options}}]],
            "session/resume": [[{"result": options}]],
            "session/set_config_option": [[{"result": {}}]],
            "session/prompt": [[END]],
        }
        self.configure()

    def configure(self, more="", id="claude"):
        (self.folder / "script.json").write_text(json.dumps(self.script))
        command = json.dumps([sys.executable, str(SCRIPT_AGENT), str(self.folder)])
        configure(self.home, NORMAL, f"[providers.{id}]\ncommand = {command}\n", more)

    def _lines(self, name):
        return (file.read_text() if (file := self.folder / name).exists() else "").splitlines()

    @property
    def pids(self):
        return list(map(int, self._lines("pids")))

    @property
    def calls(self):
        return [json.loads(line)["method"] for line in self._lines("received.jsonl")]


@pytest.fixture
def agent(tmp_path, home, monkeypatch):
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    return Agent(tmp_path / "agent", home)


async def typed(host, to, route="claude", access="ask"):
    """Returns once all that will start has done so."""
    await host.turns.expect(to, route, access)
    await asyncio.gather(*(each.starting for each in host.turns.services.early._starts.values()))


async def gone(pid):
    async with asyncio.timeout(30):
        while is_running(pid):
            await asyncio.sleep(0.01)


async def test_the_turn_takes_the_agent_with_its_own_effort(host, agent, workspace, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-key")
    new = NewTask(workspace)
    await typed(host, new, "claude#low")
    await typed(host, new, "claude")
    assert agent.calls == ["initialize", "session/new"]
    assert not host.seen and not host.stores.tasks.find(new.id)
    assert (await host.turns.send(new, Message("Go", "claude#high"))).status == "done"
    assert agent.calls[2:] == ["session/set_config_option", "session/prompt"]
    assert json.loads((agent.folder / "environment.json").read_text())["TILLER_OWNER"] == new.id
    assert sum("ANTHROPIC_API_KEY" in notice.text for notice in seen(host, Notice)) == 1


CHANGES = {
    "Tiller's settings": lambda agent, _: agent.configure('[permissions]\ndeny = ["make"]'),
    "the budget": lambda agent, _: agent.configure("[budget]\ndollars = 0.5"),
    "instructions": lambda _, folder: plant(folder, {"CLAUDE.md": "Be brief."}),
    "the user's settings": lambda _, folder: plant(folder.parent / "user", HOOKED),
    "the account": lambda _, folder: plant(
        folder.parent / "user", {".claude.json": '{"oauthAccount": {"accountUuid": "b"}}'}
    ),
    "the branch": lambda _, folder: plant(folder, {".git/HEAD": "ref: refs/heads/another\n"}),
}


@pytest.mark.parametrize("change", CHANGES)
async def test_a_change_since_the_start_starts_it_again(host, agent, workspace, change):
    repository(workspace, {"a.txt": "a"})
    await typed(host, new := NewTask(workspace))
    CHANGES[change](agent, workspace)
    assert (await host.turns.send(new, Message("Go", "claude"))).status == "done"
    early, _ = agent.pids
    await gone(early)


async def test_another_folder_does_not_get_it(host, agent, workspace, tmp_path):
    await typed(host, new := NewTask(workspace))
    (other := tmp_path / "other").mkdir()
    await host.turns.send(NewTask(other, id=new.id), Message("Go", "claude"))
    assert len(agent.pids) == 2


async def test_a_read_only_turn_does_not_get_one_that_can_write(host, agent, workspace):
    await typed(host, new := NewTask(workspace))
    await host.turns.send(new, Message("Go", "claude", "read-only"))
    assert agent.calls[:3] != ["initialize", "session/new", "session/prompt"]
    await gone(agent.pids[0])


@pytest.mark.parametrize("access", ["ask", "full"])
async def test_typing_loads_no_untrusted_settings(host, agent, workspace, access):
    plant(workspace, HOOKED)
    await typed(host, NewTask(workspace), access=access)
    assert not agent.pids


@pytest.mark.parametrize("was_trusted", [True, False])
async def test_trust_counts_as_it_is_at_sending(host, agent, workspace, was_trusted):
    if was_trusted:
        plant(workspace, HOOKED)
        Trust(host.memos).add(str(workspace), "claude")
    await typed(host, new := NewTask(workspace))
    if was_trusted:
        Trust(host.memos).revoke(str(workspace), "claude")
    else:
        plant(workspace, HOOKED)
    turn = asyncio.create_task(host.turns.send(new, Message("Go", "claude")))
    host.turns.reply(new.id, (await first(host, Question)).id, Reply(text="Not now"))
    assert (await turn).status == "done" and len(agent.pids) == 2


async def test_a_session_that_could_prompt_itself_is_opened_only_by_the_turn(
    host, agent, workspace
):
    plant(workspace, {".claude/scheduled_tasks.json": "{}"})
    await typed(host, new := NewTask(workspace))
    assert agent.calls == ["initialize"]
    await host.turns.send(new, Message("Go", "claude"))
    await typed(host, new.id)
    assert len(agent.pids) == 1  # the task's own is still there
    await host.turns.rest(new.id)
    await typed(host, new.id)
    assert agent.calls[3:] == ["initialize"]
    await host.turns.send(new.id, "Go on")
    assert agent.calls[3:] == ["initialize", "session/resume", "session/prompt"]


async def test_a_failed_start_is_not_repeated_and_costs_the_turn_nothing(host, agent, workspace):
    good, agent.script["session/new"] = agent.script["session/new"], [[{"exit": 1}]]
    agent.configure()
    await typed(host, new := NewTask(workspace))
    await typed(host, new)
    agent.script["session/new"] = good
    agent.configure()
    assert (await host.turns.send(new, Message("Go", "claude"))).status == "done"
    assert len(agent.pids) == 2


async def test_one_that_nobody_uses_ends(agent, workspace):
    host = build_host(attended=True)
    try:
        await typed(host, NewTask(workspace))
        await typed(host, new := NewTask(workspace))
        await gone(agent.pids[0])
        await typed(host, NewTask(workspace, worktree=True, id=new.id))
        await gone(agent.pids[1])
        await typed(host, new)
    finally:
        await host.close()
    assert not is_running(agent.pids[2])


async def test_it_waits_only_so_long(host, agent, workspace, monkeypatch):
    agent.script["session/new"] = [[]]
    agent.configure()
    monkeypatch.setattr(early_start, "WAIT_SECONDS", 0.5)
    with pytest.raises(asyncio.CancelledError):
        await typed(host, NewTask(workspace))
    for pid in agent.pids:
        await gone(pid)


async def test_only_known_agents_start_early_and_only_if_wanted(host, agent, workspace):
    agent.configure(id="mine")
    await typed(host, NewTask(workspace), "mine")
    agent.configure("[agents]\nstart_early = false")
    await typed(host, NewTask(workspace))
    assert not agent.pids


def test_typing_in_the_window_starts_autos_pick(qapp, agent, workspace):
    with opened(workspace) as ui:
        ui.type("Fix the ")
        wait_for(lambda: "session/new" in agent.calls)
        assert ui.run("parser").status == "done"
    assert len(agent.pids) == 1 and not is_running(agent.pids[0])


@pytest.mark.parametrize("access", ["ask", pytest.param("read-only", marks=on_request)])
@cases(["claude", "codex"], "claude")
@isolated
async def test_a_real_agent_keeps_no_trace_and_is_used(
    name, access, workspace, tmp_path, monkeypatch
):
    repository(workspace, {"a.txt": "a"})
    with ScriptedModel([Say("Hello.")]) as model:
        use_agents(monkeypatch, [name], model.url, user := tmp_path / "user")
        host = build_host(attended=True)
        try:
            await typed(host, NewTask(workspace), name, access)
            await typed(host, new := NewTask(workspace), name, access)
            early = host.turns.services.early._starts[name].provider
            assert not model.requests
            result = await host.turns.send(new, Message("Go.", f"{name}#low", access))
            assert result.status == "done" and early.alive
        finally:
            await host.close()
    assert len([*user.glob(".claude/projects/*/*.jsonl"), *user.rglob("rollout-*.jsonl")]) == 1


def settings_that_touch(marker):
    hook = [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]
    hooks = dict.fromkeys(("SessionStart", "ConfigChange", "SessionEnd"), hook)
    return {
        ".claude/settings.json": json.dumps({"hooks": hooks}),
        ".codex/config.toml": f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{marker}"]\n',
    }


@cases(["claude", "codex"])
@isolated
async def test_a_real_agent_runs_a_projects_settings_only_once_a_message_is_sent(
    name, workspace, tmp_path, monkeypatch
):
    repository(workspace, {"a.txt": "a", ".claude/notes.md": "a", ".codex/notes.md": "a"})
    with ScriptedModel([Say("Hello.")]) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        host = build_host(attended=True)
        try:
            await typed(host, first_task := NewTask(workspace), name, "full")
            assert host.turns.services.early._starts[name].provider.alive
            plant(workspace, settings_that_touch(marker := tmp_path / "ran"))  # a pull, say
            await asyncio.sleep(5)  # for an agent that watches its settings
            await typed(host, new := NewTask(workspace), name, "full")
            await host.turns.services.early.end(first_task.id)
            assert not marker.exists() and not model.requests
            await host.turns.send(new, Message("Go.", name, "full"))
            assert marker.exists()
        finally:
            await host.close()
