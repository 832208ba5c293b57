"""Keeps text from a user, a repository, a service or a model as text in Markdown."""

import re
from collections.abc import Iterable

_MARKUP = re.compile(r"[\\`*\[\]<>|&~]|(?<![^\W_])[_#]|_(?![^\W_])")


def escaped(text: str) -> str:
    """Escape text for use in the middle of a Markdown line."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def literal(text: str) -> str:
    fence, line = _fence(text, 1), " ".join(text.splitlines()).strip()
    gap = " " if "`" in line or not line else ""
    return f"{fence}{gap}{line}{gap}{fence}"


def block(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}\n{text}\n{fence}"


def section(heading: str, items: Iterable[str]) -> list[str]:
    """A heading with its list. Empty if there are no items."""
    listed = [f"- {item}" for item in items]
    return ["", f"## {heading}", "", *listed] if listed else []


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
