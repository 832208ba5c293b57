"""What can be done to a task as a whole, from the menu bar, the sidebar or the header."""

import os
import re
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QLineEdit, QMenu, QWidget

from tiller.base.files import write_atomically
from tiller.errors import TillerError
from tiller.model.events import Event
from tiller.model.task import ACTIVE, Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.commands import COMMANDS
from tiller_app.window.widgets.buttons import Button, add_action
from tiller_app.window.widgets.dialogs import ask_for_text, choose, confirm, inform

if TYPE_CHECKING:
    from tiller.model.task import Unapplied


def can(action: str, task: Task | None) -> bool:
    if task is None:
        return False
    is_idle = task.status not in ACTIVE
    special = {
        "apply": is_idle and task.has_worktree,
        "add_to_suite": is_idle and task.turns > 0 and not task.contract,
        "hand_back": is_idle
        and bool(task.session)
        and not (task.route or "").startswith("builtin/"),
        "archive": is_idle and not task.archived,
        "unarchive": task.archived,
    }
    return special.get(action, True)


class TaskActions:
    """Each is named as its command is."""

    def __init__(self, bridge: Bridge, window: QWidget) -> None:
        self._bridge, self._window = bridge, window
        self.by_id: dict[str, Callable[[Task], None]] = {
            "apply": self._apply,
            "terminal": lambda task: self.open_terminal(task.workspace),
            "hand_back": self._hand_back,
            "rename": self._rename,
            "export": self._export,
            "add_to_suite": self._add_to_suite,
            "archive": self._archive,
            "unarchive": self._unarchive,
            "delete": self._ask_to_delete,
        }

    def fill_menu(self, menu: QMenu, task: Task | None) -> None:
        for id, act in self.by_id.items():
            if task and can(id, task):
                add_action(menu, COMMANDS[id].title, partial(act, task))

    def open_terminal(self, folder: str) -> None:
        from tiller_app.window import desktop

        settings = self._bridge.settings
        try:
            desktop.open_terminal(folder, settings.terminal if settings else None, os.environ)
        except TillerError as error:
            self._bridge.error.emit(str(error))

    def _hand_back(self, task: Task) -> None:
        self._bridge.call(self._bridge.host.sessions.open_in_new_terminal, task.id)

    def _apply(self, task: Task) -> None:
        from tiller_app.window.review.apply_dialog import ApplyDialog

        ApplyDialog(self._bridge, self._window, task.id).open()

    def _rename(self, task: Task) -> None:
        def rename(title: str) -> None:
            self._bridge.call(self._bridge.host.tasks.rename, task.id, title)

        ask_for_text(self._window, "Rename the task", "", task.title, "Rename", rename)

    def _export(self, task: Task) -> None:
        name = "-".join(re.findall(r"\w+", task.title.lower()))[:60] or task.id
        dialog = QFileDialog(self._window, "Export as Markdown", str(Path.home()), "*.md")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix("md")
        dialog.selectFile(f"{name}.md")
        dialog.fileSelected.connect(partial(self._export_to, task.id))
        dialog.open()

    def _export_to(self, id: str, file: str) -> None:
        reading = self._bridge.call(self._bridge.host.tasks.read, id)
        reading.then(lambda found: self._bridge.in_thread(_write, *found, Path(file)))

    def _add_to_suite(self, task: Task) -> None:

        add_to_suite(self._bridge, self._window, task)

    def _archive(self, task: Task) -> None:
        self._bridge.call(self._bridge.host.tasks.archive, task.id).then(
            partial(self._remark, "Archived"),
            owner=self._window,
        )

    def _unarchive(self, task: Task) -> None:
        self._bridge.call(self._bridge.host.tasks.unarchive, task.id)

    def _ask_to_delete(self, task: Task) -> None:
        detail = "Its conversation and its diffs go for good. Your files and its receipts stay."
        delete = partial(self._delete, task, "refuse")
        confirm(self._window, f"Delete “{task.title}”?", detail, "Delete", delete)

    def _delete(self, task: Task, unapplied: "Unapplied") -> None:
        self._bridge.call(self._bridge.host.tasks.delete, task.id, unapplied).then(
            partial(self._remark, "Deleted"),
            partial(self._refused, task),
            owner=self._window,
        )

    def _refused(self, task: Task, error: TillerError) -> None:
        from tiller.host.review import WouldLoseWork

        if not isinstance(error, WouldLoseWork):
            self._bridge.error.emit(str(error))
            return
        choose(
            self._window,
            "Its worktree holds work that your folder does not",
            f"{error.listing}\n\nCancel to apply it first, or delete the task all the same.",
            ("Keep the worktree", partial(self._delete, task, "keep"), ""),
            ("Discard the work", partial(self._delete, task, "discard"), "danger"),
        )

    def _remark(self, title: str, remark: str) -> None:
        if remark:
            inform(self._window, title, remark)


def _write(task: Task, events: list[Event], file: Path) -> None:
    from tiller_app.export import markdown

    text = markdown(task, events)
    try:
        write_atomically(file, text.encode())
    except OSError as error:
        raise TillerError(f"Cannot write {file}: {error.strerror}.") from error


DETAIL = (
    "A comparison will put its first prompt to the files that it started from. "
    "Which command must pass for it to be done?"
)


def add_to_suite(bridge: Bridge, window: QWidget, task: Task) -> None:
    suites = bridge.core.setup.suites

    def ask_for_check(defaults: tuple[str, str]) -> None:
        field = QLineEdit(defaults[0])
        field.setAccessibleName("Check")
        field.setPlaceholderText("pytest -q")
        go_on = partial(ask_for_file, defaults[1], field)
        held_out, usual = partial(go_on, True), partial(go_on, False)
        dialog = choose(
            window,
            f"Add “{task.title}” to a suite",
            DETAIL,
            ("Add as held out…", held_out, ""),
            ("Add…", usual, "primary"),
            field=field,
        )

        def need_a_check() -> None:
            for button in dialog.findChildren(Button)[1:]:
                button.setEnabled(bool(field.text().strip()))

        field.textChanged.connect(need_a_check)
        need_a_check()

    def ask_for_file(file: str, field: QLineEdit, held_out: bool) -> None:
        dialog = QFileDialog(window, "Add to a new or an existing suite", file, "*.toml")
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # it is appended to
        dialog.setLabelText(QFileDialog.DialogLabel.Accept, "Add")
        dialog.setDefaultSuffix("toml")
        dialog.fileSelected.connect(partial(add, field.text(), held_out))
        dialog.open()

    def add(check: str, held_out: bool, file: str) -> None:
        def tell(message: str) -> None:
            command = f"tiller compare {shlex.quote(file)}"
            inform(window, "Added to the suite", f"{message}\n\nTo run it: {command}")

        bridge.call(suites.add, task, file, check, held_out=held_out).then(tell, owner=window)

    bridge.call(suites.defaults, task).then(ask_for_check, owner=window)
