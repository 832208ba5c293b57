"""Lists what an undo will change, and does it on a yes."""

from functools import partial

from PySide6.QtWidgets import QCheckBox, QWidget

from tiller.base.formatting import counted
from tiller.host.review import Proposal, Step
from tiller.model.events import Undone
from tiller.model.task import Task
from tiller_app import wording
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.review.listing_dialog import ListingDialog
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import Item, cut
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_list import TextBox
from tiller_app.window.theme import Tone
from tiller_app.window.widgets.layouts import STRETCH, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, Pill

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
        self, bridge: Bridge, parent: QWidget, task: Task, turn: int | None, *, redo: bool
    ) -> None:
        self._verb = "Bring back" if redo else "Undo"
        super().__init__(bridge, parent, self._verb, self._verb, self._make)
        self._task, self._turn, self._is_redo = task.id, turn, redo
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
            self._bridge.call(propose, self._task, self._turn, redo=self._is_redo, include=include),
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
