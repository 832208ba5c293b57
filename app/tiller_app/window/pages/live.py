"""Keeps what a page shows in step with the core."""

import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QWidget

from tiller.errors import TillerError
from tiller_app.window.bridge import Bridge, Work

if TYPE_CHECKING:
    from tiller_app.window.core import Core
    from tiller_app.window.pages.core_calls.survey import Survey

MAX_REST_SECONDS = 120


class LiveReading(QObject):
    """One read at a time, and none while its page is hidden. `show` hears only of changes."""

    def __init__(
        self,
        page: QWidget,
        bridge: Bridge,
        work: Callable[[], Work],
        show: Callable[[Any], object],
        failed: Callable[[TillerError], object] | None = None,
        *,
        rest: float = 3,
        unsignalled: bool = False,
    ) -> None:
        """After a read it rests `rest` times as long, so that a slow one cannot hog the machine.

        What is `unsignalled`, as a program's being installed is, is read whenever the user returns.
        """
        super().__init__(page)
        self._page, self._bridge, self._work, self._show = page, bridge, work, show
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
        if self._is_stale and is_free and self._page.isVisible():
            self._is_stale, self._began = False, time.monotonic()
            self._bridge.run(self._work(), self._arrived, self._arrived)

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


def watch_routes(page: QWidget, bridge: Bridge, show: Callable[["Survey"], object]) -> LiveReading:
    def read(core: "Core") -> Awaitable["Survey"]:
        from tiller_app.window.pages.core_calls.survey import (
            survey,  # slow, so on the core's thread
        )

        return survey(core)

    # The window tells of a broken config.toml, and the list stays as it was.
    live = LiveReading(page, bridge, lambda: read, show, lambda error: None, unsignalled=True)
    bridge.settings_changed.connect(live.now)
    bridge.problem_changed.connect(live.now)
    bridge.memos_changed.connect(live.soon)
    bridge.record_changed.connect(live.soon)
    return live
