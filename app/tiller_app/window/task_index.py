"""The tasks as the core last saw them, for widgets to read."""

from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from tiller.model.task import ACTIVE, Task
from tiller.store.tasks import at_a_usage_limit
from tiller_app.window.bridge import Bridge

if TYPE_CHECKING:
    from tiller_app.window.core import Core

_Reading = tuple[dict[str, Task], set[str], set[str]]


class TaskIndex(QObject):
    changed = Signal()

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.tasks: dict[str, Task] = {}  # the most recently touched first
        self.running_here: set[str] = set()
        self.limited: set[str] = set()
        self.is_loaded = False
        self._bridge = bridge
        bridge.stores_changed.connect(self.refresh)

    def refresh(self) -> None:
        self._bridge.run(_read, self._keep)

    def is_running_elsewhere(self, id: str) -> bool:
        task = self.tasks.get(id)
        return bool(task and task.status in ACTIVE and id not in self.running_here)

    def _keep(self, found: _Reading) -> None:
        if not self.is_loaded or found != (self.tasks, self.running_here, self.limited):
            self.tasks, self.running_here, self.limited = found
            self.is_loaded = True
            self.changed.emit()


def _read(core: "Core") -> _Reading:
    tasks = {task.id: task for task in core.host.stores.tasks.all()}
    active = (id for id, task in tasks.items() if task.status in ACTIVE)
    return (
        tasks,
        set(filter(core.host.turns.is_running, active)),
        at_a_usage_limit(core.host.stores.tasks),
    )
