import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tiller.decide.routes.evidence import Evidence, Prior, prior_for
from tiller.decide.routes.value import route_shares

STRONG = Evidence("strong", prior_for(None, "strong"))
CHEAP = Evidence("cheap", prior_for(None, "cheap"))
counts = st.integers(0, 5000)
evidence = st.builds(
    Evidence,
    tier=st.just("strong"),
    prior=st.builds(Prior, st.floats(0, 1), st.floats(0, 100), st.sampled_from([None, "m"])),
    passed=counts,
    failed=counts,
    unknown=counts,
    mean_cost=st.none() | st.floats(0, 1e4),
    costed=counts,
)
menus = st.lists(evidence, min_size=2, max_size=8)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("claude-opus-4-6", "claude-opus-4-6"),
        ("Opus 4.6 (1M context)", "claude-opus-4-6"),
        ("anthropic/claude-sonnet-4.5", "claude-sonnet-4-5"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
        ("opus", "claude-opus-4-8"),
        ("sonnet[1m]", "claude-sonnet-4-6"),
        ("gpt-5.4[low]", "gpt-5.4"),
        ("gpt-5.2-codex/high", "gpt-5.2-codex"),
        ("google/gemini-3-flash-preview", "gemini-3-flash"),
        ("MiniMaxAI/MiniMax-M2.5", "minimax-m2.5"),
        ("Opus 5.5", None),
        ("claude-opus-5-5", None),
        ("opus/5.5", None),
        ("gpt-6.3-astra", None),
        ("gemini-3.8-flash", None),
        ("gpt-5.4-mini", None),
        ("qwen3-coder:30b", None),
        ("qwen-coder", None),
        ("gpt-5-nano", None),  # measured only on the leaderboard, whose outcomes may not ship
        ("claude", None),
        ("default", None),
        ("", None),
    ],
)
def test_a_prior_belongs_to_the_very_model(name, model):
    assert prior_for(name, "strong").model == model


@given(st.text())
def test_any_name_has_a_prior(name):
    assert 0 < prior_for(name, "cheap").solved < 1


@given(menus, st.floats(0, 1), st.sampled_from(["best", "balanced", "cheap"]))
def test_shares_are_probabilities(menu, demanding, preference):
    shares = route_shares(menu, demanding, preference)
    assert sum(shares) == pytest.approx(1) and min(shares) >= 0


@given(menus)
def test_unchecked_turns_count_for_nothing(menu):
    checked = [replace(route, unknown=0) for route in menu]
    assert route_shares(menu, 0.9, "best") == route_shares(checked, 0.9, "best")


def test_an_unknown_cost_is_not_zero_but_a_reported_zero_is():
    unknown = replace(STRONG, unknown=50)
    free = replace(unknown, mean_cost=0, costed=50)
    assert route_shares([unknown, CHEAP], 0.9, "cheap")[1] > 0.5
    assert route_shares([free, CHEAP], 0.9, "cheap")[0] > 0.5


def test_small_tasks_do_not_make_the_only_tried_route_look_cheap():
    tried = replace(STRONG, unknown=50, mean_cost=0.2, costed=50)
    assert route_shares([tried, CHEAP], 0.01, "cheap")[1] > 0.5


def test_one_failure_does_not_send_work_to_the_cheap_route():
    assert route_shares([replace(STRONG, failed=1), CHEAP], 0.9, "best")[0] > 0.5


def test_ordinary_luck_leaves_a_measured_prior_and_steady_failure_overturns_it():
    better, other = (Evidence("strong", Prior(solved, 1.0, "m")) for solved in (0.8, 0.77))
    assert route_shares([replace(better, passed=35, failed=15), other], 0.9, "best")[0] > 0.5
    assert route_shares([replace(better, failed=6), other], 0.9, "best")[1] > 0.5
