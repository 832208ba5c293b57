import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.focus import EDIT, FAIL, GREP, LIST, PASS, READ, HeadSelector, family
from tiller.decide.families.focus import Step
from tiller.decide.service import DecisionContext
from tiller.host.decisions import scoring_service
from tiller.model.menu import Candidate
from tiller.model.selector import Query
from tiller.settings.schema import Settings
from tiller_selectors.registry import Selectors

SELECTOR = HeadSelector()
MENU = family([READ]).menu().candidates
QUESTION = "Review the code and explain where the price is rounded."
SCRIPT = Step("implement", "write", "reproduce.py\nimport prices\nprint(1)", True, "Created it.")


async def decide(steps, selector=SELECTOR, **options):
    return await scoring_service(selector).decide(
        family(steps, **options), DecisionContext("local")
    )


@pytest.mark.parametrize(
    ("steps", "focus"),
    [([], "inspect"), ([LIST, GREP], "inspect"), ([LIST, GREP, READ, SCRIPT], "verify")],
)
async def test_the_shipped_head_reads_the_built_in_agents_steps(steps, focus):
    assert (await decide(steps)).choice == focus


async def test_a_passing_test_makes_the_reply_likelier_but_does_not_force_it():
    passed, failed = [await decide([GREP, READ, EDIT, run]) for run in (PASS, FAIL)]
    assert passed.probabilities["answer"] > 3 * failed.probabilities["answer"]
    assert passed.applied != "answer"


async def test_a_sure_pick_is_applied_and_an_unsure_one_is_not():
    sure, unsure = await decide([GREP], task=QUESTION), await decide([GREP, READ, EDIT, FAIL])
    assert (sure.status, sure.applied, sure.tools) == ("selected", "inspect", "hash")
    assert (unsure.status, unsure.applied) == ("below_threshold", None)


async def test_tools_that_change_meanwhile_reject_the_pick():
    receipt = await decide([GREP], task=QUESTION, tools=iter("ab").__next__)
    assert (receipt.status, receipt.applied) == ("rejected", None)


async def test_the_default_selector_answers_with_the_head(shared_models):
    selectors = Selectors()
    try:
        receipt = await decide([LIST, GREP], selectors.get("local", Settings()))
    finally:
        await selectors.close()
    expected = (await decide([LIST, GREP])).probabilities
    assert receipt.probabilities == pytest.approx(expected, abs=1e-3)


def test_shares_follow_the_facts_whatever_the_order_and_the_ids():
    def shares(foci):
        menu = [Candidate(f"c{n}", "", facts={"focus": focus}) for n, focus in enumerate(foci)]
        return SELECTOR.head.probabilities(Query("focus", "", family([READ]).state(), menu))

    forward, backward = shares(["inspect", "verify"]), shares(["verify", "inspect"])
    assert forward["c0"] == backward["c1"] > forward["c1"] == backward["c0"]


@pytest.mark.parametrize(
    ("state", "menu"),
    [
        ({}, MENU),
        (family([]).state() | {"recent": "none"}, MENU),
        (family([]).state(), [Candidate("c1", "One"), Candidate("c2", "Two")]),
        (family([]).state(), [Candidate("c1", "One", facts={"focus": ["rest"]})]),
    ],
)
def test_another_callers_query_is_left_to_the_open_menu(state, menu):
    assert SELECTOR.head.probabilities(Query("focus", "", state, menu)) == {}


words = st.text() | st.text("+: -9inputverify")
counts = st.integers() | st.just(10**400)
states = st.fixed_dictionaries(
    {
        "task": words,
        "task_length": counts,
        "steps_taken": counts,
        "history": words,
        "recent": st.lists(
            st.fixed_dictionaries({"step": words, "target": words, "signals": words}), max_size=9
        ),
        "files": st.dictionaries(words, counts, max_size=3),
    }
)


@given(states)
def test_any_state_of_the_right_shape_gets_probabilities(state):
    shares = SELECTOR.head.probabilities(Query("focus", "", state, MENU))
    assert sum(shares.values()) == pytest.approx(1)
