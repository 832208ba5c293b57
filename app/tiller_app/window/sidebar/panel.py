"""The sidebar: tasks, search, the way to the other pages, and the selector's state."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit, QMenu, QProgressBar, QWidget

from tiller.base.formatting import clipped
from tiller.errors import TillerError
from tiller.model.task import Hit
from tiller_app.window.bridge import Bridge
from tiller_app.window.commands import keys_of
from tiller_app.window.icons import icon
from tiller_app.window.pages.live import mark_reviews
from tiller_app.window.sidebar.meters import Meters
from tiller_app.window.sidebar.own_sessions import OwnSessions
from tiller_app.window.sidebar.task_list import Lines, TaskList
from tiller_app.window.task_index import Attention, TaskIndex
from tiller_app.window.widgets.buttons import Button, IconButton
from tiller_app.window.widgets.layouts import STRETCH, Divider, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, Role, tooltip

WIDTH = 244
_STARTS = ("sidebar", "search", "open_folder", "new_task")
_ICONS = {
    "new_task": ("plus", "New task"),
    "open_folder": ("folder-open", "Open folder…"),
    "search": ("search", "Search tasks"),
    "sidebar": ("panel-left", "Show or hide the sidebar"),
    "insights": ("chart-no-axes-column", "Insights"),
    "policy": ("scale", "Policy"),
    "settings": ("settings-2", "Settings"),
}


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
        self.buttons: dict[str, Button] = {
            id: IconButton(picture, name, partial(run, id))
            for id, (picture, name) in _ICONS.items()
        }
        self.buttons["decisions"] = Button("Decisions", partial(run, "decisions"), "quiet")
        self.buttons["decisions"].setIcon(icon("compass"))
        for id, button in self.buttons.items():
            button.setToolTip(f"{button.accessibleName()}  {keys_of(id)}".strip())
            button.setCheckable(id not in _STARTS)
        reviews = Button("", partial(run, "policy"), "link")
        mark_reviews(self.buttons["policy"], reviews, bridge)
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
        self.meters = Meters(bridge)
        self.sessions = OwnSessions(bridge, self)
        self.sessions.changed.connect(self._fill)
        starts = (self.buttons[id] for id in _STARTS)
        top = row(Label("Tiller", "title"), STRETCH, *starts, spacing=2, margins=(6, 0, 0, 8))
        parts = column(top, self.search, 2, on=self, spacing=2, margins=(10, 10, 10, 10))
        add(parts, self._nothing, self.tasks, self.archive, self.meters, self.foot)
        pages = (self.buttons[id] for id in ("insights", "policy", "settings"))
        places = row(self.buttons["decisions"], STRETCH, *pages, spacing=2)
        add(parts, row(reviews, STRETCH, margins=(5, 0, 0, 0)), 4, Divider(), 4, places)
        index.changed.connect(self._fill)
        index.landings_changed.connect(self._fill)
        index.glances_changed.connect(self._fill)
        attention.changed.connect(self._fill)
        self._clock = QTimer(self, interval=30_000)  # for "5 min ago"
        self._clock.timeout.connect(lambda: self.name_routes(self._lines.route_names))
        self._clock.start()

    def begin_search(self) -> None:
        self.search.show()
        self.search.setFocus()

    def mark(self, page: str, task: str) -> None:
        for id, button in self.buttons.items():
            button.setChecked(id == page)
        self.tasks.mark_open(task)

    def name_routes(self, names: Mapping[str, str]) -> None:
        self._lines = Lines(names)
        self.meters.name_routes(names)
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
        words = self.search.text().split() if found is not None else []
        projects = {task.project for task in tasks if not task.archived}
        sessions = () if self.archive.isChecked() else self.sessions.lines(projects, words)
        limited, landings = self._index.limited, self._index.landings
        lines = self._lines.of(
            shown, found or {}, unread, limited, sessions, landings, self._index.glances
        )
        self.tasks.show_lines(lines)
        self._nothing.setVisible(self._index.is_loaded and not self.tasks.lines)

    def _open_first_match(self) -> None:
        if line := next((line for line in self.tasks.lines if not line.is_heading), None):
            self.tasks.chosen.emit(line)

    def _offer_menu(self, point: QPoint) -> None:
        index = self.tasks.indexAt(point)
        if index.isValid() and (task := self.tasks.lines[index.row()].task):
            menu = QMenu(self)
            menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
            self.menu_asked.emit(task, menu)
            menu.popup(self.tasks.viewport().mapToGlobal(point))


class Rail(QFrame):
    """What is left of the sidebar while it is hidden."""

    def __init__(self, run: Callable[[str], None]) -> None:
        super().__init__()
        self.setProperty("part", "sidebar")
        buttons = (IconButton(*_ICONS[id], partial(run, id)) for id in ("sidebar", "new_task"))
        column(*buttons, STRETCH, on=self, spacing=2, margins=(4, 10, 4, 10))


PAUSE_MS = 80
MAX_LENGTH = 300
HIDE_MS = 300  # so that the list does not move under a click
_LEAVING = set(Qt.FocusReason) - {
    Qt.FocusReason.ActiveWindowFocusReason,
    Qt.FocusReason.PopupFocusReason,
}


class SearchBox(QLineEdit):
    changed = Signal()
    entered = Signal()  # Enter was pressed, and the results are in

    def __init__(self, bridge: Bridge) -> None:
        super().__init__(placeholderText="Search tasks", maxLength=MAX_LENGTH)
        self.setAccessibleName("Search tasks")
        self.snippets: dict[str, str] | None = None  # of each task found; None without a search
        self.problem = ""
        self._bridge = bridge
        self._answered = ""
        self._is_searching = self._is_entered = False
        self._pause = QTimer(self, interval=PAUSE_MS, singleShot=True)
        self._pause.timeout.connect(self._search)
        self.textChanged.connect(self._follow_text)
        self.returnPressed.connect(self._enter)
        self.hide()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        if not self.text() and event.reason() in _LEAVING:
            QTimer.singleShot(HIDE_MS, self, self._hide_if_unused)

    def _hide_if_unused(self) -> None:
        if not (self.text() or self.hasFocus()):
            self.hide()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape:
            self.clear()
        else:
            super().keyPressEvent(event)

    def _follow_text(self) -> None:
        self._is_entered = False
        if self.text().strip():
            self.show()
            self._pause.start()
        else:
            self._show(self.text(), None)

    def _enter(self) -> None:
        self._is_entered = self._answered != self.text()
        if not self._is_entered:
            self.entered.emit()

    def _search(self) -> None:
        if (query := self.text()).strip() and not self._is_searching:
            self._is_searching = True
            done = partial(self._finished, query)
            self._bridge.call(self._bridge.host.tasks.search, query).then(done, done, owner=self)

    def _finished(self, query: str, outcome: Sequence[Hit] | TillerError) -> None:
        self._is_searching = False
        if query != self.text():
            self._search()
        elif isinstance(outcome, TillerError):
            self._show(query, {}, str(outcome))
        else:
            self._show(query, {hit.task.id: hit.snippet for hit in outcome})

    def _show(self, query: str, snippets: dict[str, str] | None, problem: str = "") -> None:
        self._answered, self.snippets, self.problem = query, snippets, problem
        self.changed.emit()
        if self._is_entered:
            self._enter()


if TYPE_CHECKING:
    from tiller.model.selector import SelectorStatus
    from tiller_app.window.calls import SelectorState


class SelectorFoot(QWidget):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._state: SelectorState | None = None
        self._local: SelectorStatus | None = None
        self._dot = Label("●", "small")
        self._dot.setFixedWidth(12)
        self.words = ElidedLabel("Starting…", "small")
        self.detail = Label(role="small", wrap=True)
        self.progress = QProgressBar(textVisible=False)
        self.progress.setAccessibleName("Download of the local selector")
        self.retry = Button("Retry", lambda: bridge.call(bridge.core.prepare_selector), "link")
        line = row(self._dot, self.words, self.retry, spacing=5)
        column(line, self.progress, self.detail, on=self, spacing=5, margins=(7, 4, 4, 4))
        for part in (self.progress, self.detail, self.retry):
            part.hide()
        bridge.selector_state.connect(self._heard_state)
        bridge.selector_status.connect(self._heard_local)
        bridge.problem_changed.connect(self._heard_problem)

    def _heard_problem(self, problem: str) -> None:
        if self._state is None:
            self.words.setText("Selector not started" if problem else "Starting…")

    def _heard_state(self, state: "SelectorState") -> None:
        if state.status.state == "loading" and self._local and self._local.state == "failed":
            self._local = None
        self._state = state
        self._show()

    def _heard_local(self, status: "SelectorStatus") -> None:
        self._local = status
        self._show()

    def _show(self) -> None:
        if not (state := self._state):
            return
        status = self._local if state.mode == "local" and self._local else state.status
        name = f"{state.mode.capitalize()} selector"
        dot: Role
        if state.mode == "normal":
            dot, words, detail = "small", "Normal mode: no selector", ""
        elif status.state == "failed":
            dot, words, detail = "bad", f"{name} failed", status.detail
        elif state.paused_seconds:
            dot, words = "warning", f"{name} paused"
            detail = f"It kept failing, so fallbacks decide for {state.paused_seconds} s more."
        elif status.state == "downloading":
            dot, words = "warning", "Downloading the selector"
            share = f"{status.done_bytes / 1e6:.0f} of {status.total_bytes / 1e6:.0f} MB"
            detail = f"{share}. Until then, tasks use your fallback."
            self.progress.setValue(100 * status.done_bytes // max(status.total_bytes, 1))
        elif status.state == "ready":
            dot, words, detail = "good", f"{name} ready", status.detail
        else:
            dot, words, detail = "warning", f"{name} starting…", ""
        self._dot.set_role(dot)
        self.words.setText(words)
        self.detail.setText(clipped(detail, 300))
        self.detail.setToolTip(tooltip(detail))
        self.detail.setVisible(bool(detail))
        self.progress.setVisible(status.state == "downloading")
        self.retry.setVisible(dot == "bad")
