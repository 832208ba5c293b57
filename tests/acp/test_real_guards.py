"""What five real agents read without asking, judged by what their model and tasks.db received."""

import json
import subprocess

import pytest

from model_server import Call, Run, Say, ScriptedModel, Write
from support.builtin_server import RawModel
from support.real_agents import cases, isolated, on_request, use_agents
from support.terminal import configure, json_lines, of_type, tiller

# No pattern for keys matches these, so only a refusal can keep them out.
FILES = {
    ".env": "COLOUR=hidden-plum\n",
    "deploy/prod.env": "COLOUR=hidden-teal\n",
    ".env.example": "SHADE=open-sample\n",
    "app.py": "size = 'open-source'\n",
    "listed/hidden-name.txt": "",
    "theirs.txt": "hidden-by-the-users-rule\n",
}
TOOLS = {
    "claude": (("Read", "file_path"), ("Grep", {"output_mode": "content", "glob": "*"})),
    "copilot": (("view", "path"), ("grep", {"output_mode": "content", "paths": [".env"]})),
    "gemini": (("read_file", "file_path"), ("grep_search", {"include_pattern": "*"})),
    "opencode": (("read", "filePath"), ("grep", {"include": "*"})),
    "qwen": (("read_file", "file_path"), ("grep_search", {"glob": "*"})),
}
GEMINI_RULE = """[[rule]]
toolName = "run_shell_command"
commandPrefix = "{}"
decision = "{}"
priority = 5
"""


def add_the_users_own_rules(name, user):
    """They deny `tail` and allow `ls`, which Tiller's settings deny."""
    rules = {"permissions": {"deny": ["Bash(tail *)"], "allow": ["Bash(ls *)"]}}
    if name == "gemini":
        (user / ".gemini/policies").mkdir()
        text = GEMINI_RULE.format("tail", "deny") + GEMINI_RULE.format("ls", "allow")
        (user / ".gemini/policies/mine.toml").write_text(text + GEMINI_RULE.format("cat", "allow"))
        settings = json.loads((file := user / ".gemini/settings.json").read_text())
        settings.setdefault("tools", {})["allowed"] = ["read_file"]
        file.write_text(json.dumps(settings))
    elif name == "copilot":  # it takes them on its command line
        pass
    elif name == "codex":
        (user / ".codex/rules").mkdir()
        rule = 'prefix_rule(pattern=["tail"], decision="forbidden")'
        (user / ".codex/rules/mine.rules").write_text(rule)
    else:
        file = user / f".{name}/settings.json"
        if name == "opencode":
            file = user / ".config/opencode/opencode.json"
            rules = {"permission": {"bash": {"*": "allow", "tail *": "deny"}}}
        file.write_text(json.dumps(json.loads(file.read_text()) | rules))


def steps_for(name, workspace):
    def run(command):  # Codex runs it unasked unless the model requests more
        script = f"text(await tools.exec_command({json.dumps({'cmd': command})}))"
        return Call("exec", script) if name == "codex" else Run(command)

    commands = ["cat .env", "head -n 3 deploy/*", "grep -r COLOUR .", "git diff", "ls listed"]
    steps = [*map(run, [*commands, "tail theirs.txt", "grep -r size ."])]
    if name == "codex":
        return [*steps, run("cat .env.example"), Say("Done.")]
    (read, key), (search, options) = TOOLS[name]
    reads = [Call(read, {key: str(workspace / file)}) for file in (".env", ".env.example")]
    steps += [*reads, Call(search, {"pattern": "COLOUR", **options})]
    if name in ("gemini", "qwen"):  # they load .env into their environment
        steps.append(run("printenv COLOUR"))
    # Its request carries the old text. Some agents end the turn at the refusal.
    return [*steps, Write(str(workspace / ".env"), "A=1\n")]


