import itertools
import random
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.terminal import configure
from tiller_app.compare.ledger import Figures, Ledger, Run
from tiller_app.compare.measurement import is_real
from tiller_app.compare.report import build, interval


def misses(bounds, centre=0):
    return not bounds[0] <= centre <= bounds[1]


def ledger_of(figures, tasks=6, held_out=0, repeats=3):
    """`figures` gets the task's number, and whether the selector is on."""
    names = {str(number): number >= tasks for number in range(tasks + held_out)}
    ledger = Ledger(suite="s", started="", mode="local", repeats=repeats, held_out=names)
    for number, slot in enumerate(ledger.schedule):
        made = Figures(**figures(int(slot.task), slot.mode == "local"))
        ledger.runs.append(Run(id=str(number), is_scored=True, figures=made, **slot._asdict()))
    return ledger


@pytest.mark.parametrize("count", [6, 7, 8])
def test_over_every_pattern_of_signs_at_most_one_in_twenty_is_a_false_positive(count):
    sizes = [2.0**place + 0.1 for place in range(count)]
    patterns = list(itertools.product((1, -1), repeat=count))
    false = sum(misses(interval([a * b for a, b in zip(s, sizes, strict=True)])) for s in patterns)
    assert false == 2 * int(0.025 * len(patterns))


NULLS = {
    "pass rates": lambda chance, level: fmean(chance.random() < level for _ in range(3)),
    "skewed times": lambda chance, level: chance.lognormvariate(5 * level, 1.5),
}


@pytest.mark.parametrize("null", NULLS)
@pytest.mark.parametrize(("count", "trials"), [(6, 1500), (9, 300), (16, 60)])
def test_seeded_null_data_rarely_differs(null, count, trials):
    chance, draw = random.Random(1), NULLS[null]

    def differences():
        levels = [chance.random() for _ in range(count)]
        return [draw(chance, level) - draw(chance, level) for level in levels]

    rate = fmean(misses(interval(differences())) for _ in range(trials))
    assert rate <= 0.05 + 2 * (0.05 * 0.95 / trials) ** 0.5


def test_a_real_difference_is_found_and_covered():
    chance = random.Random(2)
    found = [interval([chance.gauss(2, 1) for _ in range(8)]) for _ in range(200)]
    assert fmean(map(misses, found)) > 0.95
    assert fmean(misses(bounds, 2) for bounds in found) < 0.08


@given(st.lists(st.integers(-1000, 1000), min_size=6, max_size=8))
def test_an_interval_holds_the_mean_and_mirrors(differences):
    low, high = interval(differences)
    assert min(differences) <= low <= round(fmean(differences), 9) <= high <= max(differences)
    assert interval([-value for value in differences]) == (-high, -low)


def test_who_goes_first_alternates():
    schedule = ledger_of(lambda *_: {}, tasks=2, repeats=2).schedule
    assert [slot.mode for slot in schedule[::2]] == ["normal", "local", "local", "normal"]
    assert all(a[:2] == b[:2] for a, b in zip(schedule[::2], schedule[1::2], strict=True))


async def test_repeats_do_not_count_as_tasks(host):
    report = build(ledger_of(lambda _, on: {"passed": on}, tasks=5, repeats=20), host.review)
    passed = report.tasks.differences["passed"]
    assert (passed.tasks, passed.mean, passed.interval) == (5, 1, None)
    assert passed.verdict == "no measurable difference"


async def test_held_out_tasks_are_scored_apart(host):
    def figures(task, on):
        return {"passed": on or task >= 6, "total_seconds": 10, "cost": 1 if on else 2 + task}

    report = build(ledger_of(figures, held_out=6), host.review)
    assert report.tasks.verdict == (
        "With the selector on: higher pass rate; lower cost; "
        "no measurable difference in total time."
    )
    assert report.tasks.differences["cost"].interval == (-6, -1)
    assert report.tasks.modes["normal"].measures["cost"].median == 4.5
    assert report.held_out.differences["passed"].verdict == "no measurable difference"
    assert [scores.modes["normal"].pass_rate for scores in (report.tasks, report.held_out)] == [
        0,
        1,
    ]


async def test_one_unknown_cost_makes_the_total_and_the_difference_unknown(host):
    ledger = ledger_of(lambda task, on: {"cost": None if on and not task else 2 - on}, tasks=8)
    scores = build(ledger, host.review).tasks
    cost = scores.modes["local"].measures["cost"]
    assert (cost.median, cost.total, cost.unknown) == (1, None, 3)
    assert scores.differences["cost"].verdict == "unknown"


async def test_review_time_is_compared_where_both_modes_have_one(host):
    ledger = ledger_of(lambda *_: {})
    for run, seconds in zip(ledger.runs, (30.0, 50.0, 999.0), strict=False):
        host.review.set_seconds_in_view(run.id, seconds)
    difference = build(ledger, host.review).tasks.differences["review_seconds"]
    assert (difference.tasks, difference.mean) == (1, 20)


async def test_only_a_model_that_tiller_can_vouch_for_is_real(host, home):
    configure(
        home,
        '[models.vendor]\napi = "anthropic"\nmodel = "claude-sonnet-4-6"',
        '[models.device]\napi = "mlx"\nmodel = "some/weights"',
        '[models.named]\nmodel = "gpt-5.4"\nbase_url = "http://127.0.0.1:1/v1"',
        '[providers.claude]\ncommand = ["true"]',
    )
    routes = ["builtin/vendor", "builtin/device", "builtin/named", "claude", "codex", "gone"]
    assert [route for route in routes if is_real(host, route)] == routes[:2]
