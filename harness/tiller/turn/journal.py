"""Stores a turn's events before they are shown, and closes those that were left open."""

import asyncio
from collections.abc import Callable
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from tiller.base import redaction
from tiller.errors import StoreError
from tiller.model.events import (
    CheckRun,
    Event,
    Lane,
    Permission,
    Question,
    Text,
    Thought,
    ToolCall,
    Usage,
)
from tiller.model.masking import SecretFilter, without_secrets
from tiller.model.receipt import Receipt
from tiller.store.tasks import TaskStore

Listener = Callable[[str, int, list[Event]], None]  # the task, the last event's position, events

BATCH_SECONDS = 0.016
HOLD_SECONDS = 2.0  # the longest that a word waits because a key could start like it


class Journal:
    def __init__(
        self,
        store: TaskStore,
        task: str,
        listener: Listener,
        on_failure: Callable[[StoreError], None],
    ) -> None:
        self.watchers: list[Callable[[list[Event]], None]] = []  # of what has been shown
        self._store = store
        self._task = task
        self._listener = listener
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self._pending: list[Event] = []
        self._position = 0
        self._next_batch = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._is_holding = False
        self._filters = {Text: SecretFilter(), Thought: SecretFilter()}

    def emit(self, event: Event) -> None:
        place = len(self._pending)
        if type(event) is Receipt and event.stage == "observe":  # it may come in mid-word
            while place and isinstance(self._pending[place - 1], Text | Thought):
                place -= 1
        elif self._interrupts_a_secret(event):
            place = 0
        self._pending.insert(place, event)
        if self._timer is None or self._is_holding:
            self._cancel_timer()
            self._timer = self._loop.call_at(self._next_batch, self._flush_batch)

    def flush(self) -> bool:
        """Store and show the pending events.

        False if storing failed, and then they are not shown.
        """
        self._cancel_timer()
        events, self._pending = join_chunks(self._pending), []
        return self._publish(events, is_last=True)

    def commit(self, event: Event, **changes: Any) -> None:
        """Store the event and these changes to the task, both or neither. Raises StoreError."""
        self.flush()
        events = [without_secrets(event)]
        self._position = self._store.append(self._task, events, **changes)
        self._show(events)

    def show_unstored(self, event: Event) -> None:
        """Show an event without storing it, to report that storing has failed."""
        self._listener(self._task, self._position, [without_secrets(event)])

    def _flush_batch(self) -> None:
        self._cancel_timer()
        self._next_batch = self._loop.time() + BATCH_SECONDS
        events, self._pending = join_chunks(self._pending), []
        last = events[-1]
        if isinstance(last, Text | Thought):
            # A key can be split between two chunks, where neither half would be recognised.
            # So can an emoji, where neither half is a character.
            kind, text = type(last), last.text
            held = self._filters[kind].unfinished(text) or int("\ud800" <= text[-1:] <= "\udbff")
            if held:
                events[-1], self._pending = kind(text[:-held]), [kind(text[-held:])]
                self._timer = self._loop.call_later(HOLD_SECONDS, self._release_harmless)
                self._is_holding = True
        self._publish(events)

    def _release_harmless(self) -> None:
        """When the stream stalls, release held text unless it may be part of a secret."""
        if not self._holds_a_secret():
            self.flush()

    def _holds_a_secret(self) -> bool:
        last = self._pending[-1] if self._pending else None
        if not isinstance(last, Text | Thought):
            return False
        return self._filters[type(last)].is_in_a_secret(last.text)

    def _interrupts_a_secret(self, event: Event) -> bool:
        """Figures and the progress of a call can come in mid-word, so they go ahead of the word."""
        is_progress = isinstance(event, ToolCall) and event.status == "in_progress"
        is_aside = is_progress or isinstance(event, Usage)
        return is_aside and self._is_holding and self._holds_a_secret()

    def _publish(self, events: list[Event], *, is_last: bool = False) -> bool:
        empty, last = (Text(""), Thought("")), events[-1] if events else None
        events = [self._fit_to_show(e, is_last or e is not last) for e in events if e not in empty]
        if not events:
            return True
        try:
            self._position = self._store.append(self._task, events)
        except StoreError as error:
            self._on_failure(error)
            return False
        self._show(events)
        return True

    def _show(self, events: list[Event]) -> None:
        self._listener(self._task, self._position, events)
        for watch in self.watchers:
            watch(events)

    def _fit_to_show(self, event: Event, is_last: bool) -> Event:
        if isinstance(event, Text | Thought):
            text = redaction.whole_characters(event.text)
            return type(event)(self._filters[type(event)].release(text, is_last=is_last))
        if isinstance(event, ToolCall) and event.status == "pending":  # the message has ended
            self._filters = {kind: SecretFilter() for kind in self._filters}
        return without_secrets(event)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._is_holding = None, False


def join_chunks(events: list[Any]) -> list[Event]:
    """Each run of chunks as one event."""
    joined: list[Event] = []
    for kind, run in groupby(events, type):
        if kind in (Text, Thought):
            joined.append(kind("".join([chunk.text for chunk in run])))
        else:
            joined.extend(run)
    return joined


class OpenEvents:
    def __init__(self) -> None:
        self._open: dict[tuple[type, str], ToolCall | CheckRun | Lane | Permission | Question] = {}

    def note(self, event: Event) -> None:
        if isinstance(event, ToolCall | CheckRun):
            is_open = event.status in ("pending", "in_progress", "running")
        elif isinstance(event, Lane):
            is_open = event.is_active
        elif isinstance(event, Permission | Question):
            is_open = event.state == "pending"
        else:
            return
        if is_open:
            self._open[type(event), event.id] = event
        else:
            self._open.pop((type(event), event.id), None)

    def closing_events(self) -> list[Event]:
        return [
            replace(event, status="cancelled")
            if isinstance(event, ToolCall | CheckRun | Lane)
            else replace(event, state="cancelled")
            for event in self._open.values()
        ]
