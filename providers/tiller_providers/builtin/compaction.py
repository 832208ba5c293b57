"""Makes room in the context: summarizes older messages, and picks the entries that stay whole."""

import asyncio
from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace
from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters

from tiller.base.formatting import clipped
from tiller.base.ids import new_id
from tiller.decide.families.context_compaction import ContextCompactionFamily
from tiller.model.events import Compacted, Notice
from tiller.model.receipt import Outcome, Receipt
from tiller.model.task import ContextEntry
from tiller.turn.provider import TurnHost
from tiller_providers.builtin.content import clip, text_in
from tiller_providers.builtin.history import History, length
from tiller_providers.builtin.instructions import template
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.models.requests import Requests

# Shares of the context. Characters are counted at three to a token.
FULL = 0.75
KEPT = 0.15
RETAINED = 0.2
RESTORED = 0.3  # at most, of one entry
SUMMARIZED = 0.6
SUMMARY = 0.1
TOOL_TEXT = 2000  # characters of each call and result that the summary is written from

SUBJECT_LENGTH = 200
_SUBJECTS = ("command", "pattern", "path", "url", "skill", "question")
MAX_DECISIONS = 24
FRAME = 60  # characters around an entry


def is_due(history: History, room: int) -> bool:
    """Whether the context is nearly full, and a summary would save something."""
    if history.tokens < room * FULL or len(history.messages) == 1:
        return False
    return sum(map(length, history.messages[1:])) > _characters(room, KEPT)


async def compact(
    history: History, prompt: str, room: int, requests: Requests, host: TurnHost, *, whole: bool
) -> None:
    """Replaces older messages, or the `whole`, by a summary. `prompt` is kept word for word."""
    memory, manifest, id = history.memory, history.manifest, new_id("m")
    cut = _start_of_kept(history.messages, -1 if whole else _characters(room, KEPT))
    met = list(entries_in(history.messages[:cut], memory.notes))
    fresh = met[1:] if memory.opens_with_summary else met
    for number, entry in enumerate(fresh, manifest.last_number() + 1):
        entry.number, entry.compaction = number, id
    old, retention = [*manifest.having("retained"), *fresh], Retention(prompt, host)

    summarizing = asyncio.create_task(_summary(met, room, requests))
    try:  # decided while the model writes, so that nothing waits for the selector
        latest = list(entries_in(history.messages[cut:], memory.notes))
        await retention.settle(old, latest, _characters(room, RETAINED))
        summary = await summarizing
    finally:
        summarizing.cancel()
        await asyncio.gather(summarizing, return_exceptions=True)

    manifest.put(old)
    history.forget_notes_before(cut)
    kept = [e for e in old if e.fate == "retained" and not retention.is_in_the_prompt(e)]
    blocks = [text for text in map(block, kept) if not history.has_noted(text)]
    plan = [f"- [{entry.status}] {entry.text}" for entry in memory.plan or []]
    opening = template(
        "summary",
        summary=summary,
        entries="\n".join(blocks) or "None.",
        plan="\n".join(plan) or "None.",
        prompt=prompt,
    )
    memory.instructed.clear()
    memory.opens_with_summary = True
    history.rewrite([ModelRequest([UserPromptPart(opening)]), *history.messages[cut:]])
    retention.conclude()
    dropped = sum(entry.fate == "dropped" for entry in fresh)
    host.emit(Compacted(id, manifest.task, len(fresh) - dropped, dropped))


def take_restored(history: History, room: int, host: TurnHost) -> None:
    """Appends the entries that the user restored to the request, so the prompt cache holds."""
    for entry in history.manifest.having("restoring"):
        text = clip(block(entry), _characters(room, RESTORED))
        history.add_note(template("restored", entry=text))
        history.manifest.put([replace(entry, fate="retained")])
        host.emit(Notice(f"Entry {entry.number} is back in the context: {entry.title}"))


async def _summary(entries: list[ContextEntry], room: int, requests: Requests) -> str:
    record = "\n\n".join(entry_text(entry, TOOL_TEXT) for entry in entries)
    transcript = clip(record, _characters(room, SUMMARIZED))
    request = ModelRequest([UserPromptPart(template("summarize", transcript=transcript))])
    response = await requests.send([request], ModelRequestParameters(), shown=False)
    return clip(response.text or transcript, _characters(room, SUMMARY))


