from support.policy import STRICTER
from support.terminal import configure, flood_entry, json_lines, of_type, tiller


def test_a_pinned_receipt_becomes_a_scenario_and_guards_a_change(shared_models, home, workspace):
    configure(
        home, 'default_route = "small"', flood_entry("small", tier="cheap"), flood_entry("big")
    )
    run = json_lines("run", "Fix the race in the scheduler", "--route", "big", "--cwd", workspace)
    receipt = of_type(run, "decision")[0]
    json_lines("policy", "keep", receipt["id"], "--expect", "big")
    shown = tiller("policy", "show").stdout
    assert receipt["policy"] in shown and STRICTER.partition("\n")[0] in shown
    (file := workspace / "new.toml").write_text(shown.replace("margin = 0.005", "margin = 1.0"))
    id = json_lines("policy", "propose", file)[0]["id"]
    assert tiller("policy", "approve", id, "--by", "Ops").returncode == 1

    replay = tiller("policy", "replay", id).stdout
    assert "margin: 0.005 → 1" in replay and "Regression: Fix the race" in replay
    assert json_lines("policy", "approve", id, "--by", "Ops")[0]["version"] != receipt["policy"]
    assert json_lines("policy", "rollback")[0]["version"] == receipt["policy"]
    assert f"Approved {id} by Ops. 1 scenario: 0 identical, 1 regression." in (
        tiller("policy", "history").stdout
    )
