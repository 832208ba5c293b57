"""Scores an authored task's menu by meaning, shared words and hints. Nothing is trained."""

import math
import re
from collections import Counter
from typing import TYPE_CHECKING, cast

import msgspec
from msgspec import Struct

from tiller.model.selector import Query
from tiller_selectors.scoring import by_id, softmax

if TYPE_CHECKING:
    from tiller_selectors.minilm import OpenMenu

# Weights, on the scale of a cosine similarity.
SHARED_WORDS = 0.5
GOAL = 0.25  # the weight of the goal, where that of the wanted phrases is 1
LAST_RESULT = 0.15
HINT = 0.8
TRIED = -1.0
TOOL_ORDER = 0.35  # authors tend to list the finishing tool first
OPTION_ORDER = 0.02
PATIENCE = 10  # idle steps
SCALE = 20

_HOST_PREFIX = re.compile(r"^(Tool|Option) \d+[^:]*: ?")
_WORD = re.compile(r"[A-Z]?[a-z]+|\d+|[^\W\d_]+")


class State(Struct):
    goal: str
    observation: str = ""
    wanted: list[str] = []
    results: list[str] = []
    choosing: str = ""
    idle_steps: int = 0
    steps_left: int = 0


class Facts(Struct):
    hint: float | None = None
    tried: int = 0


class TaskStep:
    def __init__(self, open_menu: "OpenMenu") -> None:
        self._vectors = open_menu.vectors

    def probabilities(self, query: Query) -> dict[str, float]:
        offered = [c for c in query.candidates if c.label != "Stop"]
        try:
            state = msgspec.convert(query.state, State)
            facts = [msgspec.convert(candidate.facts, Facts) for candidate in offered]
        except msgspec.ValidationError:
            return {}
        texts = [_HOST_PREFIX.sub("", candidate.summary, 1) for candidate in offered]
        fits = self._fits(texts, state) if len(texts) > 1 else [0.0] * len(texts)
        hints = [fact.hint for fact in facts if fact.hint is not None] or [0.0]
        # A tool without a hint gets the best one, and an option without a hint the average.
        unhinted = sum(hints) / len(hints) if state.choosing else max(hints)
        order = OPTION_ORDER if state.choosing else TOOL_ORDER
        scores = {
            candidate.id: fit
            + HINT * (unhinted if fact.hint is None else fact.hint)
            + TRIED * fact.tried
            + order * 0.5**place
            for place, (candidate, fit, fact) in enumerate(zip(offered, fits, facts, strict=True))
        }
        is_hopeless = state.idle_steps > max(PATIENCE, state.steps_left)
        stop = max(scores.values(), default=0) + (0.5 if is_hopeless else -0.5)
        return by_id(query, softmax([SCALE * scores.get(c.id, stop) for c in query.candidates]))

    def _fits(self, texts: list[str], state: State) -> list[float]:
        wanted = state.wanted or [state.goal]
        background = [state.goal, state.results[-1] if state.results else state.observation]
        cosines = self._vectors(tuple(texts)) @ self._vectors((*wanted, *background)).T
        shared = _shared_words(texts, wanted)
        return [
            max(cosine + SHARED_WORDS * share for cosine, share in zip(row, shares, strict=False))
            + GOAL * row[-2]
            + LAST_RESULT * row[-1]
            for row, shares in zip(cast(list[list[float]], cosines.tolist()), shared, strict=True)
        ]


def _shared_words(texts: list[str], phrases: list[str]) -> list[list[float]]:
    """The share of each phrase that each text holds. An encoder blurs names and numbers.

    A word counts for less the more candidates have it.
    """
    bags = [_words(text) for text in texts]
    spread = Counter(word for bag in bags for word in bag)
    weighed = [
        {word: math.log(1 + len(bags) / max(spread[word], 1)) for word in _words(phrase)}
        for phrase in phrases
    ]
    return [
        [sum(w[word] for word in bag & w.keys()) / (sum(w.values()) or 1) for w in weighed]
        for bag in bags
    ]


def _words(text: str) -> set[str]:
    return {word.casefold().removesuffix("s") for word in _WORD.findall(text)}
