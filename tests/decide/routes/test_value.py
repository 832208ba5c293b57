import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tiller.decide.routes.evidence import EFFORTS, Evidence, Prior, prior_for
from tiller.decide.routes.value import LEVELS, best, expected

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


@given(menus, st.sampled_from(LEVELS), st.sampled_from(["best", "balanced", "cheap"]))
def test_any_menu_has_a_best_route(menu, level, preference):
    assert best(menu, level, preference) in range(len(menu))


@given(menus)
def test_unchecked_turns_count_for_nothing(menu):
    assert expected(menu) == expected([replace(route, unknown=0) for route in menu])


def test_an_unknown_cost_is_not_zero_but_a_reported_zero_is():
    unknown = replace(STRONG, unknown=50)
    assert best([unknown, CHEAP], "ordinary", "cheap") == 1
    assert best([replace(unknown, mean_cost=0, costed=50), CHEAP], "ordinary", "cheap") == 0


def test_small_tasks_do_not_make_the_only_tried_route_look_cheap():
    tried, other = expected([replace(STRONG, unknown=50, mean_cost=0.2, costed=50), CHEAP])
    assert tried.cost > other.cost


def test_one_failure_does_not_send_work_to_the_cheap_route():
    assert best([replace(STRONG, failed=1), CHEAP], "ordinary", "best") == 0


def test_ordinary_luck_leaves_a_measured_prior_and_steady_failure_overturns_it():
    better, other = (Evidence("strong", Prior(solved, 1.0, "m")) for solved in (0.8, 0.77))
    assert best([replace(better, passed=35, failed=15), other], "ordinary", "best") == 0
    assert best([replace(better, failed=6), other], "ordinary", "best") == 1


def efforts(model):
    return [Evidence("strong", prior_for(model, "strong", None, e), group=model) for e in EFFORTS]


@pytest.mark.parametrize(
    ("model", "source"),
    [("claude-opus-5-5", "claude-opus-5"), ("opus", "claude-opus-5"),
     ("gpt-6.2-sol", "gpt-5-6-sol"),
     ("gemini-3-flash", "gemini-3-flash"), ("unheard-of", None)],
)  # fmt: skip
def test_an_unmeasured_model_gets_its_lines_shape(model, source):
    priors = [each.prior for each in efforts(model)]
    assert {(prior.model, prior.estimated) for prior in priors} == {(source, True)}
    assert priors == sorted(priors, key=lambda p: p.solved) == sorted(priors, key=lambda p: p.cost)


@pytest.mark.parametrize(
    ("preference", "wanted"),
    [("best", "high low high"), ("balanced", "medium low high"), ("cheap", "low low medium")],
)
def test_the_effort_for_ordinary_quick_and_hard_work(preference, wanted):
    menu = efforts("claude-opus-5")
    assert [EFFORTS[best(menu, level, preference)] for level in LEVELS] == wanted.split()


def test_hard_and_costly_tasks_do_not_drive_auto_off_the_effort_that_it_has_tried():
    menu = efforts("claude-opus-5") + efforts("claude-sonnet-5")
    menu[2] = replace(menu[2], passed=60, failed=40, mean_cost=9, costed=100)
    assert best(menu, "ordinary", "best") == 2
