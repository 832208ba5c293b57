"""Compares phrases by their words, ignoring case, endings, and British or American spelling."""

import re
from functools import lru_cache

from tiller.base.formatting import stem

_FILLERS = frozenset(
    "a an and any are as at be by can do does for from has have how i in is it its of on or our "
    "the their this to what when where whether which who with you your".split()
)
_BRITISH_ENDING = re.compile(r"is(?=(?:e[drs]?|ing|ations?)$)")
_WORD = re.compile(r"[^\W_]+")


@lru_cache(4096)
def stems(text: str) -> frozenset[str]:
    words = _WORD.findall(re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", text).casefold())
    return frozenset(_stem(word) for word in words if word not in _FILLERS)


def similarity(one: str, other: str) -> float:
    """The share of their words that the two have in common."""
    ours, theirs = stems(one), stems(other)
    return len(ours & theirs) / len(ours | theirs) if ours else 0


def mentions(text: str, topic: str) -> bool:
    """Whether the text has every word of the topic. `price or cost` needs either side."""
    found = stems(text)
    return any(side <= found for side in _sides(topic))


def opens_with(text: str, topic: str) -> bool:
    """Whether the text starts with the topic, as `The licence is MIT` does."""
    words = [word for word in _WORD.findall(text) if word.casefold() not in _FILLERS]
    return any(stems(" ".join(words[: len(side)])) == side for side in _sides(topic))


def names(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?![\w+#])", text, re.IGNORECASE))


def _sides(topic: str) -> list[frozenset[str]]:
    return [side for side in map(stems, re.split(r"\sor\s", topic)) if side]


def _stem(word: str) -> str:
    """The same for British and American spellings: localise, licence, cancelled."""
    return stem(_BRITISH_ENDING.sub("iz", word)).replace("enc", "ens").replace("ll", "l")
