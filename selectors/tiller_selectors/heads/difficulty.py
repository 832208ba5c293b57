"""The difficulty head. It reads whether a prompt asks for quick, ordinary or hard work.

It is linear in the encoder's embedding and in the prompt's n-grams. The encoder knows English, so
the n-grams carry the other languages, and tell when a language is unknown. It does without NumPy,
whose import would cost each `tiller run` on Auto 11 MB.
"""

import math
import re
import unicodedata
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

from tiller.model.enums import Level
from tiller.model.selector import ABSTAIN, Query
from tiller_selectors.minilm import Encoder
from tiller_selectors.runtime import mx
from tiller_selectors.scoring import softmax

Keys = list[int]

FILE = "difficulty.safetensors"
# An unclear prompt, such as "go ahead", does not say what the work is.
LABELS = ("quick", "ordinary", "hard", "unclear")

HARD_MISS_COST = 4  # of calling a hard prompt quick, where an ordinary one costs 1
HARD_FROM = 0.5
UNCLEAR_FROM = 0.5
LEAST_FAMILIAR = 0.6

MAX_CHARACTERS = 800
MAX_TOKENS = 64
LAYERS = 5  # the last layer keeps a text's topic, and loses some of what is asked about it
EMBEDDING_SCALE = 1.25  # beside the n-grams' unit vectors, under one penalty
SHAPE_SCALE = 0.3

_SYLLABLES = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # kana, Han and Hangul: each is a token
_AFTER_LATIN = "\u0370"
_TOKEN = re.compile(rf"[{_SYLLABLES}]|[^\W_{_SYLLABLES}]+|\S")
_NUMBER = re.compile(r"\d+")
_QUOTE = re.compile("[“”„«»「」]")
# A prompt that names a file, a symbol or an exact text often leaves little to work out.
_SHAPES = {
    "file": re.compile(r"[a-z]\.[a-z]{1,4}\b", re.ASCII),
    "symbol": re.compile(r"[a-z][A-Z]|[A-Za-z]_[A-Za-z]"),
    "number": _NUMBER,
    "quote": re.compile('["“„«「]'),
    "question": re.compile(r"\?$"),
    "lines": re.compile("\n"),
}


class Difficulty(NamedTuple):
    """Calibrated probabilities that sum to 1."""

    quick: float
    ordinary: float
    hard: float

    @property
    def level(self) -> Level:
        """Quick must be more than the likeliest, since too little effort costs the most."""
        if self.quick > self.ordinary + HARD_MISS_COST * self.hard:
            return "quick"
        return "hard" if self.hard >= HARD_FROM else "ordinary"


def excerpt(prompt: str) -> str:
    """The start and the end, since people put the request before or after a paste."""
    text = prompt.strip()
    if len(text) > MAX_CHARACTERS:
        text = f"{text[: MAX_CHARACTERS * 3 // 4]}\n{text[-MAX_CHARACTERS // 4 :]}"
    return unicodedata.normalize("NFKC", text.encode(errors="replace").decode())


def ngrams(text: str) -> list[Keys]:
    """The keys of a text's words and word pairs, and of its runs of characters."""
    plain = _QUOTE.sub('"', _NUMBER.sub("0", text.casefold()))
    tokens = ["<s>", *_TOKEN.findall(plain), "</s>"]
    words = tokens + [f"{one} {other}" for one, other in pairwise(tokens)]
    runs = [run for word in plain.split() for size in (2, 3, 4) for run in _runs(word, size)]
    return [_keys("word", words), _keys("run", runs)]


def dense(encoder: Encoder, texts: list[str]) -> mx.array:
    """One row a text: its embedding, its shapes, its length and the constant 1."""
    shapes = [
        [SHAPE_SCALE if shape.search(text) else 0.0 for shape in _SHAPES.values()]
        + [math.log1p(len(text.encode())) / 3, 1.0]
        for text in texts
    ]
    embeddings = encoder.embed_at(texts, LAYERS, MAX_TOKENS)
    return mx.concatenate([embeddings * EMBEDDING_SCALE, mx.array(shapes)], axis=1)


