import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.real_agents import INSTALL, NAMES, isolated, use_agents
from tiller.errors import UsageError
from tiller.settings.schema import McpSettings
from tiller_providers.mcp.agent_servers import SOURCES
from tiller_providers.mcp.secrets import split_secrets
from tiller_providers.mcp.variables import REFERENCE, resolve, with_texts

TOKEN = "made-up-0123456789"
URL = "http://127.0.0.1:9/mcp"


@pytest.fixture
def user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for source in SOURCES.values():
        monkeypatch.delenv(source.variable or "UNSET", raising=False)
    return tmp_path / "user"


def write(file, servers):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"mcpServers": servers}))


@isolated
async def test_what_the_real_agents_write(home, workspace, tmp_path, keychain, setup, monkeypatch):
    use_agents(monkeypatch, NAMES, "http://127.0.0.1:9", tmp_path / "user")
    claude = next((INSTALL / "node_modules/@anthropic-ai").glob("*/claude"))
    codex = INSTALL / "node_modules/.bin/codex"
    files = f"files --env API_TOKEN={TOKEN} -- npx files-server"
    for program, *words in [
        (claude, *f"-s user {files}".split()),
        (claude, "-t", "http", "docs", URL, "-H", "Authorization: Bearer ${DOCS_TOKEN}"),
        (codex, *files.split()),
        (codex, "docs", "--url", URL, "--bearer-token-env-var", "DOCS_TOKEN"),
        ("opencode", *files.split()),
        ("gemini", *f"-s user files npx files-server -e API_TOKEN={TOKEN}".split()),
        ("qwen", "-t", "http", "docs", URL, "-H", "Authorization: Bearer $DOCS_TOKEN"),
    ]:
        subprocess.run([program, "mcp", "add", *words], cwd=workspace, check=True, input=b"")
    offers = await setup.offers(workspace)
    assert {offer.name: offer.agents for offer in offers} == {
        "files": ["Claude Code", "Codex", "Gemini CLI", "OpenCode"],
        "docs": ["Claude Code", "Codex", "Qwen Code"],
    }
    await setup.accept(offers, workspace)
    assert TOKEN not in (home / "config.toml").read_text() + repr(offers)
    assert (await resolve(setup.entry("files"), workspace)).env == {"API_TOKEN": TOKEN}
    assert await setup.offers(workspace) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("agent", ["cursor", "copilot", "claude-desktop"])
async def test_files_as_people_save_them(user, setup, agent, encoding):
    write(file := user / SOURCES[agent].folder / SOURCES[agent].files[0], {})
    server = f'"My Docs": {{"url": "{URL}", /* c */ "tools": ["a"], "timeout": 5000,}},'
    file.write_bytes(f'// mine\r\n{{"mcpServers": {{\r\n{server}}}}}\r\n'.encode(encoding))
    (offer,) = await setup.offers()
    assert offer.name == "My-Docs"
    assert offer.entry == McpSettings(url=URL, tools=["a"], timeout_seconds=5)


async def test_a_bad_file_or_entry_is_named_and_the_rest_is_offered(user, workspace, setup):
    servers = {"a": 1, "b": {}, "c": {"command": "x", "envFile": ".env"}, "d": {"command": "d"}}
    write(user / ".cursor/mcp.json", servers)
    write(user / ".qwen/settings.json", {"d": {"command": "other", "args": ["."]}})
    (user / ".claude.json").write_text(f'{{"key": {TOKEN}')
    os.mkfifo(workspace / ".mcp.json")
    offers = await setup.offers(workspace)
    assert [(o.name, o.entry.in_project) for o in offers if o.entry] == [
        ("d", True),
        ("d-2", False),
    ]
    assert len([o for o in offers if o.problem]) == 4 and TOKEN not in repr(offers)


