"""The tasks as the core last saw them, for widgets to read."""

from operator import attrgetter

from PySide6.QtCore import QObject, Signal

from tiller.host.updates import TasksChanged
from tiller.model.task import ACTIVE, Task
from tiller_app.window.bridge import Bridge


class TaskIndex(QObject):
    changed = Signal()

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.tasks: dict[str, Task] = {}  # the most recently touched first
        self.running_here: set[str] = set()
        self.limited: set[str] = set()
        self.is_loaded = False
        bridge.tasks_changed.connect(self._apply)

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
        self.is_loaded = True
        self.changed.emit()
