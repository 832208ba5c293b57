"""Decisions in `observe`, asked in the background so that nothing waits for them."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from tiller.model.selector import Loadable, NotReady, Selector

LOAD_AFTER_SECONDS = 1.0  # so that a short command loads no model just for observing
CLOSING_SECONDS = 1.0


class Observer:
    def __init__(self) -> None:
        self._pending: dict[str, asyncio.Task[None]] = {}  # by receipt
        self._holding_off: set[asyncio.Task[Any] | None] = set()
        self._one_at_a_time = asyncio.Lock()
        self._awaited = 0
        self._nobody_waits = asyncio.Event()
        self._nobody_waits.set()

    def start(self, receipt: str, deciding: Coroutine[Any, Any, None]) -> None:
        self._pending[receipt] = task = asyncio.create_task(deciding)
        task.add_done_callback(lambda _: self._forget(receipt))

    def is_pending(self, receipt: str) -> bool:
        return receipt in self._pending

    def after(self, receipt: str, then: Callable[[], None]) -> None:
        """Call `then` once the receipt is on record, which is now unless it is being observed."""
        if task := self._pending.get(receipt):
            task.add_done_callback(lambda _: _quietly(then))
        else:
            then()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Hold observed decisions back while one that the host waits for is being made."""
        self._awaited += 1
        self._nobody_waits.clear()
        try:
            yield
        finally:
            self._awaited -= 1
            if not self._awaited:
                self._nobody_waits.set()

    @asynccontextmanager
    async def wait_for_turn(self, selector: Selector, *, is_wanted: bool) -> AsyncIterator[None]:
        """Wait until a local model is free. `is_wanted` means that the user set this stage."""
        if not isinstance(selector, Loadable):
            yield
            return
        if not is_wanted:
            await self._hold_off(selector)
        if selector.readiness == "on_disk":
            await selector.prepare()
        async with self._one_at_a_time:
            await self._nobody_waits.wait()
            yield

    async def close(self) -> None:
        """Give running decisions a moment to finish, and record the rest as unanswered."""
        await asyncio.sleep(0)  # a task that is cancelled before its first step records nothing
        tasks = list(self._pending.values())
        if under_way := [task for task in tasks if task not in self._holding_off]:
            await asyncio.wait(under_way, timeout=CLOSING_SECONDS)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _hold_off(self, selector: Loadable) -> None:
        if selector.readiness == "absent":
            raise NotReady("The local selector's model is not there yet.")
        if selector.readiness == "on_disk":
            self._holding_off.add(task := asyncio.current_task())
            try:
                await asyncio.sleep(LOAD_AFTER_SECONDS)
            finally:
                self._holding_off.discard(task)

    def _forget(self, receipt: str) -> None:
        if not (task := self._pending.pop(receipt)).cancelled():
            _quietly(task.result)


def _quietly(call: Callable[[], None]) -> None:
    """An observed decision must never fail a turn, so its errors are only logged."""
    try:
        call()
    except Exception:
        logging.getLogger(__name__).debug("An observed decision was not recorded", exc_info=True)
