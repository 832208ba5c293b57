"""Propose, replay, approve, reject, roll back."""

import subprocess
import sys

import pytest

from support import focus
from support.policy import STRICTER
from support.terminal import tiller
from tiller.decide.service import DecisionContext
from tiller.errors import TillerError, UsageError
from tiller.model.menu import Candidate
from tiller.model.selector import SelectorError
from tiller.record.policy.document import policy_file_path, sync_policy_file
from tiller.record.policy.scenarios import Scenario, keep

QUESTION = '[families.route]\nquestion = "Pick one."\n'


async def test_an_approval_governs_the_next_decision_of_every_process(gate, process):
    other = process()
    first = await other.decide("fix 0.9")
    await gate.replay(id := gate.propose(STRICTER).id)
    assert (await other.decide("fix 0.9")).policy == first.policy

    entry = gate.review.approve(id, " An  approver ")
    second = await other.decide("fix 0.9")
    assert (first.applied, second.applied, second.status) == ("big", "small", "below_threshold")
    assert first.policy != second.policy == entry.version and entry.actor == "An approver"

    gate.review.rollback()
    third = await other.decide("fix 0.9")
    assert (third.applied, third.policy) == ("big", first.policy)
    assert gate.acts() == ["installed", "proposed", "approved", "rolled_back"]
    assert tiller("decisions", "verify").returncode == 0


async def test_a_replay_sorts_the_changed_decisions_and_has_no_effect(gate):
    kept = {
        "changed": await gate.keep("a 0.7"),
        "improvement": await gate.keep("b 0.8", "none"),
        "regression": await gate.keep("c 0.9", "big"),
    }
    await gate.keep("d 0.99", "big")
    id = gate.propose(STRICTER).id
    written, asked = gate.receipts.database.version(), len(gate.selector.queries)
    replay = await gate.replay(id)
    assert {f.verdict: f.scenario for f in replay.findings} == {v: s.id for v, s in kept.items()}
    assert replay.findings[0].new.why == "Probability 0.90 < 0.95"
    assert (replay.identical, replay.regressions, replay.asked) == (1, 1, 0)
    assert (gate.receipts.database.version(), len(gate.selector.queries)) == (written, asked)


async def test_an_unchanged_policy_replays_identically_and_as_it_was_live(gate):
    for share in (0.1, 0.5, 0.502, 0.503, 0.9):
        await gate.keep(f"fix {share}", (await gate.decide(f"fix {share}")).applied)
    assert (await gate.replay(gate.propose("").id)).identical == 5
    replay = await gate.replay(gate.propose('families.route.stage = "off"').id)
    assert len(replay.findings) == 5 and all(f.old.applied == f.expect for f in replay.findings)


async def test_the_encoder_is_asked_about_a_new_state_and_not_about_a_new_question(gate):
    await gate.keep("a 0.9")
    for text, asked in [(QUESTION, 0), ('families.route.state_fields = ["task"]', 1)]:
        replay = await gate.replay(gate.propose(text).id)
        assert (replay.identical, replay.asked) == (1, asked)


async def test_a_new_question_is_asked_once_for_each_state(gate):
    gate.selector.backend = "laya"
    for prompt in ("a 0.9", "a 0.9", "b 0.9"):
        await gate.keep(prompt)
    gate.selector.queries.clear()
    assert (await gate.replay(gate.propose(QUESTION).id)).identical == 3
    assert [query.instructions for query in gate.selector.queries] == ["Pick one."] * 2


async def test_a_receipt_with_no_state_is_replayed_from_its_answer_alone(gate):
    gate.selector = focus.HeadSelector()
    family = focus.family([focus.READ, focus.EDIT, focus.FAIL, focus.READ])
    gate.service._record = lambda receipt, _: gate.receipts.add(receipt)
    receipt = await gate.service.decide(family, DecisionContext("local"))
    keep(gate.tasks, gate.receipts, receipt.id, None)
    (finding,) = (await gate.replay(gate.propose('families.focus.stage = "off"').id)).findings
    assert (finding.old.status, finding.old.choice) == (receipt.status, receipt.choice)
    (finding,) = (await gate.replay(gate.propose('families.focus.question = "Q"').id)).findings
    assert "state was not kept" in finding.reason


