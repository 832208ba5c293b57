"""What each route is worth for a turn, from its prior and this user's record."""

import math
from statistics import fmean

from msgspec import Struct

from tiller.decide.routes.evidence import Evidence
from tiller.model.enums import Preference
from tiller_selectors.scoring import softmax

# Dollars that a solved task is worth. `best` was chosen by cross-validation: docs/evidence.md.
WORTH: dict[Preference, float] = {"best": 40, "balanced": 10, "cheap": 2}

# Standard deviations: how far the truth for this user may lie from a prior.
SOLVED_SPREAD = {"model": 0.05, "tier": 0.10}
SOLVED_SHARED_SPREAD = 0.05  # this user's tasks are easier or harder for every route alike
SOLVED_NOISE = 0.43  # of one verdict, at a pass rate near 3 in 4
LOG_COST_SPREAD = {"model": 0.3, "tier": 0.8}
LOG_COST_SHARED_SPREAD = 1.5
LOG_COST_NOISE = 1.0
# A measured prior is nearly right for most users and far off for a few. So a run of ordinary luck
# moves it little, and a record that it cannot explain overturns it.
MISFIT = ((0.95, 0.05), (0.05, 19.05))  # the chance, and the multiple of its variance
LOWEST_COST = 0.001  # a free route has no logarithm
TEMPERATURE = 0.65  # in standard deviations of a value; calibrated by the same cross-validation


class Belief(Struct, frozen=True):
    mean: float
    variance: float
    measured: bool = False


def route_shares(menu: list[Evidence], demanding: float, preference: Preference) -> list[float]:
    """Each route's chance of being the best value. Quality counts only in a demanding turn."""
    worth = WORTH[preference] * demanding
    values, variances = [], []
    for solved, log_cost in zip(_solved(menu), _log_costs(menu), strict=True):
        cost = math.exp(log_cost.mean)
        values.append(worth * solved.mean - cost)
        variances.append(worth**2 * solved.variance + cost**2 * log_cost.variance)
    spread = TEMPERATURE * math.sqrt(fmean(variances))
    return _break_ties(softmax([value / spread for value in values]))


def _solved(menu: list[Evidence]) -> list[Belief]:
    priors = [_prior(e, e.prior.solved, SOLVED_SPREAD) for e in menu]
    seen = [
        Belief(e.passed / checked, SOLVED_NOISE**2 / checked)
        if (checked := e.passed + e.failed)
        else None
        for e in menu
    ]
    return _update(priors, seen, SOLVED_SHARED_SPREAD)


def _log_costs(menu: list[Evidence]) -> list[Belief]:
    priors = [_prior(e, _log(e.prior.cost), LOG_COST_SPREAD) for e in menu]
    seen = [
        Belief(_log(e.mean_cost), LOG_COST_NOISE**2 / e.costed)
        if e.costed and e.mean_cost is not None
        else None
        for e in menu
    ]
    # A route that has cost nothing says that it is free, not that the user's tasks are small.
    for index, evidence in enumerate(menu):
        if evidence.costed and evidence.mean_cost == 0:
            priors[index], seen[index] = Belief(_log(0), priors[index].variance), None
    return _update(priors, seen, LOG_COST_SHARED_SPREAD)


def _update(priors: list[Belief], seen: list[Belief | None], shared_spread: float) -> list[Belief]:
    """Model each result as the prior, plus a shared offset, plus the route's own offset.

    A route then does not look cheap or weak merely because it is the one that has been tried.
    """
    pairs = list(zip(priors, seen, strict=True))
    gaps = [(s.mean - p.mean, 1 / (s.variance + p.variance)) for p, s in pairs if s]
    shared = sum(gap * w for gap, w in gaps) / (shared_spread**-2 + sum(w for _, w in gaps))
    beliefs = []
    for prior, observed in pairs:
        mean, trust = prior.mean + shared, 0.0
        if observed:
            trust = _trust(prior, observed.mean - mean, observed.variance)
            mean += trust * (observed.mean - mean)
        beliefs.append(Belief(mean, prior.variance * (1 - trust)))
    return beliefs


def _trust(prior: Belief, gap: float, noise: float) -> float:
    """How far to move from the prior towards the record, from 0 to 1."""
    cases = [(chance, prior.variance * times) for chance, times in MISFIT]
    if not prior.measured:
        cases = [(1, prior.variance)]
    odds = softmax(
        [math.log(p / math.sqrt(v + noise)) - gap**2 / (2 * (v + noise)) for p, v in cases]
    )
    return sum(share * v / (v + noise) for share, (_, v) in zip(odds, cases, strict=True))


def _break_ties(shares: list[float]) -> list[float]:
    """Equal leaders would fail the gate's margin, and so hand the task to a worse fallback.

    The first of them takes their whole share. Where the fallback is one of them, they stay tied.
    """
    leaders = [index for index, share in enumerate(shares) if share == max(shares)]
    if leaders[0] == 0:
        return shares
    settled = [0.0 if index in leaders else share for index, share in enumerate(shares)]
    settled[leaders[0]] = max(shares) * len(leaders)
    return settled


def _prior(evidence: Evidence, mean: float, spreads: dict[str, float]) -> Belief:
    measured = evidence.prior.model is not None
    return Belief(mean, spreads["model" if measured else "tier"] ** 2, measured)


def _log(cost: float) -> float:
    return math.log(max(cost, LOWEST_COST))
