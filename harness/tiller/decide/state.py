"""What a selector is allowed to see."""

import re
import string
from collections.abc import Callable
from typing import Any

from tiller.decide.scrub import scrub

#: Decisions: A string that a selector sees, in characters. State is cut; a summary is refused.
MAX_TEXT = 2000
#: Decisions: Items in a list or an object that a selector sees. It is cut.
MAX_ITEMS = 64
#: Decisions: Levels of the state that a selector sees. It is cut.
MAX_DEPTH = 6
CODE_LEFT_OUT = "[code left out]"

_KEY_CHARACTERS = string.ascii_letters + string.digits + "_+/=.@-"
# A fence ends on its own line, or with a line that ends in it. One left open takes all the rest.
_FENCED = re.compile(
    r"(`{3,}+|~{3,}+)(?:[^\n]*?\1|.*?(?:\1[`~]*+[ \t\r]*+$|\Z))", re.DOTALL | re.MULTILINE
)


def redact_state(state: dict[str, Any], fields: list[str]) -> dict[str, Any]:
    """Only the listed fields, bounded and scrubbed."""
    return {name: _bounded(state[name], redact_text, MAX_DEPTH) for name in fields if name in state}


def redact_text(text: str) -> str:
    # Cut after scrubbing, so that the cut cannot leave half of a key unrecognised.
    head = text[: MAX_TEXT * 2]
    if head != text:
        head = head.rstrip(_KEY_CHARACTERS) or head
    return scrub(head)[:MAX_TEXT]


def excerpt(text: str, length: int) -> str:
    """Both ends of a long text. A word that a cut would halve is left out: it may be a key."""
    if len(text) <= length:
        return text
    head, tail = text[: length // 2], text[-length // 2 :]
    return f"{head.rstrip(_KEY_CHARACTERS)} … {tail.lstrip(_KEY_CHARACTERS)}"


def for_hosted(value: Any) -> Any:
    """What may leave the machine of a state or a summary. Fenced code is file content."""
    return _bounded(value, _without_code, MAX_DEPTH + 1)


def without_fences(text: str) -> str:
    return _FENCED.sub(CODE_LEFT_OUT, text)


def _without_code(text: str) -> str:
    return without_fences(redact_text(text))


def _bounded(value: Any, redact: Callable[[str], str], depth: int) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple) and depth:
        return [_bounded(item, redact, depth - 1) for item in value[-MAX_ITEMS:]]
    if isinstance(value, dict) and depth:
        items = list(value.items())[:MAX_ITEMS]
        return {redact(str(key)): _bounded(item, redact, depth - 1) for key, item in items}
    return value if isinstance(value, int | float) else None
