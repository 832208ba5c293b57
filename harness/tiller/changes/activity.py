"""Records when the agent's calls ran, so that its edits can be told from the user's.

A check is not the agent's call. It can take minutes, in which the user goes on editing.
"""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from tiller.base.files import FILE_CLOCK_NS
from tiller.model.events import Event, Permission, Question, ToolCall

OPEN = 1 << 62  # the end of what has not ended
CANNOT_WRITE = ("read", "search", "think", "fetch", "switch_mode")
# An outside agent's notice of a call can come after its write; more so if the call is over by then.
_LATE_START_NS, _LATE_REPORT_NS = 250_000_000, 1_000_000_000


class Span(Struct, array_like=True):
    start: int
    end: int = OPEN
    early: int = 0  # how long before its start it may have written
    is_running: bool = False  # and not merely announced
    paths: list[str] = []


class Timeline(Struct):
    spans: dict[int, Span] = {}
    waits: dict[str, Span] = {}  # for the user

    def between(self, start: int, end: int) -> "Timeline":
        spans = self.spans.items()
        return Timeline(
            {key: s for key, s in spans if s.start - s.early <= end and s.end >= start}, self.waits
        )

    def explains(self, path: Path, moment: int | None) -> bool:
        """Whether a call could have changed the file then; without a moment, at any time."""
        if moment is None:
            return bool(self.spans)
        is_waiting = any(wait.start <= moment <= wait.end for wait in self.waits.values())
        for span in self.spans.values():
            if span.start - FILE_CLOCK_NS <= moment <= span.end:
                if span.is_running or not is_waiting or _names(span, path):
                    return True
            elif span.start - span.early <= moment < span.start and (
                not span.paths or _names(span, path)
            ):
                return True
        return False

    def names(self, path: Path) -> bool:
        return any(_names(span, path) for span in self.spans.values())

    def commands(self) -> "Timeline":
        """The calls that do not say which files they write."""
        return Timeline({key: s for key, s in self.spans.items() if not s.paths}, self.waits)


class Activity:
    """Builds a turn's timeline from its events."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.timeline = Timeline()
        self.last_end = 0
        self._changed = changed
        self._count = 0
        self._open: dict[str, int] = {}  # each call's span
        self._allowed: set[str] = set()
        self._held: set[str] = set()  # waiting for approval, or refused
        self._ended: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._open)

    @property
    def is_waiting(self) -> bool:
        return any(wait.end == OPEN for wait in self.timeline.waits.values())

    def note(self, event: Event) -> None:
        if isinstance(event, Permission | Question):
            self._note_wait(event)
        if isinstance(event, Permission) and event.call.kind not in CANNOT_WRITE:
            self._note_permission(event)
        elif isinstance(event, ToolCall) and event.kind not in CANNOT_WRITE:
            self._note_call(event)

    def _note_wait(self, request: Permission | Question) -> None:
        if request.state == "pending":
            self.timeline.waits[request.id] = Span(time.time_ns())
        elif wait := self.timeline.waits.get(request.id):
            wait.end = time.time_ns()
            self._changed()

    def _note_permission(self, request: Permission) -> None:
        id = request.call.id
        if id in self._open and id not in self._allowed:  # it had only been announced
            del self.timeline.spans[self._open.pop(id)]
            self._changed()
        self._end(id)
        self._held.add(id)
        if request.state == "allowed":
            self._held.remove(id)
            self._allowed.add(id)
            self._begin(request.call).is_running = True

    def _note_call(self, call: ToolCall) -> None:
        is_over = call.status not in ("pending", "in_progress")
        if call.id in self._held:
            if is_over:
                self._held.remove(call.id)
                self._ended.add(call.id)
            return
        if call.id not in self._open:
            if is_over and call.id in self._ended:
                return
            self._allowed.discard(call.id)
            self._begin(call).early = _LATE_REPORT_NS if is_over else _LATE_START_NS
        span = self.timeline.spans[self._open[call.id]]
        span.is_running |= call.status == "in_progress"
        span.paths = _written_by(call)
        if is_over:
            self._end(call.id)

    def _begin(self, call: ToolCall) -> Span:
        self._open[call.id] = self._count = self._count + 1
        span = self.timeline.spans[self._count] = Span(time.time_ns(), paths=_written_by(call))
        self._changed()
        return span

    def _end(self, id: str) -> None:
        if id in self._open:
            self.timeline.spans[self._open.pop(id)].end = self.last_end = time.time_ns()
            self._ended.add(id)
            self._changed()


def _written_by(call: ToolCall) -> list[str]:
    return [] if call.kind == "execute" else call.paths


def _names(span: Span, path: Path) -> bool:
    return any(path.is_relative_to(named) for named in span.paths)
