"""Adds a finished task to a suite: first its check, then the file."""

import shlex
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFileDialog, QLineEdit, QWidget

from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.dialogs import choose, inform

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
