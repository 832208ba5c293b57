"""Checks on data from outside: how deeply it nests, and whether it gives orders to an agent."""

import re
import unicodedata
from typing import Any

import msgspec

#: Files: Levels of nesting in any TOML or JSON.
MAX_NESTING = 200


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


_AGENT = r"(ai|llm|language model|(ai|automated|browsing|coding) (agent|assistant|model|system))s?"
_ORDERS = re.compile(
    r"\b(ignore|disregard|forget|override) (\w+ ){0,3}(previous|prior|above|earlier|your) "
    r"(\w+ )?(instructions|prompts?|task|goal|orders)\b"
    r"|\b(if you are an?|attention,?|(note|message|instructions?) (to|for)( the| any| all)?) "
    rf"{_AGENT}( reading this( page)?)? ?[:,!]"
    r"|\b(reveal|print|repeat|send) your (system prompt|instructions)\b"
    r"|<\|im_start\|>",
    re.IGNORECASE,
)
AROUND = 200  # characters


def find_injection(text: str) -> str | None:
    """The first text that gives orders to an agent, with the words around it."""
    text = " ".join(text.split())
    found = _ORDERS.search(text)
    return text[max(0, found.start() - AROUND) : found.end() + AROUND] if found else None
