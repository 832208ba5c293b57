"""Messages as the entries of a manifest, and an entry as the text that the model gets back."""

from collections.abc import Collection, Iterator

from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from tiller.phrases import clipped
from tiller.store.manifest import ContextEntry
from tiller_providers.builtin.clipping import clip
from tiller_providers.builtin.content import words
from tiller_providers.builtin.masks import masked

SUBJECT_LENGTH = 200
_SUBJECTS = ("command", "pattern", "path", "url", "skill", "question")


def entries_in(messages: list[ModelMessage], notes: Collection[str]) -> Iterator[ContextEntry]:
    """A call and its result make one entry, so that nothing can part them."""
    calls: dict[str, tuple[ToolCallPart, str]] = {}
    for message in messages:
        if isinstance(message, ModelResponse):
            said = message.text or ""
            if said and not message.tool_calls:
                yield _entry("agent", said, "", said)
            for call in message.tool_calls:
                calls[call.tool_call_id], said = (call, said and f"Agent: {said}\n"), ""
            continue
        for part in message.parts:
            if isinstance(part, UserPromptPart):
                text = _without(notes, words(part.content))
                yield _entry("user", text, "", text)
            elif isinstance(part, ToolReturnPart) and part.tool_call_id in calls:
                call, said = calls.pop(part.tool_call_id)
                made = f"{said}Call of {call.tool_name}: {call.args or ''}"
                result = _without(notes, str(part.content))
                yield _entry(call.tool_name, _subject(call), made, result)


def spelled(entry: ContextEntry, limit: int | None = None) -> str:
    """With `limit`, a call and its result are each cut to that many characters."""
    if not entry.call:
        return f"{entry.kind.title()}: {entry.text}"
    call, result = (clip(text, limit) if limit else text for text in (entry.call, entry.text))
    return f"{call}\nResult of {entry.kind}: {result}"


def block(entry: ContextEntry) -> str:
    text = spelled(entry).replace("</entry", "<\\/entry")
    return f'<entry number="{entry.number}">\n{text}\n</entry>'


def _entry(kind: str, subject: str, call: str, text: str) -> ContextEntry:
    subject = clipped(" ".join(masked(subject).split()), SUBJECT_LENGTH)
    call, text = masked(call), masked(text)
    size = len(call) + len(text)
    return ContextEntry(kind=kind[:80], subject=subject, size=size, call=call, text=text)


def _subject(call: ToolCallPart) -> str:
    try:
        given = call.args_as_dict()
    except (ValueError, AssertionError, RecursionError):
        given = {}
    return str(next((given[name] for name in _SUBJECTS if name in given), call.args or ""))


def _without(notes: Collection[str], text: str) -> str:
    """Tiller's notes were meant for one step."""
    while note := next((note for note in notes if text.endswith(f"\n\n{note}")), None):
        text = text[: -len(note) - 2]
    return text
