"""Checks on data from outside: its depth and bulk, and how to cure what does not parse."""

import re
import unicodedata
from typing import Any

import msgspec

#: Files: Levels of nesting in any TOML or JSON.
MAX_NESTING = 200
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')


def decode_json(text: str) -> Any:
    """Raises ValueError."""
    try:
        if not is_too_deep(value := msgspec.json.decode(text)):
            return value
    except msgspec.DecodeError as error:
        place = re.search(r"\(byte (\d+)\)", str(error))
        rest = text.encode()[int(place[1]) :][:8].decode(errors="ignore") if place else ""
        raise ValueError(f"{error}{cure_at(rest)}") from error
    except RecursionError:
        pass
    raise ValueError(f"it is nested over {MAX_NESTING} levels deep")


def count_values(json: bytes | bytearray, most: int) -> int:
    """Its brackets and commas, before it is parsed. Those in strings never take it past `most`."""
    if (count := sum(map(json.count, b"[{,"))) <= most:
        return count
    return sum(map(_STRING.sub(b"", json, count=2 * most + 2).count, b"[{,"))


def is_too_deep(value: object) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_NESTING + 1):
        values = (v for item in level for v in (item.values() if isinstance(item, dict) else item))
        if not (level := [value for value in values if isinstance(value, dict | list)]):
            return False
    return True


_CURES = {
    "`": "Remove the code fence",
    "//": "Remove the comment",
    "\r": "Save it with LF line ends",
}


def cure_at(rest: str) -> str:
    """Advice to append to a parser's error. `rest` is the unparsed text, which may hold a key."""
    if not rest[:1].isascii():
        return f". Retype the {unicodedata.name(rest[0], 'character').lower()} there"
    return next((f". {cure}" for start, cure in _CURES.items() if rest.startswith(start)), "")
