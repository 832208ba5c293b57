"""Writes a query as text that fits a model's window, and scores options by their letters."""

from collections.abc import Callable
from typing import Any, Protocol

from tiller.model.selector import Query, SelectorError
from tiller_selectors.scoring import by_id, softmax

ITEM_CHARACTERS = 48  # what one item of a list counts for, against a text
SHORTEST_FIELD = 8
LONGEST_TOKEN = 16

LETTERS = "ABCDEFGH"
INSTRUCTION_TOKENS = 128
STATE_TOKENS = 256
SUMMARY_TOKENS = 64
WINDOW = 1024  # holds all of the above

# ChatML, which the pinned models speak.
_OPENING = "<|im_start|>user\n"
_CLOSING = "Answer with one letter.<|im_end|>\n<|im_start|>assistant\nThe best option is"


def as_text(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {as_text(item)}" for key, item in value.items())
    if isinstance(value, list):
        return "\n".join(as_text(item).replace("\n", "; ") for item in value)
    return str(value)


def fitted(value: Any, encode: Callable[[str], list[int]], room: int) -> str:
    """As text of at most `room` tokens. Every field stays, and the longest give way first.

    A text loses its middle, and a list its oldest items. `…` marks each cut.
    """
    text = as_text(value)
    limit = len(text)
    while len(encode(text)) > room:
        limit = min(limit * 7 // 8, room * LONGEST_TOKEN)
        if limit < SHORTEST_FIELD:
            raise SelectorError("The state has too many fields for this selector's window.")
        text = as_text(_shortened(value, limit))
    return text


def _shortened(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item, limit) for key, item in value.items()}
    if isinstance(value, list):
        kept = [_shortened(item, limit) for item in value[-max(1, limit // ITEM_CHARACTERS) :]]
        return kept if len(kept) == len(value) else ["…", *kept]
    if isinstance(value, str) and len(value) > limit:
        return f"{value[: limit * 3 // 4]}…{value[-limit // 4 :]}"
    return value


class LanguageModel(Protocol):
    def encode(self, text: str, *, control: bool = False) -> list[int]:
        """Without `control`, the spelling of a control token stays plain text."""

    def next_logits(
        self, start: list[int], endings: list[list[int]], tokens: list[int]
    ) -> list[list[float]]:
        """The logits of `tokens` after `start` followed by each of the endings."""


class LabelScorer:
    """A language model as a selector. It reads the logits of the options' letters."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._letters = [model.encode(f" {letter}")[0] for letter in LETTERS]

    def probabilities(self, query: Query) -> dict[str, float]:
        """Small models favour some letters, so the options rotate through all of them."""
        count = len(query.candidates)
        rotations = self.rotations(query)
        shares = [
            sum(by_letter[(index - turn) % count] for turn, by_letter in enumerate(rotations))
            / count
            for index in range(count)
        ]
        return by_id(query, shares)

    def rotations(self, query: Query) -> list[list[float]]:
        """The probability of each letter, for each rotation of the menu."""
        encode = self._model.encode
        instructions = fitted(query.instructions, encode, INSTRUCTION_TOKENS)
        state = fitted(query.state, encode, STATE_TOKENS)
        start = encode(_OPENING, control=True) + encode(f"{instructions}\n\n{state}\n\nOptions:\n")
        options = [
            fitted(" ".join(candidate.summary.split()), encode, SUMMARY_TOKENS)
            for candidate in query.candidates
        ]
        endings = [
            encode(_listed(options[turn:] + options[:turn])) + encode(_CLOSING, control=True)
            for turn in range(len(options))
        ]
        logits = self._model.next_logits(start, endings, self._letters[: len(options)])
        return [softmax(row) for row in logits]


def _listed(options: list[str]) -> str:
    return "".join(f"{LETTERS[place]}. {option}\n" for place, option in enumerate(options))
