"""What stands above the composer before a task begins."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtWidgets import QMenu, QScrollArea, QWidget

from tiller_app.window.bridge import Bridge
from tiller_app.window.sidebar.lines import project_name
from tiller_app.window.task.worktree_choice import WorktreeChoice
from tiller_app.window.task_index import TaskIndex
from tiller_app.window.widgets.buttons import MenuButton, add_action
from tiller_app.window.widgets.layouts import STRETCH, centred, column, row
from tiller_app.window.widgets.text import Label, one_line

LISTED_PROJECTS = 15
READ_AHEAD_AFTER_MS = 1500  # so that it takes nothing from the start-up


class StartScreen(QScrollArea):
    project_chosen = Signal(str)
    folder_requested = Signal()
    settings_requested = Signal(str)

    def __init__(self, bridge: Bridge, index: TaskIndex) -> None:
        super().__init__()
        self._bridge, self._index = bridge, index
        self._workspace = ""
        self.setup: QWidget | None = None
        self._greeting = Label(role="big", wrap=True)
        self.project = MenuButton("", self._list_projects)
        self.project.setMinimumWidth(1)
        self.project.setAccessibleDescription("Project")
        self.worktree = WorktreeChoice(bridge)
        content = QWidget()
        self._column = column(
            STRETCH,
            self._greeting,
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
        QTimer.singleShot(READ_AHEAD_AFTER_MS, self, self._read_ahead)
        self.worktree.show_project(workspace)
        name = one_line(project_name(workspace), 60)
        self._greeting.setText(
            f"What should be done in {name}?" if workspace else "Open a project to begin"
        )
        self.project.setText(_short(workspace) if workspace else "Choose a folder")

    def add_setup(self) -> None:
        """Later than the first screen, since it needs the core's modules."""
        from tiller_app.window.pages.welcome import SetupPanel

        self.setup = panel = SetupPanel(self._bridge)
        panel.settings_requested.connect(self.settings_requested)
        self._column.insertWidget(self._column.count() - 1, panel)

    def _read_ahead(self) -> None:
        if workspace := self._workspace:
            self._bridge.call(self._bridge.host.projects.warm_up, workspace)

    def _list_projects(self, menu: QMenu) -> None:
        known = [self._workspace, *(task.project for task in self._index.tasks.values())]
        for workspace in list(dict.fromkeys(filter(None, known)))[:LISTED_PROJECTS]:
            add_action(
                menu,
                _short(workspace),
                partial(self.project_chosen.emit, workspace),
                checked=workspace == self._workspace,
            )
        menu.addSeparator()
        add_action(menu, "Open Folder…", self.folder_requested.emit)


def _short(workspace: str) -> str:
    path, home = Path(workspace), Path.home()
    return f"~/{path.relative_to(home)}" if home in path.parents else workspace
