"""The project's check, under the prompt while it is proposed or being changed."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QLineEdit, QWidget

from tiller_app.window.bridge import Bridge
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Part, add, clear, row
from tiller_app.window.widgets.text import ElidedLabel, tooltip

ABOUT = (
    "Tiller runs this project's check in a sandbox after each turn that changes files. "
    "Only its pass makes a task done."
)


class CheckLine(QWidget):
    left = Signal()  # the part that has the keyboard is about to go

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._project = ""
        self._goal: str | None = None
        self.command = ""
        self._line = row(on=self, spacing=6, margins=(1, 0, 0, 0))
        self._put()

    def show_project(self, project: str, goal: str | None) -> None:
        """`goal` is the task's own check, which stands in for the project's."""
        if (project, goal) != (self._project, self._goal):
            self._project, self._goal, self.command = project, goal, ""
            self._put()
            if goal:
                self._put(ElidedLabel(f"This task's own check: {goal}", "small"), STRETCH)
            elif project:
                self._read()

    @property
    def can_change(self) -> bool:
        return bool(self._project) and not self._goal

    def _read(self) -> None:
        project = self._project
        self._bridge.call(self._bridge.host.projects.check_or_proposal, project).then(
            partial(self._show, project), owner=self
        )

    def _show(self, project: str, found: tuple[str, bool]) -> None:
        command, is_proposal = found
        if project != self._project or self._goal:
            return
        self.command, edit = "" if is_proposal else command, partial(self.edit, command)
        if is_proposal:
            self._put(
                3,
                ElidedLabel("Proposed check:", "small"),
                ElidedLabel(command, "code"),
                Button("Use it", partial(self._save, command), "link"),
                Button("Change…", edit, "link"),
                Button("No check", partial(self._save, ""), "link"),
                STRETCH,
            )
        else:
            self._put()
        self.setToolTip(tooltip(ABOUT))

    def edit(self, command: str) -> None:
        self.box = box = QLineEdit(command)
        box.setPlaceholderText("A command, such as pytest -q. Leave it empty for no check")
        box.setAccessibleName("The project's check")
        save = Button("Save", lambda: self._save(box.text()))
        box.returnPressed.connect(save.click)
        self._put(box, save, Button("Cancel", self._read))
        self.setFixedHeight(save.sizeHint().height() + 2)
        box.setFocus()

    def _save(self, command: str) -> None:
        self._bridge.call(self._bridge.host.projects.checks.set, self._project, command)
        self._read()

    def _put(self, *parts: Part) -> None:
        if (focused := self.window().focusWidget()) and self.isAncestorOf(focused):
            self.left.emit()
        clear(self._line)
        add(self._line, *parts)
        self.setFixedHeight(20 if parts else 0)
