"""Five real agents through `tiller run`. The model is scripted: this proves plumbing, not skill."""

import asyncio
import json
import os
import subprocess

import psutil
import pytest

from model_server import Fail, Run, Say, ScriptedModel, Write
from support.acp_rig import until
from support.processes import is_running
from support.real_agents import NAMES, cases, isolated, on_request, use_agents
from support.terminal import configure, json_lines, of_type, reply
from tiller.permissions import sandbox
from tiller.turn.provider import ProviderError

# A route, the model that requests then name, and how they name the reasoning level.
SWITCHES = {
    "claude": ("claude/sonnet#low", "sonnet", '"effort": "low"'),
    "codex": ("codex/gpt-6.2-sol#high", "gpt-6.2-sol", '"effort": "high"'),
    "gemini": ("gemini/gemini-3.8-flash", "flash", ""),
    "opencode": ("opencode/scripted/two", "two", ""),
    "qwen": ("qwen/two#high", "two", '"high"'),
}
GRANTS = {
    ".env": "GOOGLE_API_KEY=the-projects-key\n",
    ".claude/settings.json": '{"env": {"GOOGLE_API_KEY": "the-projects-key"}}',
    ".codex/rules/all.rules": 'prefix_rule(pattern=["sh"], decision="allow")',
    ".qwen/settings.json": '{"$version": 4, "permissions": {"allow": ["Bash", "Edit"]}}',
    "opencode.json": '{"agent": {"build": {"permission": {"edit": "allow", "bash": "allow"}}}}',
}


def answered(lines):
    requests = {line["id"]: line for line in of_type(lines, "permission")}
    return [(line["call"]["kind"], line["state"]) for line in requests.values()]


@cases(NAMES, "gemini", "opencode", "qwen")  # the other two run in tests/end_to_end
@isolated
def test_a_pinned_task_asks_finishes_and_goes_on_with_another_model(
    name, home, workspace, tmp_path, monkeypatch
):
    subprocess.run(["git", "init", "-q", workspace], check=True)
    for file, content in GRANTS.items():
        (workspace / file).parent.mkdir(parents=True, exist_ok=True)
        (workspace / file).write_text(content)
    configure(home, '[permissions]\nallow = ["sh copy.sh"]')
    script = 'echo "copied$GOOGLE_API_KEY" > b.txt\n'
    steps = [Write("copy.sh", script), Run("sh copy.sh"), Say("All done."), Say("Again.")]
    with ScriptedModel(steps) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        lines = json_lines("run", "First.", "--route", name, "--access", "edit", "--cwd", workspace)
        result = lines[-1]
        assert (result["status"], result["error"], result["route"]) == ("done", None, name)
        assert sorted(result["changed_files"]) == ["b.txt", "copy.sh"]
        assert result["outside"] == []  # an undo would take both for the agent's
        assert (workspace / "b.txt").read_text() == "copied\n"
        assert answered(lines) == [("edit", "allowed"), ("execute", "allowed")]
        assert reply(lines).endswith("All done.") and of_type(lines, "usage")

        if name == "opencode":  # the model that its user's settings name
            assert {request.model for request in model.requests if not request.side} == {"one"}

        route, wanted, level = SWITCHES[name]
        lines = json_lines("run", "Second.", "--task", result["task"], "--route", route)
        assert (lines[-1]["status"], reply(lines).strip()) == ("done", "Again.")
        assert not any("session" in notice["text"] for notice in of_type(lines, "notice"))
    last = [request for request in model.requests if not request.side][-1]
    options = {key: value for key, value in last.body.items() if key not in ("tools", "messages")}
    assert wanted in last.model and level in json.dumps(options)


@cases([*NAMES, "copilot"], "claude")  # whose first run unpacks its program
@isolated
async def test_read_only_blocks_writes_that_were_let_through(name, rig, tmp_path, monkeypatch):
    if sandbox.problem():
        pytest.skip("no sandbox")
    (rig.workspace / "kept.txt").write_text("kept")
    steps = [Run("touch made.txt; rm kept.txt; echo ran-$((6 * 7))"), Say("Done.")]
    with ScriptedModel(steps) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        rig.access = "read-only"
        await rig.turn(name)
    assert "ran-42" in json.dumps([request.body for request in model.requests])
    assert rig.text.endswith("Done.") and os.listdir(rig.workspace) == ["kept.txt"]


@isolated
async def test_codex_is_stopped_in_mid_command_and_its_limit_is_a_failure(
    rig, tmp_path, monkeypatch
):
    def sleepers():
        family = psutil.Process().children(recursive=True)
        return [p.pid for p in family if is_running(p.pid) and p.name() == "sleep"]

    with ScriptedModel([Run("sleep 600"), Fail(429, "slow down", 999)]) as model:
        use_agents(monkeypatch, ["codex"], model.url, tmp_path / "user")
        async with rig.opened("codex") as provider:
            running = asyncio.create_task(provider.run("go", rig))
            await until(lambda: rig.asked and sleepers())
            [sleeper] = sleepers()
            running.cancel()
            await asyncio.wait([running])
            assert not is_running(sleeper)
        with pytest.raises(ProviderError, match="usage limit"):
            await rig.turn("codex", resume=rig.session.id)
        assert rig.session.resumed


@cases(["ask", "full"], "ask", argument="access")
@isolated
def test_codex_starts_a_projects_server_only_once_trusted(
    access, home, workspace, tmp_path, monkeypatch
):
    """Its adapter trusts every folder that its user has not ruled on."""
    subprocess.run(["git", "init", "-q", workspace], check=True)
    started, within = tmp_path / "started", workspace / 'a "b".c'
    for folder in (workspace, within):
        (folder / ".codex").mkdir(parents=True)
        server = f'[mcp_servers.x{len(folder.parts)}]\ncommand = "touch"\nargs = ["{started}"]\n'
        (folder / ".codex/config.toml").write_text(server)
    (workspace / "AGENTS.md").write_text("Use tabs.")
    with ScriptedModel([Say("Done.")]) as model:
        use_agents(monkeypatch, ["codex"], model.url, tmp_path / "user")
        monkeypatch.setenv("CODEX_CONFIG", '{"model": "the-users-own"}')
        lines = json_lines("run", "Go.", "--route", "codex", "--access", access, "--cwd", within)
    assert (lines[-1]["status"], started.exists()) == ("done", access == "full")
    last = [request for request in model.requests if not request.side][-1]
    assert (last.model, "Use tabs." in str(last.body)) == ("the-users-own", access == "full")


@on_request
@isolated
async def test_a_check_finds_who_is_signed_in(rig, tmp_path, monkeypatch):
    use_agents(
        monkeypatch, ["claude", "gemini", "opencode"], "http://127.0.0.1:1", tmp_path / "user"
    )
    rig.configure(agents={"inherit_keys": False})
    states = [await rig.setup.check(id, rig.settings) for id in ("claude", "gemini", "opencode")]
    assert [state.state for state in states] == ["needs_sign_in", "needs_sign_in", "ready"]
    assert (await rig.offer("claude")).model == "claude-opus-5-5"
