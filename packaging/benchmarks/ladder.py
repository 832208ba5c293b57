"""Efforts and the ladder on DeepSWE's recorded runs, through the real route decisions."""

import asyncio
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

from measure import DATA, Row
from selector_rig import saved, scratch_home, started

from tiller.decide.routes import evidence
from tiller.model.enums import CheckState
from tiller_app.evaluation import route
from tiller_selectors.rows import read_rows

FOLDS = 4
MENUS = {"Claude": {"claude": "claude"}, "Claude and Codex": {"claude": "claude", "gpt": "codex"}}
# The menu, the check, its figures' prefix, the least share solved and the most dollars.
TARGETS: list[tuple[str, CheckState, str, float, float]] = [
    ("Claude", "none", "", 0.73, 6.6),
    ("Claude", "green", "", 0.745, 7),
    ("Claude", "red", "", 0.765, 6),
    ("Claude", "red", "ceiling_", 0.86, 6),
    ("Claude and Codex", "red", "", 0.79, 6),
    ("Claude and Codex", "red", "ceiling_", 0.9, 6),
]
CASES = list(dict.fromkeys((menu, check) for menu, check, *_ in TARGETS))
Figures = dict[str, float]


def run() -> Iterator[Row]:
    if not (DATA / "ladder").is_dir():
        yield Row("the ladder", "", "no rows: set TILLER_DATA_DIR", None)
        return
    files = (DATA / f"ladder/{split}.jsonl.gz" for split in ("train", "dev"))
    rows = [row for file in files for row in read_rows(file, route.Row)]
    with scratch_home() as home:
        yield from _judged("shipped priors, which have seen these tasks", [_played(rows, home)])
        folds = []
        for fold in range(FOLDS):
            seen = [row for number, row in enumerate(rows) if number % FOLDS != fold]
            with patch.object(evidence, "_by_effort", return_value=_fitted(seen)):
                evidence.prior_for.cache_clear()
                folds.append(_played(rows[fold::FOLDS], home))
        evidence.prior_for.cache_clear()
        yield from _judged("priors from the other folds", folds)


def _fitted(rows: list[route.Row]) -> dict[object, list[evidence.Prior]]:
    lines: dict[object, list[evidence.Prior]] = {}
    for id in dict.fromkeys(id for row in rows for id in row.outcomes if "#" in id):
        runs = [run for row in rows if id in row.outcomes for run in row.runs(id)]
        cost = fmean(run.cost for run in runs if run.cost is not None)
        model, effort = id.split("#")
        prior = evidence.Prior(fmean(run.resolved is True for run in runs), cost, model, effort)
        lines.setdefault(evidence._spelling(model), []).append(prior)
    return lines


def _played(rows: list[route.Row], home: Path) -> list[Figures]:
    files = {}
    for menu, agents in MENUS.items():
        own = [route.Row(row.id, row.task, _of(row, agents)) for row in rows]
        files[menu] = saved(own, home / f"{menu}.jsonl")
    return asyncio.run(evaluated([(files[menu], check) for menu, check in CASES]))


def _of(row: route.Row, agents: dict[str, str]) -> dict:
    vendors = {id: id.partition("-")[0] for id in row.outcomes if row.outcomes[id]}
    return {f"{agents[v]}/{id}": row.outcomes[id] for id, v in vendors.items() if v in agents}


async def evaluated(cases: list[tuple[Path, CheckState]]) -> list[Figures]:
    async with started("encoder") as selector:
        return [await route.evaluate(file, selector, None, check) for file, check in cases]


def _judged(priors: str, folds: list[list[Figures]]) -> Iterator[Row]:
    for menu, check, prefix, least, most in TARGETS:
        own = [fold[CASES.index((menu, check))] for fold in folds]
        names = [name for name in own[0] if name.endswith(("resolved", "cost"))]
        figures = {name: fmean(each[name] for each in own) for name in names}
        what = f"{menu}, check {check}, catches {route.CATCHES[check][prefix]:.0%}; {priors}"
        holds = figures[f"{prefix}resolved"] >= least and figures[f"{prefix}cost"] <= most
        yield Row(what, f"{least:.1%} at ${most:.2f}", beside(figures, prefix), holds)


def beside(figures: Figures, prefix: str) -> str:
    policies = {"Auto": "", "no model": "fallback_", "strongest": "strongest_"}
    return ", ".join(
        f"{name} {figures[f'{prefix}{key}resolved']:.1%} at ${figures[f'{prefix}{key}cost']:.2f}"
        for name, key in policies.items()
    )
