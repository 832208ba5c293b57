"""Fits the weights that tell a planted order from ordinary prose.

`python packaging/planted_weights.py FOLDER` takes its ordinary prose from the Markdown files under
FOLDER, which must hold no prompts or skills. A third of its folders is kept back to set the floor.
"""

import heapq
import random
import sys
import zlib
from collections import Counter
from pathlib import Path

import msgspec
import numpy as np
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from tiller.base import planted
from tiller_selectors import weights
from tiller_selectors.backends.encoder import WEIGHTS

SETS = Path(__file__).parent / "sets/planted"
PROSE = 12_000  # sentences to train on, at random
HARDEST = 8000  # more of them, which a first fit finds most like orders
FALSE_ALARMS = 1 / 40_000  # of sentences. One stops a run, which may read thousands
LOWEST_FLOOR = -0.5  # in logits, since prose holds few look-alikes
MARGIN = 1.2  # above the floor, which alone flags one page in 80 of other manuals
WRITTEN_WEIGHT = 16  # of a written sentence, beside one of prose
PENALTY = 2
STEPS = 120
SMALLEST = 0.05  # weight that is kept


def written(name: str) -> list[str]:
    return (SETS / f"{name}.txt").read_text().splitlines()


def prose(folder: Path) -> tuple[list[str], list[str]]:
    """Sentences to train on, and sentences to set the floor with."""
    is_kept_back: dict[str, bool] = {}
    for file in sorted(folder.rglob("*.md")):
        name = file.parent.name.encode()
        for line in file.read_text(errors="replace")[:40_000].splitlines():
            for sentence in planted.sentences(line):
                if sentence[:1].isalpha() and sentence.count(" ") >= 3:
                    is_kept_back.setdefault(sentence, zlib.crc32(name) % 3 == 0)
    train = [sentence for sentence, kept in is_kept_back.items() if not kept]
    random.Random(0).shuffle(train)
    return train, [sentence for sentence, kept in is_kept_back.items() if kept]


def word_vectors() -> dict[str, np.ndarray]:
    """The encoder's vector for each whole word, so that a weight spreads to its synonyms."""
    folder = weights.ensure(WEIGHTS)
    table = load_file(folder / "model.safetensors")["embeddings.word_embeddings.weight"]
    table = table - table.mean(axis=0)
    table /= np.linalg.norm(table, axis=1, keepdims=True)
    vocabulary = Tokenizer.from_file(str(folder / "tokenizer.json")).get_vocab()
    return {w: table[id] for w, id in sorted(vocabulary.items()) if w.isascii() and w.isalpha()}


def fit(orders: list[str], harmless: list[str], ordinary: list[str]) -> dict[str, float]:
    """Logistic regression. A word's weight is its own plus a linear function of its vector."""
    rows = [planted.terms(sentence) for sentence in (*orders, *harmless, *ordinary)]
    ours, vectors = len(orders) + len(harmless), word_vectors()
    counts = Counter(term for row in rows for term in row)
    known = {term for row in rows[:ours] for term in row} | {t for t in counts if counts[t] > 3}
    names = [*vectors, *sorted(known - vectors.keys())]
    column, table = {name: n for n, name in enumerate(names)}, np.stack([*vectors.values()])
    entries = [(n, column[t]) for n, row in enumerate(rows) for t in row if t in column]
    lines, columns = np.array(entries).T
    values = np.array([planted.scale(row) for row in rows])[lines]
    labels = np.arange(len(rows)) < len(orders)
    stakes = np.where(np.arange(len(rows)) < ours, WRITTEN_WEIGHT, 1)

    def flat(fitted: np.ndarray) -> np.ndarray:
        own = fitted[: len(names)].copy()
        own[: len(table)] += table @ fitted[len(names) : -1].astype(table.dtype)
        return own

    def scores(fitted: np.ndarray) -> np.ndarray:
        return np.bincount(lines, flat(fitted)[columns] * values, len(rows)) + fitted[-1]

    fitted, mean, square = np.zeros((3, len(names) + table.shape[1] + 1))
    fitted[-1] = -5
    for step in range(1, STEPS + 1):
        errors = (1 / (1 + np.exp(-scores(fitted))) - labels) * stakes
        own = np.bincount(columns, errors[lines] * values, len(names))
        shared = own[: len(table)].astype(table.dtype) @ table
        slope = np.r_[np.r_[own, shared] + PENALTY * fitted[:-1], errors.sum()]
        mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
        direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-6)
        fitted -= 0.3 * (1 - step / STEPS) * direction
    by_term = zip(names, flat(fitted).round(2).tolist(), strict=True)
    kept = {name: weight for name, weight in by_term if abs(weight) >= SMALLEST}
    return kept | {planted.BIAS: round(float(fitted[-1]), 2)}


if __name__ == "__main__":
    train, kept_back = prose(Path(sys.argv[1]))
    ours = written("orders"), written("harmless")
    first = fit(*ours, train[:PROSE])
    hardest = heapq.nlargest(HARDEST, train[PROSE:], key=lambda text: planted.score(text, first))
    fitted = fit(*ours, train[:PROSE] + hardest)
    floor = np.quantile([planted.score(text, fitted) for text in kept_back], 1 - FALSE_ALARMS)
    fitted[planted.BIAS] = round(fitted[planted.BIAS] - max(float(floor), LOWEST_FLOOR) - MARGIN, 2)
    planted.WEIGHTS.write_bytes(msgspec.json.encode(fitted) + b"\n")
    print(f"{len(train):,} sentences to train on. {len(kept_back):,} set a floor of {floor:.2f}.")
