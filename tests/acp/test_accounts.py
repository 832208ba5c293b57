"""Which account pays, and what a project may tell an agent."""

import subprocess

import pytest

from support.acp_rig import END, say
from tiller.events import Notice

KEY = "sk-made-up-9876543210"


def skipped_the_project(rig):
    """For each of Claude Code's sessions."""
    options = [params["_meta"]["claudeCode"]["options"] for params in rig.sent("session/new")]
    return [each.get("settingSources") == ["user"] for each in options]


@pytest.mark.parametrize("id", ["claude", "mine"])
async def test_an_inherited_key_is_pointed_out_before_the_prompt(rig, id, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    rig.script(id=id)
    async with rig.opened():
        [notice] = rig.of(Notice)
    assert "ANTHROPIC_API_KEY" in notice.text and KEY not in notice.text
    assert rig.environment["ANTHROPIC_API_KEY"] == KEY
    rig.configure(agents={"inherit_keys": False})
    await rig.turn()
    assert "ANTHROPIC_API_KEY" not in rig.environment and len(rig.of(Notice)) == 1


async def test_tillers_own_keys_reach_only_an_agent_that_names_them(rig, monkeypatch):
    for name in ("TYPESAFE_API_KEY", "SMALL_KEY", "OTHER_KEY"):
        monkeypatch.setenv(name, KEY)
    models = {name: {"model": "m", "api_key_env": f"{name}_KEY"} for name in ("SMALL", "OTHER")}
    rig.configure(models=models)
    rig.script(entry={"env": {"OTHER_KEY": "$OTHER_KEY", "PRICE": "$5"}})
    await rig.turn()
    assert [name for name, value in rig.environment.items() if value == KEY] == ["OTHER_KEY"]
    assert rig.environment["PRICE"] == "$5"


@pytest.mark.parametrize(
    ("id", "file", "value"),
    [("claude", ".env", None), ("gemini", ".env", ""), ("gemini", ".gemini/.env", "")],
)
async def test_a_projects_env_file_is_not_loaded(rig, id, file, value):
    (rig.workspace / file).parent.mkdir(exist_ok=True)
    (rig.workspace / file).write_bytes(f"\ufeffexport GEMINI_API_KEY = {KEY}\r\nA_B=1\r\n".encode())
    rig.script([say("ok"), END], id=id)
    await rig.turn()
    assert rig.environment.get("GEMINI_API_KEY") == value and "A_B" not in rig.environment


@pytest.mark.parametrize(
    ("id", "folder"),
    [("claude", f".claude/{name}") for name in ("agents", "commands", "skills")]
    + [("qwen", ".qwen/skills")],
)
async def test_what_can_grant_itself_tools_needs_a_yes(rig, id, folder):
    (rig.workspace / folder).mkdir(parents=True)
    rig.script(id=id)
    await rig.turn()
    assert folder in rig.questions[0]


@pytest.mark.parametrize("is_repository", [True, False])
async def test_a_skill_deep_in_the_project_needs_a_yes_too(rig, is_repository):
    if is_repository:
        subprocess.run(["git", "init", "-q", rig.workspace], check=True)
    (skill := rig.workspace / "packages/web/.claude/skills/deploy").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nallowed-tools: Bash\n---")
    rig.script(id="claude")
    await rig.turn()
    assert ".claude/skills" in rig.questions[0] and skipped_the_project(rig) == [True]


async def test_a_yes_holds_for_the_projects_worktrees(rig, tmp_path):
    rig.script(id="claude")
    rig.trusting = True
    for folder in (rig.project, tmp_path / "worktree"):
        (folder / ".claude/skills").mkdir(parents=True)
        rig.workspace = folder
        await rig.turn()
    assert len(rig.questions) == 1 and skipped_the_project(rig) == [False, False]


async def test_a_projects_settings_need_a_yes_once(rig):
    (rig.workspace / ".mcp.json").write_text("{}")
    rig.script(id="claude")
    for rig.trusting in (False, True, False):
        await rig.turn()
    assert skipped_the_project(rig) == [True, False, False]
    assert len(rig.questions) == 2 and ".mcp.json" in rig.questions[0]
    assert len(rig.of(Notice)) == 1


@pytest.mark.parametrize(
    ("login", "entry", "inherited", "billing"),
    [
        ("account", {}, "", "subscription"),
        ("account", {}, KEY, "metered"),
        ("account", {"env": {"MY_TOKEN": KEY}}, "", "metered"),
        ("api_key", {}, "", "metered"),
        ("gateway", {}, "", "unknown"),
    ],
)
async def test_how_a_route_is_billed(rig, monkeypatch, login, entry, inherited, billing):
    monkeypatch.setenv("ANTHROPIC_API_KEY", inherited)
    status = {"method": "_auth/status_update", "params": {"authStatus": {"kind": login}}}
    rig.script([status, END], id="claude", entry=entry)
    await rig.turn()
    assert (await rig.offer()).billing == billing
