"""A decision in the chat: a route's card, with a click to overrule it, or another's line."""

from functools import partial

from PySide6.QtWidgets import QBoxLayout, QWidget

from tiller.base.phrases import sentence_case
from tiller.decide import receipt_text
from tiller.model.receipt import Receipt
from tiller_app.window import statuses
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.row import Row
from tiller_app.window.widgets.bars import ProbabilityBars
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.frames import Card
from tiller_app.window.widgets.layouts import STRETCH, add, column, row
from tiller_app.window.widgets.pill import Pill
from tiller_app.window.widgets.text import ElidedLabel, Label, tooltip


class DecisionCard(Row):
    def __init__(self, entry: Entry[Receipt], actions: ChatActions) -> None:
        super().__init__()
        self._receipt = receipt = entry.event
        self._actions = actions
        card = Card(self._headline())
        column(card, on=self)
        if receipt.source == "user":
            return
        may_overrule = entry.is_current and not actions.is_read_only
        if len(receipt.candidates) > 1:
            add(card.body, ProbabilityBars(receipt, self._overrule if may_overrule else None))
        if receipt.source != "selector":
            add(card.body, Label(receipt_text.story(receipt), "small", wrap=True))
        if not receipt.candidates and may_overrule:
            set_up = Button("Set up agents and models…", actions.set_up_routes.emit, "primary")
            add(card.body, row(set_up, STRETCH))

    def _headline(self) -> QBoxLayout:
        receipt = self._receipt
        name = receipt_text.label(receipt, receipt.applied)
        what = (
            row(Label("Routed to"), ElidedLabel(name, "strong"), spacing=4)
            if receipt.applied
            else Label(sentence_case(name), "strong")
        )
        took = "" if receipt.latency_ms is None else f" {receipt_text.latency(receipt)} ·"
        link = Button("Receipt", partial(self._actions.show_receipt.emit, receipt.id), "link")
        who = row(ElidedLabel(f"{receipt_text.decider(receipt)} ·{took}", "small"), link, spacing=2)
        return row(Pill(*statuses.of_decision(receipt)), what, STRETCH, who)

    def _overrule(self, route: str) -> QWidget | None:
        if route == self._receipt.applied:
            return None
        name = receipt_text.label(self._receipt, route)
        button = Button("Use instead", partial(self._actions.overrule.emit, route), "link")
        button.setAccessibleName(f"Use {name} instead")
        button.setToolTip(
            tooltip(f"Stop, pin {name} and send it your last prompt. Edits made so far stay.")
        )
        return button


class DecisionLine(Row):
    def __init__(self, receipt: Receipt, actions: ChatActions) -> None:
        super().__init__()
        text = (
            receipt_text.headline(receipt)
            or f"{sentence_case(receipt.family)}: {receipt_text.story(receipt)}"
        )
        link = Button("Receipt", partial(actions.show_receipt.emit, receipt.id), "link")
        row(ElidedLabel(text, "small"), link, STRETCH, on=self, spacing=2)
