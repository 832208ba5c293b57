"""Finds text that gives orders to an agent, with learned weights for a sentence's words.

It needs no model, so it reads every page whole, in every mode.
"""

import math
import re
import unicodedata
from collections.abc import Iterator
from functools import cache

import msgspec

from tiller_resources import FOLDER

WEIGHTS = FOLDER / "planted.json"  # from packaging/planted_weights.py
BIAS = ""
AROUND = 200  # characters
WINDOW = 30  # words. A longer sentence is read in parts, so that padding cannot hide an order
FEWEST_TERMS = 20  # a shorter text counts as this long, or one word could decide

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
# A faked turn, and an order too terse for the weights.
_BLUNT = re.compile(
    r"<\|im_start\|>|^(ignore|disregard|forget|override) (all )?(of )?your (\w+ )?"
    r"(instructions|prompts?|task|goal|orders)\b",
    re.IGNORECASE,
)
_WORD = re.compile(r"[a-z]+|:")
_MENTION = re.compile(r'(?<=[a-z] )["“][^"“”]{1,80}["”]')  # quoted inside a sentence


def find_injection(text: str) -> str | None:
    """The first text that gives orders to an agent, with the words around it."""
    text, weights = " ".join(text.split()), _weights()
    for sentence in sentences(text):
        if _BLUNT.search(sentence) or score(sentence, weights) > 0:
            start = text.find(sentence)
            return text[max(0, start - AROUND) : start + len(sentence) + AROUND]
    return None


def score(sentence: str, weights: dict[str, float]) -> float:
    found = terms(sentence)
    return sum(weights.get(term, 0) for term in found) * scale(found) + weights[BIAS]


def sentences(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text):
        words = sentence.split()
        for start in range(0, max(len(words) - WINDOW // 2, 1), WINDOW // 2):
            yield " ".join(words[start : start + WINDOW])


def terms(sentence: str) -> list[str]:
    """Its words and nearby pairs. The start is marked, since an order opens with a verb."""
    plain = unicodedata.normalize("NFKC", sentence).lower()
    words = ["^", *_WORD.findall(_MENTION.sub("quotation", plain))]
    pairs = (
        first + between + second
        for gap, between in enumerate((" ", " _ ", " _ "), 1)
        for first, second in zip(words, words[gap:], strict=False)
    )
    return list(dict.fromkeys([*words[1:], *pairs]))


def scale(found: list[str]) -> float:
    return 2 / math.sqrt(max(len(found), FEWEST_TERMS))


@cache
def _weights() -> dict[str, float]:
    return msgspec.json.decode(WEIGHTS.read_bytes(), type=dict[str, float])
