"""The host's side of the bridge. All of this runs on the core's thread."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tiller.errors import TillerError
from tiller.host.updates import SettingsChanged, Update
from tiller.model.enums import Mode
from tiller.model.selector import SelectorError, SelectorStatus
from tiller.model.task import Task
from tiller.settings.schema import SelectorSettings, Settings
from tiller_app.setup.services import Setup
from tiller_app.window.calls import CoreUpdate, SelectorState
from tiller_app.wiring import build_host
from tiller_selectors.registry import Selectors

if TYPE_CHECKING:
    from tiller.contracts.messages import Outline


class Core:
    def __init__(self, publish: Callable[[CoreUpdate], None]) -> None:
        self._publish = publish
        self.selectors = Selectors(publish)
        self.host = build_host(attended=True, selectors=self.selectors)
        self.setup = Setup(self.host, self.selectors, self.prepare_selector)
        self.host.updates.subscribe(publish)
        self.host.updates.subscribe(self._heard)
        self._selector: SelectorSettings | None = None
        self._preparing: asyncio.Task[None] | None = None
        self._status = SelectorStatus("loading")
        self._backend = ""
        self._state: SelectorState | None = None

    async def outline_of(self, file: Path) -> "Outline":
        from tiller.contracts.process import outline_of

        return await outline_of(file)

    async def create_run(
        self, file: Path, workspace: Path, goal: str, inputs: str
    ) -> tuple[Task, str]:
        """Checks the inputs first, so that a mistake can be mended in the form."""
        from tiller.contracts.process import outline_of
        from tiller.contracts.runs import create_run

        await outline_of(file, inputs)
        return await create_run(self.host, file, workspace, goal, inputs), goal

    async def find_editor(self, file: Path, line: int) -> list[str]:
        from tiller_app.window.review.editor import find_editor

        return await find_editor(file, line)

    def look_for_changes(self) -> None:
        """Raises while something is broken."""
        self.host.updates.poll()
        self._publish_selector_state()

    def prepare_selector(self) -> None:
        """Download, load or connect in the background, so that no task waits for it."""
        if self._preparing:
            self._preparing.cancel()
        self._status, self._backend = SelectorStatus("loading"), ""
        self._preparing = asyncio.create_task(self._prepare(self.host.settings.last_good))

    async def close(self) -> None:
        if self._preparing:
            self._preparing.cancel()
            await asyncio.wait([self._preparing])
        with suppress(TillerError):
            await self.host.close()

    def _heard(self, update: Update) -> None:
        if isinstance(update, SettingsChanged):
            earlier, self._selector = self._selector, update.settings.selector
            if earlier is None or _choice(earlier) != _choice(self._selector):
                self.prepare_selector()
                self._switch_running_tasks(self._selector.mode)

    def _switch_running_tasks(self, mode: Mode) -> None:
        """A task goes hosted only from its own composer, which asks for consent."""
        if mode != "hosted":
            for id in self.host.turns.running:
                self.host.turns.set_mode(id, mode)

    async def _prepare(self, settings: Settings) -> None:
        try:
            if settings.selector.mode != "normal":
                selector = self.selectors.get(settings.selector.mode, settings)
                self._backend = selector.backend
                if settings.selector.mode == "local" or self._may_connect(settings):
                    await selector.prepare()
            self._status = SelectorStatus("ready")
        except (SelectorError, TillerError) as error:
            self._status = SelectorStatus("failed", str(error))
        self._publish_selector_state()

    def _may_connect(self, settings: Settings) -> bool:
        """Even a request that only warms the connection waits for the user's yes."""
        return self.setup.selector.has_consent(settings.selector.hosted)

    def _publish_selector_state(self) -> None:
        breaker = self.host.turns.decisions.client.breakers.get(self._backend)
        paused = round(breaker.seconds_open) if breaker else 0
        state = SelectorState(self.host.settings.last_good.selector.mode, self._status, paused)
        if state != self._state:
            self._state = state
            self._publish(state)


def _choice(selector: SelectorSettings) -> object:
    return selector.mode, selector.backend, selector.hosted
