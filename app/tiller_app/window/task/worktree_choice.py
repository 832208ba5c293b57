"""Whether a new task works in the folder itself or in a worktree of it."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QWidget

from tiller.model.enums import Access
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.dialogs import ask_for_text, choose
from tiller_app.window.widgets.layouts import row
from tiller_app.window.widgets.text import one_line, tooltip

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
