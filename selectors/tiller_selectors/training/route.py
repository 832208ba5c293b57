"""Trains the route head's two files.

Rows of outcomes give each model's prior share of solved tasks and its cost. Rows of steps give a
logistic regression from a prompt to whether its turn edited a file or ran long.
"""

from collections import Counter, defaultdict
from contextlib import closing
from pathlib import Path
from statistics import fmean

import msgspec
import numpy as np
from msgspec import Raw, Struct
from numpy.typing import NDArray

from tiller.base.files import write_atomically
from tiller.decide.routes.evidence import PRIORS_FILE, Prior, Priors
from tiller.decide.state import MAX_TEXT
from tiller.errors import UsageError
from tiller.record.policy.examples import LONG_STEPS, Example
from tiller.store.heads import head_file
from tiller_selectors import weights
from tiller_selectors.backends.encoder import WEIGHTS
from tiller_selectors.heads.route import FILE, features
from tiller_selectors.minilm import Encoder
from tiller_selectors.rows import Attempt, RouteRow, model_of, read_rows
from tiller_selectors.scoring import calibration_error
from tiller_selectors.training.holdout import before_and_after, held_out

UNSHIPPABLE = "mini/"  # the SWE-bench leaderboard's outcomes, licensed for non-commercial use only
FEWEST_TASKS = 20

EDITING_TOOLS = ("edit", "write")
FIRST_TURN_WEIGHT = 3  # only a task's first prompt is ever routed
PENALTY = 1.0
NEWTON_STEPS = 8
FOLDS = 5

Floats = NDArray[np.float64]


class _AnyRow(Struct):
    steps: Raw = Raw()


def train(file: Path, out: Path) -> dict[str, float]:
    with closing(read_rows(file, _AnyRow)) as rows:
        holds_turns = bool(next(rows).steps)
    if holds_turns:
        weights, figures = fit_turn_kind(list(read_rows(file, Turn)))
        _save(out / FILE, weights)
        return figures
    tasks = list(read_rows(file, RouteRow))
    priors = fit_priors(tasks)
    _save(out / PRIORS_FILE, priors)
    return {"tasks": len(tasks), "models": len(priors.models)}


def adapt(examples: list[Example], heads: dict[str, str], out: Path) -> dict[str, float]:
    """Adapt only the turn classifier, since each route's record is already an input."""
    start = msgspec.json.decode(head_file(FILE, heads[FILE]).read_bytes(), type=list[float])
    weights, figures = adapt_turn_kind(examples, start)
    _save(out / FILE, weights)
    return figures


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


class Step(Struct):
    tool: str


class Turn(Struct):
    group: str | int
    task: str
    steps: list[Step]
    turn: int = 0

    @property
    def demanding(self) -> bool:
        return len(self.steps) >= LONG_STEPS or any(s.tool in EDITING_TOOLS for s in self.steps)


def fit_turn_kind(turns: list[Turn]) -> tuple[list[float], dict[str, float]]:
    """The weights, and figures from conversations that each fold had not seen."""
    y = np.array([turn.demanding for turn in turns], dtype=float)
    groups, group_of = np.unique([str(turn.group) for turn in turns], return_inverse=True)
    if len(groups) < FOLDS or y.min() == y.max():
        raise UsageError(
            f"Training needs {FOLDS} conversations or more, with turns that edit and turns that "
            "do not. Add rows."
        )
    x = _features([turn.task for turn in turns])
    first = np.array([turn.turn == 0 for turn in turns])
    counts = np.where(first, FIRST_TURN_WEIGHT, 1.0)

    logits = np.zeros(len(turns))
    for fold in range(FOLDS):
        held = group_of % FOLDS == fold
        logits[held] = x[held] @ _fit(x[~held], y[~held], counts[~held])
    # Platt scaling on the held-out logits, folded into the weights.
    slope, shift = _fit(np.c_[logits, np.ones(len(turns))], y, counts)
    fitted = _fit(x, y, counts) * slope
    fitted[-1] += shift

    chances = _sigmoid(logits * slope + shift)
    return fitted.round(4).tolist(), {
        "turns": len(turns),
        "auc": _auc(chances, y),
        "calibration_error": calibration_error(list(zip(chances.tolist(), y == 1, strict=True))),
    }


def adapt_turn_kind(
    examples: list[Example], start: list[float]
) -> tuple[list[float], dict[str, float]]:
    """Fits only a correction to `start`, which the penalty keeps small."""
    x = _features([example.state["task"] for example in examples])
    y = np.array([example.truth == "demanding" for example in examples], dtype=float)
    before, held, counts = x @ start, held_out(examples), np.ones(len(y))
    after = before[held] + x[held] @ _fit(x[~held], y[~held], counts[~held], before[~held])
    old, new = (np.c_[np.zeros(len(after)), logits] for logits in (before[held], after))
    figures = before_and_after(old, new, y[held].astype(np.int64))
    fitted = np.array(start) + _fit(x, y, counts, before)
    return fitted.round(4).tolist(), {"decisions": len(y)} | figures


def _features(prompts: list[str]) -> Floats:
    encoder = Encoder(weights.ensure(WEIGHTS))
    return np.array(features(encoder, [prompt[:MAX_TEXT] for prompt in prompts]), dtype=float)


def _fit(x: Floats, y: Floats, counts: Floats, offset: Floats | float = 0) -> Floats:
    penalty = np.diag([PENALTY] * (x.shape[1] - 1) + [PENALTY / 100])  # the last is the constant
    fitted = np.zeros(x.shape[1])
    for _ in range(NEWTON_STEPS):
        p = _sigmoid(x @ fitted + offset)
        curvature = (x.T * (counts * p * (1 - p))) @ x + penalty
        fitted -= np.linalg.solve(curvature, x.T @ (counts * (p - y)) + penalty @ fitted)
    return fitted


def _sigmoid(logits: Floats) -> Floats:
    chances: Floats = 1 / (1 + np.exp(-logits))
    return chances


def _auc(chances: Floats, y: Floats) -> float:
    negatives = np.sort(chances[y == 0])
    return float(np.searchsorted(negatives, chances[y == 1]).mean() / len(negatives))
