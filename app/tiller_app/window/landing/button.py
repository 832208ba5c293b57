"""The split button that takes a task's work to its base branch."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QSizePolicy, QWidget

from tiller.errors import TillerError
from tiller.host.landing import Action, Conflicts, Landed
from tiller.model.landing import Base, Landing
from tiller.model.task import ACTIVE, Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.icons import icon
from tiller_app.window.review import conflicts
from tiller_app.window.task_index import TaskIndex
from tiller_app.window.widgets.buttons import Button, add_action
from tiller_app.window.widgets.dialogs import inform
from tiller_app.window.widgets.layouts import row

LISTED_BRANCHES = 40


class LandingButton(QWidget):
    updated = Signal()  # the task's files or its base have changed
    offered = Signal()  # it has learnt whether the task can land

    def __init__(self, bridge: Bridge, index: TaskIndex) -> None:
        super().__init__()
        self._bridge, self._index = bridge, index
        self._task: Task | None = None
        self._base: Base | None = None
        self._is_updating = False
        self.main = Button("Open pull request", self._do_the_usual, "primary")
        self.more = Button("", kind="primary")
        self.more.setIcon(icon("chevron-down", "on_accent"))
        self.more.setAccessibleName("More ways to land")
        self.more.setMenu(menu := QMenu(self.more))
        menu.aboutToShow.connect(partial(self._fill, menu))
        self.main.setProperty("half", "left")
        self.more.setProperty("half", "right")
        self.more.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Ignored)
        row(self.main, self.more, on=self, spacing=1)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.hide()
        index.landings_changed.connect(self._show)
        bridge.memos_changed.connect(self._look_up_base)

    def show_task(self, task: Task | None) -> None:
        earlier, self._task = self._task, task
        if not (task and earlier and task.id == earlier.id):
            self._base = None
        if not (task and earlier) or (task.id, task.status) != (earlier.id, earlier.status):
            self._look_up_base()
        self._show()

    @property
    def can_commit(self) -> bool:
        return bool(self._task and self._base and self._task.status not in ACTIVE)

    def commit(self) -> None:
        self._ask("commit")

    @property
    def _landing(self) -> Landing:
        return self._index.landings.get(self._task.id if self._task else "", Landing())

    def _look_up_base(self) -> None:
        def keep(id: str, base: Base | TillerError) -> None:
            if self._task and self._task.id == id:
                self._base = base if isinstance(base, Base) else None
                self._show()
                self.offered.emit()

        task = self._task
        if task and not (task.contract or task.parent or (task.status in ACTIVE and self._base)):
            found = partial(keep, task.id)
            self._bridge.call(self._bridge.host.landing.base, task.id).then(
                found, found, owner=self
            )

    def _show(self) -> None:
        self.setVisible(bool(self._task and self._base))
        if not (self._task and self._base):
            return
        words = "Land locally" if self._task.has_worktree else "Commit the task"
        if self._base.remote:
            words = "Open pull request"
        if self._has_pull_to_show:
            words = self._landing.summary
        self.main.setText("Updating…" if self._is_updating else words)
        is_merged = self._landing.pull and self._landing.pull.state == "merged"
        picture = "git-pull-request" if self._base.remote and not is_merged else "git-merge"
        self.main.setIcon(icon(picture, "on_accent"))
        is_free = self._task.status not in ACTIVE and not self._is_updating
        self.main.setEnabled(is_free or self._has_pull_to_show)
        self.more.setEnabled(is_free)

    @property
    def _has_pull_to_show(self) -> bool:
        return bool(self._landing.pull and self._landing.pull.state != "closed")

    def _fill(self, menu: QMenu) -> None:
        menu.clear()
        for submenu in menu.findChildren(QMenu):
            submenu.deleteLater()
        if not ((task := self._task) and (base := self._base)):
            return
        pull = self._landing.pull
        if base.remote:
            is_open = pull and pull.state == "open"
            words = f"Push to #{pull.number}…" if pull and is_open else "Open pull request…"
            add_action(menu, words, partial(self._ask, "pr"))
        if pull:
            add_action(menu, "Checks and comments…", self._show_pull)
        if task.has_worktree:
            add_action(menu, f"Land on {base.branch} locally…", partial(self._ask, "land"))
        add_action(menu, "Commit the task…", partial(self._ask, "commit"))
        menu.addSeparator()
        if task.has_worktree:
            add_action(menu, f"Update from {base.branch}", partial(self._update, task.id))
        choices = menu.addMenu("Base branch")
        for branch in dict.fromkeys([base.branch, *base.choices[:LISTED_BRANCHES]]):
            choose = partial(self._choose, task.id, branch)
            add_action(choices, branch, choose, checked=branch == base.branch)

    def _do_the_usual(self) -> None:
        if self._has_pull_to_show:
            self._show_pull()
        elif self._base and self._task:
            local: Action = "land" if self._task.has_worktree else "commit"
            self._ask("pr" if self._base.remote else local)

    def _ask(self, action: Action) -> None:
        from tiller_app.window.landing.dialog import LandingDialog

        assert self._task
        dialog = LandingDialog(self._bridge, self, self._task, action, self._landing.pull)
        dialog.accepted.connect(self.updated)
        dialog.open()

    def _show_pull(self) -> None:
        from tiller_app.window.landing.pull_request import PullRequestDialog

        if self._task and (pull := self._landing.pull):
            dialog = PullRequestDialog(self._bridge, self, self._task.id, pull)
            dialog.push_asked.connect(partial(self._ask, "pr"))
            dialog.open()

    def _choose(self, id: str, branch: str) -> None:
        call = self._bridge.call(self._bridge.host.landing.choose_base, id, branch)
        call.then(lambda _: self.updated.emit(), owner=self)

    def _update(self, id: str) -> None:
        def end(outcome: Landed | TillerError) -> None:
            self._is_updating = False
            self._show()
            self.updated.emit()
            if isinstance(outcome, Conflicts):
                conflicts.offer(self._bridge, self.window(), id, "update", outcome)
            elif isinstance(outcome, TillerError):
                inform(self.window(), "The task was not updated", str(outcome))
            elif not outcome.commit:
                inform(self.window(), "Up to date", outcome.summary)

        self._is_updating = True
        self._show()
        self._bridge.call(self._bridge.host.landing.update, id).then(end, end, owner=self)
