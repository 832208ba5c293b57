"""The route head. It reads how hard the prompt is, and takes the host's route for that level."""

from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from tiller.decide.routes import value
from tiller.decide.routes.evidence import Evidence
from tiller.model.enums import Preference
from tiller.model.selector import ABSTAIN, Query
from tiller_selectors.heads import difficulty
from tiller_selectors.minilm import Encoder
from tiller_selectors.scoring import by_id

KEPT_PROMPTS = 256


class State(Struct):
    task: str
    preference: Preference = "best"


class Head:
    file = difficulty.FILE

    def __init__(self, folder: Path, encoder: Encoder) -> None:
        # A task is routed again after a usage limit, and twice in a replay.
        self._read = lru_cache(KEPT_PROMPTS)(difficulty.Head(folder, encoder).read)

    def probabilities(self, query: Query) -> dict[str, float]:
        """Each route gets the chance of the levels that it is best for."""
        try:
            state = msgspec.convert(query.state, State)
            menu = [msgspec.convert(candidate.facts, Evidence) for candidate in query.candidates]
        except msgspec.ValidationError:
            return {}
        shares = [0.0] * len(menu)
        if read := self._read(state.task):
            picks = {level: value.best(menu, level, state.preference) for level in value.LEVELS}
            for level, index in picks.items():
                shares[index] = min(shares[index] + getattr(read, level), 1.0)
            if shares[picks[read.level]] == max(shares):  # else likely quick, but not surely enough
                return by_id(query, shares)
        return by_id(query, [0.0] * len(menu)) | {ABSTAIN: 1.0}
