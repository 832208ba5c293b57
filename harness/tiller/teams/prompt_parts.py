"""Splits a prompt into parts for lanes."""

import re
from itertools import pairwise

READ_CHARACTERS = 20_000  # lanes are looked for in the start of a prompt; each gets all of it

_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_ITEM = re.compile(r"^(?:[-*•]|\d{1,2}[.)])[ \t]+(\S.*)", re.MULTILINE)
_FIRST_SEAT = re.compile(r"\bone agent (?:on|for|to) ", re.IGNORECASE)
_NEXT_SEAT = re.compile(
    r"(?:[,;.\n]\s{0,4}(?:[-*] )?(?:and )?| and )(?:one|another|a third)(?: agent)? (?:on|for|to) ",
    re.IGNORECASE,
)
_ORDER = re.compile(r"\bone agent on |\b(?:use|put|assign) one agent (?:for|to) ", re.IGNORECASE)
# Quotations and diffs are ignored, so that pasted text cannot start extra agents.
_QUOTED = re.compile(
    r'^(?:diff --git |@@ -\d)(?s:.*)|^ *>.*|"[^"]*"|“[^“”]*”|`[^`\n]*`', re.MULTILINE
)
_SENTENCE_END = re.compile(r"[.!?](?:\s|\Z)|\n")
_LOOKS = re.compile(
    r"\W*(?:please |can you |could you )?(?:review|audit|explain|summari[sz]e|analy[sz]e|assess"
    r"|compare|describe|evaluate|inspect|investigate|research|what|why|how|which|where)\b",
    re.IGNORECASE,
)
_CHANGES = re.compile(
    r"\b(?:add|apply|build|convert|correct|create|delete|edit|fix|implement|improve|make|migrate"
    r"|patch|refactor|remove|rename|replace|rewrite|save|update|upgrade|write"
    r"|address|clean|extract|mend|move|optimi[sz]e|repair|resolve|simplify|split|tidy)\b"
    r"|(?:^|\band |\bthen )change\b",
    re.IGNORECASE,
)


def seats_named(prompt: str) -> list[str]:
    """Each agent's job in a prompt such as "one agent on this, one on that"."""
    text = _prose(prompt)
    if not (first := _FIRST_SEAT.search(text)):
        return []
    seats = _NEXT_SEAT.split(text[first.end() :])
    return _several([_SENTENCE_END.split(seat, 1)[0] for seat in seats])


def seats_ordered(prompt: str) -> list[str]:
    """Like `seats_named`, unless the prompt only describes a program that has agents."""
    own_words = _QUOTED.sub("", _prose(prompt))
    return seats_named(own_words) if _ORDER.search(own_words) else []


def parts_named(prompt: str) -> list[str]:
    """The seats that it names, or else the items of its list."""
    return seats_named(prompt) or _several(_ITEM.findall(_prose(prompt)))


def parts_for(prompt: str, count: int) -> list[str]:
    """Split the prompt into at most `count` parts, dropping nothing.

    Clauses are used if there are exactly that many.
    """
    if parts := parts_named(prompt):
        return shared_out(parts, count)
    text = _prose(prompt)
    for body in (text.partition(": ")[2], text):
        for between in (r"[;\n]", r"(?<=[.!?]) ", r", (?:and )?| and "):
            if len(parts := _several(re.split(between, body))) == count:
                return parts
    return []


def shared_out(parts: list[str], count: int) -> list[str]:
    """Spread the parts over the lanes. Adjacent parts share one if there are too few lanes."""
    count = min(count, len(parts))
    edges = [len(parts) * number // count for number in range(count + 1)] if count else []
    return ["; ".join(parts[start:end]) for start, end in pairwise(edges)]


def asks_for_change(text: str) -> bool:
    return bool(_CHANGES.search(_prose(text)))


def only_looks(text: str) -> bool:
    """Whether the prompt is a review or a question that asks for no change."""
    return bool(_LOOKS.match(_prose(text))) and not asks_for_change(text)


def _prose(prompt: str) -> str:
    plain = re.sub(r"\r\n?", "\n", prompt[:READ_CHARACTERS]).replace("\xa0", " ")
    return _FENCED.sub("", plain)


def _several(parts: list[str]) -> list[str]:
    parts = [part for each in parts if (part := each.strip(" \t\r\n,;."))]
    return parts if len(parts) > 1 else []
