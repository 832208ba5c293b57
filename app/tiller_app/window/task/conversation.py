"""One open task's chat and side pane, fed from its events."""

from functools import partial

from PySide6.QtCore import QObject, Signal

from tiller.base.formatting import money
from tiller.model.events import FieldValue, Usage
from tiller.model.task import Task
from tiller.turn.inbox import Reply
from tiller_app.window.bridge import Bridge
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.feed import Feed
from tiller_app.window.chat.transcript import Transcript
from tiller_app.window.chat.view import ChatView
from tiller_app.window.review.dialogs import UndoDialog
from tiller_app.window.task.side_pane import SidePane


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
        self.actions.allow_edits.connect(lambda id: self._send(id, Reply(True, edits=True)))
        self.actions.fill.connect(self._fill)
        self.actions.stop_lane.connect(self._stop_lane)
        self.actions.go_on_at_reset.connect(self._go_on_at_reset)
        self._collected: set[str] = set()
        self.changed.connect(self._collect_findings)
        self.actions.go_back.connect(self._go_back)
        self.actions.undo.connect(self._go_back)
        self._sought = ""

    def open(self, task: Task | None) -> None:
        if self.feed:
            self.feed.close()
        self.feed = Feed(self._bridge, task.id, self) if task else None
        self.actions.stopwatch.task, self._sought = task.id if task else "", ""
        self.chat.finder.close_quietly()
        self.pane.changes.choose(task, "turn")
        self.actions.is_authored = bool(task and task.contract)
        self.actions.workspace = task.workspace if task else ""
        self._show(self.feed.transcript if self.feed else Transcript(), keep_place=False)
        if self.feed:
            self.feed.changed.connect(self._follow)
            self.feed.replaced.connect(self._take_over)

    def go_to_match(self, words: str) -> None:
        """Of a search among the tasks, as soon as all of this one is read."""
        self._sought = words
        if words and self.feed and self.feed.is_read:
            self._sought = ""
            self.chat.finder.go_to(words)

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
        self.go_to_match(self._sought)

    def _show(self, transcript: Transcript, *, keep_place: bool) -> None:
        self.actions.knows_turns = bool(self.feed and self.feed.is_whole)
        self.chat.show_transcript(transcript, keep_place=keep_place)
        self.pane.show_transcript(transcript)
        self.changed.emit()

    def _follow(self) -> None:
        self.chat.changed()
        self.pane.refresh()
        self.go_to_match(self._sought)
        self.changed.emit()

    def _reply(self, request: str, allowed: bool, always: bool, text: str) -> None:
        self._send(request, Reply(allowed, always, text))

    def _fill(self, request: str, values: dict[str, FieldValue] | None) -> None:
        self._send(request, Reply(values=values))

    def _stop_lane(self, id: str) -> None:
        self._bridge.call(self._bridge.host.turns.interrupt, id)

    def _go_on_at_reset(self) -> None:
        assert self.feed
        self._bridge.call(self._bridge.host.follow_ups.go_on_at_reset, self.feed.task)

    def _collect_findings(self) -> None:
        """A review's findings become comments in the diff."""
        reviews = {id for id, each in self.chat.transcript.opinions.items() if each.event.findings}
        if self.feed and reviews - self._collected:
            self._collected |= reviews
            task, bridge = self.feed.task, self._bridge
            add = partial(self.pane.changes.add_findings, task)
            bridge.call(bridge.host.opinions.take_new, task).then(add, owner=self)

    def _go_back(self, turn: int, attempt: int | None = None) -> None:
        def ask(task: Task) -> None:
            UndoDialog(self._bridge, self.chat, task, turn, redo=False, attempt=attempt).open()

        assert self.feed
        self._bridge.call(self._bridge.host.tasks.get, self.feed.task).then(ask, owner=self)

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
        total = money(sum(costs), estimated=any(usage.estimated for usage in usages))
        parts.append(total.capitalize() if len(costs) == len(usages) else f"At least {total}")
    return " · ".join(parts)
