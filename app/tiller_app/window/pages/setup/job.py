"""Long work on the core's thread that reports its progress and can be cancelled."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import QObject, Signal

from tiller.errors import TillerError
from tiller_app.window.bridge import Bridge

if TYPE_CHECKING:
    from tiller_app.window.core import Core

LongWork = Callable[["Core", Callable[[object], None]], Awaitable[Any]]


class Job(QObject):
    """It belongs to the bridge, so it goes on if the widget that began it is replaced."""

    progressed = Signal(object)
    ended = Signal(str)  # why it failed; empty if it did not, or was cancelled

    def __init__(self, bridge: Bridge, work: LongWork) -> None:
        super().__init__(bridge)
        self._bridge, self._work = bridge, work
        self._task: asyncio.Task[Any] | None = None  # the core's thread alone touches it

    def start(self) -> None:
        self._bridge.run(self._run, self._end, self._end)

    def cancel(self) -> None:
        self._bridge.run(lambda core: self._task and self._task.cancel())

    async def _run(self, core: "Core") -> None:
        self._task = asyncio.current_task()
        # Qt queues a signal that is emitted on another thread than its receiver's.
        with suppress(asyncio.CancelledError):
            await self._work(core, self.progressed.emit)

    def _end(self, error: TillerError | None) -> None:
        self.ended.emit(str(error or ""))
        self.deleteLater()
