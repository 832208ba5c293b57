"""How well Auto picks: on dev, by cross-validation on train, and on labelled prompts."""

import asyncio
import random
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from difficulty import SETS, TARGETS
from measure import DATA, Row
from selector_rig import menus_of_four, route_rows, saved, scratch_home, started

from tiller.decide.families.route import RouteFamily
from tiller.decide.routes.catalog import Listing
from tiller.decide.routes.evidence import EFFORTS, Evidence
from tiller.decide.routes.value import WORTH, best
from tiller.decide.service import DecisionContext
from tiller.host.decisions import scoring_service
from tiller.model.enums import Preference
from tiller.model.route import Offer, Route
from tiller_app.evaluation.route import evaluate
from tiller_selectors.rows import Attempt, model_of
from tiller_selectors.training.difficulty import UNREAD, read_prompts
from tiller_selectors.training.route import fit_priors

TARGET = "within 1 point of the strongest route, at no more than 85% of its cost"
MENUS_A_TASK = 20
DEV_MENUS_A_TASK = 200  # with 20, the draw of menus alone moves the gap by about a point
SHUFFLES, FOLDS = 8, 3


def run() -> Iterator[Row]:
    with scratch_home():
        yield from asyncio.run(_prompts())
    if not (DATA / "route").is_dir():
        yield Row("routing, menus of four", TARGET, "no rows: set TILLER_DATA_DIR", None)
        return
    with scratch_home() as home:
        file = saved(menus_of_four(route_rows("dev"), DEV_MENUS_A_TASK), home / "menus.jsonl")
        f = asyncio.run(_evaluate(file))
    gap, share = f["resolved"] - f["strongest_resolved"], f["cost"] / f["strongest_cost"]
    measured = ", ".join(
        f"{name} {f[prefix + 'resolved']:.1%} at ${f[prefix + 'cost']:.2f}"
        for name, prefix in [
            ("Tiller", ""),
            ("strongest", "strongest_"),
            ("no selector", "fallback_"),
        ]
    )
    holds = gap >= -0.01 and share <= 0.85
    yield Row("routing on dev, menus of four", TARGET, f"{_beside(gap, share)}: {measured}", holds)
    for preference in WORTH:
        measured = _beside(*_cross_validate(preference))
        yield Row(f"routing on held-out folds of train, {preference}", "", measured, None)


async def _prompts() -> list[Row]:
    """The held-out prompts, with Claude Code's and Codex's default models at every effort."""
    offers = [
        Offer(route=Route(agent, None, effort), label=agent, tier="strong", model=model)
        for agent, model in [("claude", "claude-opus-5-5"), ("codex", "gpt-6.2-sol")]
        for effort in EFFORTS
    ]
    listings = [Listing(offer, True, None, None, is_variant=True) for offer in offers]
    prompts, rows = [p for p in read_prompts(SETS / "test") if p.language != UNREAD], []
    async with started("encoder") as selector:
        service = scoring_service(selector)
        for level, (least, most) in TARGETS.items():
            receipts = [
                await service.decide(
                    RouteFamily(prompt.text, lambda: listings, dict, "best"),
                    DecisionContext("local"),
                )
                for prompt in prompts
                if prompt.label == level
            ]
            share = fmean(str(each.applied).endswith("#low") for each in receipts)
            without = fmean(str(each.fallback).endswith("#low") for each in receipts)
            what = f"routed to low effort, of {len(receipts)} {level} prompts"
            measured = f"{share:.1%} (no selector {without:.1%})"
            rows.append(Row(what, f"{least:.1%} to {most:.1%}", measured, least <= share <= most))
    return rows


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
                solved = [evidence.prior.solved for evidence in menu]
                attempts = list(row.outcomes.values())
                picked.append(attempts[best(menu, "ordinary", preference)])
                strongest.append(attempts[solved.index(max(solved))])
    resolved, cost = zip(*map(_means, (picked, strongest)), strict=True)
    return resolved[0] - resolved[1], cost[0] / cost[1]


def _means(attempts: list[Attempt]) -> tuple[float, float]:
    costs = [attempt.cost for attempt in attempts if attempt.cost is not None]
    return fmean(attempt.resolved is True for attempt in attempts), fmean(costs)


def _beside(gap: float, share: float) -> str:
    return f"{gap * 100:+.2f} points at {share:.0%} of the cost"
