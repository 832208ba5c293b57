"""Dialogs that list files before they act on them, such as undo."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QWidget
from shiboken6 import isValid

from tiller.base.formatting import counted
from tiller.errors import TillerError
from tiller.host.review import Proposal, Step
from tiller.model.events import Undone
from tiller.model.task import Task
from tiller_app import wording
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.review.items import File
from tiller_app.window.review.rows import diff_line
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import Item, cut
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_list import TextBox
from tiller_app.window.theme import Tone
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, Pill

WIDTH = 540
T = TypeVar("T")


class ListingDialog(QDialog):
    def __init__(
        self, bridge: Bridge, parent: QWidget, title: str, verb: str, make: Callable[[Any], Row]
    ) -> None:
        super().__init__(parent.window())
        self._bridge = bridge
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Tiller")
        self.heading = Label(title, "title")
        self.detail = Label("Looking at the files…", "muted", wrap=True)
        self.list = TextBox("Files", make_row=make)
        self._error, self._output = Label(role="bad", wrap=True), TextBox("Output")
        self.go = Button(verb, self._go, "primary")
        self.cancel = cancel = Button("Cancel", self.reject)
        self.buttons = row(STRETCH, cancel, self.go)
        for button in (self.go, cancel):
            button.setAutoDefault(False)
        self.body = column(
            *(self.heading, self.detail, self.list, self._error, self._output, STRETCH),
            self.buttons,
            on=self,
            spacing=10,
            margins=20,
        )
        self._say("")
        cancel.setFocus()

    def look(self) -> None:
        """List the files as they are now, and enable `go` if there is something to do."""
        raise NotImplementedError

    def act(self) -> Call[Any]:
        raise NotImplementedError

    def refused(self, error: TillerError) -> None:
        self._say(str(error))
        self.look()

    def ask(self, call: Call[T], then: Callable[[T], object]) -> None:
        self.go.setEnabled(False)
        call.then(then, self._cannot_look, owner=self)

    def event(self, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.LayoutRequest, QEvent.Type.Polish):
            self.resize(WIDTH, self.heightForWidth(WIDTH))
        return super().event(event)

    def _go(self) -> None:
        self.go.setEnabled(False)
        self._say("")

        def failed(error: TillerError) -> None:
            if isValid(self) and self.isVisible():
                self.refused(error)
            else:
                self._bridge.error.emit(str(error))

        self.act().then(self._done, failed)

    def _done(self, _: object) -> None:
        self.accept()

    def _cannot_look(self, error: TillerError) -> None:
        self.detail.setText("Nothing was changed.")
        self._say(str(error))

    def _say(self, error: str) -> None:
        first, _, output = error.partition("\n")
        self._error.setText(visible(first))
        self._error.setVisible(bool(first))
        self._output.show_items(cut(output, "plain"))
        self._output.setVisible(bool(output))


def _file_row(file: File) -> Row:
    line = diff_line(file, lambda: None)
    line.is_open = None
    row(line, on=(made := Row()), margins=(6, 2, 8, 2))
    return made


_ACTIONS: dict[str, tuple[str, Tone]] = {
    "create": ("restore", "good"),
    "change": ("change back", "accent"),
    "merge": ("merge", "accent"),
    "delete": ("delete", "bad"),
    "move": ("move back", "accent"),
    "conflict": ("conflict", "warning"),
    "skip": ("left alone", "neutral"),
    "keep": ("kept", "neutral"),
}


class _Listed(Item):
    step: Step


class UndoDialog(ListingDialog):
    def __init__(
        self,
        bridge: Bridge,
        parent: QWidget,
        task: Task,
        turn: int | None,
        *,
        redo: bool,
        attempt: int | None = None,
    ) -> None:
        self._verb = "Bring back" if redo else "Undo"
        super().__init__(bridge, parent, self._verb, self._verb, self._make)
        self._task, self._turn, self._is_redo = task.id, turn, redo
        self._attempt = attempt
        self._is_in_worktree = task.has_worktree
        self._include: frozenset[str] = frozenset()
        self._proposal: Proposal | None = None
        self._all = QCheckBox("Include every marked file whole")
        self._all.clicked.connect(self._include_all)
        self._all.hide()
        self.body.insertWidget(self.body.indexOf(self.list) + 1, self._all)
        self.look()

    def look(self) -> None:
        include = self._include

        def show(found: tuple[Proposal, list[Step]]) -> None:
            if include == self._include:
                self._show(*found)

        propose = self._bridge.host.review.propose_undo_around_conflicts
        self.ask(
            self._bridge.call(
                propose,
                self._task,
                self._turn,
                redo=self._is_redo,
                include=include,
                attempt=self._attempt,
            ),
            show,
        )

    def act(self) -> Call[Undone]:
        assert self._proposal
        return self._bridge.call(self._bridge.host.review.carry_out, self._task, self._proposal)

    def _show(self, proposal: Proposal, conflicts: list[Step]) -> None:
        self._proposal, writes = proposal, len(proposal.plan.writes)
        clashing = {step.path for step in conflicts}
        others = [step for step in proposal.plan.steps if step.path not in clashing]
        others.sort(key=lambda step: step.path not in proposal.marked)
        self.heading.setText(f"{wording.undo_title(proposal)}?")
        detail = f"{counted(writes, 'file')} will change. {wording.UNDO_KEEPS_YOUR_EDITS}"
        sentences = [detail if writes else "There is nothing to change."]
        if conflicts:
            sentences.append("A file in conflict is not touched.")
        if writes and self._is_in_worktree:
            sentences.append(wording.UNDO_IN_WORKTREE)
        git_note = f"\n\n{visible(proposal.git_note)}" if writes and proposal.git_note else ""
        self.detail.setText(" ".join(sentences) + git_note)
        self._all.setVisible(len(proposal.marked) > 1)
        self._all.setChecked(self._include.issuperset(proposal.marked))
        self.go.setText(f"{self._verb} the rest" if conflicts and writes else self._verb)
        self.list.show_items([_Listed(step, gap=0) for step in conflicts + others])
        self.go.setEnabled(bool(writes))

    def _make(self, item: _Listed) -> Row:
        assert self._proposal
        step, made = item.step, Row()
        name = ElidedLabel(visible(step.path), "mono")
        head = row(name, STRETCH, Pill(*_ACTIONS[step.action]))
        parts = column(head, on=made, spacing=4, margins=(12, 6, 14, 6))
        if remark := wording.undo_remark(step, self._proposal):
            add(parts, Label(remark, "small", wrap=True))
        if step.lines:
            add(parts, TextBox("Conflict", cut(step.lines, "plain")))
        if step.path in self._proposal.marked:
            add(parts, box := QCheckBox("Include it whole"))
            box.setChecked(step.path in self._include)
            box.toggled.connect(partial(self._toggle, step.path))
        return made

    def _include_all(self) -> None:
        assert self._proposal
        self._include = frozenset(self._proposal.marked if self._all.isChecked() else ())
        self.look()

    def _toggle(self, path: str, _: bool) -> None:
        self._include ^= {path}
        self.look()
