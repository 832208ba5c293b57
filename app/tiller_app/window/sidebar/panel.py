"""The sidebar: tasks, search, the way to the other pages, and the selector's state."""

from collections.abc import Callable, Mapping
from functools import partial

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtWidgets import QFrame, QMenu

from tiller_app.window.attention import Attention
from tiller_app.window.bridge import Bridge
from tiller_app.window.commands import keys_of
from tiller_app.window.pages.live import mark_reviews
from tiller_app.window.sidebar.lines import Lines
from tiller_app.window.sidebar.search_box import SearchBox
from tiller_app.window.sidebar.selector_foot import SelectorFoot
from tiller_app.window.sidebar.task_list import TaskList
from tiller_app.window.task_index import TaskIndex
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Divider, add, column, row
from tiller_app.window.widgets.text import Label

WIDTH = 244


class Sidebar(QFrame):
    menu_asked = Signal(str, object)  # a task's id, and the QMenu to fill

    def __init__(
        self, bridge: Bridge, index: TaskIndex, attention: Attention, run: Callable[[str], None]
    ) -> None:
        """`run` takes a command's id."""
        super().__init__()
        self.setProperty("part", "sidebar")
        self.setFixedWidth(WIDTH)
        self._index, self._attention = index, attention
        self._lines = Lines({})
        self.buttons = {
            "new_task": Button("+ New task", partial(run, "new_task")),
            "open_folder": Button("Open folder…", partial(run, "open_folder"), "nav"),
            "authored_task": Button("Authored task…", partial(run, "authored_task"), "nav"),
            "decisions": Button("Decisions", partial(run, "decisions"), "nav"),
            "insights": Button("Insights", partial(run, "insights"), "nav"),
            "policy": Button("Policy", partial(run, "policy"), "nav"),
            "settings": Button("Settings", partial(run, "settings"), "nav"),
        }
        for id, button in self.buttons.items():
            button.setToolTip(keys_of(id))
            button.setCheckable(id not in ("new_task", "open_folder", "authored_task"))
        mark_reviews(self.buttons["policy"], bridge)
        self.search = SearchBox(bridge)
        self.search.changed.connect(self._fill)
        self.search.entered.connect(self._open_first_match)
        self.archive = Button("", self._fill, "nav")
        self.archive.setCheckable(True)
        self.archive.hide()
        self.tasks = TaskList()
        self.tasks.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.tasks.customContextMenuRequested.connect(self._offer_menu)
        self._nothing = Label(role="small", wrap=True)
        self._nothing.setContentsMargins(8, 8, 0, 0)
        self.foot = SelectorFoot(bridge)
        new_task, *places = self.buttons.values()
        top = row(Label("Tiller", "title"), STRETCH, new_task, margins=(6, 0, 0, 8))
        parts = column(top, self.search, 2, on=self, spacing=2, margins=(10, 12, 10, 10))
        add(parts, self._nothing, self.tasks, self.archive, *places, 4, Divider(), 4, self.foot)
        index.changed.connect(self._fill)
        attention.changed.connect(self._fill)
        self._clock = QTimer(self, interval=60_000)  # for "5 min ago"
        self._clock.timeout.connect(lambda: self.name_routes(self._lines.route_names))
        self._clock.start()

    def mark(self, page: str, task: str) -> None:
        for id, button in self.buttons.items():
            button.setChecked(id == page)
        self.tasks.mark_open(task)

    def name_routes(self, names: Mapping[str, str]) -> None:
        self._lines = Lines(names)
        self._fill()

    def neighbour(self, step: int) -> str | None:
        """The task that many places from the open one."""
        ids = [line.task for line in self.tasks.lines if line.task]
        if self.tasks.open_task in ids:
            return ids[(ids.index(self.tasks.open_task) + step) % len(ids)]
        return ids[0] if ids else None

    def _fill(self) -> None:
        tasks = [task for task in self._index.tasks.values() if not task.parent]
        found = self.search.snippets
        archived = sum(task.archived for task in tasks)
        self.archive.setText(f"Archived ({archived:,})")
        self.archive.setChecked(self.archive.isChecked() and bool(archived))
        self.archive.setVisible(bool(archived) and found is None)
        if found is None:
            shown = (task for task in tasks if task.archived == self.archive.isChecked())
            self._nothing.setText("Every task is archived." if archived else "No tasks yet.")
        else:
            shown = (task for task in tasks if task.id in found)
            self._nothing.setText(self.search.problem or "No task holds those words.")
        unread = self._attention.unread
        self.tasks.show_lines(self._lines.of(shown, found or {}, unread, self._index.limited))
        self._nothing.setVisible(self._index.is_loaded and not self.tasks.lines)

    def _open_first_match(self) -> None:
        if line := next((line for line in self.tasks.lines if line.task), None):
            self.tasks.chosen.emit(line)

    def _offer_menu(self, point: QPoint) -> None:
        index = self.tasks.indexAt(point)
        if index.isValid() and (task := self.tasks.lines[index.row()].task):
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            self.menu_asked.emit(task, menu)
            menu.popup(self.tasks.viewport().mapToGlobal(point))
