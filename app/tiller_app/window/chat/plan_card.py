"""An agent's plan, rendered, with the ways to build, edit or revise it."""

from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QLineEdit, QMenu, QPlainTextEdit, QWidget

from tiller.base.formatting import clipped
from tiller.model.events import ProposedPlan
from tiller.turn.inbox import Reply
from tiller_app import wording
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.fold import Mark
from tiller_app.window.chat.request_cards import ARMING_MS, ELSEWHERE, LONGEST_LABEL, draft_box
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.commands import keys_of
from tiller_app.window.rows.items import Piece
from tiller_app.window.rows.markdown import Splitter
from tiller_app.window.rows.row_list import Row
from tiller_app.window.rows.text_list import TextBox
from tiller_app.window.theme import font
from tiller_app.window.widgets.buttons import Button, MenuButton, add_action
from tiller_app.window.widgets.layouts import STRETCH, Card, add, column, row
from tiller_app.window.widgets.text import Label

TALLEST = 2400  # a longer plan scrolls inside its card
EDITOR_LINES = 22


class _Steps(TextBox):
    """Markdown with no box of its own."""

    def __init__(self, text: str) -> None:
        pieces: list[Piece] = []
        splitter = Splitter(pieces.append)
        splitter.feed(text)
        splitter.finish()
        if pieces:
            pieces[0].gap = 0
        super().__init__("The plan", pieces)

    def heightForWidth(self, width: int) -> int:
        return self.height_up_to(TALLEST, width)

    def paintEvent(self, event: QPaintEvent) -> None:
        pass


class PlanCard(Row):
    def __init__(self, entry: Entry[ProposedPlan], actions: ChatActions) -> None:
        super().__init__()
        self._entry, self._actions = entry, actions
        plan = entry.event
        self._is_open = plan.state == "pending" or (plan.state == "open" and entry.is_current)
        self._steps = _Steps(plan.text)
        self._editor: QPlainTextEdit | None = None
        status = "" if self._is_open else wording.plan_status(plan)
        self._card = card = Card(
            row(
                Mark("list", "text"),
                Label("Plan", "strong"),
                STRETCH,
                *([Mark("check", "good")] if plan.state == "approved" else []),
                Label(status, "good" if plan.state == "approved" else "small"),
            ),
            self._steps,
            tone="warning" if plan.state == "pending" else "neutral",
        )
        column(card, on=self)
        self.setAccessibleName(f"Plan. {wording.plan_status(plan)}")
        if plan.answer:
            add(card.body, Label(clipped(plan.answer, LONGEST_LABEL), "muted", wrap=True))
        if self._is_open and actions.is_read_only:
            add(card.body, Label(ELSEWHERE, "muted", wrap=True))
        elif self._is_open:
            add(card.body, self._choices(), self._revision())
            self._show_note(entry.draft is not None)
            if entry.edited is not None:
                self._toggle_editor()
            self._buttons.setEnabled(entry.is_armed)
            QTimer.singleShot(ARMING_MS, self, self._arm)

    def allow(self, *, always: bool = False) -> None:
        self._build(None)

    def begin_denial(self) -> None:
        self._show_note(True)
        self.note.setFocus()

    def _arm(self) -> None:
        self._entry.is_armed = True
        self._buttons.setEnabled(True)

    def _choices(self) -> QWidget:
        self._buttons = QWidget()
        build = Button("Build", self.allow, "primary")
        self._edit = Button("Edit", self._toggle_editor)
        revise = Button("Revise…", self.begin_denial)
        others = MenuButton("Build with", self._list_routes)
        buttons = row(build, self._edit, revise, others, STRETCH, on=self._buttons)
        if self._entry.event.state == "pending":
            build.setToolTip(keys_of("allow"))
            revise.setToolTip(keys_of("deny"))
            add(buttons, Button("Not now", partial(self._answer, Reply(), None), "link"))
        return self._buttons

    def _revision(self) -> QWidget:
        self._note_line = QWidget()
        self.note: QLineEdit = draft_box(self._entry, "What should change in the plan?")
        self.note.returnPressed.connect(self._revise)
        row(
            self.note,
            Button("Revise", self._revise, "primary"),
            Button("Back", partial(self._show_note, False)),
            on=self._note_line,
        )
        return self._note_line

    def _list_routes(self, menu: QMenu) -> None:
        for offer in self._actions.offers():
            add_action(menu, offer.label, partial(self._build, offer.route.id))

    def _show_note(self, is_shown: bool) -> None:
        self._entry.draft = self.note.text() if is_shown else None
        self._buttons.setVisible(not is_shown)
        self._note_line.setVisible(is_shown)

    def _toggle_editor(self) -> None:
        entry = self._entry
        if self._editor:
            self._editor.hide()
            self._editor.deleteLater()
            self._editor = entry.edited = None
        else:
            entry.edited = entry.event.text if entry.edited is None else entry.edited
            self._editor = editor = QPlainTextEdit()
            editor.setPlainText(entry.edited)
            editor.setAccessibleName("The plan, as Markdown")
            editor.setFont(font(12, mono=True))
            lines = min(entry.edited.count("\n") + 4, EDITOR_LINES)
            editor.setFixedHeight(lines * editor.fontMetrics().lineSpacing() + 20)
            editor.setTabChangesFocus(True)
            editor.textChanged.connect(self._keep_edit)
            self._card.body.insertWidget(1, editor)
            if self.isVisible():
                editor.setFocus()
        self._steps.setVisible(not self._editor)
        self._edit.setText("Discard edits" if self._editor else "Edit")

    def _keep_edit(self) -> None:
        assert self._editor
        self._entry.edited = self._editor.toPlainText()

    @property
    def _edited(self) -> str:
        edited = (self._entry.edited or "").strip()
        return "" if edited == self._entry.event.text else edited

    def _build(self, route: str | None) -> None:
        if self._entry.is_armed:
            self._answer(Reply(allowed=True, text=self._edited), route)

    def _revise(self) -> None:
        if wish := self.note.text().strip():
            mine = f"\n\nStart from my version:\n\n{self._edited}" if self._edited else ""
            self._answer(Reply(text=wish + mine), None)

    def _answer(self, reply: Reply, route: str | None) -> None:
        self._actions.answer_plan.emit(self._entry.event, reply, route)
