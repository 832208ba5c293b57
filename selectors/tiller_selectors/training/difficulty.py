"""Trains the difficulty head: ridge regression, calibrated with each topic held out in turn.

`python -m tiller_selectors.training.difficulty PROMPTS OUT` trains on a folder of labelled prompts.
"""

import io
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tiller.base.files import write_atomically
from tiller.errors import UsageError
from tiller_selectors import weights
from tiller_selectors.backends.encoder import WEIGHTS
from tiller_selectors.heads.difficulty import (
    FILE,
    LABELS,
    Keys,
    Vocabulary,
    dense,
    excerpt,
    ngrams,
)
from tiller_selectors.minilm import Encoder
from tiller_selectors.runtime import mx
from tiller_selectors.scoring import calibration_error

Floats = NDArray[np.float64]

UNREAD = "unread"  # stands for any language that the head must refuse
PENALTY = 0.5
CALIBRATION_STEPS = 2000
CALIBRATION_RATE = 2.0

_MARKS = {label[0]: label for label in LABELS}


class Prompt(NamedTuple):
    label: str
    text: str
    language: str
    topic: str


class Fit(NamedTuple):
    vocabulary: Vocabulary
    ngrams: Floats  # the weights: a row a feature, and a column a label
    dense: Floats
    held_out: Floats  # each prompt's probabilities, from a fit without its topic


def read_prompts(folder: Path) -> list[Prompt]:
    """`# LANGUAGE TOPIC` opens a section. Any other line is a label's initial and a prompt."""
    prompts = []
    for file in sorted(folder.glob("*.txt")):
        section: list[str] = []
        for number, line in enumerate(file.read_text("utf-8-sig").splitlines(), 1):
            mark, _, rest = line.strip().partition(" ")
            if mark == "#":
                section = rest.split()
            elif mark.lower() in _MARKS and rest and len(section) == 2:
                prompts.append(Prompt(_MARKS[mark.lower()], rest.replace("\\n", "\n"), *section))
            elif mark:
                raise UsageError(
                    f"{file}, line {number}: Write q, o, h or u and then a prompt, "
                    "under a line `# LANGUAGE TOPIC`."
                )
    return prompts


def train(folder: Path, out: Path) -> dict[str, float]:
    prompts = read_prompts(folder)
    if len({p.topic for p in prompts}) < 2 or len({p.label for p in prompts}) < len(LABELS):
        raise UsageError(f"Training needs every label, in several topics. Add prompts to {folder}.")
    texts = [excerpt(prompt.text) for prompt in prompts]
    encoder = Encoder(weights.ensure(WEIGHTS))
    x = np.array(dense(encoder, texts), float)
    fitted = fit(prompts, [ngrams(text) for text in texts], x)
    arrays: dict[str, np.ndarray] = {
        "keys": np.array(fitted.vocabulary.keys, np.uint32),
        "rarity": np.array(fitted.vocabulary.rarity, np.float16),
        "familiar": np.array(fitted.vocabulary.familiar),
        "ngrams": fitted.ngrams.astype(np.float16),
        "dense": fitted.dense.astype(np.float32),
    }
    content = io.BytesIO()
    mx.save_safetensors(content, {name: mx.array(array) for name, array in arrays.items()})
    write_atomically(out / FILE, content.getvalue())
    answers = [
        (float(shares.max()), LABELS[shares.argmax()] == prompt.label)
        for shares, prompt in zip(fitted.held_out, prompts, strict=True)
    ]
    return {
        "prompts": len(prompts),
        "accuracy": sum(right for _, right in answers) / len(answers),
        "calibration_error": calibration_error(answers),
    }


def fit(prompts: list[Prompt], groups: list[list[Keys]], x: Floats) -> Fit:
    """Solved with one unknown a prompt, since there are far more n-grams than prompts."""
    keys, counts = np.unique([key for g in groups for k in g for key in k], return_counts=True)
    read = [k for g, p in zip(groups, prompts, strict=True) if p.language != UNREAD for k in g]
    familiar = np.isin(keys, [key for k in read for key in k])
    rarity = 1 + np.log(len(prompts) / counts)
    vocabulary = Vocabulary(keys.tolist(), rarity.tolist(), familiar.tolist())
    vectors = [vocabulary.vector(group) for group in groups]
    rows = np.repeat(np.arange(len(prompts)), [len(places) for places, _ in vectors])
    places, values = (np.concatenate(parts) for parts in zip(*vectors, strict=True))

    products = x @ x.T + PENALTY * np.eye(len(prompts))
    order = np.argsort(places, kind="stable")
    for uses in np.split(order, np.flatnonzero(np.diff(places[order])) + 1):
        products[np.ix_(rows[uses], rows[uses])] += np.outer(values[uses], values[uses])

    y = np.eye(len(LABELS))[[LABELS.index(prompt.label) for prompt in prompts]]
    inverse = np.linalg.inv(products)
    solved, scores = inverse @ y, y.copy()
    topics = np.array([f"{prompt.language} {prompt.topic}" for prompt in prompts])
    for topic in np.unique(topics):  # exactly what a fit without the topic would have said
        held = topics == topic
        scores[held] -= np.linalg.solve(inverse[np.ix_(held, held)], solved[held])
    calibration = _calibration(scores, y)

    pulls = solved @ calibration
    by_ngram = np.zeros((len(keys), len(LABELS)))
    np.add.at(by_ngram, places, values[:, None] * pulls[rows])
    return Fit(vocabulary, by_ngram, x.T @ pulls, _softmax(scores @ calibration))


def _calibration(scores: Floats, y: Floats) -> Floats:
    """The matrix from scores to logits. Scores sum to about 1, so it needs no constant."""
    matrix = np.eye(len(LABELS))
    for _ in range(CALIBRATION_STEPS):
        matrix -= CALIBRATION_RATE * scores.T @ (_softmax(scores @ matrix) - y) / len(y)
    return matrix


def _softmax(logits: Floats) -> Floats:
    shares: Floats = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
    return shares


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit("Name a folder of labelled prompts, and a folder for the head.")
    print(train(Path(sys.argv[1]), Path(sys.argv[2])))
