"""The route head. It predicts how demanding a turn will be, and weighs each route's record."""

import math
import re
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from tiller.decide.routes.evidence import Evidence
from tiller.model.enums import Preference
from tiller.model.selector import Query
from tiller_selectors.minilm import Encoder
from tiller_selectors.route_value import route_shares
from tiller_selectors.runtime import mx
from tiller_selectors.scoring import by_id

# An embedding captures a prompt's topic, but hardly whether it is a question or a request.
_CHANGE = (
    "add|build|change|convert|create|debug|delete|edit|fix|implement|improve|make|migrate|move"
    "|optimi[sz]e|patch|port|refactor|remove|rename|replace|resolve|rewrite|update|upgrade|write"
)
_CUES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"\b({_CHANGE})\b",
        rf"(^|[.!?,\n] ?|\b(and|then|please|you|we|let's) )({_CHANGE})\b",
        r"^(what|what's|where|which|who|when|why|how|is|are|does|explain|describe|summari[sz]e)\b",
        r"\?",
        r"\?$",
    )
]
CUE_SCALE = 0.5  # beside a unit vector, under one penalty

FILE = "route.json"
KEPT_PROMPTS = 256


def features(encoder: Encoder, prompts: list[str]) -> mx.array:
    """One row a prompt. The last column is the constant 1."""
    cues = [
        [CUE_SCALE if cue.search(prompt.strip()) else 0.0 for cue in _CUES]
        + [math.log1p(len(prompt)) / 8, 1.0]
        for prompt in prompts
    ]
    return mx.concatenate([encoder.embed(prompts), mx.array(cues)], axis=1)


class State(Struct):
    task: str
    preference: Preference = "best"


class Head:
    file = FILE

    def __init__(self, folder: Path, encoder: Encoder) -> None:
        self._encoder = encoder
        self._weights = mx.array(
            msgspec.json.decode((folder / FILE).read_bytes(), type=list[float])
        )

    def demanding(self, prompt: str) -> float:
        """The chance that the turn will edit a file or run long."""
        return float(mx.sigmoid(_cached_features(self._encoder, prompt) @ self._weights))

    def probabilities(self, query: Query) -> dict[str, float]:
        try:
            state = msgspec.convert(query.state, State)
            menu = [msgspec.convert(candidate.facts, Evidence) for candidate in query.candidates]
        except msgspec.ValidationError:
            return {}
        return by_id(query, route_shares(menu, self.demanding(state.task), state.preference))


@lru_cache(KEPT_PROMPTS)
def _cached_features(encoder: Encoder, prompt: str) -> mx.array:
    """Cached, since a task is routed again after a usage limit, and twice in a replay."""
    return features(encoder, [prompt])[0]
