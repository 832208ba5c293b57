"""The selector for each mode, made when it is first needed and kept while its settings hold."""

import asyncio
from collections.abc import Callable

from msgspec import Struct

from tiller.model.enums import Mode
from tiller.model.selector import NotReady, Selector, SelectorStatus
from tiller.settings.schema import HostedSettings, Settings
from tiller_selectors.backend import all_backends, find_backend
from tiller_selectors.local import LocalSelector


class BackendInfo(Struct):
    id: str
    name: str
    download_bytes: int
    problem: str | None  # why it cannot run, and the cure


def backends() -> list[BackendInfo]:
    """The local backends, the default first."""
    return [
        BackendInfo(b.id, b.name, b.weights.size if b.weights else 0, b.problem)
        for b in all_backends()
    ]


class Selectors:
    backends = staticmethod(backends)

    def __init__(self, on_status: Callable[[SelectorStatus], None] | None = None) -> None:
        self._on_status = on_status
        self._local: tuple[str, LocalSelector] | None = None
        self._hosted: tuple[HostedSettings, Selector] | None = None
        self._closing: set[asyncio.Task[None]] = set()

    def local(self, settings: Settings) -> LocalSelector:
        """Never raises: a backend that does not exist is one whose status is `failed`."""
        wanted = settings.selector.backend
        if not self._local or self._local[0] != wanted:
            self._retire(self._local)
            self._local = wanted, LocalSelector(find_backend(wanted), self._on_status)
        return self._local[1]

    def get(self, mode: Mode, settings: Settings) -> Selector:
        """Raises SelectorError where that mode is not set up."""
        if mode != "hosted":  # it keeps a connection warm, which has no place in another mode
            self._retire(self._hosted)
            self._hosted = None
        if mode == "normal":
            raise NotReady("Normal mode asks no selector.")
        if mode == "local":
            return self.local(settings)
        wanted = settings.selector.hosted
        if not self._hosted or self._hosted[0] != wanted:
            from tiller_selectors.hosted.selector import HostedSelector

            selector = HostedSelector(wanted)
            self._retire(self._hosted)
            self._hosted = wanted, selector
        return self._hosted[1]

    async def close(self) -> None:
        self._retire(self._local)
        self._retire(self._hosted)
        self._local = self._hosted = None
        await asyncio.gather(*self._closing)

    def _retire(self, kept: tuple[object, Selector] | None) -> None:
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            return  # with no loop it was never started
        if kept:
            task = loop.create_task(kept[1].close())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
