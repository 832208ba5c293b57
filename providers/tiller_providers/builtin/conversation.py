"""What lasts from one turn to the next: the model, the history and the workbench."""

import asyncio

from tiller import __version__
from tiller.model.enums import Media
from tiller.model.events import Steer
from tiller.turn.provider import SessionSpec, TurnHost
from tiller_providers.builtin.history import History
from tiller_providers.builtin.instructions import system_prompt
from tiller_providers.builtin.loop import Loop
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.models.connection import Connection, connect
from tiller_providers.builtin.tools.background import Jobs
from tiller_providers.builtin.tools.tool import Workbench
from tiller_providers.loop_watch import LoopWatch


class Conversation:
    def __init__(self, spec: SessionSpec) -> None:
        self._spec = spec
        self._name = spec.route.model or ""
        self._entry = spec.settings.models[self._name]
        self._history = History(spec.log)
        self._bench = Workbench(spec.workspace, spec.read_only, self._history.memory, spec.log.task)
        self._connection: Connection | None = None
        self._steers: list[Steer] | None = None  # those that wait, while a turn runs
        self.worker = f"builtin {__version__} ({self._name})"

    @property
    def alive(self) -> bool:
        return self._connection is not None and self._connection.alive

    @property
    def takes(self) -> list[Media]:
        """The media to try. No server says beforehand what its model accepts."""
        return ["image", "pdf"] if self._connection and self._connection.endpoint else []

    async def open(self, host: TurnHost) -> bool:
        """Connects to the model. Returns whether an earlier conversation was resumed."""
        self._connection = await connect(self._spec.route, self._entry, host)
        if self._spec.resume:
            self._history.load()
        else:
            self._history.start_afresh()
        return bool(self._history.messages)

    @property
    def jobs(self) -> Jobs:
        return self._bench.held(Jobs)

    def steer(self, message: Steer) -> bool:
        if self._steers is not None:
            self._steers.append(message)
        return self._steers is not None

    async def run(self, prompt: str, host: TurnHost) -> None:
        self._steers = []
        try:
            await self._run(prompt, host, self._steers)
        finally:
            self._steers = None

    async def _run(self, prompt: str, host: TurnHost, steers: list[Steer]) -> None:
        if (entry := host.settings.models.get(self._name, self._entry)) != self._entry:
            await self._disconnect()
            self._entry = entry
            self._connection = await connect(self._spec.route, entry, host)
        assert self._connection
        await self._connection.learn_context(host)
        instructions = await asyncio.to_thread(
            system_prompt,
            self._spec.workspace,
            self._spec.read_only,
            self._connection.text_limit,
            host.settings,
        )
        self._bench.begin_turn(host, self._connection.text_limit)
        self._bench.takes_images = "image" in self.takes
        await self._bench.hub.begin_turn(host)
        if from_servers := self._bench.hub.instructions:
            instructions += f"\n\n{from_servers}"
        self._history.from_user(host.request)
        prompt = masked(prompt, keep=self._history.pasted)  # it may hold a diff or a check's output
        can_ask = self._spec.attended
        watch = LoopWatch(prompt, host, is_builtin=True, can_ask=can_ask, can_advise=True)
        loop = Loop(
            prompt, instructions, self._connection, self._history, self._bench, watch, self.worker
        )
        await loop.run(steers)

    async def close(self) -> None:
        await self._disconnect()
        await self._bench.close()

    async def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            await connection.close()
