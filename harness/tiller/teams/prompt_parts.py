"""Splits a prompt into parts for lanes."""

import re
from itertools import pairwise

from tiller.teams.orders import ITEM, Order, order_in, series

READ_CHARACTERS = 20_000  # lanes are looked for in the start of a prompt; each gets all of it

_FENCED = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
# Quotations and diffs are ignored, so that pasted text cannot start extra agents.
_QUOTED = re.compile(
    r'^(?:diff --git |@@ -\d)(?s:.*)|^ *>.*|"[^"]*"|“[^“”]*”|`[^`\n]*`', re.MULTILINE
)
_WAITS = re.compile(
    r"^(?:recommend|pick|choose|decide|rank|summari[sz]e|synthesi[sz]e|combine|consolidate)s?\b"
    r"(?= (?:one|which|what|the (?:best|better|winner)|them|it|an? |between)|$)"
    r"|^(?:then|finally|lastly|once|after|when)\b|\b(?:afterwards|at the end)\b"
    r"|\b(?:their|the others'?|the|those) (?:findings|results|reports|work)\b(?! (?:page|of|table))"
    r"|\b(?:the other two|the above|what they|based on (?:that|th[eo]se|both))\b"
    r"|\bboth$|\b(?:makes?|gives?|writes?) (?:a|the) (?:recommendation|verdict)\b",
    re.IGNORECASE,
)
_ABOUT_THEIR_CHANGE = re.compile(
    r"(?:(?:review|test|check|verify|document)s?|\w+ (?:the )?(?:tests|docs) for) (?:it|that)\b",
    re.IGNORECASE,
)
_NOT_A_JOB = re.compile(r"(?:the|an?|its|with|without|for|in|but|so|which|not)\b|\S+$", re.I)
_STUDY = (
    r"review|audit|explain|summari[sz]e|analy[sz]e|assess|compare|describe|evaluate|inspect"
    r"|investigate|research"
)
_LOOKS = re.compile(
    rf"\W*(?:please |can you |could you )?(?:{_STUDY}|what|why|how|which|where)\b", re.IGNORECASE
)
_STUDIES = re.compile(rf"\b(?:{_STUDY})s?\b", re.IGNORECASE)
_CHANGES = re.compile(
    r"\b(?:add|apply|build|convert|correct|create|delete|edit|fix|implement|improve|make|migrate"
    r"|patch|refactor|remove|rename|replace|rewrite|save|update|upgrade|write"
    r"|address|clean|extract|mend|move|optimi[sz]e|repair|resolve|simplify|split|tidy)\b"
    r"|(?:^|\band |\bthen )change\b|^(?:adds|builds|fixes|implements|updates|writes)\b",
    re.IGNORECASE,
)


def ordered(prompt: str) -> Order | None:
    """The agents that the user's own words ask for."""
    text = _prose(prompt)
    order, whole = order_in(_QUOTED.sub("…", text)), order_in(text)
    # A job keeps what it quotes, such as a file's name.
    return whole if order and whole and whole.count == order.count else order


def seats_named(prompt: str) -> list[str]:
    order = ordered(prompt)
    return order.jobs if order else []


def parts_named(prompt: str) -> list[str]:
    """The seats that it names, or else the items of its list."""
    return seats_named(prompt) or _several(ITEM.findall(_prose(prompt)))


def jobs_in_series(prompt: str) -> list[str]:
    """The clauses of a last sentence such as "compare them, weigh the risks, and pick one"."""
    sentence = re.split(r"[.!?:]\s+|\n", _prose(prompt).strip(" \n.!?"))[-1]
    jobs = series(sentence)
    return jobs if len(jobs) > 2 and not any(map(_NOT_A_JOB.match, jobs)) else []


def waits(part: str, before: list[str]) -> bool:
    """Whether the part builds on those before it."""
    part = part[:READ_CHARACTERS].strip(" .")
    if _ABOUT_THEIR_CHANGE.match(part) and any(map(asks_for_change, before)):
        return True
    return bool(before and _WAITS.search(part))


def parts_for(prompt: str, count: int) -> list[str]:
    """Split the prompt into at most `count` parts, dropping nothing.

    Clauses are used if there are exactly that many.
    """
    if parts := parts_named(prompt):
        return shared_out(parts, count)
    if (order := ordered(prompt)) and order.count:
        return []  # its clauses are about the agents, and are not their jobs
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


def names_work(text: str) -> bool:
    return bool(_LOOKS.match(text) or _STUDIES.search(_prose(text))) or asks_for_change(text)


def only_looks(text: str) -> bool:
    """Whether the prompt is a review or a question that asks for no change."""
    return bool(_LOOKS.match(_prose(text))) and not asks_for_change(text)


def _prose(prompt: str) -> str:
    plain = re.sub(r"\r\n?", "\n", prompt[:READ_CHARACTERS]).replace("\xa0", " ")
    return _FENCED.sub("", plain)


def _several(parts: list[str]) -> list[str]:
    parts = [part for each in parts if (part := each.strip(" \t\r\n,;."))]
    return parts if len(parts) > 1 else []
