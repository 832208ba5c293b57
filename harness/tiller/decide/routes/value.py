"""The host's rule: what each route is worth, from its prior, this user's record and the quota."""

import math
from collections.abc import Sequence

from msgspec import Struct

from tiller.decide.routes.evidence import Evidence, Expected
from tiller.model.enums import Level, Preference

LEVELS: tuple[Level, ...] = ("ordinary", "quick", "hard")  # with no selector, work is ordinary

# Dollars that a solved task is worth. `best` was chosen by cross-validation: docs/evidence.md.
WORTH: dict[Preference, float] = {"best": 40, "balanced": 10, "cheap": 2}
# Most routes manage quick work, so strength counts for less. Hard work never passes `best`.
WORTH_BY_LEVEL: dict[Level, float] = {"quick": 0.25, "ordinary": 1, "hard": 4}

QUOTA_EDGE = 0.03  # an unused plan makes up for this share of tasks, against a spent one
UNKNOWN_USED = 0.5
SCARCE = 0.25  # with less of a window left, spending it counts for more, and so Auto steps down
MOST_SCARCITY = 8

# Standard deviations: how far the truth for this user may lie from a prior.
SOLVED_SPREAD = {"model": 0.05, "tier": 0.10}
SOLVED_SHARED_SPREAD = 0.05  # this user's tasks are easier or harder for every route alike
SCALED_SHARED_SPREAD = 0.25  # the same, where figures were carried over from another benchmark
SOLVED_NOISE = 0.43  # of one verdict, at a pass rate near 3 in 4
LOG_COST_SPREAD = {"model": 0.3, "tier": 0.8}
LOG_COST_SHARED_SPREAD = 1.5
LOG_COST_NOISE = 1.0
# A measured prior is nearly right for most users and far off for a few. So a run of ordinary luck
# moves it little, and a record that it cannot explain overturns it.
MISFIT = ((0.95, 0.05), (0.05, 19.05))  # the chance, and the multiple of its variance
LOWEST_COST = 0.001  # a free route has no logarithm


class Belief(Struct, frozen=True):
    mean: float
    variance: float
    measured: bool = False


def best(menu: Sequence[Evidence], level: Level, preference: Preference) -> int:
    """The place of the route with the best value. Among equals, the first."""
    known = [each.expected for each in menu if each.expected]
    outlooks = known if len(known) == len(menu) else expected(menu)
    worth = min(WORTH[preference] * WORTH_BY_LEVEL[level], WORTH["best"])
    places = list(range(len(menu)))
    if level == "quick":
        usual = best(menu, "ordinary", preference)
        if _is_light(menu[usual]):
            return usual
        own = [at for at in places if menu[at].group and menu[at].group == menu[usual].group]
        lightest = min(own, key=lambda at: outlooks[at].cost, default=usual)
        places = [at for at in places if _is_light(menu[at])] or [lightest]
    elif level == "hard" or preference != "cheap":
        # Low effort's record comes from quick work, and says little of the rest.
        able = [at for at in places if menu[at].prior.effort != "low" or _scarcity(menu[at]) > 1]
        places = able or places
    return max(places, key=lambda at: value(menu[at], outlooks[at], worth))


def value(evidence: Evidence, outlook: Expected, worth: float) -> float:
    used = UNKNOWN_USED if evidence.used is None else evidence.used
    return worth * (outlook.solved - QUOTA_EDGE * used) - outlook.cost * _scarcity(evidence)


def expected(menu: Sequence[Evidence]) -> list[Expected]:
    """Each route's prior, moved by the record. All are on one scale."""
    priors = [each.prior.comparable for each in menu]
    has_efforts = any(each.prior.effort for each in menu)
    passes = [
        Belief(e.passed / checked - prior.solved, SOLVED_NOISE**2 / checked)
        if (checked := e.passed + e.failed)
        else None
        for e, prior in zip(menu, priors, strict=True)
    ]
    # A route that has cost nothing says that it is free, not that the user's tasks are small.
    spends = [
        Belief(_log(e.mean_cost) - _log(prior.cost), LOG_COST_NOISE**2 / e.costed)
        if e.costed and e.mean_cost
        else None
        for e, prior in zip(menu, priors, strict=True)
    ]
    spread = SCALED_SHARED_SPREAD if has_efforts else SOLVED_SHARED_SPREAD
    ease, gains = _offsets(menu, passes, SOLVED_SPREAD, spread)
    size, surcharges = _offsets(menu, spends, LOG_COST_SPREAD, LOG_COST_SHARED_SPREAD)
    if has_efforts:  # large tasks cost more at every effort, which is no reason to think less
        size = 0
    return [
        Expected(
            round(prior.solved + ease + gain, 4),
            0 if e.costed and e.mean_cost == 0 else round(prior.cost * math.exp(size + extra), 4),
        )
        for e, prior, gain, extra in zip(menu, priors, gains, surcharges, strict=True)
    ]


def _is_light(evidence: Evidence) -> bool:
    effort = evidence.prior.effort
    return effort == "low" if effort else evidence.tier == "cheap"


def _scarcity(evidence: Evidence) -> float:
    left = max(1 - (evidence.used or 0), 0.01)
    return min(max(SCARCE / left, 1) ** 2, MOST_SCARCITY)


def _offsets(
    menu: Sequence[Evidence],
    gaps: list[Belief | None],
    spreads: dict[str, float],
    shared_spread: float,
) -> tuple[float, list[float]]:
    """Split the gaps between record and prior into a shared offset and each model's own.

    A route then does not look cheap or weak merely because it is the one that has been tried.
    """
    keys = [each.group or at for at, each in enumerate(menu)]
    seen: dict[str | int, tuple[Belief, Belief]] = {}
    for key, evidence, gap in zip(keys, menu, gaps, strict=True):
        if gap:
            measured = evidence.prior.model is not None
            prior = Belief(0, spreads["model" if measured else "tier"] ** 2, measured)
            seen[key] = prior, _pooled(seen[key][1], gap) if key in seen else gap
    weighed = [(gap.mean, 1 / (gap.variance + prior.variance)) for prior, gap in seen.values()]
    shared = sum(gap * w for gap, w in weighed) / (shared_spread**-2 + sum(w for _, w in weighed))
    own = {
        key: (gap.mean - shared) * _trust(prior, gap.mean - shared, gap.variance)
        for key, (prior, gap) in seen.items()
    }
    return shared, [own.get(key, 0) for key in keys]


def _pooled(one: Belief, other: Belief) -> Belief:
    variance = 1 / (1 / one.variance + 1 / other.variance)
    return Belief((one.mean / one.variance + other.mean / other.variance) * variance, variance)


def _trust(prior: Belief, gap: float, noise: float) -> float:
    """How far to move from the prior towards the record, from 0 to 1."""
    cases = [(chance, prior.variance * times) for chance, times in MISFIT]
    if not prior.measured:
        cases = [(1, prior.variance)]
    logs = [math.log(p / math.sqrt(v + noise)) - gap**2 / (2 * (v + noise)) for p, v in cases]
    odds = [math.exp(each - max(logs)) for each in logs]
    return sum(w * v / (v + noise) for w, (_, v) in zip(odds, cases, strict=True)) / sum(odds)


def _log(cost: float) -> float:
    return math.log(max(cost, LOWEST_COST))
