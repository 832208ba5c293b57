"""The focus head predicts what an agent does next from its recent steps.

The state becomes hashed features, and the scores of a few small networks are averaged.
"""

import math
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, get_args

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from tiller.decide.steps import RECENT
from tiller.model.enums import Focus
from tiller.model.selector import Query
from tiller_selectors.runtime import mx
from tiller_selectors.scoring import by_id, softmax

FOCI: tuple[Focus, ...] = get_args(Focus)
Features = dict[str, float]

MAX_COUNT = 200  # few recorded turns are longer, so the head knows nothing beyond it
_WORD = re.compile(r"[a-z]{2,}|&&|\|\||[|>?;]|<<")
_SIZES = {"input": 16, "output": 17, "lines": 14, "range": 14, "span": 14}  # usual greatest values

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

FILE = "focus.safetensors"


class RecentStep(Struct, frozen=True):
    step: str
    target: str
    signals: str


class State(Struct):
    task: str
    task_length: int
    steps_taken: int
    history: str
    recent: list[RecentStep]
    files: dict[str, int]


class _Step(NamedTuple):
    """A step, parsed from its word in the history."""

    batch: bool
    focus: str
    kind: str
    act: str  # the kind and its subject
    result: str  # the kind and how it ended


@lru_cache(maxsize=1024)
def _parse_step(word: str) -> _Step:
    focus, kind, subject, ending, *_ = *word.removeprefix("+").split(":"), "", "", ""
    return _Step(word.startswith("+"), focus, kind, f"{kind}:{subject}", f"{kind}:{ending}")


@lru_cache(maxsize=64)
def step_features(step: RecentStep) -> Features:
    parsed = _parse_step(step.step)
    features = {f"{name} {value}": 1.0 for name, value in parsed._asdict().items()}
    for signal in step.signals.split():
        features[f"signal {signal}"] = 1
        name, _, size = signal.partition("-")
        if name in _SIZES and size.isdecimal():
            features[f"size {name}"] = min(int(size[:2]) / _SIZES[name], 2)
        else:
            features[f"{parsed.focus} {signal}"] = 1
    words = _WORD.findall(step.target.lower())
    features |= {f"word {word}": 0.5 for word in words}
    is_command = " " in step.target
    features[f"command {is_command}"] = 1
    if is_command:
        features |= {f"starts {' '.join(words[:length])}": 1 for length in (1, 2)}
    if words:
        features[f"ends {words[-1]}"] = 1
    return features


@lru_cache(maxsize=16)
def task_features(task: str) -> Features:
    words = _WORD.findall(task.lower())
    weight = 2 / math.sqrt(max(len(words), 4))
    return {f"task {word}": weight for word in words} | {f"opens {word}": 0.5 for word in words[:3]}


def turn_features(state: State) -> Features:
    steps = [_parse_step(word) for word in state.history.split()]
    features: Features = {}
    _count(features, "steps", state.steps_taken)
    _count(features, "task length", state.task_length // 16)
    _count(features, "batched", sum(step.batch for step in steps))
    for name, count in state.files.items():
        _count(features, f"files {name}", count)
    return features | _tallies(steps) | _endings(steps) | _habits(steps)


def _tallies(steps: Sequence[_Step]) -> Features:
    """How often each sort of step was taken, and how long ago."""
    features: Features = {}
    for name in ("focus", "kind", "act", "result"):
        latest_first = [getattr(step, name) for step in reversed(steps)]
        for value, count in Counter(latest_first).items():
            since = latest_first.index(value)
            features[f"recency {value}"] = 2 / math.sqrt(since + 2)
            features[f"count {value}"] = math.log1p(count) / 2
            if name in ("focus", "kind"):
                _count(features, f"count {value}", count)
                _count(features, f"since {value}", since)
                features[f"share {value}"] = count / len(steps)
                features[f"lately {value}"] = latest_first[:10].count(value) / 5
    return features


def _endings(steps: Sequence[_Step]) -> Features:
    """The last few steps, as sequences of several kinds."""
    features: Features = {}
    phases = [(focus, len(list(run))) for focus, run in groupby(step.focus for step in steps)]
    for back, (focus, length) in enumerate(reversed(phases[-3:])):
        _count(features, f"phase {back} {focus}", length)
    for name, sequence, longest in (
        ("foci", [step.focus for step in steps], 4),
        ("results", [step.result for step in steps], 3),
        ("acts", [step.act for step in steps], 2),
        ("deeds", [step.result for step in steps if step.focus != "inspect"], 3),
        ("changes", [step.act for step in steps if step.focus == "implement"], 2),
        ("runs", [step.result for step in steps if step.focus == "verify"], 3),
        ("phases", [focus for focus, _ in phases], 4),
    ):
        for length in range(1, longest + 1):
            features[f"last {length} {name} {' '.join(sequence[-length:])}"] = 1
    return features


def _habits(steps: Sequence[_Step]) -> Features:
    """What the agent did next in similar situations earlier in this turn."""
    features: Features = {}
    foci = [step.focus for step in steps]
    for name, sequence in (
        ("focus", foci),
        ("pair", list(zip(["", *foci], foci, strict=False))),
        ("act", [step.act for step in steps]),
        ("result", [step.result for step in steps]),
    ):
        followers = [
            after.focus
            for before, after in zip(sequence, steps[1:], strict=False)
            if before == sequence[-1] and not after.batch
        ]
        for focus, count in Counter(followers).items():
            features[f"after {name} {focus}"] = 2 * count / (len(followers) + 1)
        features[f"last after {name} {''.join(followers[-1:])}"] = 1
    return features


def _count(features: Features, name: str, count: int) -> None:
    count = min(max(count, 0), MAX_COUNT)
    features[name] = math.log1p(count) / 2
    features[f"{name} about {count.bit_length()}"] = 1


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


def load(file: Path) -> tuple[Vocabulary, Weights]:
    saved = mx.load(str(file))
    assert isinstance(saved, dict)
    vocabulary = Vocabulary(*(np.array(saved.pop(f"{n}_keys")) for n in ("turn", "step")))
    return vocabulary, {name: array.astype(mx.float32) for name, array in saved.items()}


class Head:
    file = FILE

    def __init__(self, folder: Path, encoder: object) -> None:
        """The encoder is unused: embedding the task did not improve the predictions."""
        self._vocabulary, self._weights = load(folder / FILE)

    def probabilities(self, query: Query) -> dict[str, float]:
        try:
            state = msgspec.convert(query.state, State)
            menu = [FOCI.index(candidate.facts["focus"]) for candidate in query.candidates]
        except (msgspec.ValidationError, KeyError, ValueError):
            return {}
        # On so little work, a trip to the GPU costs more than it saves.
        with mx.stream(mx.cpu):
            inputs = dense([self._vocabulary.place(hashed(state))])
            votes = np.array(scores(self._weights, inputs).mean(axis=0))[0]
        return by_id(query, softmax(votes[menu].tolist()))
