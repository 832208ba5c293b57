"""The chat: a transcript's items as rows."""

from collections.abc import Callable

from PySide6.QtCore import QMargins, Qt, Signal
from PySide6.QtGui import QKeyEvent

from tiller.model.events import (
    CheckRun,
    Compacted,
    Evidence,
    FailedAttempt,
    Lane,
    Limited,
    Notice,
    Opinion,
    Permission,
    Plan,
    Prompt,
    ProposedPlan,
    Question,
    Result,
    Started,
    Steer,
    ToolCall,
)
from tiller.model.receipt import Receipt
from tiller_app import wording
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.authored_rows import EvidenceRow, StepRow
from tiller_app.window.chat.decision_rows import DecisionLine, RouteLine
from tiller_app.window.chat.finder import Finder
from tiller_app.window.chat.host_cards import (
    CheckRow,
    CompactionCard,
    LaneCard,
    LimitCard,
)
from tiller_app.window.chat.plan_card import PlanCard
from tiller_app.window.chat.request_cards import FormCard, PermissionCard, QuestionCard, SettledRow
from tiller_app.window.chat.review_rows import FailedAttemptRow, OpinionCard
from tiller_app.window.chat.step_rows import PlanRow, StepsRow, unfolded_row
from tiller_app.window.chat.steps import Steps
from tiller_app.window.chat.transcript import Entry, Transcript
from tiller_app.window.chat.turn_rows import MessageNote, NoticeRow, ResultRow, StartedRow
from tiller_app.window.rows.items import Item, Piece
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_list import TextList
from tiller_app.window.rows.text_row import TextRow
from tiller_app.window.theme import theme, zoomed
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import COLUMN_MARGIN, COLUMN_WIDTH

_ZOOMED = """
    QLabel, QPushButton {{ font-size: {0}px; }}
    QLabel[role="small"], QLabel[role="lead"], QLabel[role="mono"], QLabel[role="code"],
    QLabel[role="section"], QPushButton[kind="link"] {{ font-size: {1}px; }}
"""


class ChatView(TextList):
    escaped = Signal()

    def __init__(self, actions: ChatActions) -> None:
        super().__init__("Chat", self._make, follows=True)
        self.transcript = Transcript()
        self.padding = QMargins(COLUMN_MARGIN, 22, COLUMN_MARGIN, 16)
        self._actions = actions
        self._jump = Button("", self._go_to_what_is_new)
        self._jump.setParent(self)
        self._jump.hide()
        self.laying_out.connect(actions.bridge.precedence.claim)
        self.laid_out.connect(self._offer_jump)
        self.finder = Finder(actions.bridge, self, self.toggle_steps)
        actions.hold_still.connect(self._hold_still)
        actions.toggle_steps.connect(self.toggle_steps)
        theme().changed.connect(self._follow_zoom)
        self._follow_zoom()

    def show_transcript(self, transcript: Transcript, *, keep_place: bool = False) -> None:
        self.transcript = transcript
        self.set_items(transcript.items, keep_place=keep_place)

    def toggle_steps(self, steps: Steps) -> None:
        self.lay_out()  # the rows must know of every item so far
        self.is_following = False
        self.transcript.toggle(steps)
        self.rearrange(self.transcript.items)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() != Qt.Key.Key_Escape:
            super().keyPressEvent(event)
        elif self.finder.isVisible():
            self.finder.end()
        elif self.hasFocus():  # not a box in one of its cards
            self.escaped.emit()

    def _follow_zoom(self) -> None:
        self.widest_row = zoomed(COLUMN_WIDTH)
        self.setStyleSheet("" if theme().zoom == 100 else _ZOOMED.format(zoomed(13), zoomed(12)))
        self.changed()

    def answer(self, act: Callable[[PermissionCard | PlanCard], None]) -> None:
        """Act on the first open request. One that is out of sight is only brought into it."""
        if (index := self._first_pending()) is None or self._actions.is_read_only:
            return
        if not self._is_in_sight(index):
            self.reveal(index)
        elif isinstance(card := self.rows[index], PermissionCard | PlanCard):
            act(card)
        elif isinstance(card, QuestionCard):
            card.note.setFocus()
        else:
            card.setFocus()

    def _make(self, item: Item) -> Row:
        actions = self._actions
        if isinstance(item, Piece):
            return Row() if item.is_hidden else TextRow(item)
        if isinstance(item, Steps):
            return StepsRow(item, actions)
        if self.transcript.steps_of(item):
            return unfolded_row(item, actions)
        assert isinstance(item, Entry)
        if item.is_hidden:
            return Row()
        match event := item.event:
            case ToolCall():
                return StepRow(item, actions)
            case Evidence():
                return EvidenceRow(item, actions, in_chat=True)
            case Receipt(family="route"):
                return RouteLine(item, actions)
            case Receipt():
                return DecisionLine(event, actions)
            case Permission():
                return (
                    PermissionCard(item, actions)
                    if event.id in self.transcript.pending
                    else SettledRow(event, actions)
                )
            case Prompt() | Steer():
                return MessageNote(item, actions)
            case Question(state="pending") if event.fields and not actions.is_read_only:
                return FormCard(item, actions)
            case Question():
                return QuestionCard(item, actions)
            case ProposedPlan():
                return PlanCard(item, actions)
            case Plan():
                return PlanRow(event)
            case Started():
                return StartedRow(event, actions)
            case Notice():
                return NoticeRow(event)
            case Compacted():
                return CompactionCard(item, actions)
            case Limited():
                return LimitCard(item, actions)
            case Lane():
                return LaneCard(item, actions)
            case Opinion():
                return OpinionCard(item, actions)
            case FailedAttempt():
                return FailedAttemptRow(item, actions)
            case CheckRun():
                return CheckRow(item, actions)
            case Result():
                return ResultRow(item, actions)
        return NoticeRow(Notice(wording.describe(event)))

    def _first_pending(self) -> int | None:
        return next(iter(self.transcript.pending.values()), None)

    def _is_in_sight(self, index: int) -> bool:
        row = self.rows.get(index)
        return bool(
            row
            and self.isVisible()
            and row.visibleRegion().boundingRect().height() >= min(row.height(), self.height() // 2)
        )

    def _offer_jump(self) -> None:
        index = self._first_pending()
        is_missed = index is not None and index not in self.rows
        if is_missed or not self.is_following:
            self._jump.setText(
                "Show the request that waits for you" if is_missed else "Jump to the latest"
            )
            self._jump.adjustSize()
            self._jump.move(
                (self.width() - self._jump.width()) // 2, self.height() - self._jump.height() - 10
            )
        self._jump.setVisible(is_missed or not self.is_following)

    def _go_to_what_is_new(self) -> None:
        if (index := self._first_pending()) is None or index in self.rows:
            self.follow()
        else:
            self.reveal(index)

    def _hold_still(self) -> None:
        self.is_following = False
        self.changed()
