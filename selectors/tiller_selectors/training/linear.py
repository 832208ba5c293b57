"""Fits the linear head to labelled rows. Nothing in it is random."""

from array import array
from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from tiller.base.files import write_atomically
from tiller.decide.family import preview_query
from tiller.decide.policy import shipped_policy
from tiller.errors import UsageError
from tiller_selectors import weights
from tiller_selectors.backends.encoder import WEIGHTS
from tiller_selectors.heads.families import HEADS
from tiller_selectors.heads.linear import Features, key
from tiller_selectors.labelled_rows import Labelled, read_labelled
from tiller_selectors.minilm import Encoder
from tiller_selectors.scoring import calibration_error

FOLDS = 4
#: Training: Labelled rows to train on.
MAX_ROWS = 10_000
MAX_FEATURES = 6000
PENALTIES = (0.1, 1.0, 10.0)
STEPS = 150
RATE = 0.2
FLOORS = np.arange(0, 101, 5) / 100

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def train(name: str, file: Path, out: Path) -> dict[str, float]:
    """Train the head. Its figures and the gate's best floor come from cross-validation."""
    if not (head := HEADS.get(name)):
        raise UsageError(f"The {name} family has no head of its own: it goes by route's evidence.")
    rows = [row for row in read_labelled(name, file) if _is_informative(row)]
    groups, group_of = np.unique([str(row.group) for row in rows], return_inverse=True)
    if len(groups) < FOLDS:
        raise UsageError(
            f"{file} is too short to learn from. It needs {FOLDS} groups of rows whose menus hold "
            "both a right and a wrong candidate."
        )
    if len(rows) > MAX_ROWS:
        raise UsageError(f"{file} has {len(rows):,} rows. Train on at most {MAX_ROWS:,}.")
    encoder = Encoder(weights.ensure(WEIGHTS))
    menus = (head.describe(preview_query(row.family, shipped_policy()), encoder) for row in rows)
    table = _Table(rows, menus)

    trials = {penalty: table.held_out(group_of % FOLDS, penalty) for penalty in PENALTIES}
    settings = [
        (penalty, temperature) for penalty in PENALTIES for temperature in np.arange(0.5, 3, 0.1)
    ]
    penalty, temperature = min(settings, key=lambda each: table.loss(trials[each[0]] / each[1]))
    fitted = (table.fit(np.ones(len(rows), bool), penalty) / temperature).round(3).tolist()
    kept = {key: weight for key, weight in zip(table.keys, fitted, strict=True) if weight}
    write_atomically(out / head.file, msgspec.json.encode(kept) + b"\n")
    return _figures(rows, _softmax(trials[penalty] / temperature))


def _is_informative(row: Labelled) -> bool:
    return len({row.is_right(id) for id in row.offered}) == 2


class _Table:
    """Every candidate's features, as a sparse matrix with a line for each row and place."""

    def __init__(self, rows: list[Labelled], menus: Iterable[list[Features]]) -> None:
        width = max(len(row.offered) for row in rows)
        self._right = np.zeros((len(rows), width), bool)
        self._absent = np.full(self._right.shape, -np.inf)
        stakes = np.array([np.ptp([row.score(id) for id in row.offered]) for row in rows])
        self._stakes = stakes / stakes.mean() if stakes.any() else np.ones(len(rows))
        lines, keys, values = array("I"), array("I"), array("f")
        for number, (row, menu) in enumerate(zip(rows, menus, strict=True)):
            for place, (id, features) in enumerate(zip(row.offered, menu, strict=True)):
                self._right[number, place], self._absent[number, place] = row.is_right(id), 0
                lines.extend([number * width + place] * len(features))
                keys.extend(map(key, features))
                values.extend(features.values())
        self._lines, self._values = np.array(lines, np.intp), np.array(values)
        known, self._columns = np.unique(keys, return_inverse=True)
        at_stake = np.bincount(self._columns, self._stakes[self._lines // width])
        commonest = np.sort(np.argsort(-at_stake, kind="stable")[:MAX_FEATURES])
        kept = np.isin(self._columns, commonest)
        self._lines, self._values = self._lines[kept], self._values[kept]
        self._columns = np.searchsorted(commonest, self._columns[kept])
        self.keys: list[int] = known[commonest].tolist()

    def scores(self, fitted: Floats) -> Floats:
        sums = np.bincount(self._lines, fitted[self._columns] * self._values, self._right.size)
        scores: Floats = sums.reshape(self._right.shape) + self._absent
        return scores

    def loss(self, scores: Floats) -> float:
        return float(-(np.log((_softmax(scores) * self._right).sum(axis=1)) * self._stakes).mean())

    def fit(self, chosen: Mask, penalty: float) -> Floats:
        """Full-batch Adam on the chosen rows, each weighted by the cost of a wrong pick."""
        fitted, mean, square = np.zeros((3, len(self.keys)))
        for step in range(1, STEPS + 1):
            scores = self.scores(fitted)
            errors = _softmax(scores) - _softmax(np.where(self._right, scores, -np.inf))
            by_entry = (errors * (chosen * self._stakes)[:, None]).ravel()[
                self._lines
            ] * self._values
            slope = np.bincount(self._columns, by_entry, len(fitted)) + penalty * fitted
            mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
            direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-6)
            fitted = fitted - RATE * (1 - step / STEPS) * direction
        return np.asarray(fitted)

    def held_out(self, folds: NDArray[np.intp], penalty: float) -> Floats:
        scores = np.zeros(self._right.shape)
        for fold in range(FOLDS):
            scores[folds == fold] = self.scores(self.fit(folds != fold, penalty))[folds == fold]
        return scores


def _softmax(scores: Floats) -> Floats:
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Floats = raised / raised.sum(axis=1, keepdims=True)
    return shares


def _figures(rows: list[Labelled], shares: Floats) -> dict[str, float]:
    gains, right = [], []
    for row, place in zip(rows, shares.argmax(axis=1).tolist(), strict=True):
        gains.append(row.score(row.offered[place]) - row.score(row.fallback))
        right.append(row.is_right(row.offered[place]))
    sure = shares.max(axis=1)
    by_floor = {float(floor): float(np.mean((sure >= floor) * gains)) for floor in FLOORS}
    floor = max(reversed(by_floor), key=by_floor.__getitem__)  # of equals, the most cautious
    return {
        "decisions": len(rows),
        "held_out_accuracy": float(np.mean(right)),
        "held_out_calibration_error": calibration_error(
            list(zip(sure.tolist(), right, strict=True))
        ),
        "best_probability_floor": floor,
        "held_out_gain": by_floor[floor],
    }
