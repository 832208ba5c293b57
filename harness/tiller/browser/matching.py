"""Compares phrases by their words, ignoring case, endings, and British or American spelling."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from tiller.base.formatting import stem

_FILLERS = frozenset(
    "a an and any are as at be by can do does for from has have how i in is it its of on or our "
    "the their this to what when where whether which who with you your".split()
)
_BRITISH_ENDING = re.compile(r"is(?=(?:e[drs]?|ing|ations?)$)")
_WORD = re.compile(r"[^\W_]+")


def words_of(text: str) -> list[str]:
    """`shared_buffers` is one word."""
    return re.findall(r"\w+", text)


def identifiers(text: str) -> list[str]:
    """Such as `max_size`, `json.loads`, `KeepAlive`, `sha256` or `--dry-run`."""
    words = re.findall(r"(?<![\w-])--[a-z][\w-]*|\w+(?:\.\w+)*", text)
    return [word for word in words if re.search(r"^--|\w_\w|[a-z](\.[a-zA-Z]|[A-Z\d])", word)]


def relevance(query: str, texts: Sequence[str]) -> list[float]:
    """BM25, with each word counted once: rare words weigh more, and long texts less."""
    wanted, bags = stems(query), [stems(text) for text in texts]
    spread = Counter(word for bag in bags for word in bag & wanted)
    weights = {word: math.log(1 + len(bags) / count) for word, count in spread.items()}
    usual = sum(map(len, bags)) / len(bags) if any(bags) else 1
    return [
        sum(weights[w] for w in bag & wanted) / (0.75 + 0.25 * len(bag) / usual) for bag in bags
    ]


@lru_cache(50_000)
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


def names(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?![\w+#])", text, re.IGNORECASE))


def _sides(topic: str) -> list[frozenset[str]]:
    return [side for side in map(stems, re.split(r"\sor\s", topic)) if side]


@lru_cache(50_000)
def _stem(word: str) -> str:
    """The same for British and American spellings: localise, licence, cancelled."""
    return stem(_BRITISH_ENDING.sub("iz", word)).replace("enc", "ens").replace("ll", "l")