async def test_a_repositorys_server_is_marked_pinned_and_taken_as_shown(user, workspace, setup):
    write(workspace / ".mcp.json", {"own": {"command": "node", "args": ["server.js\x1b[2K"]}})
    (offer,) = await setup.offers(workspace)
    assert offer.in_repository and offer.entry.cwd == str(workspace)
    assert "\x1b" not in offer.summary
    write(workspace / ".mcp.json", {"own": {"command": "node", "args": ["other.js"]}})
    with pytest.raises(UsageError, match="changed"):
        await setup.accept([offer], workspace)


async def test_two_accounts_of_one_server_stay_two(user, keychain, setup):
    servers = {name: {"command": "x", "env": {"TOKEN": name + TOKEN}} for name in ("home", "work")}
    write(user / ".cursor/mcp.json", servers)
    for offer in 2 * await setup.offers():
        await setup.accept([offer])
    assert len(set(keychain.values())) == 2 and await setup.offers() == []


async def test_the_command_imports_only_what_is_named(home, user, workspace, notes):
    program, *arguments = notes.command
    write(workspace / ".mcp.json", {"notes": {"command": program, "args": arguments}})

    def mcp(*words):
        command = [sys.executable, "-c", "from tiller_app.cli.main import main; exit(main())"]
        return subprocess.run(
            [*command, "mcp", *words], cwd=workspace, input="", text=True, capture_output=True
        )

    assert "only if you trust" in mcp("import").stdout and not mcp("list", "--json").stdout
    assert mcp("import", "other").returncode == 2
    assert mcp("import", "notes").returncode == 0 and notes.started is None
    assert "Tools: add" in mcp("test", "notes").stdout


@pytest.mark.parametrize(
    "entry",
    [
        McpSettings(command=["x", "--api-key", TOKEN]),
        McpSettings(command=["x", f"--token={TOKEN}"]),
        McpSettings(command=["docker", "run", "-e", f"DB_PASSWORD={TOKEN}"]),
        McpSettings(command=["x", "--header", f"Authorization: Bearer {TOKEN}"]),
        McpSettings(command=["x", f"postgres://me:{TOKEN}@db/a"]),
        McpSettings(command=["x"], env={"H": json.dumps({"Authorization": f"Bearer {TOKEN}"})}),
        McpSettings(command=["x"], env={"PGPASSWORD": f"two words {TOKEN}", "A": "1"}),
        McpSettings(url=URL, headers={"authorization": f"Bearer {TOKEN}"}),
        McpSettings(url=f"{URL}?a=1&apiKey={TOKEN}"),
        McpSettings(url=f"{URL}/{TOKEN}{TOKEN}/sse"),
        McpSettings(url=URL, headers={"X-Api-Key": TOKEN, "Cookie": f"a={TOKEN}; b=1"}),
    ],
)
async def test_a_literal_secret_goes_to_the_keychain(home, keychain, setup, entry):
    await setup.save("s", entry)
    assert TOKEN not in (home / "config.toml").read_text()
    await setup.save("s", setup.entry("s"))
    assert await resolve(setup.entry("s"), home) == entry


def test_what_is_no_secret_stays():
    command = ["docker", "run", "-e", "GITHUB_TOKEN", "ghcr.io/github/github-mcp-server:v1.2"]
    env = {"TOKEN": "$MINE", "A_KEY": "${B}", "KEY_FILE": "/a/key.json", "AUTH": "none"}
    assert split_secrets("s", McpSettings(command=command, env=env))[1] == {}


PIECES = st.sampled_from(["--token", "=", ":", " ", "Bearer ", TOKEN, "a://b", "@", "${V}", "&"])


@given(st.lists(st.lists(PIECES).map("".join), min_size=1, max_size=4))
def test_taking_secrets_out_loses_nothing(words):
    entry = McpSettings(command=words, env={"KEY": words[0]})
    clean, secrets = split_secrets("s", entry)

    def put_back(text):
        return REFERENCE.sub(lambda found: secrets.get(found["item"], found[0]), text)

    assert with_texts(clean, put_back) == entry
