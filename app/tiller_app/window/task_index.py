"""The tasks as the host last reported them, and those that want the user's attention."""

from collections.abc import Callable
from operator import attrgetter

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtGui import QGuiApplication

from tiller.host.updates import TasksChanged
from tiller.model.events import Event, Request, Result, Undone
from tiller.model.landing import Landing
from tiller.model.task import ACTIVE, Glance, Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.memory import Memory

LANDINGS_MS = 60_000  # between two looks at the open pull requests
GLANCED = 100  # of the latest tasks. An older one shows its agent and its age


class TaskIndex(QObject):
    changed = Signal()
    landings_changed = Signal()
    glances_changed = Signal()

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.tasks: dict[str, Task] = {}  # the most recently touched first
        self.running_here: set[str] = set()
        self.limited: set[str] = set()
        self.is_loaded = False
        self.landings: dict[str, Landing] = {}
        self.glances: dict[str, Glance] = {}
        self._stale: set[str] | None = None  # None while no glances are being read
        self._bridge = bridge
        bridge.events.connect(self._heard)
        bridge.tasks_changed.connect(self._apply)
        bridge.memos_changed.connect(self._read_landings)
        self._clock = QTimer(self, interval=LANDINGS_MS)
        self._clock.timeout.connect(lambda: bridge.call(bridge.host.landing.refresh_all))

    def is_running_elsewhere(self, id: str) -> bool:
        task = self.tasks.get(id)
        return bool(task and task.status in ACTIVE and id not in self.running_here)

    def _apply(self, update: TasksChanged) -> None:
        tasks = self.tasks | {task.id: task for task in update.changed}
        for id in update.removed:
            tasks.pop(id, None)
        newest_first = sorted(tasks.values(), key=attrgetter("updated"), reverse=True)
        self.tasks = {task.id: task for task in newest_first}
        self.running_here, self.limited = update.running_here, update.limited
        if self.landings or not self.is_loaded:
            self._read_landings()
        self.is_loaded = True
        self.changed.emit()
        self._read_glances([task.id for task in update.changed[:GLANCED] if not task.parent])

    def _heard(self, id: str, position: int, events: list[Event]) -> None:
        if any(isinstance(event, Request | Undone) for event in events):
            self._read_glances([id])

    def _read_glances(self, ids: list[str]) -> None:
        """One read at a time, so that no older answer comes last."""
        is_reading = self._stale is not None
        self._stale = (self._stale or set()) | set(ids)
        if not is_reading:
            self._keep_glances({})

    def _keep_glances(self, glances: dict[str, Glance]) -> None:
        if any(self.glances.get(id) != glance for id, glance in glances.items()):
            self.glances |= glances
            self.glances_changed.emit()
        ids, self._stale = list(self._stale or ()), set() if self._stale else None
        if ids:
            self._bridge.call(self._bridge.host.tasks.glances, ids).then(
                self._keep_glances, lambda _: self._keep_glances({}), owner=self
            )

    def _read_landings(self) -> None:
        self._bridge.call(self._bridge.host.tasks.landings).then(self._keep, lambda _: None)

    def _keep(self, landings: dict[str, Landing]) -> None:
        if not any(landing.commit and not landing.is_merged for landing in landings.values()):
            self._clock.stop()
        elif not self._clock.isActive():
            self._clock.start()
            self._bridge.call(self._bridge.host.landing.refresh_all)
        if landings != self.landings:
            self.landings = landings
            self.landings_changed.emit()


_NEEDS_YOU = "A task needs you"
_ENDINGS = {
    "done": "A task is done",
    "failed": "A task failed",
    "limited": "A task met a usage limit",
}


class Attention(QObject):
    changed = Signal()
    announced = Signal(str, str, str)  # what happened, the task's title and its id

    def __init__(
        self, bridge: Bridge, index: TaskIndex, memory: Memory, in_view: Callable[[], str]
    ) -> None:
        """`in_view` gives the id of the task that the user is looking at, if any."""
        super().__init__(index)
        self.unread = set(memory.text("unread").split())
        self.badge = 0
        self._bridge, self._index, self._memory, self._in_view = bridge, index, memory, in_view
        self._asking: set[str] = set()  # announced once, however many requests it has open
        bridge.events.connect(self._heard)
        index.changed.connect(self._follow_index)

    def look(self) -> None:
        if self._in_view() in self.unread:
            self._keep(self.unread - {self._in_view()})

    def _heard(self, id: str, position: int, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Request):
                if event.state != "pending":
                    self._asking.discard(id)
                elif id not in self._asking:
                    self._asking.add(id)
                    self._announce(id, _NEEDS_YOU)
            elif isinstance(event, Result) and event.status != "cancelled":  # the user's own doing
                ending = "limited" if event.limited else event.status
                self._announce(id, _ENDINGS.get(ending, _NEEDS_YOU))

    def _announce(self, id: str, what: str) -> None:
        def tell(task: Task) -> None:
            if not task.parent and id != self._in_view():  # a lane speaks through its team's task
                self._keep(self.unread | {id})
                self.announced.emit(what, task.title, id)

        if id != self._in_view():
            self._bridge.call(self._bridge.host.tasks.get, id).then(
                tell, lambda deleted: None, owner=self
            )

    def _follow_index(self) -> None:
        tasks = self._index.tasks
        self._keep({id for id in self.unread if id in tasks and not tasks[id].archived})

    def _keep(self, unread: set[str]) -> None:
        tasks = self._index.tasks
        running = (tasks[id] for id in self._index.running_here)
        waiting = {task.parent or task.id for task in running if task.status == "waiting"}
        if (badge := len(unread | waiting)) != self.badge:
            self.badge = badge
            app = QGuiApplication.instance()
            if isinstance(app, QGuiApplication) and app.platformName() == "cocoa":  # has a Dock
                app.setBadgeNumber(badge)
        if unread != self.unread:
            self.unread = unread
            self._memory.keep(unread=" ".join(sorted(unread)))
            self.changed.emit()
