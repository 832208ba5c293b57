"""Keeps what a page shows in step with the core: repeated queries, and long jobs."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QEvent, QObject, QTimer, Signal
from PySide6.QtWidgets import QAbstractButton, QWidget

from tiller.errors import TillerError
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call

if TYPE_CHECKING:
    from tiller_app.setup.agents import Survey

MAX_REST_SECONDS = 120


class LiveQuery(QObject):
    """One read at a time, and none while its page is hidden. `show` hears only of changes."""

    def __init__(
        self,
        page: QWidget,
        bridge: Bridge,
        ask: Callable[[], Call[Any] | None],
        show: Callable[[Any], object],
        failed: Callable[[TillerError], object] | None = None,
        *,
        rest: float = 3,
        unsignalled: bool = False,
    ) -> None:
        """After a read it rests `rest` times as long, so that a slow one cannot hog the machine.

        `ask` starts a read, or gives None while there is nothing to read.
        What is `unsignalled`, as a program's being installed is, is read whenever the user returns.
        """
        super().__init__(page)
        self._page, self._ask, self._show = page, ask, show
        self._failed = failed or (lambda error: bridge.error.emit(str(error)))
        self._rest, self._is_unsignalled = rest, unsignalled
        self._is_stale = True
        self._is_superseded = False
        self._began: float | None = None
        self._shown: object = object()
        self._resting = QTimer(self, singleShot=True)
        self._resting.timeout.connect(self._read)
        page.installEventFilter(self)

    def soon(self) -> None:
        """Something may have changed."""
        self._is_stale = True
        self._read()

    def now(self) -> None:
        """The user has acted: a read on its way is out of date, and the next one is shown."""
        self._is_superseded = self._began is not None
        self._shown = object()
        self._resting.stop()
        self.soon()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.Show, QEvent.Type.WindowActivate):
            self._is_stale |= self._is_unsignalled
            self._read()
        return False

    def _read(self) -> None:
        is_free = self._began is None and not self._resting.isActive()
        if self._is_stale and is_free and self._page.isVisible() and (call := self._ask()):
            self._is_stale, self._began = False, time.monotonic()
            call.then(self._arrived, self._arrived)

    def _arrived(self, value: Any) -> None:
        seconds = time.monotonic() - (self._began or 0)
        self._began = None
        if self._is_superseded:
            self._is_superseded = False
            self._read()
            return
        self._resting.start(round(min(seconds * self._rest, MAX_REST_SECONDS) * 1000))
        seen = str(value) if isinstance(value, TillerError) else value
        if seen != self._shown:
            self._shown = seen
            (self._failed if isinstance(value, TillerError) else self._show)(value)


def watch_routes(page: QWidget, bridge: Bridge, show: Callable[["Survey"], object]) -> LiveQuery:
    ask = partial(bridge.call, bridge.core.setup.agents.survey)
    # The window tells of a broken config.toml, and the list stays as it was.
    live = LiveQuery(page, bridge, ask, show, lambda error: None, unsignalled=True)
    bridge.settings_changed.connect(live.now)
    bridge.problem_changed.connect(live.now)
    bridge.memos_changed.connect(live.soon)
    bridge.record_changed.connect(live.soon)
    return live


class Job(QObject):
    """It belongs to the bridge, so it goes on if the widget that began it is replaced."""

    progressed = Signal(object)  # the arguments of `report`
    ended = Signal(str)  # why it failed; empty if it did not, or was cancelled

    def __init__(self, bridge: Bridge) -> None:
        super().__init__(bridge)
        self._call: Call[Any] | None = None

    def report(self, *progress: object) -> None:
        """For the service to call. Qt queues a signal that another thread emits."""
        self.progressed.emit(progress)

    def follow(self, call: Call[Any]) -> None:
        self._call = call.then(self._end, self._end)

    def cancel(self) -> None:
        if self._call:
            self._call.cancel()

    def _end(self, outcome: object) -> None:
        self.ended.emit(str(outcome) if isinstance(outcome, TillerError) else "")
        self.deleteLater()


def mark_reviews(button: QAbstractButton, link: QAbstractButton, bridge: Bridge) -> None:
    """Says on a link, and to those who hear the button, how many proposals wait for a review."""
    link.hide()

    def show(count: int) -> None:
        link.setText(f"Policy: {count} to review")
        link.setVisible(bool(count))
        button.setAccessibleDescription(f"{count} to review" if count else "")

    ask = partial(bridge.call, bridge.host.policy.proposals_to_review)
    live = LiveQuery(button, bridge, ask, show, lambda _: None, unsignalled=True)
    bridge.policy_changed.connect(live.soon)
