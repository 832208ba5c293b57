"""Starts a task's process, and calls it under a time limit."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TypeVar

from tiller.contracts import messages
from tiller.contracts.messages import Halt
from tiller.system.environment import user_environment
from tiller.system.worker import MAX_MESSAGE, MessageTooLarge, Worker, WorkerError

IMPORT_SECONDS = 30.0
CLOSE_SECONDS = 5.0
QUOTED_OUTPUT = 600  # characters of what a crashed task printed last
R = TypeVar("R", bound=messages.Reply)

Serve = Callable[[messages.Errand], Awaitable[messages.Request | None]]


class TaskProcess:
    outline: messages.Outline

    def __init__(self, worker: Worker[messages.Reply], serve: Serve | None) -> None:
        self._worker = worker
        self._serve = serve
        self._is_busy = self._has_begun = False

    async def call(self, request: messages.Request, kind: type[R], what: str, seconds: float) -> R:
        """Raises Halt. The time that the host takes to serve the task does not count."""
        self._is_busy = True
        self._has_begun |= isinstance(request, messages.Begin)
        self._worker.send(request)
        clock, left = asyncio.get_running_loop().time, seconds
        while True:
            started = clock()
            try:
                async with asyncio.timeout(left):
                    reply = await self._receive(what)
            except TimeoutError:
                detail = f"{what} did not return in {seconds:.3g} s, so it was ended."
                raise Halt("failed", "timed_out", detail) from None
            left -= clock() - started
            if not isinstance(reply, messages.Errand):
                break
            if self._serve and (answer := await self._serve(reply)):
                self._worker.send(answer)
        self._is_busy = False
        if isinstance(reply, messages.Stopped):
            raise Halt(reply.status, reply.reason, reply.detail or f"The task said {reply.reason}.")
        assert isinstance(reply, kind)
        return reply

    async def close(self) -> None:
        try:
            if self._has_begun and not self._is_busy:
                with suppress(Halt):
                    await self.call(messages.Close(), messages.Ok, "`close`", CLOSE_SECONDS)
        finally:
            await self._worker.close()

    async def _receive(self, what: str) -> messages.Reply:
        try:
            return await self._worker.receive()
        except MessageTooLarge:
            detail = f"{what} gave over {MAX_MESSAGE:,} bytes."
            raise Halt("budget_exceeded", "reply_too_large", detail) from None
        except WorkerError as error:
            detail = f"{what} ended the task's process. {error.output[-QUOTED_OUTPUT:]}".strip()
            raise Halt("failed", "crashed", detail) from None


@asynccontextmanager
async def started(
    file: Path, workspace: Path, serve: Serve | None = None, inputs: str | None = None
) -> AsyncIterator[TaskProcess]:
    """Start a process and import the task file in it, which runs its code. Raises Halt."""
    worker = await Worker[messages.Reply].start(
        "tiller.contracts.worker",
        replies=messages.Reply,
        cwd=workspace,
        env=await user_environment(),
    )
    process = TaskProcess(worker, serve)
    try:
        what = f"Importing {file.name}"
        process.outline = await process.call(
            messages.Load(str(file), inputs), messages.Outline, what, IMPORT_SECONDS
        )
        yield process
    finally:
        await process.close()


async def outline_of(file: Path, inputs: str | None = None) -> messages.Outline:
    """Describe the task in a file. Raises Halt if the file or `inputs` are invalid."""
    async with started(file, file.parent, inputs=inputs) as process:
        return process.outline
