"""The long-lived parts that every turn uses."""

from dataclasses import dataclass, field
from typing import Protocol

from tiller.decide.routes.catalog import RouteCatalog
from tiller.decide.service import DecisionService
from tiller.model.enums import Access
from tiller.model.task import Hold, Task
from tiller.settings.file import SettingsFile
from tiller.settings.schema import McpSettings
from tiller.store.database import KeyValues
from tiller.store.projects import Grants
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller.turn.check_commands import ProjectChecks
from tiller.turn.early_start import EarlyStarts
from tiller.turn.journal import Listener
from tiller.turn.provider import RouteSource
from tiller.turn.sessions import Sessions


class ChildTurn(Protocol):
    """A child task's turn, as far as the host needs it."""

    @property
    def task(self) -> Task: ...

    @property
    def began_read_only(self) -> bool: ...

    def set_access(self, access: Access) -> None: ...

    def stop(self) -> None: ...


@dataclass(frozen=True)
class Services:
    settings: SettingsFile
    tasks: TaskStore
    receipts: ReceiptStore
    grants: Grants
    memos: KeyValues
    checks: ProjectChecks
    routes: RouteCatalog[RouteSource]
    decisions: DecisionService
    sessions: Sessions
    hold: Hold
    listener: Listener
    attended: bool  # whether a person is there to answer
    stays_open: bool = False  # after a turn, and so can show a later one that an agent begins
    early: EarlyStarts = field(default_factory=EarlyStarts)
    lent_servers: dict[str, dict[str, McpSettings]] = field(default_factory=dict)  # by task
    children: dict[str, ChildTurn] = field(default_factory=dict)  # that are running, by task