async def test_a_replay_whose_selector_fails_allows_no_approval(gate):
    async def crash(query):
        raise SelectorError("It crashed.")

    gate.selector.backend = "laya"
    await gate.keep("fix 0.9", "big")
    gate.selector.choose = crash
    with pytest.raises(TillerError, match=r"could not finish\. It crashed"):
        await gate.replay(gate.propose(QUESTION).id)
    assert gate.review.proposals()[0].replay is None


async def test_a_deadline_is_replayed_against_the_time_that_the_answer_took(gate):
    await gate.keep("fix 0.9", "big")
    replay = await gate.replay(gate.propose("families.route.bounds.deadline_seconds = 1e-7").id)
    assert (replay.regressions, replay.findings[0].new.status) == (1, "unavailable")


async def test_a_hosted_service_is_asked_only_when_the_user_says_so(gate):
    gate.selector.backend = "typesafe"
    await gate.keep("fix 0.9", "big", mode="hosted")
    gate.selector.queries.clear()
    stricter = gate.propose("families.route.thresholds.typesafe.probability = 0.95")
    assert [(change.old, change.new) for change in stricter.changes] == [(0.55, 0.95)]
    assert (await gate.replay(stricter.id)).regressions == 1
    (finding,) = (await gate.replay(id := gate.propose(QUESTION).id)).findings
    assert (finding.verdict, gate.selector.queries) == ("not_replayed", [])
    assert ((await gate.replay(id, hosted=True)).identical, len(gate.selector.queries)) == (1, 2)


async def test_a_hosted_replay_sends_no_excerpt_without_a_yes(gate):
    candidates = [Candidate(id, id) for id in ("benign", "concerning")]
    asked = {
        "state": {"task": "fix 0.9"},
        "candidates": candidates,
        "fallback": None,
        "priors": None,
    }
    gate.review.scenarios.add([Scenario(id="s_1", family="tool-review", title="t", **asked)])
    (finding,) = (await gate.replay(id := gate.propose("").id, hosted=True)).findings
    assert (finding.verdict, gate.selector.queries) == ("not_replayed", [])
    gate.policy.settings.update({("selector", "share_excerpts"): ["tool-review"]})
    assert (await gate.replay(id, hosted=True)).identical == len(gate.selector.queries) == 1


async def test_an_approval_needs_a_name_and_a_replay_that_still_holds(gate):
    id = gate.propose(STRICTER).id
    await gate.replay(gate.propose(QUESTION).id)
    with pytest.raises(TillerError, match="has not been replayed"):
        gate.review.approve(id, "An approver")
    for meanwhile in (
        lambda: gate.adopt(QUESTION),
        lambda: gate.keep("fix 0.9"),
        lambda: _refuse_a_route(gate),
    ):
        await gate.replay(id)
        await meanwhile()
        with pytest.raises(TillerError, match="changed since its replay"):
            gate.review.approve(id, "An approver")
    await gate.replay(id)
    with pytest.raises(UsageError, match="name"):
        gate.review.approve(id, " ")
    assert gate.floor() == 0

    gate.review.approve(id, "An approver")
    assert (gate.floor(), gate.policy.current().families["route"].question) == (0.95, "Pick one.")
    with pytest.raises(UsageError, match="approved already"):
        gate.review.reject(id)


async def _refuse_a_route(gate):
    gate.policy.settings.update({("selector", "refuse"): ["codex"]})


async def test_a_rejected_proposal_cannot_be_approved(gate):
    await gate.replay(id := gate.propose(STRICTER).id)
    assert gate.propose(STRICTER).id == id
    gate.review.reject(id)
    with pytest.raises(UsageError, match="rejected already"):
        gate.review.approve(id, "An approver")
    assert (gate.review.proposals(), gate.floor()) == ([], 0)


