"""Requests that wait for a person."""

import asyncio
import time
from collections.abc import Callable

from msgspec import Struct

from tiller.model.events import FieldValue


class Reply(Struct):
    """The user's answer to a permission request, a question or a plan.

    For a plan, `text` is the edited plan if it is allowed, and else what should change.
    """

    allowed: bool = False
    always: bool = False  # keep the request's rule for this project
    text: str = ""  # the answer to a question, or why a request is denied
    values: dict[str, FieldValue] | None = None  # of a form, unless it is declined
    edits: bool = False  # also raise the task's access from `ask` to `edit`


class Inbox:
    def __init__(self, on_waiting: Callable[[bool], None]) -> None:
        self._on_waiting = on_waiting
        self._open: dict[str, asyncio.Future[Reply]] = {}
        self._waiting_since = 0.0
        self._waited = 0.0

    @property
    def seconds_waited(self) -> float:
        return self._waited + (time.monotonic() - self._waiting_since if self._open else 0)

    async def wait(self, id: str) -> Reply:
        if not self._open:
            self._waiting_since = time.monotonic()
            self._on_waiting(True)
        self._open[id] = asyncio.get_running_loop().create_future()
        try:
            return await self._open[id]
        finally:
            del self._open[id]
            if not self._open:
                self._waited += time.monotonic() - self._waiting_since
                self._on_waiting(False)

    def reply(self, id: str, reply: Reply) -> bool:
        """Whether it was taken. A reply that comes twice or too late does nothing."""
        if (future := self._open.get(id)) is None or future.done():
            return False
        future.set_result(reply)
        return True
