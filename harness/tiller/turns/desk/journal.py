"""Stores a turn's events, then shows them, so that nothing shown can be lost."""

import asyncio
from collections.abc import Callable
from itertools import groupby
from typing import Any

from tiller import redaction
from tiller.errors import StoreError
from tiller.events import Event, Text, Thought
from tiller.model.receipt import Receipt
from tiller.safeguards import secrets
from tiller.store.tasks import TaskStore

Listener = Callable[[str, int, list[Event]], None]  # the task, the last event's position, events

BATCH_SECONDS = 0.016
HOLD_SECONDS = 2.0  # the longest that the possible start of a key waits for the rest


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
        self._last_shown: Text | Thought | None = None

    def emit(self, event: Event) -> None:
        place = len(self._pending)
        if type(event) is Receipt and event.stage == "observe":  # it may come in mid-word
            while place and isinstance(self._pending[place - 1], Text | Thought):
                place -= 1
        self._pending.insert(place, event)
        if self._timer is None or self._is_holding:
            self._cancel_timer()
            self._timer = self._loop.call_at(self._next_batch, self._flush_batch)

    def flush(self) -> bool:
        """Whether all was stored. What cannot be stored is not shown."""
        self._cancel_timer()
        events, self._pending = join_chunks(self._pending), []
        return self._publish(events)

    def commit(self, event: Event, **changes: Any) -> None:
        """Store the event and these changes to the task, both or neither. Raises StoreError."""
        self.flush()
        events = [self._fit_to_show(event)]
        self._position = self._store.append(self._task, events, **changes)
        self._show(events)

    def show_unstored(self, event: Event) -> None:
        """For telling the user that storing has failed."""
        self._listener(self._task, self._position, [redaction.masked(event)])

    def _flush_batch(self) -> None:
        self._cancel_timer()
        self._next_batch = self._loop.time() + BATCH_SECONDS
        events, self._pending = join_chunks(self._pending), []
        last = events[-1]
        if isinstance(last, Text | Thought):
            # A key can be split between two chunks, where neither half would be recognised.
            # So can an emoji, where neither half is a character.
            text = redaction.mask(last.text)
            held = max(redaction.unfinished_secret(text), secrets.unfinished(text))
            if held := held or int("\ud800" <= text[-1:] <= "\udbff"):
                events[-1], self._pending = type(last)(text[:-held]), [type(last)(text[-held:])]
                self._timer = self._loop.call_later(HOLD_SECONDS, self.flush)
                self._is_holding = True
        self._publish(events)

    def _publish(self, events: list[Event]) -> bool:
        empty = (Text(""), Thought(""))
        if not (events := [self._fit_to_show(event) for event in events if event not in empty]):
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

    def _fit_to_show(self, event: Event) -> Event:
        event, last = redaction.masked(event), self._last_shown
        if isinstance(event, Text | Thought):
            before = last.text[-1:] if last and type(last) is type(event) else ""
            event = self._last_shown = type(event)(secrets.withhold(event.text, before))
        else:
            self._last_shown = None
        return event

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