def _start_of_kept(messages: list[ModelMessage], limit: int) -> int:
    """The index of the first message to keep: a response, so calls stay with their results."""
    start = len(messages)
    while start > 1 and (limit := limit - sum(map(length, messages[start - 2 : start]))) >= 0:
        start -= 2
    return start


def _characters(room: int, share: float) -> int:
    return int(room * share * 3)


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
                text = _without(notes, text_in(part))
                yield _entry("user", text, "", text)
            elif isinstance(part, ToolReturnPart) and part.tool_call_id in calls:
                call, said = calls.pop(part.tool_call_id)
                made = f"{said}Call of {call.tool_name}: {call.args or ''}"
                result = _without(notes, text_in(part))
                yield _entry(call.tool_name, _subject(call), made, result)


def entry_text(entry: ContextEntry, limit: int | None = None) -> str:
    """With `limit`, a call and its result are each cut to that many characters."""
    if not entry.call:
        return f"{entry.kind.title()}: {entry.text}"
    call, result = (clip(text, limit) if limit else text for text in (entry.call, entry.text))
    return f"{call}\nResult of {entry.kind}: {result}"


def block(entry: ContextEntry) -> str:
    text = entry_text(entry).replace("</entry", "<\\/entry")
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
    """Strips Tiller's notes, which were meant for one step only."""
    while note := next((note for note in notes if text.endswith(f"\n\n{note}")), None):
        text = text[: -len(note) - 2]
    return text


class Retention:
    def __init__(self, prompt: str, host: TurnHost) -> None:
        self._prompt = prompt
        self._host = host
        self._receipts: list[Receipt] = []

    async def settle(
        self, old: Sequence[ContextEntry], latest: Sequence[ContextEntry], room: int
    ) -> None:
        """Sets the fate of each of `old`. Those that are not pinned get half of `room` at most."""
        pinned = list(filter(_is_pinned, old))
        left = self._pin(pinned, room)
        calls = [(entry.kind, entry.subject) for entry in (*old, *latest)]
        numbers = {entry.number for entry in pinned}
        open_to_choice = [
            (entry, ContextCompactionFamily(self._prompt, calls[at], entry.text, calls[at + 1 :]))
            for at, entry in enumerate(old)
            if entry.number not in numbers
        ]
        open_to_choice.sort(key=lambda pair: (pair[1].is_stale, -pair[0].number))
        left = min(left, room // 2)
        for entry, family in open_to_choice:
            entry.fate, entry.chooser, entry.receipt = "dropped", "room", None
            if entry.size + FRAME <= left and await self._is_retained(entry, family):
                entry.fate = "retained"
                left -= entry.size + FRAME

    def is_in_the_prompt(self, entry: ContextEntry) -> bool:
        return entry.kind == "user" and f"\n\n{entry.text}\n\n" in f"\n\n{self._prompt}\n\n"

    def conclude(self) -> None:
        for receipt in self._receipts:
            outcome = "retained" if receipt.applied == "retain" else "dropped"
            self._host.conclude(receipt, Outcome(outcome=outcome))

    def _pin(self, pinned: list[ContextEntry], room: int) -> int:
        """What the user restored comes first, then the newest. Returns the room that is left."""
        for entry in sorted(pinned, key=lambda entry: (entry.chooser != "user", -entry.number)):
            size = 0 if self.is_in_the_prompt(entry) else entry.size + FRAME
            if size > room:
                entry.fate, entry.chooser = "dropped", "room"
            else:
                entry.fate, room = "retained", room - size
                entry.chooser = "user" if entry.chooser == "user" else "pin"
        return room

    async def _is_retained(self, entry: ContextEntry, family: ContextCompactionFamily) -> bool:
        entry.chooser = "rule"
        if len(self._receipts) == MAX_DECISIONS:
            return family.fallback(family.menu()) == "retain"
        self._receipts.append(receipt := await self._host.decide(family))
        entry.receipt = receipt.id
        if receipt.source == "selector":
            entry.chooser = "selector"
        return receipt.applied == "retain"


def _is_pinned(entry: ContextEntry) -> bool:
    is_a_loaded_skill = entry.kind == "skill" and entry.text.startswith("<skill ")
    return entry.chooser == "user" or entry.kind in ("user", "ask") or is_a_loaded_skill
