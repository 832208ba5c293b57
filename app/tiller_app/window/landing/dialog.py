"""Shows what a commit, a landing or a pull request will hold, and makes it on a yes."""

from functools import partial
from typing import Any

from PySide6.QtGui import QKeySequence, QShortcut
from PySide6.QtWidgets import QCheckBox, QPlainTextEdit, QWidget

from tiller.base.formatting import first_few
from tiller.errors import TillerError
from tiller.host.landing import Action, Conflicts, Preview
from tiller.model.events import FileChange
from tiller.model.landing import PullRequest
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.chat.fold import FoldLine, Note, line_counts
from tiller_app.window.review import conflicts
from tiller_app.window.review.dialogs import ListingDialog
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import Item, Piece, show_patch
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_row import TextRow
from tiller_app.window.widgets.layouts import column, row
from tiller_app.window.widgets.text import Label

_VERBS = {"commit": "Commit", "land": "Land", "pr": "Open pull request"}
_NOTES: dict[str, list[Note]] = {"added": [("new", "good")], "deleted": [("deleted", "bad")]}


class _File(Item):
    change: FileChange
    patch: str
    is_open: bool


class LandingDialog(ListingDialog):
    def __init__(
        self, bridge: Bridge, parent: QWidget, task: Task, action: Action, pull: PullRequest | None
    ) -> None:
        self._pull = pull if action == "pr" and pull and pull.state == "open" else None
        verb = "Push" if self._pull else _VERBS[action]
        super().__init__(bridge, parent, verb, verb, self._make)
        self._task, self._action = task, action
        self._preview: Preview | None = None
        self._files: list[_File] = []
        self._drafting: Call[Any] | None = None
        self._acting: Call[Any] | None = None
        self.message = QPlainTextEdit(placeholderText="Message", tabChangesFocus=True)
        self.message.setAccessibleName("Commit message")
        self.message.setFixedHeight(110)
        self._note = Label(role="small", wrap=True)
        self._include = QCheckBox("Commit my uncommitted edits in those files too")
        self._include.hide()
        self.body.insertLayout(3, column(self._include, self.message, self._note, spacing=6))
        self.message.setFocus()
        self.message.textChanged.connect(self._enable)
        self._include.toggled.connect(self._enable)
        self.finished.connect(self._stop)
        QShortcut(QKeySequence("Ctrl+Return"), self).activated.connect(self.go.click)
        self.look()

    def look(self) -> None:
        self._acting = None
        preview = self._bridge.host.landing.preview
        self.ask(self._bridge.call(preview, self._task.id, self._action), self._show)

    def act(self) -> Call[Any]:
        self._stop()
        self._note.setText("Git and its hooks are running…")
        self._acting = self._bridge.call(
            self._bridge.host.landing.carry_out,
            self._task.id,
            self._action,
            self.message.toPlainText(),
            include_edits=self._include.isChecked(),
        )
        return self._acting

    def refused(self, error: TillerError) -> None:
        if isinstance(error, Conflicts) and (window := self.parentWidget()):
            self.reject()
            conflicts.offer(self._bridge, window, self._task.id, self._action, error)
        else:
            self._note.setText("")
            super().refused(error)

    def _show(self, preview: Preview) -> None:
        is_first, self._preview = self._preview is None, preview
        base, tangled = preview.base.branch, preview.entangled
        headings = {
            "commit": "Commit the task",
            "land": f"Land on {base}",
            "pr": f"Open a pull request into {base}",
        }
        pull = self._pull
        self.heading.setText(f"Push to #{pull.number}" if pull else visible(headings[self._action]))
        detail = "Only the task's own work goes in. Your uncommitted edits stay as they are."
        if tangled:
            detail = f"The work in {first_few(tangled, 5)} builds on your uncommitted edits."
        if not preview.files:
            detail = "The task has no work that is not committed."
        self.detail.setText(visible(" ".join([detail, *preview.remarks])))
        self._include.setVisible(bool(tangled))
        self._files = [
            _File(change, patch, change.path in tangled, gap=0) for change, patch in preview.files
        ]
        self._fill()
        if is_first:
            self._draft(preview)
        self._enable()

    def _draft(self, preview: Preview) -> None:
        def show(message: str | None) -> None:
            if message and not self._acting:
                is_plain = message == preview.plain_message
                self._note.setText("The agent gave no draft." if is_plain else "")
                if self.message.toPlainText() == preview.plain_message:
                    self.message.setPlainText(message)

        if self.message.toPlainText():
            return
        self.message.setPlainText(preview.plain_message)
        self.message.selectAll()
        if preview.diff:
            self._note.setText("The agent is drafting a message…")
            draft = self._bridge.host.landing.draft_message
            self._drafting = self._bridge.call(draft, self._task.id, preview.diff)
            self._drafting.then(show, owner=self)

    def _enable(self) -> None:
        if (preview := self._preview) and not self._acting:
            has_work = bool(preview.files) or self._action == "pr"
            self.go.setEnabled(has_work and bool(self.message.toPlainText().strip()))

    def _stop(self) -> None:
        for call in filter(None, (self._drafting, self._acting)):
            call.cancel()

    def _fill(self) -> None:
        items: list[Item] = []
        for file in self._files:
            items += [file, *show_patch(file.patch).pieces] if file.is_open else [file]
        self.list.show_items(items)
        self.list.setVisible(bool(items))

    def _toggle(self, file: _File) -> None:
        file.is_open, file.version = not file.is_open, file.version + 1
        self._fill()

    def _make(self, item: _File | Piece) -> Row:
        if isinstance(item, Piece):
            return TextRow(item)
        change, line = item.change, FoldLine(partial(self._toggle, item))
        line.is_open = item.is_open if item.patch else None
        line.describe("", visible(change.path))
        line.set_notes([*_NOTES.get(change.change, []), *line_counts(change.added, change.removed)])
        row(line, on=(made := Row()), margins=(6, 2, 12, 2))
        return made
