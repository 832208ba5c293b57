"""The bars above and below a task: its header, and an authored run's controls."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QEvent
from PySide6.QtGui import QGuiApplication, QResizeEvent
from PySide6.QtWidgets import QWidget

from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.commands import keys_of
from tiller_app.window.composer.composer import Activity
from tiller_app.window.sidebar.task_list import project_name
from tiller_app.window.task_actions import can
from tiller_app.window.widgets.buttons import Button, IconButton
from tiller_app.window.widgets.layouts import STRETCH, Card, Header, add, row
from tiller_app.window.widgets.text import ElidedLabel, Label, tooltip

_WORDS = {
    "running": "The selector picks each step, and code checks the result.",
    "stopping": "Stopping…",
    "elsewhere": "Another Tiller is running this task.",
    "budget_exceeded": "To resume grants its steps, time and money again.",
    "execution_uncertain": "Check what became of the effect. You are asked when you resume.",
}


class RunBar(Card):
    def __init__(self, stop: Callable[[], None], resume: Callable[[], None]) -> None:
        super().__init__()
        self._words = ElidedLabel(role="muted")
        self._stop, self._resume = Button("Stop", stop), Button("Resume", resume, "primary")
        add(self.body, row(self._words, STRETCH, self._stop, self._resume))

    def show_task(self, task: Task, activity: Activity) -> None:
        state = task.status if activity == "idle" else activity
        self._words.setText(_WORDS.get(state, "It can go on from its last stored step."))
        self._stop.setVisible(activity == "running")
        self._resume.setVisible(activity == "idle")
        self.setVisible(state != "done")


SHORTEST_TITLE, LONGEST_TITLE = 140, 280  # what it keeps from the meters, and from the branch
SHORTEST_PLACE = 70


class TaskHeader(Header):
    def __init__(self, bridge: Bridge, toggle_pane: Callable[[], None]) -> None:
        super().__init__()
        self._bridge = bridge
        self._project = self._workspace = ""
        self._shown: object = None
        self.title, self.place = ElidedLabel(role="title"), ElidedLabel(role="muted")
        self.meters = Label(role="small")
        self.pane_button = IconButton("panel-right", "Side pane", toggle_pane)
        self.pane_button.setToolTip(f"Side pane  {keys_of('side_pane')}")
        self.apply = Button("Apply…", kind="quiet", picture="folder-input")
        self.apply.setToolTip("Review the worktree's changes, and merge them into your folder")
        self.back = Button("Back to the team", kind="link")
        self.more = IconButton("ellipsis", "More", None)
        self.more.setAccessibleDescription("What can be done with this task")
        self._branch = ""
        self._copy = IconButton(
            "git-branch",
            "Copy the branch's name",
            lambda: QGuiApplication.clipboard().setText(self._branch),
        )
        self._copy.hide()
        add(self.body, self.title, row(self._copy, self.place, spacing=0), STRETCH, self.meters)
        add(self.body, self.back, self.apply, self.more, self.pane_button)

    def show_task(self, task: Task | None, project: str) -> None:
        self.title.setText(task.title if task else "New task")
        self.apply.setVisible(bool(task and task.has_worktree))
        self.apply.setEnabled(can("apply", task))
        self.back.setVisible(bool(task and task.parent))
        self.more.setVisible(bool(task))
        self._project, workspace = project, task.workspace if task else project
        if workspace != self._workspace:
            self._workspace = workspace
            self._show_branch(workspace, None)
        if (shown := (workspace, task and (task.id, task.status))) != self._shown:
            self._shown = shown
            self.look_up_branch()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._fit()

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self._fit()
        return super().event(event)

    def show_meters(self, text: str) -> None:
        self.meters.setText(text)
        self._fit()

    def _fit(self) -> None:
        """Where room is short, the branch gives way first, then the meters, and the title last."""

        def taken(*parts: QWidget) -> int:
            return sum(part.sizeHint().width() + self.body.spacing() for part in parts)

        buttons = self.back, self.apply, self.more, self.pane_button
        room = self.body.contentsRect().width() - taken(*(b for b in buttons if not b.isHidden()))
        room -= taken(self.meters)
        self.meters.setVisible(room >= min(taken(self.title), SHORTEST_TITLE))
        room -= min(taken(self.title), LONGEST_TITLE) + taken(self._copy)
        self._copy.setVisible(room >= 0 and bool(self._branch))
        self.place.setVisible(room >= min(taken(self.place), SHORTEST_PLACE))
        self.place.setMaximumWidth(max(room, 0))

    def look_up_branch(self) -> None:
        if workspace := self._workspace:
            self._bridge.call(self._bridge.host.projects.branch, workspace).then(
                partial(self._show_branch, workspace), owner=self
            )

    def _show_branch(self, workspace: str, branch: str | None) -> None:
        if workspace == self._workspace:
            is_own = workspace != self._project
            self.place.setText(branch or ("worktree" if is_own else project_name(self._project)))
            self._branch = branch or ""
            self.place.setToolTip(tooltip(f"{workspace}\n{branch or ''}".strip()))
            self._fit()
