"""A child that downloads or runs a model, and the messages that pass to and from it."""

import signal
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiller.system.worker import Worker, WorkerError
from tiller.turn.provider import ProviderError

OUT_OF_MEMORY = "Close other programs, lower `context`, or choose a smaller model."


class Generate(Struct, tag=True):
    id: int
    # As JSON, because msgpack has no room for the huge integers that a tool call may hold.
    messages: bytes
    tools: bytes
    max_tokens: int | None
    temperature: float | None


class Stop(Struct, tag=True):
    id: int


class Downloaded(Struct, tag=True):
    done_bytes: int
    total_bytes: int


class Ready(Struct, tag=True):
    context: int = 0
    notice: str = ""  # why it runs on the CPU


class Failed(Struct, tag=True):
    """The process ends after this."""

    reason: str


class Piece(Struct, tag=True):
    kind: Literal["text", "thought"]
    text: str


class Call(Struct, tag=True):
    name: str
    arguments: str  # JSON, unless the model wrote something else


class Done(Struct, tag=True):
    ending: Literal["stop", "length", "no room"]
    input_tokens: int
    output_tokens: int = 0
    cached_tokens: int = 0


Reply = Downloaded | Ready | Failed | Piece | Call | Done


class Process:
    """A worker whose failures are ProviderErrors that name the model."""

    def __init__(self, worker: Worker[Reply], name: str) -> None:
        self._worker = worker
        self._name = name
        self._failed = False

    @classmethod
    async def start(
        cls, module: str, arguments: list[str], env: Mapping[str, str], name: str
    ) -> "Process":
        try:
            worker = await Worker[Reply].start(
                f"{__package__}.{module}", *arguments, replies=Reply, cwd=Path("/"), env=env
            )
        except OSError as error:
            raise ProviderError(f"{name} cannot start: {error.strerror}.") from error
        return cls(worker, name)

    @property
    def alive(self) -> bool:
        return not self._failed and self._worker.alive

    def send(self, message: Generate | Stop) -> None:
        if self.alive:
            self._worker.send(message)

    async def receive(self) -> Reply:
        """Raises ProviderError once the process has failed or died."""
        try:
            reply = await self._worker.receive()
        except WorkerError as error:
            reply = Failed(_cause_of_death(error.status or 0, error.output))
        if isinstance(reply, Failed):
            self._failed = True
            raise ProviderError(f"{self._name} {reply.reason}")
        return reply

    async def close(self) -> None:
        await self._worker.close()


def is_about_memory(text: str) -> bool:
    signs = ("memoryerror", "out of memory", "insufficient memory", "to allocate", "bad_alloc")
    return any(sign in text.lower() for sign in signs)


def _cause_of_death(status: int, output: str) -> str:
    if status == -signal.SIGKILL or is_about_memory(output):
        return f"was stopped, most likely for want of memory. {OUT_OF_MEMORY}"
    how = signal.strsignal(-status) if status < 0 else f"status {status}"
    return f"crashed ({how}). Try again, or choose another model."
