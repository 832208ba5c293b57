"""With an agent only ticked, the effort that Auto picks reaches the real agent's model."""

import json

import pytest

from model_server import Say, ScriptedModel
from support.real_agents import isolated, use_agents
from support.terminal import configure, json_lines

QUICK = "Fix the typo in the README's title"
HARD = "Find why the scheduler deadlocks under load, and fix the root cause"


@pytest.mark.parametrize("agent", ["claude", "codex"])
@isolated
def test_quick_work_runs_low_and_a_hard_follow_up_high(
    agent, weights, home, workspace, tmp_path, monkeypatch
):
    configure(home, f'[selector]\nallow = ["{agent}"]')
    with ScriptedModel([Say("One."), Say("Two.")]) as model:
        use_agents(monkeypatch, [agent], model.url, tmp_path / "user")
        (picked,) = json_lines("routes", "pick", QUICK)
        assert picked["reason"].endswith("low: quick work.") and not model.requests
        (listed,) = [row for row in json_lines("routes") if row["id"] == agent]
        assert listed["models"], "it must know the models, and their billing, before the first turn"
        task = []
        for prompt, wanted in [(QUICK, ["low"]), (HARD, ["high", "xhigh"])]:
            model.requests.clear()
            result = json_lines("run", prompt, "--cwd", workspace, *task)[-1]
            name, _, effort = result["route"].partition("#")
            assert (result["status"], name) == ("done", agent) and effort in wanted
            bodies = [json.dumps(request.body) for request in model.requests]
            assert any(f'"effort": "{effort}"' in body and QUICK in body for body in bodies)
            task = ["--task", result["task"]]
