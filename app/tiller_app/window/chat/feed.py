"""Keeps one task's transcript in step with the store, a slice of a frame at a time."""

import time
from collections import deque
from collections.abc import Iterable

from PySide6.QtCore import QObject, QTimer, Signal

from tiller.errors import TillerError
from tiller.model.events import Event, Prompt, Result, Text, Thought
from tiller_app.window.bridge import Bridge
from tiller_app.window.chat.transcript import Transcript

SLICE_SECONDS = 0.005
SLICE_CHARACTERS = 8000
PAGE = 2000  # events
TAIL = 200  # events, shown while a longer task replays
TAIL_FIRST_MS = 50  # for them to be painted undisturbed

Page = list[tuple[int, Event]]


class _Replay:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.transcript = Transcript()
        self.backlog = deque(events)
        self._done = 0  # characters, of the first event

    def work(self, until: float) -> None:
        while self.backlog and time.perf_counter() < until:
            event = self.backlog[0]
            if isinstance(event, Text | Thought) and len(event.text) > SLICE_CHARACTERS:
                start, self._done = self._done, self._done + SLICE_CHARACTERS
                self.transcript.apply(type(event)(event.text[start : self._done]))
                if self._done < len(event.text):
                    continue
            else:
                self.transcript.apply(event)
            self.backlog.popleft()
            self._done = 0


class Feed(QObject):
    changed = Signal()
    replaced = Signal()  # `transcript` is another one

    def __init__(self, bridge: Bridge, task: str, parent: QObject) -> None:
        super().__init__(parent)
        self.task = task
        self._bridge = bridge
        self._whole = self._shown = _Replay()
        self._position = 0
        self._is_reading = True
        self._last_read: Event | None = None
        self._unread_ending: Result | None = None
        self._timer = QTimer(self, singleShot=True, interval=0)
        self._timer.timeout.connect(self._work)
        bridge.events.connect(self._heard)
        bridge.events_stored.connect(self._stored)
        bridge.call(bridge.host.tasks.tail, task, TAIL).then(self._got_tail, self._failed)

    @property
    def transcript(self) -> Transcript:
        return self._shown.transcript

    @property
    def is_whole(self) -> bool:
        """Whether the transcript starts at the task's start."""
        return self._shown is self._whole

    @property
    def is_read(self) -> bool:
        """Whether the transcript holds all that was stored."""
        return self.is_whole and not (self._is_reading or self._whole.backlog)

    def close(self) -> None:
        self.blockSignals(True)
        self.deleteLater()

    def _got_tail(self, tail: Page) -> None:
        if tail:
            self._shown = _Replay(event for _, event in tail)
            self._shown.work(time.perf_counter() + 4 * SLICE_SECONDS)
            self.replaced.emit()
            self._timer.start()
        QTimer.singleShot(TAIL_FIRST_MS if tail else 0, self, self._read_from_the_start)

    def _read_from_the_start(self) -> None:
        self._is_reading = False
        self._read()

    def _read(self) -> None:
        if not self._is_reading:
            self._is_reading = True
            events = self._bridge.host.tasks.events
            self._bridge.call(events, self.task, self._position, PAGE).then(
                self._got_page, self._failed
            )

    def _stored(self, task: str, position: int) -> None:
        if task == self.task and position > self._position:
            self._read()

    def _got_page(self, page: Page) -> None:
        self._is_reading = False
        if page:
            self._take(page[-1][0], [event for _, event in page])
        if len(page) == PAGE:
            self._read()
        elif ending := self._unread_ending:
            self._unread_ending = None
            if ending != self._last_read:  # it could not be stored
                self._take(self._position, [ending])
        self._timer.start()

    def _heard(self, task: str, position: int, events: list[Event]) -> None:
        if task != self.task:
            return
        # Another process may have run a turn that is not read yet, so a new turn is read too.
        if self._is_reading or position <= self._position or isinstance(events[0], Prompt):
            if isinstance(events[-1], Result):
                self._unread_ending = events[-1]
            self._read()
        else:
            self._take(position, events)

    def _take(self, position: int, events: list[Event]) -> None:
        self._position, self._last_read = position, events[-1]
        self._whole.backlog += events
        self._timer.start()

    def _work(self) -> None:
        until = time.perf_counter() + SLICE_SECONDS
        has_news = bool(self._shown.backlog)
        self._shown.work(until)
        self._whole.work(until)
        if self._shown.backlog or self._whole.backlog:
            self._timer.start()
        elif not self.is_whole and not self._is_reading:
            self._shown = self._whole
            self.replaced.emit()
        if has_news:
            self.changed.emit()

    def _failed(self, error: TillerError) -> None:
        self._is_reading = False
        self._bridge.error.emit(str(error))
