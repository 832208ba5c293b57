"""Follows an agent that retries a failed request to its model, and says nothing of it over ACP."""

import asyncio
import glob
import json
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress

from tiller.turn.provider import ProviderError, UsageLimit
from tiller_providers.acp.definition import Definition, expand
from tiller_providers.acp.failures import explain
from tiller_providers.rpc.connection import RpcError
from tiller_providers.rpc.fields import at, text_at

#: Agents: An agent's silent retries at a limit or an overload, in seconds. The turn ends there.
RETRY_SECONDS = 60
LOOK_SECONDS = 1.0


class Retries:
    def __init__(self, agent: Definition, env: Mapping[str, str], silence: float) -> None:
        self.failure: ProviderError | None = None  # the latest, if the agent has done nothing since
        self._agent, self._env, self._silence = agent, env, silence
        self._began = 0.0
        self._is_lasting = False
        self._untold = ""
        self._sizes: dict[str, int] = {}  # how much of each log has been read

    def note(self, message: str, status: int | None = None, wait: float = 0) -> None:
        """A request has failed. `wait` is the seconds until the next, where the agent says so."""
        if not self.failure:
            self._began, self._untold = time.monotonic(), message
        self.failure = explain(self._agent, RpcError(status, message))
        patience = RETRY_SECONDS if isinstance(self.failure, UsageLimit) else self._silence
        # Judged only at a failure, since a request that has got through may be slow to answer.
        self._is_lasting = time.monotonic() + wait - self._began >= min(patience, self._silence)

    def note_progress(self) -> None:
        self.failure, self._is_lasting, self._untold = None, False, ""

    @asynccontextmanager
    async def watching(
        self, session: str, tell: Callable[[str], object], is_busy: Callable[[], bool]
    ) -> AsyncIterator[None]:
        """Raises TimeoutError once the failures have lasted. `tell` gets the first of them."""

        async def follow() -> None:
            while not self._is_lasting or is_busy():
                await asyncio.sleep(LOOK_SECONDS)
                self._read_log(session)
                if self._untold:
                    tell(self._untold)
                    self._untold = ""
            patience.reschedule(0)

        self.note_progress()
        self._sizes = dict(self._logs(session))
        async with asyncio.timeout(None) as patience:
            following = asyncio.create_task(follow())
            try:
                yield
            finally:
                following.cancel()

    def _logs(self, session: str) -> Iterator[tuple[str, int]]:
        if log := self._agent.error_log:
            env = {name: glob.escape(value) for name, value in self._env.items()}
            for pattern in expand(log.files, env)[:1]:
                for file in glob.iglob(str(pattern).replace("{session}", glob.escape(session))):
                    with suppress(OSError):
                        yield file, os.stat(file).st_size

    def _read_log(self, session: str) -> None:
        for file, _ in self._logs(session):
            with suppress(OSError), open(file, "rb") as opened:
                opened.seek(self._sizes.get(file, 0))
                while (line := opened.readline()).endswith(b"\n"):
                    self._sizes[file] = opened.tell()
                    with suppress(ValueError, RecursionError):
                        self._read_entry(json.loads(line))

    def _read_entry(self, entry: object) -> None:
        log = self._agent.error_log
        if log and (message := text_at(entry, log.message_at)):
            self.note(message, at(entry, log.status_at, int))
