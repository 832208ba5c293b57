"""Which account pays, and what a project may tell an agent."""

import subprocess

import pytest

from support.acp_rig import END, say
from tiller.model.events import Notice

KEY = "sk-made-up-9876543210"
pytestmark = pytest.mark.usefixtures("save")  # or the developer's own login would count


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


LOGINS = [
    ("claude", "ANTHROPIC_API_KEY", ".claude/.credentials.json", '{"claudeAiOauth": {"a": 1}}'),
    ("claude", "ANTHROPIC_AUTH_TOKEN", ".claude.json", '{\r\n"oauthAccount": {\r\n"a": 1}}'),
    ("codex", "OPENAI_API_KEY", ".codex/auth.json", '{"OPENAI_API_KEY": null, "tokens": {}}'),
    ("codex", "CODEX_API_KEY", ".codex/config.toml", 'cli_auth_credentials_store = "keyring"'),
    ("gemini", "GEMINI_API_KEY", ".gemini/settings.json", '{"selectedType": "oauth-personal"}'),
    ("opencode", "OPENAI_API_KEY", ".local/share/opencode/auth.json", '{"a": {"type": "oauth"}}'),
    ("qwen", "OPENAI_API_KEY", ".qwen/settings.json", '{"envKey": "BAILIAN_CODING_PLAN_API_KEY"}'),
]


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file in the user's home."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "XDG_DATA_HOME", "ANTHROPIC_BASE_URL"):
        monkeypatch.delenv(name, raising=False)

    def save(name, text):
        (file := tmp_path / "user" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8-sig")
        return file

    return save


@pytest.mark.parametrize(("id", "name", "file", "login"), LOGINS)
async def test_a_login_keeps_a_key_out_until_it_is_chosen(
    rig, save, monkeypatch, id, name, file, login
):
    monkeypatch.setenv(name, KEY)
    rig.script([say("ok"), END], id=id)
    save(file, "{}")
    await rig.turn()
    assert rig.environment[name] == KEY
    save(file, login)
    await rig.turn()
    notice = rig.of(Notice)[1].text
    assert f"withheld {name}" in notice and f"tiller agents account {id} key" in notice
    assert name not in rig.environment and (await rig.offer()).billing != "metered"
    for choice in ("login", "key"):
        rig.configure(agents={"account": {id: choice}})
        await rig.turn()
        assert (name in rig.environment, len(rig.of(Notice))) == (choice == "key", 2)


async def test_a_login_is_looked_for_where_the_agent_would_look(rig, save, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    save(*LOGINS[0][2:])
    work = save("work/.claude.json", "{}")
    rig.script(id="claude", entry={"env": {"CLAUDE_CONFIG_DIR": str(work.parent)}})
    await rig.turn()
    assert "ANTHROPIC_API_KEY" in rig.environment
    work.write_text(LOGINS[1][3])
    await rig.turn()
    assert "ANTHROPIC_API_KEY" not in rig.environment


async def test_a_key_that_the_agents_own_settings_name_is_chosen(rig, save, monkeypatch):
    for name in ("OPENAI_API_KEY", "CODEX_API_KEY"):
        monkeypatch.setenv(name, KEY)
    save(*LOGINS[2][2:])
    save(".codex/config.toml", 'env_key = "OPENAI_API_KEY"\n# env_key = "CODEX_API_KEY"')
    rig.script(id="codex")
    await rig.turn()
    assert [name for name, value in rig.environment.items() if value == KEY] == ["OPENAI_API_KEY"]


async def test_the_keys_server_does_not_get_the_login(rig, save, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", KEY)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "https://gateway.example")
    save(*LOGINS[0][2:])
    rig.script(id="claude")
    await rig.turn()
    assert "ANTHROPIC_BASE_URL" not in rig.environment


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
