"""Lists and stops background processes, whichever Tiller keeps the agent that started them."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from tiller.base.files import locked
from tiller.base.ids import new_id
from tiller.base.paths import data_folder
from tiller.errors import StoreError, TillerError, UsageError
from tiller.model.events import BackgroundProcess
from tiller.store.database import KeyValues

if TYPE_CHECKING:
    from tiller.turn.sessions import Sessions

POLL_SECONDS = 0.5
STOP_SECONDS = 15
_LISTS, _STOP = "processes/", "stop-process/"


class _List(Struct):
    keeper: str  # it holds a lock of this name for as long as the list is true
    by_task: dict[str, list[BackgroundProcess]]


class ProcessService:
    """Each Tiller posts its list in the memos, so a change comes as `MemosChanged`."""

    def __init__(self, memos: KeyValues) -> None:
        self._memos = memos
        self._posting: asyncio.Task[None] | None = None

    def running(self) -> dict[str, list[BackgroundProcess]]:
        """By task."""
        lists = [each for each in self._memos.under(_LISTS, _List) if self._is_kept(each.keeper)]
        return {task: listed for each in lists for task, listed in each.by_task.items()}

    async def stop(self, id: str) -> None:
        """Returns once it has ended. Raises UsageError if it is not running."""
        if not self._is_running(id):
            raise UsageError(f"No background process {id} is running. See `tiller tasks ps`.")
        self._memos.put(_STOP + id, id)
        try:
            async with asyncio.timeout(STOP_SECONDS):
                while self._is_running(id):
                    await asyncio.sleep(POLL_SECONDS / 5)
        except TimeoutError:
            raise TillerError(f"The background process {id} has not ended.") from None
        finally:
            self._memos.remove(_STOP + id)

    def post(self, sessions: Sessions) -> None:
        """Keep this Tiller's list up to date, until it is empty."""
        if not self._posting or self._posting.done():
            self._posting = asyncio.create_task(self._post(sessions))

    async def close(self) -> None:
        if self._posting:
            self._posting.cancel()
            await asyncio.wait([self._posting])

    async def _post(self, sessions: Sessions) -> None:
        if not sessions.all_processes():
            return
        keeper, posted = new_id("keeper"), None
        with locked(_lock(keeper)):
            try:
                while by_task := sessions.all_processes():
                    with suppress(StoreError):  # a turn reports a store that fails
                        if by_task != posted:
                            self._memos.put(_LISTS + keeper, _List(keeper, by_task))
                            posted = by_task
                        for id in self._memos.under(_STOP, str):
                            for task in [t for t in by_task if id in _ids(by_task[t])]:
                                await sessions.stop_process(task, id)
                    await asyncio.sleep(POLL_SECONDS)
            finally:
                self._forget(keeper)

    def _is_running(self, id: str) -> bool:
        return any(id in _ids(listed) for listed in self.running().values())

    def _is_kept(self, keeper: str) -> bool:
        try:
            with locked(_lock(keeper), wait=False):
                self._forget(keeper)  # that Tiller has died, and its processes with it
        except BlockingIOError:
            return True
        return False

    def _forget(self, keeper: str) -> None:
        with suppress(StoreError):
            self._memos.remove(_LISTS + keeper)
        _lock(keeper).unlink(missing_ok=True)


def _ids(processes: list[BackgroundProcess]) -> list[str]:
    return [process.id for process in processes]


def _lock(keeper: str) -> Path:
    return data_folder("locks") / keeper
