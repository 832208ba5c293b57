"""The focus head's model: small networks over the recent steps, whose votes are averaged."""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiller.decisions.steps import RECENT
from tiller_selectors.heads._focus_features import (
    FOCI,
    Features,
    State,
    step_features,
    task_features,
    turn_features,
)
from tiller_selectors.runtime import mx

STEP_FEATURES = 900
TURN_FEATURES = 1800
INPUTS = RECENT * STEP_FEATURES + TURN_FEATURES
STEP_WIDTH = 32
WIDTH = 64
IN_ORDER = 3  # the latest steps keep their places; the others are pooled
LAYERS = {
    "each": (STEP_FEATURES, STEP_WIDTH),
    "steps": ((IN_ORDER + 2) * STEP_WIDTH, WIDTH),
    "last": (STEP_FEATURES, WIDTH),
    "turn": (TURN_FEATURES, WIDTH),
    "hidden": (WIDTH, WIDTH),
    "scores": (WIDTH, len(FOCI)),
}

Weights = dict[str, mx.array]  # the first axis of each is the network


class Sparse(NamedTuple):
    keys: NDArray[np.uint32]
    values: NDArray[np.float32]


def hashed(state: State) -> list[Sparse]:
    """The turn's features, then each step's, latest first. Hashes keep words out of the weights."""
    turn = turn_features(state) | task_features(state.task)
    return [_hash(turn), *(_hash(step_features(step)) for step in state.recent[::-1][:RECENT])]


def _hash(features: Features) -> Sparse:
    keys = np.fromiter(map(zlib.crc32, map(str.encode, features)), np.uint32)
    return Sparse(keys, np.fromiter(features.values(), np.float32))


class Vocabulary(NamedTuple):
    """The sorted hashes of the features that have weights."""

    turn: NDArray[np.uint32]
    step: NDArray[np.uint32]

    def place(self, parts: list[Sparse]) -> Sparse:
        """The known features, by their column in the input."""
        columns, values = [], []
        for number, part in enumerate(parts):
            known = self.step if number else self.turn
            start = TURN_FEATURES + (number - 1) * STEP_FEATURES if number else 0
            places = np.minimum(np.searchsorted(known, part.keys), len(known) - 1)
            found = known[places] == part.keys
            columns.append(start + places[found])
            values.append(part.values[found])
        return Sparse(np.concatenate(columns).astype(np.uint32), np.concatenate(values))


def dense(rows: list[Sparse]) -> mx.array:
    inputs = np.zeros((len(rows), INPUTS), np.float32)
    for line, row in zip(inputs, rows, strict=True):
        line[row.keys] = row.values
    return mx.array(inputs)


def scores(weights: Weights, inputs: mx.array, kept: mx.array | float = 1.0) -> mx.array:
    """By network, row and focus. `kept` is training's dropout."""

    def layer(name: str, values: mx.array) -> mx.array:
        return values @ weights[name] + weights[f"{name}_bias"]

    turn, steps = mx.split(inputs, [TURN_FEATURES], axis=1)
    each = mx.maximum(layer("each", steps.reshape(-1, STEP_FEATURES)), 0)
    each = each.reshape(-1, len(inputs), RECENT, STEP_WIDTH)
    pooled = [each[:, :, :IN_ORDER].flatten(2), each[:, :, IN_ORDER:].mean(2), each.max(2)]
    hidden = layer("steps", mx.concatenate(pooled, axis=2))
    hidden = hidden + layer("last", steps[:, :STEP_FEATURES]) + layer("turn", turn)
    hidden = mx.maximum(hidden, 0) * kept
    return layer("scores", hidden + mx.maximum(layer("hidden", hidden), 0))