async def test_rollbacks_walk_back_through_the_approvals_and_spare_the_settings(gate):
    for floor in (0.1, 0.2):
        await gate.adopt(STRICTER.replace("0.95", str(floor)))
    await _refuse_a_route(gate)
    gate.review.rollback()
    await gate.adopt(STRICTER)
    assert [gate.review.rollback() and gate.floor() for _ in range(2)] == [0.1, 0]
    assert gate.policy.snapshot().settings["selector"]["refuse"] == ["codex"]
    with pytest.raises(TillerError, match="nothing to roll back"):
        gate.review.rollback()


def test_a_setting_applies_at_once_and_is_recorded_however_it_was_made(gate, home):
    first = gate.policy.current().version
    for mode in ("normal", "local"):
        gate.policy.settings.update({("selector", "mode"): mode})
    gate.policy.settings.update({("theme",): "dark"})
    assert gate.policy.current().version == first
    (home / "config.toml").write_text('[families]\nroute = "observe"\n')
    second = gate.policy.current().version
    (home / "config.toml").write_text("[")
    assert first != second == gate.policy.current().version
    assert [c.in_words() for entry in gate.policy.history.entries() for c in entry.changes] == [
        'selector.mode: "local" → "normal"',
        'selector.mode: "normal" → "local"',
        'families.route: not set → "observe"',
    ]


async def test_an_edit_by_hand_takes_no_effect_and_shows_as_a_proposal(gate):
    def edit(old, new):
        policy_file_path().write_text(policy_file_path().read_text().replace(old, new))
        sync_policy_file(gate.review)

    sync_policy_file(gate.review)
    clean = policy_file_path().read_text()
    edit("margin = 0.005", "margin = 0.25")
    with pytest.raises(UsageError, match=r"policy\.toml has a mistake"):
        edit("margin = 0.25", "margin = 35")
    edit("margin = 35", "margin = 0.35")
    await gate.adopt(STRICTER)  # the copy is now stale, which must not propose the way back
    edit("# Tiller's", "# Our")
    (proposal,) = gate.review.proposals()
    assert [(c.key[-1], c.new) for c in proposal.changes] == [("margin", 0.35)]
    assert (await gate.decide("fix 0.99")).checks[2].text == "Margin 0.980 ≥ 0.005"

    gate.review.reject(proposal.id)
    gate.review.rollback()
    sync_policy_file(gate.review)
    assert policy_file_path().read_text() == clean and "withdrawn" in gate.acts()


async def test_a_scenario_stays_out_of_the_receipts_and_goes_with_its_task(gate, home):
    scenario = await gate.keep("walrus 0.9", "BIG")
    await gate.adopt(STRICTER)
    assert (scenario.expect, scenario.state["task"]) == ("big", "walrus 0.9")
    gate.tasks.delete(scenario.task)
    assert gate.review.scenarios.all() == []
    assert [file for file in home.glob("*.db*") if b"walrus" in file.read_bytes()] == []


KILLED_APPROVAL = """
import os, sys
from tiller_app.cli.policy import open_policy

policy, left = open_policy(), int(sys.argv[2])
review = policy._review

def count(statement):
    global left
    if statement.startswith(("INSERT", "COMMIT")) and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)

for database in (review.history.database, review.key_values._database):
    database._connection.set_trace_callback(count)
policy.approve(sys.argv[1], "An approver")
policy.sync_file()
"""


async def test_a_kill_at_any_write_of_an_approval_leaves_one_whole_policy(gate, process):
    old = gate.policy.current()
    await gate.replay(id := gate.propose(STRICTER + QUESTION).id)
    for writes in range(10):
        killed = subprocess.run([sys.executable, "-c", KILLED_APPROVAL, id, str(writes)])
        assert killed.returncode == -9
        sync_policy_file((after := process()).review)
        if after.policy.current() != old:
            break
        assert [proposal.id for proposal in after.review.proposals()] == [id]
    assert writes >= 3  # the row, its link and the commit
    assert (after.floor(), after.policy.current().families["route"].question) == (0.95, "Pick one.")
    assert after.review.proposals() == [] and "0.95" in policy_file_path().read_text()
    assert tiller("decisions", "verify").returncode == 0
