"""One task on three real agents: a limit, a failed check, an escalation, and an undo."""

import json

from model_server import Fail, Run, Say, ScriptedModel
from support import broken_project
from support.real_agents import isolated, use_agents
from support.terminal import configure, json_lines, of_type, tiller
from tiller.model.route import Route

SETTINGS = 'default_route = "codex"\n[selector]\nmode = "normal"\nallow = ["claude"]'
QUOTA = {"message": "Out of quota.", "type": "insufficient_quota", "code": "insufficient_quota"}
SCRIPT = [
    Run("echo half-done > notes.txt"),
    Fail(429, {"error": QUOTA}),
    Say("It looks right to me."),
    Say("It still looks right."),
    *broken_project.SCRIPT,
]


@isolated
def test_a_task_is_handed_over_escalated_and_undone(home, workspace, tmp_path, monkeypatch):
    broken_project.create(workspace)
    totals = workspace / "totals.py"
    broken = totals.read_text()
    configure(home, SETTINGS)
    with ScriptedModel(SCRIPT) as model:
        use_agents(monkeypatch, ["codex", "claude"], model.url, tmp_path / "user")
        options = ["--cwd", workspace, "--access", "full", "--verify", broken_project.TEST]
        lines = json_lines("run", broken_project.PROMPT, *options)

    result = lines[-1]
    assert (result["status"], result["route"][:6]) == ("done", "claude"), result["error"]
    assert [event["route"] for event in of_type(lines, "limit")] == ["codex"]
    routed = json_lines("decisions", "list", "--family", "route")
    assert [(Route.parse(r["applied"]).provider, r["outcome"]) for r in routed][::-1] == [
        ("codex", "usage limit"),
        ("claude", "check failed"),
        ("claude", "check passed"),
    ]
    to_second, _, to_third, _ = [json.dumps(r.body) for r in model.requests if not r.side][2:]
    assert broken_project.PROMPT in to_second and "+half-done" in to_second
    assert "It still looks right." in to_third and "AssertionError" in to_third

    mine = "# Amounts are in cents.\n"
    totals.write_text(mine + totals.read_text())
    assert tiller("tasks", "undo", result["task"]).returncode == 0
    assert totals.read_text() == mine + broken and not (workspace / "notes.txt").exists()
