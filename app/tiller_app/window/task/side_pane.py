"""The pane beside the chat: changes, decisions and the plan."""

from functools import partial

from PySide6.QtCore import QMargins, Qt, Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from tiller.base.formatting import sentence_case
from tiller.decide import receipt_text
from tiller.model.events import Plan, PlanEntry, Result
from tiller.model.receipt import Receipt
from tiller_app.window import statuses
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.authored_rows import EvidenceRow
from tiller_app.window.chat.fold import FoldLine
from tiller_app.window.chat.step_rows import PlanLine
from tiller_app.window.chat.transcript import Entry, Transcript
from tiller_app.window.commands import keys_of
from tiller_app.window.review.pane import ChangesPane
from tiller_app.window.rows.items import Item
from tiller_app.window.rows.row_list import Row, RowList
from tiller_app.window.widgets.buttons import Button, Segmented
from tiller_app.window.widgets.layouts import STRETCH, Header, column, row
from tiller_app.window.widgets.text import Label, Pill, tooltip

_NOTHING_YET = {
    "changes": "",
    "decisions": "Each decision in this task appears here, with its receipt.",
    "plan": "The agent has made no plan.",
    "evidence": "What the task captures appears here.",
}


class _Step(Item):
    entry: PlanEntry


class SidePane(QWidget):
    close_pressed = Signal()

    def __init__(self, actions: ChatActions) -> None:
        super().__init__()
        self.setMinimumWidth(340)
        self._actions = actions
        self._transcript = Transcript()
        self._seen: tuple[int, ...] = ()
        self._plan: Plan | None = None
        self.tabs = Segmented("Side pane", {tab: tab.capitalize() for tab in _NOTHING_YET})
        self.tabs.buttons["evidence"].hide()
        self.tabs.chosen.connect(self._show_tab)
        self.changes = ChangesPane(actions.bridge)
        self.changes.counted.connect(self._show_tab)
        self.decisions = RowList("Decisions of this task", self._decision_row, follows=True)
        self.plan = RowList("Plan", lambda step: PlanLine(step.entry))
        self.evidence = RowList("Evidence", partial(EvidenceRow, actions=actions, in_chat=False))
        self.evidence.padding = QMargins(10, 10, 14, 10)
        self.decisions.padding, self.plan.padding = (
            QMargins(10, 10, 14, 10),
            QMargins(18, 16, 18, 16),
        )
        self._nothing = Label(role="muted", wrap=True)
        self._nothing.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._nothing.setMargin(40)
        self._views = QStackedWidget()
        for view in (self._nothing, self.changes, self.decisions, self.plan, self.evidence):
            self._views.addWidget(view)
        close = Button("Hide", self.close_pressed.emit, "link")
        close.setToolTip(keys_of("side_pane"))
        column(Header(self.tabs, STRETCH, close), self._views, on=self, spacing=0)

    def show_transcript(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self.decisions.set_items(transcript.decisions)
        self.evidence.set_items(transcript.evidence)
        shown, hidden = ("evidence", "plan") if self._actions.is_authored else ("plan", "evidence")
        is_new_kind = shown == "evidence" and self.tabs.buttons[shown].isHidden()
        self.tabs.buttons[shown].show()
        self.tabs.buttons[hidden].hide()
        if is_new_kind or self.tabs.value == hidden:
            self.tabs.set_value("evidence" if is_new_kind else "changes")
        self.refresh()

    def refresh(self) -> None:
        transcript = self._transcript
        if (seen := (transcript.prompts, len(transcript.results), transcript.undos)) != self._seen:
            self._seen = seen
            self.changes.source.load()
        if transcript.plan is not self._plan:
            self._plan = transcript.plan
            self.plan.set_items(
                [_Step(entry, gap=8) for entry in self._plan.entries] if self._plan else []
            )
        self.decisions.changed()
        self.evidence.changed()
        self._show_tab()

    def show_changes(self, result: Result, path: str) -> None:
        self.tabs.set_value("changes")
        self.changes.show_result(result, path)
        self._show_tab()

    def go_to_changes(self) -> None:
        self.tabs.set_value("changes")
        self._show_tab()
        changes = self.changes
        target = changes.list if changes.list.items else changes.scope
        target.setFocus(Qt.FocusReason.ShortcutFocusReason)

    def _show_tab(self) -> None:
        tabs = {
            "changes": (self.changes, len(self.changes.list.files)),
            "decisions": (self.decisions, len(self.decisions.items)),
            "plan": (self.plan, len(self.plan.items)),
            "evidence": (self.evidence, len(self.evidence.items)),
        }
        for tab, (_, count) in tabs.items():
            self.tabs.buttons[tab].setText(f"{tab.capitalize()} {count or ''}")
        view, count = tabs[self.tabs.value]
        self._nothing.setText(_NOTHING_YET[self.tabs.value])
        self._views.setCurrentWidget(view if count or view is self.changes else self._nothing)

    def _decision_row(self, entry: Entry[Receipt]) -> Row:
        receipt = entry.event
        line = FoldLine(partial(self._actions.show_receipt.emit, receipt.id))
        line.is_open = None
        is_observed = receipt_text.is_only_observed(receipt)
        what = (
            receipt_text.label(receipt, receipt.choice)
            if is_observed
            else receipt_text.action(receipt)
        )
        line.describe(f"{sentence_case(receipt.family)} · {what}")
        line.setToolTip(tooltip(receipt_text.story(receipt)))
        row(
            line,
            Pill(*statuses.of_decision(receipt)),
            on=(made := Row()),
            spacing=2,
            margins=(0, 1, 0, 1),
        )
        return made
