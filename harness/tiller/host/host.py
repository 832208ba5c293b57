"""The front ends' only door: the window, the terminal and the ACP server all go through a Host."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from tiller.errors import StoreError
from tiller.host.ownership import Ownership
from tiller.model.events import Result
from tiller.model.task import Task
from tiller.store.database import KeyValues
from tiller.store.stores import Stores

if TYPE_CHECKING:
    from tiller.decide.service import SelectorSource
    from tiller.host.files import FileService
    from tiller.host.follow_ups import FollowUps
    from tiller.host.landing import LandingService
    from tiller.host.opinions import OpinionService
    from tiller.host.permissions import PermissionService
    from tiller.host.picks import PickService
    from tiller.host.policy import PolicyService
    from tiller.host.processes import ProcessService
    from tiller.host.projects import ProjectService
    from tiller.host.record import RecordService
    from tiller.host.review import ReviewService
    from tiller.host.routes import RouteService
    from tiller.host.sessions import SessionService
    from tiller.host.tasks import TaskService
    from tiller.host.terminals import TerminalService
    from tiller.host.turns import TurnService
    from tiller.host.updates import UpdateService
    from tiller.settings.file import SettingsFile
    from tiller.turn.lifecycle import Feature
    from tiller.turn.provider import RouteSource

__all__ = ["Host", "KeyValues", "Plugins"]


@dataclass(frozen=True)
class Plugins:
    """What the app supplies. Each is a function, so that it loads only when it is needed."""

    sources: Callable[[KeyValues], Sequence[RouteSource]]
    selectors: Callable[[], SelectorSource]
    features: Callable[[], Sequence[Feature]]


class Host:
    """Made and used on one thread. A service loads at its first use, so a listing starts fast."""

    def __init__(
        self, plugins: Plugins, *, attended: bool, wait_for_selector: bool, stays_open: bool = False
    ) -> None:
        """One that `stays_open` lets a turn end while its agent waits for background work."""
        self._stays_open = stays_open
        self.stores = Stores()  # for features; a front end uses the services
        self.memos = self.stores.memos
        self.ownership = Ownership(self.stores, self._amend_interrupted)
        self._plugins = plugins
        self._attended, self._wait_for_selector = attended, wait_for_selector
        self.recover()

    @cached_property
    def settings(self) -> SettingsFile:
        from tiller.settings.file import SettingsFile

        return SettingsFile()

    @cached_property
    def turns(self) -> TurnService:
        from tiller.host.turns import TurnService

        return TurnService(
            self.settings,
            self.stores,
            self.ownership.hold,
            self.routes.catalog,
            self.policy.in_force,
            self._plugins.selectors(),
            self._plugins.features(),
            self.processes,
            attended=self._attended,
            stays_open=self._stays_open,
            wait_for_selector=self._wait_for_selector,
        )

    @cached_property
    def tasks(self) -> TaskService:
        from tiller.host.tasks import TaskService

        return TaskService(self.stores, self.ownership, self._loaded_turns)

    @cached_property
    def processes(self) -> ProcessService:
        from tiller.host.processes import ProcessService

        return ProcessService(self.memos)

    @cached_property
    def terminals(self) -> TerminalService:
        from tiller.host.terminals import TerminalService

        return TerminalService(self.memos)

    @cached_property
    def projects(self) -> ProjectService:
        from tiller.host.projects import ProjectService

        return ProjectService(self.stores, self.ownership)

    @cached_property
    def review(self) -> ReviewService:
        from tiller.host.review import ReviewService

        return ReviewService(self.stores, self.ownership, lambda id: self.landing.base(id))

    @cached_property
    def files(self) -> FileService:
        from tiller.host.files import FileService

        return FileService()

    @cached_property
    def landing(self) -> LandingService:
        from tiller.host.landing import LandingService

        return LandingService(self.stores, self.ownership, lambda: self.turns)

    @cached_property
    def picks(self) -> PickService:
        from tiller.host.picks import PickService

        return PickService(self.turns.services)

    @cached_property
    def opinions(self) -> OpinionService:
        from tiller.host.opinions import OpinionService

        return OpinionService(self.turns)

    @cached_property
    def routes(self) -> RouteService:
        from tiller.host.routes import RouteService

        return RouteService(self.settings, self.stores, self._plugins.sources(self.memos))

    @cached_property
    def sessions(self) -> SessionService:
        from tiller.host.sessions import SessionService

        return SessionService(self.stores, self.ownership, self.settings, self.routes, self.turns)

    @cached_property
    def policy(self) -> PolicyService:
        from tiller.host.policy import PolicyService

        return PolicyService(self.settings, self.stores, self._plugins.selectors)

    @cached_property
    def record(self) -> RecordService:
        from tiller.host.record import RecordService

        return RecordService(self.stores, lambda: self.settings)

    @cached_property
    def permissions(self) -> PermissionService:
        from tiller.host.permissions import PermissionService

        return PermissionService(self.settings, self.stores)

    @cached_property
    def updates(self) -> UpdateService:
        from tiller.host.updates import UpdateService

        policy = self.policy.in_force
        return UpdateService(self.stores, self.ownership, self.settings, policy, self.turns)

    @cached_property
    def follow_ups(self) -> FollowUps:
        """Queued messages are sent only by a process that has loaded this."""
        from tiller.host.follow_ups import FollowUps

        return FollowUps(self.stores, self.turns, self.updates.publish)

    def recover(self) -> StoreError | None:
        """Close the turns of processes that have died. Returns what stood in the way."""
        return self.ownership.recover()

    async def close(self) -> None:
        """Stop every turn, and end every process that was started."""
        if "follow_ups" in vars(self):
            await self.follow_ups.close()
        if turns := self._loaded_turns():
            await turns.close()
        if "terminals" in vars(self):
            await self.terminals.close()
        self.stores.close()

    def _loaded_turns(self) -> TurnService | None:
        return vars(self).get("turns")

    def _amend_interrupted(self, task: Task, result: Result) -> None:
        for feature in self._plugins.features():
            feature.amend_interrupted(self.stores.tasks, task, result)
