"""What the path guarantees, whatever a selector answers."""

import asyncio

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiller.decide import receipt_text
from tiller.decide.family import Family
from tiller.decide.gate import gate
from tiller.decide.policy import Thresholds, shipped_policy
from tiller.decide.service import DecisionContext, DecisionService
from tiller.errors import StoreError
from tiller.model.menu import Candidate, Menu
from tiller.model.selector import Answer

SURE = Answer("c2", {"c1": 0.05, "c2": 0.9, "c3": 0.05}, "test")


class Routes(Family):
    name = "route"

    def __init__(self, ids="abc"):
        self.ids = list(ids)

    def menu(self):
        return Menu([Candidate(id, f"route {id}") for id in self.ids])

    def state(self):
        return {"task": "fix it", "unlisted": "file contents"}

    def fallback(self, menu):
        return next(iter(menu.ids), None)


class Answering:
    backend, max_candidates = "test", 3

    def __init__(self, answer=SURE, meanwhile=lambda: None):
        self.answer, self.meanwhile, self.queries = answer, meanwhile, []

    async def choose(self, query):
        self.queries.append(query)
        self.meanwhile()
        return self.answer


def decide(family, selector, occasion=None, record=lambda *_: None, policy=None):
    service = DecisionService(
        policy or shipped_policy(), lambda _: selector, record, wait_for_selector=False
    )
    return asyncio.run(service.decide(family, occasion or DecisionContext("local")))


def test_a_sure_pick_is_applied_and_the_selector_sees_only_what_it_may():
    selector = Answering()
    receipt = decide(Routes(), selector)
    assert (receipt.status, receipt.applied, receipt.source) == ("selected", "b", "selector")
    assert receipt.probabilities == {"a": 0.05, "b": 0.9, "c": 0.05}
    (query,) = selector.queries
    assert query.state == {"task": "fix it"}
    assert [candidate.id for candidate in query.candidates] == ["c1", "c2", "c3"]


@pytest.mark.parametrize(
    ("ids", "occasion", "applied"),
    [
        ("", DecisionContext("local"), None),
        ("a", DecisionContext("local"), "a"),
        ("abc", DecisionContext("normal"), "a"),
        ("abc", DecisionContext("local", stages={"route": "off"}), "a"),
    ],
)
def test_some_decisions_ask_nothing_and_still_leave_a_receipt(ids, occasion, applied):
    selector, recorded = Answering(), []
    receipt = decide(Routes(ids), selector, occasion, lambda receipt, _: recorded.append(receipt))
    assert (receipt.status, receipt.applied, selector.queries) == ("skipped", applied, [])
    assert recorded == [receipt]


def test_an_observed_pick_is_recorded_and_changes_nothing():
    receipt = decide(Routes(), Answering(), DecisionContext("local", stages={"route": "observe"}))
    assert (receipt.choice, receipt.applied, receipt.source) == ("b", "a", "fallback")


@pytest.mark.parametrize(("removed", "applied"), [("b", "a"), ("c", "a"), ("a", "b")])
def test_a_menu_that_changed_meanwhile_rejects_the_pick(removed, applied):
    family = Routes()
    selector = Answering(meanwhile=lambda: family.ids.remove(removed))
    receipt = decide(family, selector)
    assert (receipt.status, receipt.applied, receipt.source) == ("rejected", applied, "fallback")
    assert len(selector.queries) == 1


def test_an_expired_pick_is_rejected():
    policy = msgspec.json.decode(msgspec.json.encode(shipped_policy()), type=type(shipped_policy()))
    policy.families["route"].bounds.lifetime_seconds = 0
    receipt = decide(Routes(), Answering(), policy=policy)
    assert (receipt.status, receipt.applied) == ("rejected", "a") and "expired" in receipt.reason


def test_a_long_menu_is_shortlisted_in_the_open():
    receipt = decide(Routes("abcde"), Answering())
    assert [entry.id for entry in receipt.excluded] == ["d", "e"]


def test_a_decision_that_cannot_be_recorded_has_no_effect():
    def full_disk(*_):
        raise StoreError("full")

    with pytest.raises(StoreError):
        decide(Routes(), Answering(), record=full_disk)


ids = st.sampled_from(["c1", "c2", "c3", "none", "b", "rm -rf"])


@given(st.none() | ids, st.dictionaries(ids, st.floats() | st.sampled_from([0, 0.1, 0.8, 1])))
def test_no_answer_leads_off_the_menu_or_into_the_receipt(choice, probabilities):
    receipt = decide(Routes(), Answering(Answer(choice, probabilities, "test")))
    assert receipt.applied == (receipt.choice if receipt.status == "selected" else "a")
    assert receipt.applied in "abc" and "rm -rf" not in repr(receipt) + receipt_text.story(receipt)


@pytest.mark.parametrize(
    ("share", "floor", "text"),
    [
        (0.75, 0.55, "0.75 ≥ 0.55"),
        (0.75, 0.915, "0.750 < 0.915"),
        (0.5496, 0.55, "0.5496 < 0.5500"),
    ],
)
def test_a_check_quotes_the_threshold_and_reads_true(share, floor, text):
    answer = Answer("c1", {"c1": share, "c2": 1 - share}, "test")
    gated = gate(answer, {"c1": "a", "c2": "b"}, Thresholds(probability=floor, margin=0), {})
    assert gated.checks[1].text == f"Probability {text}"
