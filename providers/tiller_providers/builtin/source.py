"""Each [models.X] entry as the route builtin/X, and the provider that runs it."""

import asyncio
import time
from concurrent.futures import Future
from importlib import import_module
from typing import TYPE_CHECKING

from tiller.base.ids import new_id
from tiller.model.enums import Access
from tiller.model.events import BackgroundProcess, Steer
from tiller.model.route import Choice, Offer, Route
from tiller.settings.schema import ModelSettings, Settings
from tiller.turn.provider import Provider, Session, SessionSpec, TurnHost
from tiller_providers.builtin.models.endpoint import DEVICE_APIS, Endpoint, efforts_of

if TYPE_CHECKING:
    from tiller_providers.builtin.conversation import Conversation

# A longer wait is a dialog, which macOS puts up for a key that is there.
KEYCHAIN_SECONDS = 3.0


class BuiltinSource:
    def __init__(self) -> None:
        self._keys: dict[tuple[str, str], Future[str | None]] = {}
        self._waits_until = 0.0

    async def prepare(self, settings: Settings) -> None:
        """Every turn on any route starts here, so an open dialog is waited for only once."""
        entries = [
            (name, entry)
            for name, entry in settings.models.items()
            if entry.enabled and entry.api not in DEVICE_APIS
        ]
        if all(key.done() for key in self._keys.values()):
            self._waits_until = time.monotonic() + KEYCHAIN_SECONDS
        keyed = [e for name, entry in entries if (e := Endpoint(name, entry)).needs_key]
        self._keys = {_id(endpoint): endpoint.key() for endpoint in keyed}
        awaited = [key for key in self._keys.values() if not key.done()]
        if awaited and (left := self._waits_until - time.monotonic()) > 0:
            await asyncio.wait([asyncio.wrap_future(key) for key in awaited], timeout=left)

    async def meet(self, route: Route, settings: Settings) -> None:
        """Its models are all in the settings."""

    def routes(self, settings: Settings) -> list[Route]:
        return [Route("builtin", name) for name in settings.models]

    def offer(self, route: Route, settings: Settings, access: Access) -> Offer | None:
        if route.provider != "builtin":
            return None
        wanted, effort = Route("builtin", route.model), route.reasoning and route.reasoning.lower()
        names = [name for name in settings.models if wanted.covers(Route("builtin", name))]
        if not names:
            return None
        name = route.model if route.model in names else names[0]
        entry = settings.models[name]
        efforts = efforts_of(entry)
        problem, cure = self._problem(name, entry) or (None, None)
        if not problem and effort and effort not in efforts:
            problem = "it does not offer that reasoning level"
            cure = f"Pick one of: {', '.join(efforts)}." if efforts else "Leave the level out."
        return Offer(
            route=Route("builtin", name, effort),
            label=" · ".join(filter(None, ["Built-in", name, effort])),
            tier=entry.tier,
            model=entry.model,
            resembles=[entry.api],
            configured=True,
            billing="device" if entry.api in DEVICE_APIS else Endpoint(name, entry).billing,
            problem=problem,
            cure=cure,
            reasoning_levels=[Choice(level, level.title()) for level in efforts],
        )

    def create(self, spec: SessionSpec) -> Provider:

        return BuiltinAgent(spec)

    async def write(self, route: Route, prompt: str, host: TurnHost) -> str:
        requests = await asyncio.to_thread(
            import_module, "tiller_providers.builtin.models.requests"
        )
        text: str = await requests.complete(route, prompt, host)
        return text

    def _problem(self, name: str, entry: ModelSettings) -> tuple[str, str] | None:
        if not entry.enabled:
            return "turned off", f"Set `enabled = true` in [models.{name}]."
        if entry.api in DEVICE_APIS:
            from tiller_providers.builtin.device import runtime

            return runtime.problem(entry)
        endpoint = Endpoint(name, entry)
        if not endpoint.needs_key:
            return endpoint.problem(None)
        key = self._keys.get(_id(endpoint)) or endpoint.key()  # it may be newer than `prepare`
        return (
            endpoint.problem(key.result())
            if key.done()
            else endpoint.problem(None, is_awaited=True)
        )


def _id(endpoint: Endpoint) -> tuple[str, str]:
    return endpoint.name, repr(endpoint.entry)


class BuiltinAgent:
    def __init__(self, spec: SessionSpec) -> None:
        self._spec = spec
        self._conversation: Conversation | None = None

    @property
    def alive(self) -> bool:
        return self._conversation is not None and self._conversation.alive

    async def open(self, host: TurnHost) -> Session:
        # The model layer takes a second to import, which would hold up every other task.
        await asyncio.to_thread(import_module, "tiller_providers.builtin.conversation")
        from tiller_providers.builtin.conversation import Conversation

        self._conversation = conversation = Conversation(self._spec)
        resumed = await conversation.open(host)
        id = self._spec.resume or new_id("s")
        return Session(id, conversation.worker, resumed, takes=conversation.takes)

    async def run(self, prompt: str, host: TurnHost) -> None:
        assert self._conversation
        await self._conversation.run(prompt, host)

    async def steer(self, message: Steer) -> bool:
        return self._conversation is not None and self._conversation.steer(message)

    def processes(self) -> list[BackgroundProcess]:
        return self._conversation.jobs.running() if self._conversation else []

    def process_output(self, id: str) -> str | None:
        return self._conversation.jobs.output(id) if self._conversation else None

    async def stop_process(self, id: str) -> None:
        if self._conversation:
            await self._conversation.jobs.stop(id)

    async def close(self) -> None:
        conversation, self._conversation = self._conversation, None
        if conversation:
            await conversation.close()
