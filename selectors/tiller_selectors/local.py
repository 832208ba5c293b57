"""Any local backend as a Selector. The model runs in a worker, where a hang can be ended."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, Literal, TypeVar

from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller.model.selector import (
    ABSTAIN,
    Answer,
    Malformed,
    NotReady,
    Query,
    ReaderName,
    SelectorError,
    SelectorStatus,
)
from tiller.system.worker import Worker, WorkerError
from tiller_selectors.backend import Backend
from tiller_selectors.readers.catalog import READERS
from tiller_selectors.worker import Downloading, Failed, Loading, Ready, Reply, Scored

LOAD_SECONDS = 60
# An answer that the host has given up on may still finish, since that fills the model's caches.
GRACE_SECONDS = 5
RETRY_SECONDS = 60  # before a decision, rather than the user, retries a failed start
ENDED = "The local selector's process ended unexpectedly."
T = TypeVar("T")


class LocalSelector:
    def __init__(
        self, backend: Backend, on_status: Callable[[SelectorStatus], None] | None = None
    ) -> None:
        self.backend = backend.id
        self.max_candidates = backend.max_candidates
        self.model = backend.weights.label if backend.weights else backend.name
        self._spec = backend
        self._on_status = on_status
        self._status: SelectorStatus | None = None  # None until it is first started
        self._changed = asyncio.Event()
        self._failure = ""
        self._failed_at = 0.0
        self._closed = False
        self._worker: Worker[Reply] | None = None
        self._starting: asyncio.Task[None] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._readers: dict[ReaderName, LocalSelector] = {}

    def status(self) -> SelectorStatus:
        """Before the first start, `ready` means that the weights are on the disk, and sound."""
        if self._status:
            return self._status
        if problem := self._spec.problem:
            return SelectorStatus("failed", problem)
        if (weights := self._spec.weights) and not weights.present:
            return SelectorStatus("missing", "Run `tiller selector install`.", 0, weights.size)
        if weights and weights.damaged:
            return SelectorStatus("failed", "Its model is damaged. Run `tiller selector install`.")
        return SelectorStatus("ready")

    @property
    def readiness(self) -> Literal["absent", "on_disk", "loaded"]:
        if self._status is None:
            weights = self._spec.weights
            return (
                "absent" if self._spec.problem or (weights and not weights.present) else "on_disk"
            )
        if self._status.state == "loading":
            return "on_disk"
        return "loaded" if self._status.state == "ready" else "absent"

    def reader(self, name: ReaderName) -> "LocalSelector":
        """Each has a worker of its own, so a long reading holds up no other decision."""
        if self._closed:
            raise NotReady(self._failure)
        if name not in self._readers:
            self._readers[name] = LocalSelector(READERS[name], self._report_download)
        return self._readers[name]

    async def prepare(self) -> None:
        self._ensure_starting()
        await self._wait_for_worker(through_download=True)

    async def choose(self, query: Query) -> Answer:
        return self._answer(await self._reply_to(query))

    async def read_ahead(self, queries: list[Query]) -> None:
        await self._reply_to(queries)

    async def close(self) -> None:
        """Close for good. A pending answer fails, but its caller is not cancelled."""
        self._closed, self._failure = True, "The local selector was closed."
        if self._starting:
            self._starting.cancel()
        await self._stop_worker()
        await asyncio.gather(*(reader.close() for reader in self._readers.values()))
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _reply_to(self, query: Query | list[Query]) -> Reply:
        failed = self._status and self._status.state == "failed"
        if failed and time.monotonic() - self._failed_at < RETRY_SECONDS:
            raise NotReady(self._failure)
        async with self._one_at_a_time:
            self._ensure_starting()
            worker = await self._wait_for_worker(through_download=False)
            exchange = self._spawn(self._exchange(worker, query))
            try:
                return await asyncio.shield(exchange)
            except asyncio.CancelledError:
                if not self._closed:
                    self._starting = self._spawn(self._recover(worker, exchange))
                raise

    def _ensure_starting(self) -> None:
        """Start a worker, unless there is one or one is on its way."""
        if self._closed or self._is_starting() or (self._worker and self._worker.alive):
            return
        weights = self._spec.weights
        if weights and not weights.present and not self._spec.problem:
            self._report(SelectorStatus("downloading", "", 0, weights.size))
        else:
            self._report(SelectorStatus("loading"))
        self._starting = self._spawn(self._start())

    def _is_starting(self) -> bool:
        return self._starting is not None and not self._starting.done()

    async def _wait_for_worker(self, *, through_download: bool) -> Worker[Reply]:
        while self._is_starting():
            if self.status().state == "downloading" and not through_download:
                raise NotReady("The local selector's model is still downloading.")
            self._changed.clear()
            await self._changed.wait()
        if self._closed or self._worker is None:
            raise NotReady(self._failure)
        return self._worker

    async def _start(self) -> None:
        await self._stop_worker()
        try:
            if problem := self._spec.problem:
                raise SelectorError(f"The {self.backend} selector cannot run. {problem}")
            self._worker = await _start_worker(self.backend)
            outcome = await self._follow_start(self._worker)
        except SelectorError as error:
            outcome = Failed(str(error))
        except WorkerError:
            outcome = Failed(ENDED)
        except TimeoutError:
            outcome = Failed(f"The local selector did not load in {LOAD_SECONDS} s.")
        except (OSError, TillerError) as error:
            outcome = Failed("The local selector's process could not start.", str(error))
        if isinstance(outcome, Ready):
            self._report(SelectorStatus("ready", outcome.advice))
        else:
            await self._stop_worker()
            self._failure, self._failed_at = outcome.reason, time.monotonic()
            self._report(SelectorStatus("failed", f"{outcome.reason} {outcome.detail}".strip()))

    async def _stop_worker(self) -> None:
        if self._worker:
            await self._worker.close()
        self._worker = None

    async def _follow_start(self, worker: Worker[Reply]) -> Ready | Failed:
        while True:
            # A download has the network's own timeouts.
            seconds = None if self.status().state == "downloading" else LOAD_SECONDS
            async with asyncio.timeout(seconds):
                reply = await worker.receive()
            match reply:
                case Downloading(done, total):
                    self._report(SelectorStatus("downloading", "", done, total))
                case Loading():
                    self._report(SelectorStatus("loading"))
                case Ready() | Failed():
                    return reply

    async def _exchange(self, worker: Worker[Reply], query: Query | list[Query]) -> Reply:
        worker.send(query)
        try:
            return await worker.receive()
        except WorkerError:
            await worker.close()
            return Failed(ENDED)

    async def _recover(self, worker: Worker[Reply], exchange: asyncio.Task[Reply]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(GRACE_SECONDS):
                await exchange
            if worker.alive:
                return
        self._report(SelectorStatus("loading"))
        await self._start()

    def _answer(self, reply: Reply) -> Answer:
        if isinstance(reply, Failed):
            raise (Malformed if reply.malformed else SelectorError)(reply.reason)
        assert isinstance(reply, Scored)
        shares = reply.probabilities
        choice = max(shares, key=shares.__getitem__, default=ABSTAIN)
        picked = None if choice == ABSTAIN else choice
        return Answer(picked, shares, self.model, cost=0, readings=reply.readings)

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: self._changed.set())
        return task

    def _report_download(self, status: SelectorStatus) -> None:
        """A reader's download is shown as the selector's own is."""
        if self._on_status:
            self._on_status(status if status.state == "downloading" else self.status())

    def _report(self, status: SelectorStatus) -> None:
        if status != self._status:
            self._status = status
            self._changed.set()
            if self._on_status:
                self._on_status(status)


async def _start_worker(backend: str) -> Worker[Reply]:
    home = data_folder()
    env = os.environ | {"TILLER_HOME": str(home)}
    return await Worker.start("tiller_selectors.worker", backend, replies=Reply, cwd=home, env=env)
