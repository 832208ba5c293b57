"""Trained heads and new releases pass the same gate."""

import json
import os
import shutil

import msgspec
import pytest

from support import focus
from support.policy import STRICTER
from support.terminal import configure, flood_entry, json_lines, tiller
from tiller.decide.service import DecisionContext
from tiller.errors import StoreError
from tiller.model.receipt import Outcome
from tiller.model.task import Message, NewTask
from tiller.record.policy.examples import examples
from tiller.record.policy.history import Change
from tiller.record.policy.proposals import Proposals
from tiller.record.policy.scenarios import keep
from tiller.store.heads import SHIPPED, head_file, keep_head
from tiller_resources import FOLDER


async def test_an_upgrade_changes_nothing_unasked_and_shows_in_the_history(gate, tmp_path):
    await gate.adopt(STRICTER)
    before = gate.policy.current()
    newer = shutil.copytree(FOLDER, tmp_path / "newer/tiller_resources")
    route = (newer / "policy/route.toml").read_text()
    route = route.replace("probability = 0.0\nmargin = 0.005", "probability = 0.3\nmargin = 0.02")
    (newer / "policy/route.toml").write_text(route)
    shutil.copy(newer / "policy/choice.toml", newer / "policy/extra.toml")
    (newer / "heads/difficulty.safetensors").write_text("[]")
    upgraded = {"env": os.environ | {"PYTHONPATH": str(newer.parent)}}

    *_, upgrade, proposal = json_lines("policy", "history", **upgraded)
    assert (upgrade["act"], proposal["act"]) == ("upgraded", "proposed")
    assert {change["key"][1] for change in upgrade["changes"]} == {"extra"}
    assert {change["key"][-1] for change in proposal["changes"]} == {
        "margin",
        "difficulty.safetensors",
    }
    now = gate.policy.current()
    assert (now.families["route"], now.heads) == (before.families["route"], before.heads)

    (newer / "policy/route.toml").write_text(route.replace("margin = 0.02", "margin = 0.03"))
    (waiting,) = json_lines("policy", "proposals", **upgraded)
    assert [change["new"] for change in waiting["changes"]] == [0.03, proposal["changes"][1]["new"]]


async def test_a_new_stage_reaches_only_the_families_that_nobody_edited(gate, tmp_path):
    await gate.adopt(STRICTER)
    newer = shutil.copytree(FOLDER, tmp_path / "newer/tiller_resources")
    for name in ("route", "tool-review"):
        file = newer / f"policy/{name}.toml"
        file.write_text(file.read_text().replace('stage = "active"', 'stage = "off"'))
    (newer / "heads/tool-review.json").write_text("{}")

    upgraded = os.environ | {"PYTHONPATH": str(newer.parent)}
    *_, upgrade, proposal = json_lines("policy", "history", env=upgraded)
    assert [change["key"][1] for change in upgrade["changes"]] == [
        "tool-review",
        "tool-review.json",
    ]
    assert [change["key"] for change in proposal["changes"]] == [["families", "route", "stage"]]


def test_a_head_that_was_edited_is_never_used(home, tmp_path):
    (file := tmp_path / "route.json").write_text("[1]")
    kept = head_file("route.json", digest := keep_head(file))
    kept.write_text("[2]")
    with pytest.raises(StoreError, match="missing or was edited"):
        head_file("route.json", digest)


async def test_approved_heads_reach_a_running_worker_and_a_replay(
    shared_models, home, host, workspace, tmp_path
):
    configure(
        home, 'default_route = "small"', flood_entry("small", tier="cheap"), flood_entry("big")
    )
    prompt = "Fix the race in the scheduler, and add tests"
    review, settings = (
        Proposals(host.policy.in_force, host.stores.tasks.database),
        host.settings.current,
    )
    await host.turns._selectors.get("local", settings).prepare()

    async def route():
        task = await host.turns.create_task(NewTask(workspace), Message(prompt))
        await host.turns.send(task.id, prompt)
        return [event for event in host.seen if getattr(event, "family", "") == "route"][-1]

    async def replay(name, content):
        (file := tmp_path / name).write_text(json.dumps(content))
        id = review.propose([Change(("heads", name), None, keep_head(file))], "").id
        return await review.replay(id, lambda mode: host.turns._selectors.get(mode, settings))

    keep(host.stores.tasks, host.stores.receipts, (first := await route()).id, "big")
    priors = json.loads((SHIPPED / "route-priors.json").read_text())
    priors["tiers"]["strong"]["solved"] = 0.1
    report = await replay("route-priors.json", priors)
    assert (report.regressions, report.asked) == (1, 1)

    review.approve(report.proposal, "An approver")
    assert (first.applied, (await route()).applied) == ("big", "small")


def test_the_route_head_needs_labelled_rows():
    refused = tiller("selector", "train", "route")
    assert refused.returncode == 2 and "Name a file of rows" in refused.stderr


async def test_the_focus_head_adapts_to_what_followed_the_users_own_steps(gate, tmp_path):
    from tiller_selectors.training.focus import adapt

    tasks = [(await gate.decide("fix 0.9")).task for _ in range(8)]
    gate.selector = focus.HeadSelector()
    for task in tasks:
        for steps, observed in [([focus.LIST], "verify"), ([focus.EDIT], "inspect")]:
            first = await gate.service.decide(
                focus.family(steps), DecisionContext("local", task, 1)
            )
            for number in range(13):
                receipt = msgspec.structs.replace(first, id=f"{first.id}{number}")
                gate._record(receipt, gate.tasks.state(first.id))
                gate.receipts.conclude(receipt.id, Outcome(outcome="tools_ran", observed=observed))
    own = examples("focus", gate.tasks, gate.receipts)
    figures = adapt(own, gate.policy.current().heads, tmp_path)
    assert figures["decisions"] == 208
    assert figures["log_loss_after"] < figures["log_loss_before"]
    assert focus.HeadSelector(tmp_path)
