"""The screen that starts a task: its project, and whether it gets a worktree."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QCheckBox, QMenu, QScrollArea, QWidget

from tiller.base.formatting import from_home
from tiller.model.enums import Access
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.icons import icon
from tiller_app.window.sidebar.task_list import project_name
from tiller_app.window.task_index import TaskIndex
from tiller_app.window.widgets.buttons import Button, MenuButton, add_action
from tiller_app.window.widgets.dialogs import ask_for_text, choose
from tiller_app.window.widgets.layouts import STRETCH, centred, column, row
from tiller_app.window.widgets.text import Label, one_line, tooltip

NO_AGENT = (
    "No agent can take this yet. Install or tick one below, then send again. Your prompt is kept."
)
LISTED_PROJECTS = 15
READ_AHEAD_AFTER_MS = 1500  # so that it takes nothing from the start-up


class StartScreen(QScrollArea):
    project_chosen = Signal(str)
    folder_requested = Signal()
    authored_task_requested = Signal()
    settings_requested = Signal(str)

    def __init__(self, bridge: Bridge, index: TaskIndex) -> None:
        super().__init__()
        self._bridge, self._index = bridge, index
        self._workspace = ""
        self.setup: QWidget | None = None
        self._greeting = Label(role="big", wrap=True)
        self._no_agent = Label(NO_AGENT, "warning", wrap=True)
        self._no_agent.hide()
        bridge.settings_changed.connect(lambda: self._ask(False))
        self.project = MenuButton("Choose a folder", self._list_projects)
        self.project.setIcon(icon("folder"))
        self.project.setMinimumWidth(1)
        self.project.setAccessibleDescription("Project")
        self.worktree = WorktreeChoice(bridge)
        content = QWidget()
        self._column = column(
            STRETCH,
            self._greeting,
            self._no_agent,
            row(self.project, self.worktree, STRETCH),
            12,
            STRETCH,
            on=content,
            spacing=10,
            margins=(0, 20, 0, 16),
        )
        self.setWidget(centred(content))
        self.setWidgetResizable(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def show_project(self, workspace: str) -> None:
        self._workspace = workspace
        self._ask(False)
        QTimer.singleShot(READ_AHEAD_AFTER_MS, self, self._read_ahead)
        self.worktree.show_project(workspace)
        name = one_line(project_name(workspace), 60)
        self._greeting.setText(
            f"What should be done in {name}?" if workspace else "Open a project to begin"
        )
        self.project.setText(from_home(workspace) if workspace else "Choose a folder")

    def add_setup(self) -> None:
        """Later than the first screen, since it needs the core's modules."""
        from tiller_app.window.pages.welcome import SetupPanel

        self.setup = panel = SetupPanel(self._bridge)
        panel.settings_requested.connect(self.settings_requested)
        self._column.insertWidget(self._column.count() - 1, panel)

    def ask_for_an_agent(self) -> None:
        """In the greeting's place, so that the agents stay in view in a small window."""
        self._ask(True)
        self.ensureVisible(0, 0)

    def _ask(self, is_asking: bool) -> None:
        self._no_agent.setVisible(is_asking)
        self._greeting.setHidden(is_asking)

    def _read_ahead(self) -> None:
        if workspace := self._workspace:
            self._bridge.call(self._bridge.host.projects.warm_up, workspace)

    def _list_projects(self, menu: QMenu) -> None:
        known = [self._workspace, *(task.project for task in self._index.tasks.values())]
        for workspace in list(dict.fromkeys(filter(None, known)))[:LISTED_PROJECTS]:
            add_action(
                menu,
                from_home(workspace),
                partial(self.project_chosen.emit, workspace),
                checked=workspace == self._workspace,
            )
        menu.addSeparator()
        add_action(menu, "Open Folder…", self.folder_requested.emit)
        add_action(menu, "Run an Authored Task…", self.authored_task_requested.emit)


_MEANING = (
    "The task gets its own copy of the folder as it is now, uncommitted work included. "
    "Apply brings its work back."
)
_TRUST = (
    "It runs in each new worktree of this project before the agent starts, outside the sandbox. "
    "Leave it empty for none."
)


class WorktreeChoice(QWidget):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._project = self._command = ""
        self.box = QCheckBox("In a worktree")
        self.box.setToolTip(tooltip(_MEANING))
        self.box.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setup = Button("", self._ask_for_command, "link")
        row(self.box, self.setup, on=self, spacing=12, margins=(6, 0, 0, 0))
        self.box.toggled.connect(self._refresh)
        self._refresh()

    def show_project(self, project: str) -> None:
        if project != self._project:
            self._project = project
            self.box.setChecked(False)
        self.setVisible(bool(project))

    def decide(
        self, project: str, access: Access | None, then: Callable[[bool | None], None]
    ) -> None:
        """Offers one where another task is writing in the folder. None means not to start."""

        def offer(writers: list[Task]) -> None:
            if not writers:
                then(False)
                return
            choose(
                self,
                "Another task is writing in this folder",
                f"“{writers[0].title}” is at work here, and the two could overwrite each other. "
                "In a worktree this task gets its own copy, and Apply brings its work back.",
                ("Work here anyway", partial(then, False), ""),
                ("Use a worktree", partial(then, True), "primary"),
            ).rejected.connect(partial(then, None))

        settings = self._bridge.settings
        if self.box.isChecked():
            then(True)
        elif (access or (settings and settings.permissions.access)) == "read-only":
            then(False)
        else:
            self._bridge.call(self._bridge.host.projects.writers, project).then(
                offer, lambda _: then(False)
            )

    def _refresh(self) -> None:
        self.setup.hide()
        if self.box.isChecked():
            self._bridge.call(self._bridge.host.projects.setup_command, self._project).then(
                self._show_command
            )

    def _show_command(self, command: str) -> None:
        self._command = command
        self.setup.setText(f"Set-up: {one_line(command, 24)}" if command else "Set-up command…")
        self.setup.setVisible(self.box.isChecked())

    def _ask_for_command(self) -> None:
        project = self._project

        def keep(command: str) -> None:
            self._bridge.call(self._bridge.host.projects.set_setup_command, project, command)
            self._refresh()

        ask_for_text(self, "Set-up command", _TRUST, self._command, "Trust and save", keep)
