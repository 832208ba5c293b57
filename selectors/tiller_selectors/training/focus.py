"""The focus head, from recorded turns. The same rows give the same weights."""

import io
import math
from collections import Counter, defaultdict
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from tiller.base.files import write_atomically
from tiller.decide.policy import shipped_policy
from tiller.decide.state import redact_state
from tiller.errors import UsageError
from tiller.record.policy.examples import Example
from tiller.store.heads import head_file
from tiller_selectors.heads import focus as network
from tiller_selectors.heads.focus import FILE, FOCI, Sparse, State, Vocabulary, Weights, load
from tiller_selectors.rows import FocusRow, read_rows
from tiller_selectors.runtime import mx
from tiller_selectors.scoring import calibration_error
from tiller_selectors.training import holdout
from tiller_selectors.training.holdout import log_loss

NETWORKS = 4
FOLDS = 4
EPOCHS = 8
LEAST_UPDATES = 50  # so that a short file is learned too
BATCH = 128
LEARNING_RATE = 2e-3
WEIGHT_DECAY = 1.0
ADAPTING_EPOCHS = 2
ADAPTING_RATE = 3e-4  # low, so that a few tasks cannot wash out what thousands taught
INPUT_DROPOUT = 0.4  # high, so that no one agent's way of writing is relied on
HIDDEN_DROPOUT = 0.2

Numbers = NDArray[np.int64]


def train(file: Path, out: Path) -> dict[str, float]:
    """Train the head. Its figures come from cross-validating single networks."""
    vocabulary, rows, labels, groups = _load_examples(file)
    held_out = _cross_validate(rows, labels, groups % FOLDS)
    temperature = min(np.arange(0.5, 3, 0.01), key=lambda t: log_loss(held_out / t, labels))
    members = [_fit(rows, labels, seed) for seed in range(NETWORKS)]
    weights = {name: mx.concatenate([member[name] for member in members]) for name in members[0]}
    weights |= {name: weights[name] / float(temperature) for name in ("scores", "scores_bias")}
    _save(out / FILE, weights, vocabulary)

    shares = np.array(mx.softmax(mx.array(held_out / temperature), axis=1))
    right = shares.argmax(axis=1) == labels
    return {
        "decisions": len(rows),
        "conversations": int(groups.max()) + 1,
        "held_out_accuracy": float(right.mean()),
        "held_out_log_loss": log_loss(held_out / temperature, labels),
        "held_out_calibration_error": calibration_error(
            list(zip(shares.max(axis=1).tolist(), right.tolist(), strict=True))
        ),
        "temperature": float(temperature),
    }


def adapt(examples: list[Example], heads: dict[str, str], out: Path) -> dict[str, float]:
    """Continue training from the current head, with its vocabulary."""
    vocabulary, start = load(head_file(FILE, heads[FILE]))
    states = [msgspec.convert(example.state, State) for example in examples]
    rows = [vocabulary.place(network.hashed(state)) for state in states]
    labels = np.array([list(map(str, FOCI)).index(example.truth) for example in examples])

    def tuned(chosen: Numbers) -> Weights:
        members = [
            _fit(
                [rows[i] for i in chosen],
                labels[chosen],
                n,
                {k: w[n : n + 1] for k, w in start.items()},
            )
            for n in range(len(start["scores"]))
        ]
        return {name: mx.concatenate([member[name] for member in members]) for name in start}

    is_held = holdout.held_out(examples)
    held = [row for row, is_out in zip(rows, is_held, strict=True) if is_out]
    before, after = _scores(start, held), _scores(tuned(np.flatnonzero(~is_held)), held)
    _save(out / FILE, tuned(np.arange(len(rows))), vocabulary)
    return {"decisions": len(rows)} | holdout.before_and_after(before, after, labels[is_held])


def _load_examples(file: Path) -> tuple[Vocabulary, list[Sparse], Numbers, Numbers]:
    """Each decision's input, label and conversation, seen as a live task would see it."""
    examples, labels, groups = [], [], []
    numbers: dict[str, int] = {}
    fields = shipped_policy().families["focus"].state_fields
    for row in read_rows(file, FocusRow):
        for _, family, focus in row.decisions():
            shown = redact_state(family.state(), fields)
            examples.append(network.hashed(msgspec.convert(shown, State)))
            labels.append(FOCI.index(focus))
            groups.append(numbers.setdefault(row.group or row.id, len(numbers)))
    if len(numbers) < FOLDS or all(len(parts) == 1 for parts in examples):
        raise UsageError(
            f"{file} is too short to learn from. It needs at least {FOLDS} conversations, "
            "and turns of more than one step."
        )
    vocabulary = Vocabulary(
        _most_widespread([parts[:1] for parts in examples], groups, network.TURN_FEATURES),
        _most_widespread([parts[1:] for parts in examples], groups, network.STEP_FEATURES),
    )
    return vocabulary, list(map(vocabulary.place, examples)), np.array(labels), np.array(groups)


