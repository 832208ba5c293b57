"""How well the route head picks: on dev, and by cross-validation on train."""

import asyncio
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from measure import DATA, Row
from selector_rig import menus_of_four, route_rows, saved, scratch_home, started

from tiller.decide.routes.evidence import Evidence
from tiller.decide.routes.value import WORTH, route_shares
from tiller.model.enums import Preference
from tiller_app.evaluation.route import evaluate
from tiller_selectors.rows import Attempt, model_of
from tiller_selectors.training.route import fit_priors

TARGET = "within 1 point of the strongest route, at no more than 85% of its cost"
MENUS_A_TASK = 20
DEV_MENUS_A_TASK = 200  # with 20, the draw of menus alone moves the gap by about a point
SHUFFLES, FOLDS = 8, 3
DEMANDING = 0.95  # about what the head makes of the benchmark's issues


def run() -> Iterator[Row]:
    if not (DATA / "route").is_dir():
        yield Row("routing, menus of four", TARGET, "no rows: set TILLER_DATA_DIR", None)
        return
    with scratch_home() as home:
        file = saved(menus_of_four(route_rows("dev"), DEV_MENUS_A_TASK), home / "menus.jsonl")
        f = asyncio.run(_evaluate(file))
    gap, share = f["resolved"] - f["strongest_resolved"], f["cost"] / f["strongest_cost"]
    measured = ", ".join(
        f"{name} {f[prefix + 'resolved']:.1%} at ${f[prefix + 'cost']:.2f}"
        for name, prefix in [("Tiller", ""), ("strongest", "strongest_"), ("first", "fallback_")]
    )
    holds = gap >= -0.01 and share <= 0.85
    yield Row("routing on dev, menus of four", TARGET, f"{_beside(gap, share)}: {measured}", holds)
    gate = "accuracy {accuracy:.2f}, coverage {coverage:.2f}, calibration {calibration_error:.3f}"
    yield Row("the route head's probabilities on dev", "", gate.format(**f), None)
    for preference in WORTH:
        measured = _beside(*_cross_validate(preference))
        yield Row(f"routing on held-out folds of train, {preference}", "", measured, None)


async def _evaluate(file: Path) -> dict[str, float]:
    async with started("encoder") as selector:
        return await evaluate(file, selector, None)


def _cross_validate(preference: Preference) -> tuple[float, float]:
    rows = route_rows("train")
    picked: list[Attempt] = []
    strongest: list[Attempt] = []
    for seed in range(SHUFFLES):
        random.Random(seed).shuffle(rows)
        for fold in range(FOLDS):
            seen = [row for number, row in enumerate(rows) if number % FOLDS != fold]
            priors = {prior.model: prior for prior in fit_priors(seen).models}
            for row in menus_of_four(rows[fold::FOLDS], MENUS_A_TASK, seed):
                menu = [Evidence("cheap", priors[model_of(route)]) for route in row.outcomes]
                shares = route_shares(menu, DEMANDING, preference)
                solved = [evidence.prior.solved for evidence in menu]
                attempts = list(row.outcomes.values())
                picked.append(attempts[shares.index(max(shares))])
                strongest.append(attempts[solved.index(max(solved))])
    resolved, cost = zip(*map(_means, (picked, strongest)), strict=True)
    return resolved[0] - resolved[1], cost[0] / cost[1]


def _means(attempts: list[Attempt]) -> tuple[float, float]:
    costs = [attempt.cost for attempt in attempts if attempt.cost is not None]
    return fmean(attempt.resolved is True for attempt in attempts), fmean(costs)


def _beside(gap: float, share: float) -> str:
    return f"{gap * 100:+.2f} points at {share:.0%} of the cost"
