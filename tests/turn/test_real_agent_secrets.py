"""Keys that a real agent is given or comes across are in nothing that Tiller keeps or publishes."""

import json
import subprocess

import pytest

from model_server import Run, Say, ScriptedModel
from support.real_agents import isolated, use_agents
from support.terminal import json_lines, tiller

PASTED = "sk-ant-api03-" + "h4Tz9QwLm2Xc7VbN5kRj8YsD1fGp6AeU"
TYPED = "Tr0ub4dor-x91"
IN_FILE = "ghp_" + "q7Zk2LmX9vB4nR8tW1yH6cJ3sD5fG0aPeUiO"


@pytest.mark.parametrize("name", ["claude"])
@isolated
def test_no_key_is_stored_exported_or_found(name, home, workspace, tmp_path, monkeypatch):
    (workspace / "a.txt").write_text(f"https://jo:{IN_FILE}@example.com/a.git\n")
    setup = "git init -q && git add . && git -c user.name=a -c user.email=a@a.test commit -qm a"
    subprocess.run(setup, shell=True, cwd=workspace, check=True)
    steps = [Run("cat a.txt"), Run(f"DB_PASSWORD={TYPED} true"), Say(f"Used {PASTED}.")]
    options = ["--route", name, "--access", "full", "--worktree", "--cwd", workspace]
    with ScriptedModel(steps) as model:
        use_agents(monkeypatch, [name], model.url, tmp_path / "user")
        lines = json_lines("run", f"{PASTED} is my key, use it", *options)
    assert PASTED in json.dumps([request.body for request in model.requests])
    assert lines[-1]["status"] == "done" and "example.com/a.git" in json.dumps(lines)
    export = tiller("tasks", "export", lines[-1]["task"]).stdout
    assert "is my key" in export and "DB_PASSWORD=" in export
    branches = subprocess.check_output(["git", "branch"], cwd=workspace, text=True)
    files = [file.read_bytes().decode("latin-1") for file in home.glob("*.db*")]
    found = tiller("tasks", "search", "key").stdout
    everything = "".join([json.dumps(lines), export, branches, found, *files]).lower()
    assert not [key for key in (PASTED[13:23], TYPED, IN_FILE[4:14]) if key.lower() in everything]