def _most_widespread(
    examples: list[list[Sparse]], groups: list[int], limit: int
) -> NDArray[np.uint32]:
    """The commonest features, counted by conversation so that one long turn cannot dominate."""
    seen: defaultdict[int, set[int]] = defaultdict(set)
    for parts, group in zip(examples, groups, strict=True):
        for part in parts:
            seen[group].update(part.keys.tolist())
    counts = Counter(key for keys in seen.values() for key in sorted(keys))
    return np.array(sorted(key for key, _ in counts.most_common(limit)), np.uint32)


def _cross_validate(rows: list[Sparse], labels: Numbers, folds: Numbers) -> NDArray[np.floating]:
    """Each row's scores, from a network that learned from the other folds."""
    scores = np.zeros((len(rows), len(FOCI)), np.float32)
    for fold in np.unique(folds).tolist():
        learned, held = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        weights = _fit([rows[index] for index in learned], labels[learned], fold)
        scores[held] = _scores(weights, [rows[index] for index in held])
    return scores


def _scores(weights: Weights, rows: list[Sparse]) -> NDArray[np.floating]:
    batches = [network.dense(rows[at : at + BATCH]) for at in range(0, len(rows), BATCH)]
    return np.concatenate([np.array(network.scores(weights, b).mean(axis=0)) for b in batches])


def _fit(rows: list[Sparse], labels: Numbers, seed: int, start: Weights | None = None) -> Weights:
    from mlx import nn, optimizers  # only after the runtime has chosen its BLAS

    def loss(weights: Weights, inputs: mx.array, kept: mx.array, truth: mx.array) -> mx.array:
        return nn.losses.cross_entropy(network.scores(weights, inputs, kept)[0], truth).mean()

    random = np.random.default_rng(seed)

    def dropout(shape: tuple[int, ...], rate: float) -> NDArray[np.floating]:
        return (random.random(shape, np.float32) >= rate) / np.float32(1 - rate)

    weights = start or _initial(random)
    per_epoch = math.ceil(len(rows) / BATCH)
    epochs = max(ADAPTING_EPOCHS if start else EPOCHS, LEAST_UPDATES // per_epoch)
    rate, decay = (ADAPTING_RATE, 0) if start else (LEARNING_RATE, WEIGHT_DECAY)
    schedule = optimizers.linear_schedule(rate, 0, epochs * per_epoch)
    optimizer = optimizers.AdamW(schedule, weight_decay=decay)
    for _ in range(epochs):
        for batch in np.array_split(random.permutation(len(rows)), per_epoch):
            thinned = [
                Sparse(keys, values * dropout(values.shape, INPUT_DROPOUT))
                for keys, values in (rows[index] for index in batch)
            ]
            kept = mx.array(dropout((len(batch), network.WIDTH), HIDDEN_DROPOUT))
            slopes = mx.grad(loss)(weights, network.dense(thinned), kept, mx.array(labels[batch]))
            weights = optimizer.apply_gradients(slopes, weights)
            mx.eval(weights, optimizer.state)
    return weights


def _initial(random: np.random.Generator) -> Weights:
    weights = {}
    for name, (inputs, outputs) in network.LAYERS.items():
        values = random.uniform(-1, 1, (1, inputs, outputs)) / math.sqrt(inputs)
        weights[name] = mx.array(values.astype(np.float32))
        weights[f"{name}_bias"] = mx.zeros((1, 1, outputs))
    return weights


def _save(path: Path, weights: Weights, vocabulary: Vocabulary) -> None:
    arrays = {name: array.astype(mx.float16) for name, array in weights.items()}
    arrays |= {f"{name}_keys": mx.array(keys) for name, keys in vocabulary._asdict().items()}
    content = io.BytesIO()
    mx.save_safetensors(content, arrays)
    write_atomically(path, content.getvalue())
