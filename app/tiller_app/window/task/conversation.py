"""One open task's chat and side pane, fed from its events."""

from functools import partial

from PySide6.QtCore import QMargins, QObject, Qt, Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from tiller.base.formatting import money, sentence_case
from tiller.decide import receipt_text
from tiller.model.events import FieldValue, Plan, PlanEntry, Result, Usage
from tiller.model.receipt import Receipt
from tiller.model.task import Task
from tiller.turn.inbox import Reply
from tiller_app.window import statuses
from tiller_app.window.bridge import Bridge
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.authored_rows import EvidenceRow
from tiller_app.window.chat.feed import Feed
from tiller_app.window.chat.fold import FoldLine
from tiller_app.window.chat.step_rows import PlanLine
from tiller_app.window.chat.transcript import Entry, Transcript
from tiller_app.window.chat.view import ChatView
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


class Conversation(QObject):
    changed = Signal()

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self._bridge = bridge
        self.feed: Feed | None = None
        self.actions = ChatActions(bridge, self)
        self.chat = ChatView(self.actions)
        self.pane = SidePane(self.actions)
        self.actions.reply.connect(self._reply)
        self.actions.fill.connect(self._fill)
        self.actions.stop_lane.connect(self._stop_lane)

    def open(self, task: Task | None) -> None:
        if self.feed:
            self.feed.close()
        self.feed = Feed(self._bridge, task.id, self) if task else None
        self.pane.changes.choose(task, "turn")
        self.actions.is_authored = bool(task and task.contract)
        self.actions.workspace = task.workspace if task else ""
        self._show(self.feed.transcript if self.feed else Transcript(), keep_place=False)
        if self.feed:
            self.feed.changed.connect(self._follow)
            self.feed.replaced.connect(self._take_over)

    def set_read_only(self, is_read_only: bool) -> None:
        if is_read_only != self.actions.is_read_only:
            self.actions.is_read_only = is_read_only
            self.chat.remake_rows()

    def meters(self) -> str:
        is_whole = self.feed and self.feed.is_whole
        return meters(list(self.chat.transcript.usages.values())) if is_whole else ""

    def _take_over(self) -> None:
        assert self.feed
        self._show(self.feed.transcript, keep_place=True)

    def _show(self, transcript: Transcript, *, keep_place: bool) -> None:
        self.actions.knows_turns = bool(self.feed and self.feed.is_whole)
        self.chat.show_transcript(transcript, keep_place=keep_place)
        self.pane.show_transcript(transcript)
        self.changed.emit()

    def _follow(self) -> None:
        self.chat.changed()
        self.pane.refresh()
        self.changed.emit()

    def _reply(self, request: str, allowed: bool, always: bool, text: str) -> None:
        self._send(request, Reply(allowed, always, text))

    def _fill(self, request: str, values: dict[str, FieldValue] | None) -> None:
        self._send(request, Reply(values=values))

    def _stop_lane(self, id: str) -> None:
        self._bridge.call(self._bridge.host.turns.interrupt, id)

    def _send(self, request: str, reply: Reply) -> None:
        assert self.feed
        self._bridge.call(self._bridge.host.turns.reply, self.feed.task, request, reply)


def meters(usages: list[Usage]) -> str:
    """How full the context is, and what the turns have cost. Unknown is not zero."""
    if not usages:
        return ""
    parts = []
    latest = next((usage for usage in reversed(usages) if usage.context_used is not None), Usage())
    if (used := latest.context_used) is not None:
        parts.append(
            f"Context {used / latest.context_size:.0%}"
            if latest.context_size
            else f"Context {used:,} tokens"
        )
    costs = [usage.cost for usage in usages if usage.cost is not None]
    if not costs:
        parts.append("Cost unknown")
    else:
        parts.append(("" if len(costs) == len(usages) else "At least ") + money(sum(costs)))
    return " · ".join(parts)
