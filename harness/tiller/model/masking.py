"""Takes secrets out of a turn's events before they are stored or shown."""

import re
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tiller.base import redaction, secret_patterns
from tiller.model.events import Diff, Permission, Prompt, Steer, ToolCall
from tiller.model.receipt import Receipt

WITHHELD = "[secret withheld]"
CONTEXT = 300  # characters of a stream that are kept, for the name before a value
SHORTEST_CUT_KEY = 8  # fewer characters of a known key may be the start of any word

T = TypeVar("T")

# Paths, ids and options are left alone, since the host acts on them.
_FREE_TEXT = frozenset(
    "text title command input output old new answer error reason doing part description".split()
)
_NESTED = frozenset({"call", "diffs", "entries"})


def without_secrets(event: T) -> T:
    """Mask the secrets in an event. Streamed text goes through `SecretFilter` instead."""
    event = redaction.masked(event)
    if isinstance(event, Receipt):
        return event
    safe: Any = _masked_fields(event)
    if isinstance(event, Permission) and event.state == "pending" and event.call.command:
        command = _masked_for_approval(event.call.command)
        safe = replace(safe, call=replace(safe.call, command=command))
    return safe  # type: ignore[no-any-return]


class SecretFilter:
    """Withholds the secrets of one streamed text, however it is cut into pieces."""

    def __init__(self) -> None:
        self._context = ""  # the end of what has been let through, as it came

    def unfinished(self, text: str) -> int:
        """How many characters at the end of the next piece should wait for more."""
        return min(_unfinished(self._context + text), len(text))

    def is_in_a_secret(self, held: str) -> bool:
        """Whether held text is more than the first letters that a key shares with many words."""
        is_a_value = secret_patterns.unfinished(self._context + "~") > 0
        return len(held) > 3 or is_a_value or len(held) < _unfinished(self._context + held)

    def release(self, piece: str, *, is_last: bool = False) -> str:
        """The piece as it may be shown. After the last, a key that was cut short counts too."""
        text, offset = self._context + piece, len(self._context)
        spans = redaction.secret_spans(text)
        known = redaction.known_spans(text)
        if is_last:
            if (length := redaction.unfinished_secret(text)) >= SHORTEST_CUT_KEY:
                known.append((len(text) - length, len(text)))
            start = len(text) - secret_patterns.unfinished(text)
            if secret_patterns.is_cut_key(text[start:]):
                spans.append((start, len(text.rstrip("."))))
        shown, position = [], offset
        for start, end in secret_patterns.merged(spans + known):
            if end > offset:
                mask = redaction.MASK if (start, end) in known else WITHHELD
                shown += [text[position:start], mask]
                position = end
        self._context = text[-max(CONTEXT, _unfinished(text)) :]
        return "".join([*shown, text[position:]])


def _unfinished(text: str) -> int:
    length = max(redaction.unfinished_secret(text), secret_patterns.unfinished(text))
    for start, end in redaction.known_spans(text):  # one key's end may look like another's start
        if start < len(text) - length < end:
            length = len(text) - start
    return length


def _masked_fields(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_masked_fields, value))
    if not isinstance(value, Struct):
        return value
    changes = {}
    for name in value.__struct_fields__:
        if not (field := getattr(value, name)):
            continue
        if name in _NESTED:
            changes[name] = _masked_fields(field)
        elif name in _FREE_TEXT and isinstance(field, str):
            changes[name] = _masked_text(value, name, field)
    return replace(value, **changes) if changes else value


def _masked_text(owner: Struct, name: str, text: str) -> str:
    source = owner.path if isinstance(owner, Diff) else ""
    if name == "output" and isinstance(owner, ToolCall):
        source = " ".join([owner.command or owner.title, *owner.paths])
    if name == "output" and getattr(owner, "status", "") in ("in_progress", "running"):
        text = text[: len(text) - _unfinished(text)]
    return redaction.mask_secrets(text, source, typed=isinstance(owner, Prompt | Steer))


def _masked_for_approval(command: str) -> str:
    """A mask must not hide from the user anything that the shell could run."""
    spans = secret_patterns.find_secrets(command)
    inert = [span for span in spans if not re.search(r"""[\s;&|<>()`'"]""", command[slice(*span)])]
    return redaction.replace_spans(command, inert, lambda _: redaction.MASK)
