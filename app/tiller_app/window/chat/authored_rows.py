"""Rows for an authored task: its steps, its evidence and the files that it saved."""

from functools import partial
from pathlib import Path

from tiller.base.formatting import sentence_case
from tiller.errors import TillerError
from tiller.model.events import Evidence, Result, ToolCall
from tiller_app import wording
from tiller_app.window import desktop
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.fold import Folded, FoldLine
from tiller_app.window.chat.step_rows import STATES
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import cut
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Part, row
from tiller_app.window.widgets.text import Label, Pill, one_line, pill_width, tooltip

LISTED_ARTIFACTS = 8


class StepRow(Folded):
    def __init__(self, entry: Entry[ToolCall], actions: ChatActions) -> None:
        super().__init__(entry, actions)
        self._entry = entry
        show = partial(actions.show_receipt.emit, entry.event.receipt)
        pill = Pill(f"step {entry.event.step}", "accent", show)
        pill.setToolTip(tooltip("Click for the receipt of this step’s last pick."))
        self._head.insertWidget(0, pill)
        self._head.insertSpacing(1, max(0, _indent() - pill.sizeHint().width()))
        self.refresh()

    def refresh(self) -> bool:
        call, is_open = self._entry.event, self._entry.is_open
        self.line.is_open = is_open
        tool, _, values = visible(call.title).partition(": ")
        self.line.describe(sentence_case(tool) if tool.isidentifier() else tool, values)
        note = STATES.get(call.status) or (one_line(visible(call.output), 36), "muted")
        notes = [("You allowed" if self._entry.is_allowed else "", "accent"), note]
        self.line.set_notes([each for each in notes if each[0]])
        if is_open:
            parts = filter(None, [call.title, call.input, call.output])
            self._show(cut("\n".join(parts), "plain"))
        return True


class EvidenceRow(Folded):
    def __init__(self, entry: Entry[Evidence], actions: ChatActions, *, in_chat: bool) -> None:
        super().__init__(entry, actions)
        self._entry = entry
        self._in_chat = in_chat
        if in_chat:
            self._head.insertSpacing(0, _indent() + self._head.spacing())
        else:
            self._preview = Label(role="small", wrap=True)
            self._preview.setContentsMargins(20, 0, 6, 6)
            self._column.addWidget(self._preview)
        self.refresh()

    def refresh(self) -> bool:
        item, is_open = self._entry.event, self._entry.is_open
        self.line.is_open = is_open
        source = visible(item.source[:400])
        if self._in_chat:
            self.line.describe(f"Evidence {item.id}", source, ink="muted")
        else:
            self.line.describe(item.id, source)
            self._preview.setText(one_line(visible(item.text[:800]), 160) or "Empty")
            self._preview.setHidden(is_open)
        self.line.setToolTip(tooltip(visible(item.source)))
        if is_open:
            self._show(cut(f"From {item.source}\n{item.text}", "plain"))
        return True


def outcome_parts(result: Result, actions: ChatActions) -> list[Part]:
    parts: list[Part] = []
    if result.cites:
        parts.append(Label(wording.cited_evidence(result), "small", wrap=True))
    for file in map(Path, result.artifacts[:LISTED_ARTIFACTS]):
        parts.append(line := FoldLine(partial(_reveal, file, actions)))
        line.is_open = None
        line.describe("Saved", visible(file.name))
        line.set_notes([("Show in folder", "accent")])
    if result.offers_fix:
        button = Button("Fix it", partial(actions.fix.emit, result.task), "primary")
        button.setToolTip("Start a task in which an agent gets this evidence")
        parts.append(row(button, STRETCH))
    return parts


def _reveal(file: Path, actions: ChatActions) -> None:
    try:
        desktop.reveal(file)
    except TillerError as error:
        actions.bridge.error.emit(str(error))


def _indent() -> int:
    return pill_width("step 100")
