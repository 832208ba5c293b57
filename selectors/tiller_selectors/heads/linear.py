"""The linear head that most families share: a weight for each named feature of a candidate."""

import math
import re
import zlib
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import cast

import msgspec

from tiller.model.selector import Query
from tiller_selectors.minilm import Encoder, OpenMenu
from tiller_selectors.scoring import by_id, softmax

Features = dict[str, float]

MEANING_SCALE = 4  # of a unit vector, beside features of about 1 under one penalty

_WORD = re.compile(r"-{0,2}[a-z][a-z_]*|&&|[|>*~$/?.]")
_open_menu = lru_cache(1)(OpenMenu)


class LinearHead:
    """A subclass names its file of weights, and lists the features of each candidate."""

    file: str

    def __init__(self, folder: Path, encoder: Encoder) -> None:
        content = (folder / self.file).read_bytes()
        self._weights = msgspec.json.decode(content, type=dict[int, float])
        self._encoder = encoder

    @staticmethod
    def describe(query: Query, encoder: Encoder) -> list[Features]:
        raise NotImplementedError

    def probabilities(self, query: Query) -> dict[str, float]:
        """Empty for a state or menu that it was not trained on, such as a caller's own."""
        try:
            menu = self.describe(query, self._encoder)
            scores = [
                sum(self._weights.get(key(name), 0) * value for name, value in features.items())
                for features in menu
            ]
        except (LookupError, TypeError, ValueError, AttributeError):
            return {}
        return by_id(query, softmax(scores)) if any(scores) else {}


def key(name: str) -> int:
    """Hashes keep the rows' words out of the weights."""
    return zlib.crc32(name.encode())


def for_each_label(query: Query, features: Features) -> list[Features]:
    """For a fixed menu: each candidate has its own weights for the state's features."""
    if not all(candidate.label for candidate in query.candidates):
        raise LookupError("a candidate is not the family's own")
    return [
        {f"{candidate.label}: {name}": value for name, value in (features | {"": 3}).items()}
        for candidate in query.candidates
    ]


def words(field: str, text: str) -> Features:
    """The text's words and word pairs, scaled so that a long text weighs no more."""
    found = _WORD.findall(text.lower())
    terms = dict.fromkeys([*found, *map(" ".join, pairwise(found))])
    return {f"{field} {term}": 2 / math.sqrt(len(terms)) for term in terms}


def meaning(field: str, text: str, encoder: Encoder) -> Features:
    """The text's embedding. It costs tens of milliseconds on a CPU, so prefer `words`."""
    vector = cast(list[float], encoder.embed([text])[0].tolist())
    return {f"{field} #{place}": value * MEANING_SCALE for place, value in enumerate(vector)}


def size(field: str, count: float) -> Features:
    return {field: math.log1p(max(count, 0)) / 2, f"{field} about {int(count).bit_length()}": 1}


def nearness(query: Query, encoder: Encoder) -> list[Features]:
    """For an open menu: how near each summary lies to the state, and its place in the menu."""
    return [
        {"near": near, "place": math.log(place), "first": place == 1}
        for place, near in enumerate(_open_menu(encoder).scores(query), 1)
    ]
