"""The real selector picks between two real agents, and the chosen one fixes a failing test."""

import json
import os
import pty
import subprocess

from model_server import ScriptedModel
from support import broken_project
from support.real_agents import isolated, use_agents
from support.terminal import TILLER, configure, json_lines

# The fallback is the cheap agent, so only the selector can have chosen the strong one.
SETTINGS = 'default_route = "qwen"\n[selector]\nallow = ["codex", "qwen"]'


@isolated
def test_from_the_terminal(weights, home, workspace, tmp_path, monkeypatch):
    broken_project.create(workspace)
    configure(home, SETTINGS)
    keyboard, terminal = pty.openpty()
    with ScriptedModel(broken_project.SCRIPT) as model:
        use_agents(monkeypatch, ["codex", "qwen"], model.url, tmp_path / "user")
        command = [TILLER, "run", broken_project.PROMPT, "--cwd", workspace, "--json"]
        with subprocess.Popen(
            command, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE
        ) as run:
            os.close(terminal)
            screen = b""
            while b"Allow?" not in screen:
                screen += os.read(keyboard, 4096)
            assert not broken_project.passes(workspace)
            os.write(keyboard, b"y\n")
            result = json.loads(run.stdout.readlines()[-1])

    assert (result["status"], result["route"]) == ("done", "codex#xhigh")
    assert result["changed_files"] == ["totals.py"] and broken_project.passes(workspace)
    (receipt,) = json_lines("decisions", "list", "--family", "route")
    assert (receipt["status"], receipt["source"]) == ("selected", "selector")
    assert (receipt["fallback"], receipt["outcome"]) == ("qwen", "done")
    assert "MiniLM" in receipt["model"] and "codex-acp" in receipt["worker"]
