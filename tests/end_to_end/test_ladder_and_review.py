"""Claude Code fails a red check, Codex takes over from clean files, and Claude reviews it."""

import json

from model_server import Run, Say, ScriptedModel
from support import broken_project
from support.real_agents import isolated, use_agents
from support.terminal import configure, json_lines, of_type

SETTINGS = 'second_opinion = true\ndefault_route = "claude"\n[selector]\nmode = "normal"\nallow = ["claude", "codex"]'  # noqa: E501
SCRIPT = [
    Run("echo wrong > junk.txt"),
    Say("Done."),
    Say("It still looks right."),
    *broken_project.SCRIPT,
    Run("echo meddling > totals.py"),
    Say("totals.py:2: An empty list is not covered."),
]


@isolated
def test_two_vendors_climb_and_review(home, workspace, tmp_path, monkeypatch):
    broken_project.create(workspace)
    configure(home, SETTINGS)
    with ScriptedModel(SCRIPT) as model:
        use_agents(monkeypatch, ["claude", "codex"], model.url, tmp_path / "user")
        options = ["--cwd", workspace, "--access", "full", "--verify", broken_project.TEST]
        lines = json_lines("run", broken_project.PROMPT, *options)

    result, opinion = lines[-1], of_type(lines, "opinion")[-1]
    assert (result["status"], result["changed_files"]) == ("done", ["totals.py"]), result["error"]
    assert result["route"].startswith("codex") and opinion["route"].startswith("claude")
    assert [each["paths"] for each in of_type(lines, "attempt")] == [["junk.txt"]]
    assert [(each["path"], each["line"]) for each in opinion["findings"]] == [("totals.py", 2)]
    assert "meddling" not in (workspace / "totals.py").read_text()
    assert any("=== totals.py" in json.dumps(request.body) for request in model.requests)
