"""A decision as one quiet line, with the way to its reasons."""

from functools import partial

from PySide6.QtGui import QFontMetrics
from PySide6.QtWidgets import QBoxLayout, QWidget

from tiller.decide import receipt_text
from tiller.model.receipt import Receipt
from tiller_app import wording
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.fold import marked
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.row_list import Row
from tiller_app.window.theme import font, zoomed
from tiller_app.window.widgets.bars import ProbabilityBars
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Card, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, tooltip


def quiet_line(name: str, words: str, *after: QWidget) -> QBoxLayout:
    lead = ElidedLabel(name, "lead")
    needed = QFontMetrics(font(zoomed(12), bold=True)).horizontalAdvance(name) + 2
    lead.setMinimumWidth(min(needed, 260))
    if not name:
        lead.hide()
    return marked("compass", "muted", lead, ElidedLabel(words, "small"), *after, STRETCH)


class RouteLine(Row):
    """Why opens what else was on the menu, each of which can be used instead."""

    def __init__(self, entry: Entry[Receipt], actions: ChatActions) -> None:
        super().__init__()
        self._entry, self._actions, receipt = entry, actions, entry.event
        self._may_overrule = entry.is_current and not actions.is_read_only
        self._details: QWidget | None = None
        name, words = wording.route_line(receipt, entry.after, entry.label)
        why = Button("Why", self._toggle, "link")
        self._sentence = f"{name} {words}".strip()  # whole, as the line may be cut
        why.setAccessibleDescription(self._sentence)
        self._column = column(quiet_line(name, words, why), on=self)
        if not receipt.candidates and not receipt.applied and self._may_overrule:
            set_up = Button("Set up agents and models…", actions.set_up_routes.emit, "primary")
            add(self._column, row(set_up, STRETCH))
        self._follow()

    def _toggle(self) -> None:
        self._actions.hold_still.emit()
        self._entry.is_open = not self._entry.is_open
        self._follow()

    def _follow(self) -> None:
        if self._details:
            self._details.hide()
            self._details.deleteLater()
        self._details = self._reasons() if self._entry.is_open else None
        if self._details:
            self._column.addWidget(self._details)

    def _reasons(self) -> QWidget:
        receipt = self._entry.event
        cause = f"{receipt.reason.partition('. ')[0]}. " if self._entry.after else ""
        card = Card(Label(cause + self._sentence, "small", wrap=True))
        if len(receipt.candidates) > 1 and receipt.source != "user":
            add(card.body, ProbabilityBars(receipt, self._overrule if self._may_overrule else None))
        show = Button("Receipt", partial(self._actions.show_receipt.emit, receipt.id), "link")
        add(card.body, row(show, STRETCH))
        return card

    def _overrule(self, route: str) -> QWidget | None:
        receipt = self._entry.event
        if route == receipt.applied:
            return None
        name = receipt_text.label(receipt, route)
        button = Button("Use instead", partial(self._actions.overrule.emit, route), "link")
        button.setAccessibleName(f"Use {name} instead")
        button.setToolTip(
            tooltip(f"Stop, pin {name} and send it your last prompt. Edits made so far stay.")
        )
        return button


class DecisionLine(Row):
    def __init__(self, receipt: Receipt, actions: ChatActions) -> None:
        super().__init__()
        why = Button("Why", partial(actions.show_receipt.emit, receipt.id), "link")
        column(quiet_line("", wording.decision(receipt), why), on=self)
