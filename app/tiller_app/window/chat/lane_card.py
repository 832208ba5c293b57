"""One lane of a team's turn: its role and who chose it, what it is doing, and its report."""

from functools import partial

from PySide6.QtCore import QMargins

from tiller.base.phrases import counted, first_few, sentence_case
from tiller.model.events import Lane
from tiller.model.lanes import CHOOSERS, FINISHED
from tiller_app.window import statuses
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.step_rows import Folded
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import Piece
from tiller_app.window.rows.row import Row
from tiller_app.window.rows.splitter import Splitter
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.frames import Card
from tiller_app.window.widgets.layouts import STRETCH, column, row
from tiller_app.window.widgets.pill import Pill
from tiller_app.window.widgets.text import ElidedLabel, Label

LISTED_FILES = 10
INSET = 6  # of a folding line's words


class LaneCard(Row):
    def __init__(self, entry: Entry[Lane], actions: ChatActions) -> None:
        super().__init__()
        self._entry, self._actions, lane = entry, actions, entry.event
        self._state, self._about = Pill(""), ElidedLabel(role="small")
        self._trouble = Label(role="warning", wrap=True, selectable=True)
        self._trouble.setContentsMargins(INSET, 4, 0, 4)
        self._report = _Report(entry, actions)
        self._stop = Button("Stop", partial(actions.stop_lane.emit, lane.id), "link")
        receipt = Button("Receipt", partial(actions.show_receipt.emit, lane.receipt), "link")
        whole = Button("Open", partial(actions.open_task.emit, lane.id), "link")
        for button in (self._stop, receipt, whole):
            button.setAccessibleName(f"{button.text()}: {lane.title}")
        name = Label(visible(f"{lane.number}. {lane.role}"), "strong")
        repeats_role = lane.part.casefold().removeprefix("the ") == lane.role.casefold()
        part = ElidedLabel("" if repeats_role else visible(lane.part), "muted")
        card = Card(
            row(self._state, name, part, STRETCH, self._stop, whole, spacing=8),
            self._report,
            self._trouble,
            row(self._about, receipt, STRETCH, spacing=2, margins=(INSET, 0, 0, 0)),
        )
        card.body.setSpacing(1)
        card.body.setContentsMargins(14, 10, 14, 9)
        column(card, on=self)
        self.refresh()

    def refresh(self) -> bool:
        lane = self._entry.event
        self._state.set(*statuses.OF_WORK[lane.status])
        facts = [lane.route, f"role chosen by {CHOOSERS[lane.chooser]}"]
        if lane.files and lane.status in FINISHED:
            facts.append(f"{counted(len(lane.files), 'file')} changed")
        about = " · ".join(filter(None, facts))
        self._about.setText(f"{about if lane.route else sentence_case(about)} ·")
        self._stop.setVisible(lane.is_active and not self._actions.is_read_only)
        self._trouble.setText(trouble := visible(_trouble(lane)))
        self._trouble.setHidden(not trouble)
        self._report.refresh()
        self._report.setHidden(not (lane.answer or lane.is_active))
        return True


class _Report(Folded):
    """Until there is one, it says what the lane is doing."""

    def __init__(self, entry: Entry[Lane], actions: ChatActions) -> None:
        super().__init__(entry, actions)
        self._entry = entry

    def refresh(self) -> bool:
        lane, is_open = self._entry.event, self._entry.is_open
        self.line.is_open = is_open if lane.answer else None
        self.line.setEnabled(bool(lane.answer))
        first = lane.answer.partition("\n")[0].lstrip("#*-> ").replace("**", "").replace("`", "")
        said = "Report" if is_open else f"Report: {first}"
        words, ink = (said, "text") if lane.answer else (lane.doing or "…", "muted")
        self.line.describe(visible(words), ink=ink)
        if is_open and lane.answer:
            pieces: list[Piece] = []
            (splitter := Splitter(pieces.append)).feed(lane.answer)
            splitter.finish()
            self._show(pieces).padding = QMargins(10, 8, 10, 8)
        return True


def _trouble(lane: Lane) -> str:
    parts = [lane.error]
    if lane.status == "conflict":
        parts.append(f"Not merged: it clashes in {first_few(lane.files, LISTED_FILES)}.")
    if lane.has_worktree and not lane.is_active and lane.status not in FINISHED:
        parts.append("Its worktree keeps its work: open the lane to apply it.")
    return " ".join(filter(None, parts))
