"""Tells a front end what has changed, whether this process or another changed it."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec import Struct

from tiller.model.events import Event
from tiller.model.quota import Quota
from tiller.model.task import ACTIVE, Message, Task

if TYPE_CHECKING:
    from tiller.host.ownership import Ownership
    from tiller.host.turns import TurnService
    from tiller.record.policy.history import PolicyInForce
    from tiller.settings.file import SettingsFile
    from tiller.settings.schema import Settings
    from tiller.store.stores import Stores


class TasksChanged(Struct):
    """The first one holds every task."""

    changed: list[Task]
    removed: list[str]
    running_here: set[str]  # all that this process runs
    limited: set[str]  # all that failed only because they met a usage limit


class TaskCreated(Struct):
    """By a message that this process sent."""

    task: Task


class QueueChanged(Struct):
    task: str
    queue: dict[str, Message]


class TurnEvents(Struct):
    """A batch from a turn that this process runs."""

    task: str
    position: int  # of the last event
    events: list[Event]


class EventsStored(Struct):
    """A task has events that no `TurnEvents` carried, such as those of another process."""

    task: str
    position: int


class GrantsChanged(Struct):
    pass


class MemosChanged(Struct):
    """What Tiller has learned or been told: models, sign-ins, usage limits, trust and checks."""


class QuotasChanged(Struct):
    """Those of all agents. It is also sent at the first poll, and when a window resets."""

    quotas: list[Quota]


class RecordChanged(Struct):
    pass


class PolicyChanged(Struct):
    """Its history, a proposal or a kept scenario."""


class SettingsChanged(Struct):
    settings: Settings


class Failure(Struct):
    """Work that no call waits for has failed."""

    message: str


Update = (
    TasksChanged
    | TaskCreated
    | QueueChanged
    | TurnEvents
    | EventsStored
    | GrantsChanged
    | MemosChanged
    | QuotasChanged
    | RecordChanged
    | PolicyChanged
    | SettingsChanged
    | Failure
)


class UpdateService:
    """A turn's events are published at once. Everything else is found by `poll`."""

    def __init__(
        self,
        stores: Stores,
        ownership: Ownership,
        settings: SettingsFile,
        policy: PolicyInForce,
        turns: TurnService,
    ) -> None:
        self._stores, self._ownership, self._turns = stores, ownership, turns
        self._settings, self._policy = settings, policy
        self._listeners: list[Callable[[Update], None]] = []
        self._tasks_version: object = None
        self._record_version: object = None
        self._policy_version: object = None
        self._last_settings: Settings | None = None
        self._quotas: list[Quota] = []
        self._revision, self._position = stores.tasks.revision()
        self._published: dict[str, int] = {}  # each task's last position since the last poll
        self._active: dict[str, Task] = {}
        self._running_here: set[str] | None = None  # None until the first poll
        turns.subscribe(self._publish_events)
        turns.subscribe_to_new_tasks(lambda task: self.publish(TaskCreated(task)))

    def subscribe(self, listener: Callable[[Update], None]) -> None:
        self._listeners.append(listener)

    def publish(self, update: Update) -> None:
        for listener in self._listeners:
            listener(update)

    def poll(self) -> None:
        """Cheap enough to call several times a second. Raises while something is broken."""
        is_running = self._turns.is_running
        here = (is_running(id) or is_running(t.parent or "") for id, t in self._active.items())
        hindrance = None if all(here) else self._ownership.recover()
        self._poll_tasks()
        self._poll_record()
        self._publish_quotas([quota.as_of(datetime.now(UTC)) for quota in self._quotas])
        if (settings := self._settings.current) != self._last_settings:
            self._last_settings = settings
            self._policy.current()  # an edit of the file enters the policy's history
            self.publish(SettingsChanged(settings))
        if hindrance:
            raise hindrance

    def _publish_events(self, task: str, position: int, events: list[Event]) -> None:
        self._published[task] = position
        self.publish(TurnEvents(task, position, events))

    def _poll_tasks(self) -> None:
        tasks = self._stores.tasks
        version = tasks.database.version(), self._turns.running  # a full disk ends a turn unwritten
        if version == self._tasks_version:
            return
        revision, position = tasks.revision()  # first, so that no write falls between two polls
        changed = tasks.changed_since(self._revision)
        self._publish_tasks(changed.get("tasks", []))
        for id in changed.get("unsent", []):
            self.publish(QueueChanged(id, self._stores.unsent.queue(id)))
        for id, last in tasks.grown_since(self._position).items():
            if last != self._published.get(id):
                self.publish(EventsStored(id, last))
        if "grants" in changed:
            self.publish(GrantsChanged())
        if "memos" in changed:
            self.publish(MemosChanged())
        if "memos" in changed or self._tasks_version is None:
            from tiller.store.quotas import Quotas  # the first screen does without the store

            self._publish_quotas(Quotas(self._stores.memos).all())
        if "scenarios" in changed:
            self.publish(PolicyChanged())
        self._tasks_version, self._revision, self._position = version, revision, position
        self._published.clear()

    def _publish_quotas(self, quotas: list[Quota]) -> None:
        if quotas != self._quotas:
            self._quotas = quotas
            self.publish(QuotasChanged(quotas))

    def _publish_tasks(self, ids: list[str]) -> None:
        tasks = self._stores.tasks
        changed = tasks.all() if self._running_here is None else tasks.among(ids)
        for id in ids:
            self._active.pop(id, None)
        self._active |= {task.id: task for task in changed if task.status in ACTIVE}
        running_here = set(filter(self._turns.is_running, self._active))
        if ids or running_here != self._running_here:
            removed = list(set(ids) - {task.id for task in changed})
            self.publish(TasksChanged(changed, removed, running_here, tasks.at_a_usage_limit()))
            self._running_here = running_here

    def _poll_record(self) -> None:
        receipts = self._stores.receipts
        if (version := receipts.database.version()) == self._record_version:
            return
        policy_version = receipts.policy_revision()
        self.publish(RecordChanged())
        if policy_version != self._policy_version:
            self.publish(PolicyChanged())
        self._record_version, self._policy_version = version, policy_version
