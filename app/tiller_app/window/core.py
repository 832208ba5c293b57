"""The host's side of the bridge. All of this runs on the core's thread."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from tiller.errors import TillerError
from tiller.host.follow_ups import FollowUps
from tiller.model.events import Event, Permission, Prompt, Question, Result
from tiller.model.selector import SelectorError, SelectorStatus
from tiller.model.terms import Mode
from tiller.settings.schema import SelectorSettings, Settings
from tiller_app.window.agreement import is_agreed
from tiller_app.wiring import build_host
from tiller_selectors.hosted.endpoint import destination
from tiller_selectors.registry import Selectors

if TYPE_CHECKING:
    from tiller.turn.conversation.file_search import FileSearch

QUIET_SECONDS = 0.2


class SelectorState(Struct, frozen=True):
    """How the selector of the chosen mode stands."""

    mode: str
    status: SelectorStatus
    paused_seconds: int = 0  # while its breaker is open


class Core:
    def __init__(self, tell: Callable[..., None]) -> None:
        """`tell` takes the name of one of the bridge's signals, and its arguments."""
        self._tell = tell
        self.selectors = Selectors(lambda status: tell("selector_status", status))
        self.host = build_host(attended=True, selectors=self.selectors)
        self.host.turns.subscribe(self._heard)
        self.follow_ups = FollowUps(self.host, lambda error: tell("error", error))
        self._versions: object = None
        self._quiet_until = 0.0
        self._settings: Settings | None = None
        self._others_are_running = False
        self._preparing: asyncio.Task[None] | None = None
        self._status = SelectorStatus("loading")
        self._backend = ""
        self._state: SelectorState | None = None

    @cached_property
    def files(self) -> "FileSearch":
        from tiller.turn.conversation.file_search import FileSearch

        return FileSearch()

    def look_for_changes(self) -> None:
        """Cheap enough to do several times a second. Raises while something is broken."""
        host = self.host
        hindrance = host.recover() if self._others_are_running else None
        # On a full disk a turn ends with no write.
        versions = (
            host.stores.tasks.database.version(),
            host.stores.receipts.database.version(),
            host.turns.running,
        )
        if versions != self._versions and time.monotonic() >= self._quiet_until:
            self._versions = versions
            active = host.stores.tasks.all(only_active=True)
            here = (
                host.turns.is_running(task.id) or host.turns.is_running(task.parent or "")
                for task in active
            )
            self._others_are_running = not all(here)
            self._tell("stores_changed")
            # A streaming turn writes all the time, and each reading of the stores leads here again.
            is_streaming = any(host.turns.is_running(task.id) for task in active)
            self._quiet_until = time.monotonic() + QUIET_SECONDS * is_streaming
        settings, earlier = host.settings.current, self._settings
        if settings != earlier:
            self._settings = settings
            host.policy.in_force.current()  # an edit of the file enters the policy's history
            self._tell("settings_changed", settings)
            if earlier is None or _choice(earlier.selector) != _choice(settings.selector):
                self.prepare_selector()
                self._switch_running_tasks(settings.selector.mode)
        self._tell_selector_state()
        if hindrance:
            raise hindrance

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
        await self.follow_ups.close()
        with suppress(TillerError):
            await self.host.close()

    def _heard(self, task: str, position: int, events: list[Event]) -> None:
        self._tell("events", task, position, events)
        if any(isinstance(event, Prompt | Permission | Question | Result) for event in events):
            self._tell("stores_changed")  # the task's state has changed, which must show at once
            self._quiet_until = 0.0

    def _switch_running_tasks(self, mode: Mode) -> None:
        """A task goes hosted only from its own composer, which asks for consent."""
        for task in self.host.stores.tasks.all(only_active=True):
            if mode != "hosted" and self.host.turns.is_running(task.id):
                self.host.turns.set_mode(task.id, mode)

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
        self._tell_selector_state()

    def _may_connect(self, settings: Settings) -> bool:
        """Even a request that only warms the connection waits for the user's yes."""
        return is_agreed(self.host.memos, destination(settings.selector.hosted))

    def _tell_selector_state(self) -> None:
        breaker = self.host.turns.decisions.client.breakers.get(self._backend)
        paused = round(breaker.seconds_open) if breaker else 0
        state = SelectorState(self.host.settings.last_good.selector.mode, self._status, paused)
        if state != self._state:
            self._state = state
            self._tell("selector_state", state)


def _choice(selector: SelectorSettings) -> object:
    return selector.mode, selector.backend, selector.hosted