class Vocabulary:
    """The n-grams seen in training. A rare one weighs more."""

    def __init__(
        self, keys: Sequence[int], rarity: Sequence[float], familiar: Sequence[int]
    ) -> None:
        self.keys, self.rarity = keys, rarity
        self.familiar = familiar  # whether it was seen in a language that the head reads

    def vector(self, groups: list[Keys]) -> tuple[list[int], list[float]]:
        """The places and values of the known n-grams. Each group makes a unit vector."""
        places, values = list[int](), list[float]()
        for known in map(self._places, groups):
            length = math.hypot(*(rarities := [self.rarity[place] for place in known]))
            places += known
            values += [rarity / length for rarity in rarities]
        return places, values

    def familiarity(self, text: str) -> float:
        """The known share of the text's syllables and runs of letters. No letters give 0."""
        tokens = [token for token in _TOKEN.findall(text.casefold()) if token.isalpha()]
        syllables = [token for token in tokens if re.match(f"[{_SYLLABLES}]", token)]
        # Many languages share the Latin alphabet, so it takes longer runs to tell them apart.
        words = [token for token in tokens if len(token) > 1]
        runs = [run for word in words for run in _runs(word, 4 if word < _AFTER_LATIN else 3)]
        keys = _keys("word", syllables) + _keys("run", runs)
        return sum(self.familiar[place] for place in self._places(keys)) / max(len(keys), 1)

    def _places(self, keys: Keys) -> list[int]:
        places = ((bisect_left(self.keys, key, hi=len(self.keys) - 1), key) for key in keys)
        return [place for place, key in places if self.keys[place] == key]


class Head:
    file = FILE

    def __init__(self, folder: Path, encoder: Encoder) -> None:
        saved = cast(dict[str, mx.array], mx.load(str(folder / FILE)))
        self._encoder = encoder
        columns: list[Any] = [saved["keys"], saved["rarity"].astype(mx.float32), saved["familiar"]]
        views: list[Any] = [memoryview(column) for column in columns]
        self._vocabulary = Vocabulary(*views)
        self._ngrams, self._dense = saved["ngrams"], saved["dense"]
        mx.eval(self._ngrams, self._dense)

    def read(self, prompt: str) -> Difficulty | None:
        """None abstains: the language is unknown, or the prompt does not say what the work is."""
        text = excerpt(prompt)
        if _only_points(text) or self._vocabulary.familiarity(text) < LEAST_FAMILIAR:
            return None
        places, values = self._vocabulary.vector(ngrams(text))
        scores = mx.array(values) @ self._ngrams[mx.array(places)]
        scores += dense(self._encoder, [text])[0] @ self._dense
        quick, ordinary, hard, unclear = softmax(cast(list[float], scores.tolist()))
        if unclear >= UNCLEAR_FROM:
            return None
        ordinary += unclear  # doubt must not count towards quick
        if len(prompt.strip()) > MAX_CHARACTERS:  # the unread part may ask for anything
            return Difficulty(0.0, quick + ordinary, hard)
        return Difficulty(quick, ordinary, hard)

    def probabilities(self, query: Query) -> dict[str, float]:
        """For a state with a `task`, and three candidates whose labels are the levels."""
        task, ids = query.state.get("task"), {c.label: c.id for c in query.candidates}
        fits = ids.keys() == set(Difficulty._fields)
        if fits and isinstance(task, str) and (difficulty := self.read(task)):
            return {ids[level]: share for level, share in difficulty._asdict().items()}
        return dict.fromkeys((c.id for c in query.candidates), 0.0) | {ABSTAIN: 1.0}


def _only_points(text: str) -> bool:
    """Paths and links look like a small edit, but the work is in what they point to."""
    return text.isascii() and all("/" in word or word.startswith("@") for word in text.split())


def _runs(word: str, size: int) -> list[str]:
    padded = f" {word} "
    return [padded[start : start + size] for start in range(len(padded) - size + 1)]


def _keys(kind: str, items: Iterable[str]) -> Keys:
    return sorted({zlib.crc32(f"{kind} {item}".encode()) for item in items})
