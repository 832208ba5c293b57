"""The core's event loop: builds the host, runs the widgets' calls and watches for changes."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from typing import Any

from tiller.errors import TillerError
from tiller.host.updates import TurnEvents
from tiller.model.events import Permission, Prompt, Question, Result
from tiller.model.selector import SelectorError
from tiller_app.window.calls import CoreUpdate, Problem
from tiller_app.window.core import Core

Answer = Callable[[Any, TillerError | None], None]

POLL_SECONDS = 0.25
_NEW_STATUS = (Prompt, Permission, Question, Result)  # a task's status must show at once


class CoreLoop:
    def __init__(self, publish: Callable[[CoreUpdate], None]) -> None:
        self._publish = publish
        self._runner = asyncio.Runner()
        self._loop = self._runner.get_loop()
        self._stopped = asyncio.Event()
        self._calls: dict[Answer, asyncio.Task[None]] = {}
        self._core: Core | None = None
        self._problem = ""

    def run(self) -> None:
        with self._runner:
            self._runner.run(self._watch())

    def submit(self, work: Callable[[Core], Any], answer: Answer) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self._begin, work, answer)

    def cancel(self, answer: Answer) -> None:
        """From any thread. The call that was submitted with `answer` gets None."""
        self._loop.call_soon_threadsafe(self._cancel, answer)

    def stop(self) -> None:
        """From any thread."""
        self._loop.call_soon_threadsafe(self._stopped.set)

    async def _watch(self) -> None:
        stopped = asyncio.create_task(self._stopped.wait())
        while not stopped.done():
            self._look()
            await asyncio.wait([stopped], timeout=POLL_SECONDS)
        for call in self._calls.values():
            call.cancel()
        await asyncio.gather(*self._calls.values(), return_exceptions=True)
        if self._core:
            await self._core.close()

    def _look(self) -> None:
        """A problem is tried again each time, so it goes as soon as the user has cured it."""
        if self._stopped.is_set():
            return
        try:
            self._built().look_for_changes()
            problem = ""
        except Exception as error:
            problem = str(_worded(error))
        if problem != self._problem:
            self._problem = problem
            self._publish(Problem(problem))

    def _heard(self, update: CoreUpdate) -> None:
        self._publish(update)
        if isinstance(update, TurnEvents) and any(
            isinstance(e, _NEW_STATUS) for e in update.events
        ):
            self._loop.call_soon(self._look)

    def _built(self) -> Core:
        self._core = self._core or Core(self._heard)
        return self._core

    def _begin(self, work: Callable[[Core], Any], answer: Answer) -> None:
        def end(call: asyncio.Task[None]) -> None:
            del self._calls[answer]
            if call.cancelled() and not self._stopped.is_set():
                answer(None, None)

        self._calls[answer] = asyncio.create_task(self._do(work, answer))
        self._calls[answer].add_done_callback(end)

    def _cancel(self, answer: Answer) -> None:
        if call := self._calls.get(answer):
            call.cancel()

    async def _do(self, work: Callable[[Core], Any], answer: Answer) -> None:
        try:
            value = work(self._built())
            answer(await value if inspect.isawaitable(value) else value, None)
        except Exception as error:
            answer(None, _worded(error))
        self._look()


def _worded(error: Exception) -> TillerError:
    if isinstance(error, TillerError):
        return error
    if isinstance(error, SelectorError):
        return TillerError(str(error))
    logging.getLogger(__name__).debug("The core failed", exc_info=error)
    return TillerError(f"Tiller itself failed: {type(error).__name__}: {error}")