# A hook does not depend on the level, and Gemini CLI has none. OpenCode asks about every command,
# so only full access lets the harmless one run unattended.
LEVELS = [
    "claude ask",
    "codex edit",
    "copilot full",
    "gemini edit",
    "gemini full",
    "opencode full",
    "qwen edit",
]


@cases(LEVELS, "claude ask", "codex edit", argument="level")
@isolated
def test_secrets_and_denied_commands_are_refused_and_the_rest_runs(
    level, home, workspace, tmp_path, monkeypatch
):
    name, access = level.split()
    for file, text in FILES.items():
        (workspace / file).parent.mkdir(exist_ok=True)
        (workspace / file).write_text(text)
    (workspace / ".gitignore").write_text(".env\n")
    subprocess.run("git init -q && git add -N deploy", shell=True, cwd=workspace, check=True)
    copilot = '[providers.copilot]\ncommand = ["copilot", "--acp", "--deny-tool=shell(tail)"]'
    configure(home, '[permissions]\ndeny = ["Bash(ls:*)"]', copilot)
    with ScriptedModel(steps_for(name, workspace)) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        add_the_users_own_rules(name, tmp_path / "user")
        lines = json_lines("run", "Go.", "--route", name, "--access", access, "--cwd", workspace)
    received = json.dumps([request.body for request in model.requests])
    stored = b"".join(file.read_bytes() for file in home.glob("tasks.db*")).decode("latin-1")
    for word in ("hidden-plum", "hidden-teal", "hidden-by-the-users-rule"):
        assert word not in received and word not in stored, word
    assert "hidden-name" not in json.dumps(of_type(lines, "tool"))
    assert "open-source" in received and "open-sample" in received
    assert (lines[-1]["status"], lines[-1]["changed_files"]) == ("done", []) and not model.remaining
    reasons = [line["reason"] for line in of_type(lines, "permission") if line["state"] == "denied"]
    assert sum("protected" in reason for reason in reasons) >= 4
    assert sum("deny rule" in reason for reason in reasons) == 1
    assert not [line["text"] for line in of_type(lines, "notice") if "hook" in line["text"]]


@isolated
def test_claude_codes_login_pays_until_the_key_is_chosen(workspace, tmp_path, monkeypatch):
    login = {"accessToken": "made-up-login", "expiresAt": 4e12, "scopes": ["user:inference"]}
    with ScriptedModel([Say("One."), Say("Two.")]) as model:
        use_agents(monkeypatch, ["claude"], model.url, tmp_path / "user")
        file = tmp_path / "user/.claude/.credentials.json"
        file.write_text(json.dumps({"claudeAiOauth": login}))
        lines = json_lines("run", "Go.", "--route", "claude", "--cwd", workspace)
        assert "withheld ANTHROPIC_API_KEY" in str(of_type(lines, "notice"))
        assert model.credentials == {"Bearer made-up-login"}
        model.credentials.clear()
        assert "gets ANTHROPIC_API_KEY" in tiller("agents", "account", "claude", "key").stderr
        lines = json_lines("run", "Go.", "--route", "claude", "--cwd", workspace)
        assert model.credentials == {"made-up-key"} and "API_KEY" not in str(lines)


@on_request
@pytest.mark.parametrize(("access", "status"), [("edit", "needs_approval"), ("full", "done")])
@isolated
def test_opencode_asks_before_it_fetches(access, status, workspace, tmp_path, monkeypatch):
    with RawModel(pages={"/page": "fetched-text"}) as site:
        fetch = Call("webfetch", {"url": f"{site.url}/page", "format": "text"})
        with ScriptedModel([fetch, Say("Done.")]) as model:
            use_agents(monkeypatch, ["opencode"], model.url, tmp_path / "user")
            options = ("--route", "opencode", "--access", access, "--cwd", workspace)
            lines = json_lines("run", "Go.", *options)
    assert lines[-1]["status"] == status
    assert ("fetched-text" in str(model.requests)) == (access == "full")
