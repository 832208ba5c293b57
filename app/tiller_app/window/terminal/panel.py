"""The strip of a task's terminal tabs, the open one below it, and the Run button."""

import re
from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtWidgets import QFrame, QMenu, QScrollArea, QSplitter, QStackedWidget, QWidget

from tiller.base.redaction import mask_secrets
from tiller.model.events import BackgroundProcess
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.commands import keys_of
from tiller_app.window.icons import icon
from tiller_app.window.task_index import TaskIndex
from tiller_app.window.widgets.buttons import Button, IconButton, add_action
from tiller_app.window.widgets.dialogs import ask_for_text
from tiller_app.window.widgets.layouts import STRETCH, column, row
from tiller_app.window.widgets.text import tooltip

if TYPE_CHECKING:
    from tiller_app.window.terminal.tabs import RunTab, Tab

STRIP_HEIGHT = 40
OPEN_HEIGHT, LEAST_HEIGHT, ANY_HEIGHT = 250, 110, 100_000
#: Workspaces: Characters of a terminal's output that go into a prompt at once. More is refused.
MAX_QUOTE = 50_000


class TerminalPanel(QWidget):
    """Every task's tabs live on while another task is shown. The emulator loads with the first."""

    quoted = Signal(str)  # for the prompt
    needed = Signal()

    def __init__(self, bridge: Bridge, index: TaskIndex) -> None:
        super().__init__()
        self._bridge, self._index = bridge, index
        self._task: Task | None = None
        self._all: list[Tab] = []
        self._current: dict[str, Tab] = {}  # by task; none while its terminal is folded away
        self._runs: dict[str, RunTab] = {}
        self._processes: dict[str, Tab] = {}
        self._height = 0  # as it was when last open
        self.run_button = Button("Run", self.run)
        self.run_button.setContextMenuPolicy(Qt.ContextMenuPolicy.CustomContextMenu)
        self.run_button.customContextMenuRequested.connect(self._show_run_menu)
        self._first = Button("Terminal", self.new_shell, "quiet")
        self._first.setIcon(icon("terminal"))
        self._first.setToolTip(tooltip(f"Open a terminal here ({keys_of('show_terminal')})"))
        self._add = IconButton("plus", "New terminal", self.new_shell)
        self._quote = Button("Add to prompt", self._quote_selection, "link")
        self._fold = IconButton("chevron-down", "Fold the terminal away", self.toggle)
        self._strip = QScrollArea(widgetResizable=True)
        self._strip.setFrameShape(QFrame.Shape.NoFrame)
        self._strip.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._strip.setFixedHeight(STRIP_HEIGHT)
        self._strip.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._tab_row = row(self._first, STRETCH, on=(tabs := QWidget()), spacing=6)
        self._tab_row.insertWidget(1, self._add)
        self._strip.setWidget(tabs)
        self._views = QStackedWidget()
        top = row(self._strip, self._quote, self._fold, spacing=4, margins=(10, 0, 10, 0))
        column(top, self._views, on=self, spacing=0).setStretch(1, 1)
        bridge.memos_changed.connect(self._read_processes)
        index.changed.connect(self._end_those_without_a_task)
        self._show()

    @property
    def tabs(self) -> "list[Tab]":
        return [tab for tab in self._all if self._task and tab.task.id == self._task.id]

    @property
    def current(self) -> "Tab | None":
        return self._current.get(self._task.id) if self._task else None

    def show_task(self, task: Task | None) -> None:
        before, self._task = self._task, task
        if (before and before.id) != (task and task.id):
            self._show()
            self._read_processes()

    def toggle(self) -> None:
        if self._task and self.current and self.isVisible():
            del self._current[self._task.id]
            self._show()
        elif tabs := self.tabs:
            self._choose(self.current or tabs[0])
        else:
            self.new_shell()

    def new_shell(self) -> None:
        from tiller_app.window.terminal.tabs import ShellTab

        if self._task:
            self._open(ShellTab(self._bridge, self._task))

    def run(self) -> None:
        """Start the dev command, or stop it."""
        if not (task := self._task):
            return
        if (tab := self._runs.get(task.id)) and tab.is_running:
            tab.stop()
        else:
            self._bridge.call(self._bridge.host.terminals.run_command, task.project).then(
                lambda command: self._run(task, command) if command else self._ask(task, ""),
                owner=self,
            )

    def edit_run_command(self) -> None:
        if task := self._task:
            call = self._bridge.call(self._bridge.host.terminals.run_command, task.project)
            call.then(partial(self._ask, task), owner=self)

    def _ask(self, task: Task, command: str) -> None:
        def save(command: str) -> None:
            self._bridge.call(self._bridge.host.terminals.set_run_command, task.project, command)
            if command.strip():
                self._run(task, command.strip())

        detail = (
            "For example: npm run dev -- --port $PORT\n\nIt runs in the task's folder, as you and "
            "outside the sandbox. Each worktree has a $PORT of its own."
        )
        ask_for_text(self, "What starts this project?", detail, command, "Save and Run", save)

    def _run(self, task: Task, command: str) -> None:
        from tiller_app.window.terminal.tabs import RunTab

        def start(_: object = None) -> None:
            if task.id not in self._runs:  # a double click starts one
                self._runs[task.id] = RunTab(self._bridge, task, command)
                self._open(self._runs[task.id])

        if earlier := self._runs.get(task.id):
            earlier.end()
        # This waits for those that are closing, one of which may hold the port.
        self._bridge.call(self._bridge.host.terminals.end, "").then(start, owner=self)

    def _show_run_menu(self, point: QPoint) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        add_action(menu, "Change the Run Command…", self.edit_run_command)
        menu.popup(self.run_button.mapToGlobal(point))

    def _open(self, tab: "Tab") -> None:
        def begin() -> None:
            tab.view.fit()
            tab.begin()

        self._insert(tab)
        self._choose(tab)
        QTimer.singleShot(0, tab, begin)

    def _insert(self, tab: "Tab") -> None:
        self._all.append(tab)
        self._tab_row.insertWidget(len(self._all), tab)
        self._views.addWidget(tab.view)
        tab.button.clicked.connect(partial(self._choose, tab))
        tab.changed.connect(self._show)
        tab.gone.connect(partial(self._remove, tab))
        tab.view.selected.connect(self._offer_quote)
        tab.view.quote_pressed.connect(self._quote_selection)

    def _choose(self, tab: "Tab", *_: object) -> None:
        self._current[tab.task.id] = tab
        self.needed.emit()
        self._show()
        tab.view.setFocus()
        QTimer.singleShot(0, tab, partial(self._strip.ensureWidgetVisible, tab))

    def _remove(self, tab: "Tab") -> None:
        if tab not in self._all:
            return
        self._all.remove(tab)
        task, had_focus = tab.task.id, tab.view.hasFocus()
        if self._runs.get(task) is tab:
            del self._runs[task]
        if self._current.get(task) is tab:
            del self._current[task]
            if others := [each for each in self._all if each.task.id == task]:
                self._current[task] = others[-1]
        self._tab_row.removeWidget(tab)
        self._views.removeWidget(tab.view)
        for widget in (tab, tab.view):
            widget.hide()
            widget.deleteLater()
        self._show()
        if had_focus and self.current:
            self.current.view.setFocus()

    def _show(self) -> None:
        tabs, current = self.tabs, self.current
        for tab in self._all:
            tab.setVisible(tab in tabs)
            tab.button.setChecked(tab is current)
        self._first.setVisible(not tabs)
        self._add.setVisible(bool(tabs))
        self._fold.setVisible(bool(current))
        if current:
            self._views.setCurrentWidget(current.view)
        self._unfold(bool(current))
        self._offer_quote()
        run = self._runs.get(self._task.id) if self._task else None
        is_running = bool(run and run.is_running)
        self.run_button.setText("Stop" if is_running else "Run")
        self.run_button.setIcon(icon("square" if is_running else "play", "text"))
        tip = f"The project's dev command ({keys_of('run')}). Right-click to change it."
        self.run_button.setToolTip(tooltip(tip))

    def _unfold(self, is_open: bool) -> None:
        was_open = self.maximumHeight() == ANY_HEIGHT
        if was_open:
            self._height = self.height()
        self._views.setVisible(is_open)
        self.setMinimumHeight(LEAST_HEIGHT if is_open else STRIP_HEIGHT)
        self.setMaximumHeight(ANY_HEIGHT if is_open else STRIP_HEIGHT)
        if isinstance(split := self.parent(), QSplitter) and is_open != was_open:
            usual = min(OPEN_HEIGHT, split.height() // 3)
            height = (self._height or usual) if is_open else STRIP_HEIGHT
            split.setSizes([split.height() - height, height])

    def _offer_quote(self) -> None:
        self._quote.setVisible(bool(self.current and self.current.view.has_selection))

    def _quote_selection(self) -> None:
        if not (self.current and (text := self.current.view.selection)):
            return
        if len(text) > MAX_QUOTE:
            self._bridge.error.emit(f"Select less: a prompt takes {MAX_QUOTE:,} characters of it.")
            return
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        self.current.view.select((0, 0), (0, 0))
        self.quoted.emit(f"From my terminal:\n{fence}\n{mask_secrets(text)}\n{fence}\n")

    def _read_processes(self) -> None:
        if self._task:
            self._bridge.call(self._bridge.host.processes.running).then(self._show_processes)

    def _show_processes(self, by_task: dict[str, list[BackgroundProcess]]) -> None:
        running = {process.id for listed in by_task.values() for process in listed}
        for id in self._processes.keys() - running:
            self._processes.pop(id).end()
        if not self._task:
            return
        for process in by_task.get(self._task.id, []):
            if process.id not in self._processes:
                from tiller_app.window.terminal.tabs import ProcessTab

                self._processes[process.id] = ProcessTab(self._bridge, self._task, process)
                self._insert(self._processes[process.id])
                self._show()

    def _end_those_without_a_task(self) -> None:
        for tab in list(self._all):
            if tab in self._processes.values():
                continue
            task = self._index.tasks.get(tab.task.id)
            if not task or (task.archived and not tab.task.archived):
                tab.end()
