"""Shows what applying a worktree would write, and does it on a yes. It can also undo an apply."""

from functools import partial
from typing import Any

from PySide6.QtWidgets import QCheckBox, QWidget
from shiboken6 import isValid

from tiller.base.formatting import counted
from tiller.host.review import Merge, Options, Plan, Step, can_be_marked, patch_of
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.chat.fold import FoldLine, Note, line_counts
from tiller_app.window.review.conflicts import RESOLVE, ask_agent
from tiller_app.window.review.dialogs import ListingDialog
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import Item, Piece, Shown, cut, show_patch
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_row import TextRow
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, add, column, row
from tiller_app.window.widgets.text import Label

OPEN_AT_FIRST = 10  # files
_NOTES: dict[str, Note] = {
    "create": ("new", "good"),
    "delete": ("deleted", "bad"),
    "merge": ("merged", "muted"),
    "conflict": ("conflict", "warning"),
    "skip": ("left out", "warning"),
    "keep": ("kept", "muted"),
}


class _File(Item):
    step: Step
    diff: Shown
    is_open: bool


class ApplyDialog(ListingDialog):
    def __init__(self, bridge: Bridge, parent: QWidget, task: str) -> None:
        super().__init__(bridge, parent, "Apply", "Apply", self._make)
        self._task, self._is_undo = task, False
        self._plan: Plan | None = None
        self._files: list[_File] = []
        self._marks = QCheckBox("Write both sides of each conflict, with conflict marks")
        self._overwrite = QCheckBox("Drop my uncommitted work where the worktree dropped it")
        self._undo = Button("Undo the last apply…", self._switch_to_undo, "link")
        self._undo.setAutoDefault(False)
        self._resolve = Button(RESOLVE, self._hand_over)
        self._resolve.setAutoDefault(False)
        self.buttons.insertWidget(0, self._resolve)
        options = column(self._marks, self._overwrite, row(self._undo, STRETCH), spacing=6)
        self.body.insertLayout(self.body.indexOf(self.list) + 1, options)
        for box in (self._marks, self._overwrite):
            box.clicked.connect(self.look)
        for widget in (self._marks, self._overwrite, self._undo, self._resolve):
            widget.hide()
        bridge.call(bridge.host.review.has_applied, task).then(self._undo.setVisible, owner=self)
        self.look()

    @property
    def _options(self) -> Options:
        marks, overwrite = self._marks.isChecked(), self._overwrite.isChecked()
        return Options(marks=marks, overwrite=overwrite, undo=self._is_undo)

    def look(self) -> None:
        options = self._options

        def list_files(merge: Merge) -> None:
            if options == self._options:
                self.ask(self._bridge.in_thread(_files, merge.plan), partial(show, merge))

        def show(merge: Merge, files: list[_File]) -> None:
            if options == self._options:
                self._show(merge, files)

        self.heading.setText("Undo the last apply?" if options.undo else "Apply to your folder?")
        self.go.setText("Undo" if options.undo else "Apply")
        self.ask(
            self._bridge.call(self._bridge.host.review.preview_apply, self._task, options),
            list_files,
        )

    def act(self) -> Call[Any]:
        return self._bridge.call(
            self._bridge.host.review.apply, self._task, self._options, self._plan
        )

    def _hand_over(self) -> None:
        def send(prompt: str) -> None:
            ask_agent(self._bridge, self._task, prompt)
            if isValid(self):
                self.reject()

        self._resolve.hide()
        self._bridge.call(self._bridge.host.review.resolve_apply, self._task).then(
            send, self.refused
        )

    def _switch_to_undo(self) -> None:
        self._is_undo = True
        for box in (self._marks, self._overwrite):
            box.setChecked(False)
        self._undo.hide()
        self._say("")
        self.look()

    def _show(self, merge: Merge, files: list[_File]) -> None:
        self._plan, self._files = (plan := merge.plan), files
        detail = f"{counted(len(plan.writes), 'file')} will change in {plan.folder}."
        if plan.conflicts:
            detail = "Your folder has other changes in the same places."
        elif not plan.writes:
            detail = "There is nothing to change in your folder."
        self.detail.setText(visible(f"{detail}\n{merge.remark}".rstrip()))
        self._marks.setVisible(can_be_marked(plan) or self._marks.isChecked())
        self._resolve.setVisible(bool(plan.conflicts) and not self._is_undo)
        self._overwrite.setVisible(bool(merge.dropped))
        self.go.setEnabled(bool(plan.writes) and not plan.conflicts)
        self._fill()

    def _fill(self) -> None:
        items: list[Item] = []
        for file in self._files:
            items += [file, *file.diff.pieces] if file.is_open else [file]
        self.list.show_items(items)
        self.list.setVisible(bool(items))

    def _toggle(self, file: _File) -> None:
        file.is_open, file.version = not file.is_open, file.version + 1
        self._fill()

    def _make(self, item: _File | Piece) -> Row:
        if isinstance(item, Piece):
            return TextRow(item)
        step, line = item.step, FoldLine(partial(self._toggle, item))
        line.is_open = item.is_open if item.diff.pieces else None
        line.describe("", visible(step.path))
        notes = [_NOTES[step.action]] if step.action in _NOTES else []
        line.set_notes([*notes, *line_counts(item.diff.added, item.diff.removed)])
        parts = column(line, on=(made := Row()), spacing=0, margins=(6, 2, 12, 2))
        if step.why:
            add(parts, row(Label(visible(step.why), "small", wrap=True), margins=(20, 0, 0, 4)))
        return made


def _files(plan: Plan) -> list[_File]:
    """Those that need the user's attention come first."""
    steps = sorted(plan.steps, key=lambda step: (step.action != "conflict", not step.why))
    return [
        _File(step, _diff(step), index < OPEN_AT_FIRST, gap=0) for index, step in enumerate(steps)
    ]


def _diff(step: Step) -> Shown:
    patch = patch_of(step)
    return show_patch(patch) if patch else Shown(cut(step.lines, "plain"), 0, 0)
