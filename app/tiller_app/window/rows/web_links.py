"""Finds the bare web addresses in a text."""

import re
from functools import cache
from typing import Any

# The library wants a space before an address, which Chinese and Japanese do not write.
_START = re.compile(r"(?<![a-z0-9])(https?:)//", re.IGNORECASE)


def split(text: str) -> list[str]:
    """Plain text and addresses by turns, with plain text first and last."""
    parts, done = [], 0
    for start in _START.finditer(text):
        if start.start() >= done and (rest := _rule().test_schema_at(text, start[1], start.end(1))):
            parts += [text[done : start.start()], text[start.start() : start.end(1) + rest]]
            done = start.end(1) + rest
    return [*parts, text[done:]]


@cache
def _rule() -> Any:
    from linkify_it import LinkifyIt

    return LinkifyIt()
