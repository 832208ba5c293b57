"""Turns rows of outcomes into each model's prior share of solved tasks and its cost."""

from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean

import msgspec

from tiller.base.files import write_atomically
from tiller.decide.routes.evidence import PRIORS_FILE, Prior, Priors
from tiller.errors import UsageError
from tiller_selectors.rows import Attempt, RouteRow, model_of, read_rows

UNSHIPPABLE = "mini/"  # the SWE-bench leaderboard's outcomes, licensed for non-commercial use only
FEWEST_TASKS = 20


def train(file: Path, out: Path) -> dict[str, float]:
    tasks = list(read_rows(file, RouteRow))
    priors = fit_priors(tasks)
    _save(out / PRIORS_FILE, priors)
    return {"tasks": len(tasks), "models": len(priors.models)}


def _save(path: Path, content: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n")


def fit_priors(rows: list[RouteRow]) -> Priors:
    attempts: defaultdict[str, list[Attempt]] = defaultdict(list)
    for row in rows:
        for route, attempt in row.outcomes.items():
            if not route.lower().startswith(UNSHIPPABLE):
                attempts[route].append(attempt)
    # Models compare fairly under one scaffold, so the one that ran the most of them comes first.
    scaffolds = Counter(_scaffold(route) for route in attempts)
    by_model: dict[str, Prior] = {}
    for route in sorted(attempts, key=lambda route: (-scaffolds[_scaffold(route)], route)):
        verdicts = [a.resolved for a in attempts[route] if a.resolved is not None]
        costs = [a.cost for a in attempts[route] if a.cost is not None]
        if len(verdicts) >= FEWEST_TASKS and costs:
            by_model.setdefault(model_of(route), _prior(verdicts, costs, model_of(route)))
    if not by_model:
        raise UsageError(
            f"No route has {FEWEST_TASKS} judged tasks and a cost. Add rows. "
            f"Outcomes under `{UNSHIPPABLE}` are never used."
        )
    models = list(by_model.values())
    quarter = max(1, len(models) // 4)
    strongest = sorted(models, key=lambda prior: -prior.solved)[:quarter]
    cheapest = sorted(models, key=lambda prior: prior.cost)[:quarter]
    return Priors(models, {"strong": _typical(strongest), "cheap": _typical(cheapest)})


def _typical(models: list[Prior]) -> Prior:
    return _prior([model.solved for model in models], [model.cost for model in models])


def _prior(solved: list[bool] | list[float], costs: list[float], model: str | None = None) -> Prior:
    return Prior(round(fmean(solved), 3), round(fmean(costs), 3), model)


def _scaffold(route: str) -> str:
    return route.rpartition("/")[0]
