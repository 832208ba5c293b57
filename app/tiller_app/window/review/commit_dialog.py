"""Commits a task's files, from all of its turns."""

from pathlib import Path

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QPlainTextEdit, QWidget

from tiller.base.redaction import mask_title
from tiller.host.review import FileDiff
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.review.items import File
from tiller_app.window.review.listing_dialog import ListingDialog
from tiller_app.window.review.rows import diff_line
from tiller_app.window.rows.row_list import Row
from tiller_app.window.widgets.layouts import row


class CommitDialog(ListingDialog):
    def __init__(self, bridge: Bridge, parent: QWidget, task: Task, paths: set[str]) -> None:
        super().__init__(bridge, parent, "Commit", "Commit", _file_row)
        self._workspace, self._paths = Path(task.workspace), paths
        self._files: list[FileDiff] = []
        if task.has_worktree:
            self.heading.setText("Commit to the worktree's branch")
        title = mask_title(task.title)
        self.message = QPlainTextEdit(title, placeholderText="Message", tabChangesFocus=True)
        self.message.setAccessibleName("Commit message")
        self.message.setFixedHeight(96)
        self.body.insertWidget(3, self.message)
        self.message.selectAll()
        self.message.setFocus()
        QShortcut(QKeySequence("Ctrl+Return"), self).activated.connect(self.go.click)
        self.look()

    def look(self) -> None:
        self.ask(
            self._bridge.call(self._bridge.host.review.committable, self._workspace, self._paths),
            self._show,
        )

    def act(self) -> Call[str]:
        self.detail.setText("Git and its hooks are running…")
        commit = self._bridge.host.review.commit
        return self._bridge.call(commit, self._workspace, self._files, self.message.toPlainText())

    def _show(self, files: list[FileDiff]) -> None:
        self._files = files
        left_out = len(self._paths.difference(*(file.paths for file in files)))
        detail = "These files go in whole, as they are now. Whatever else is staged stays staged."
        if left_out:
            detail += f" Left out, as committed already or not in this repository: {left_out:,}."
        self.detail.setText(detail if files else "There is nothing to commit.")
        self.list.show_items([File(file, False, gap=0) for file in files])
        self.go.setEnabled(bool(files))


def _file_row(file: File) -> Row:
    line = diff_line(file, lambda: None)
    line.is_open = None
    row(line, on=(made := Row()), margins=(6, 2, 8, 2))
    return made
