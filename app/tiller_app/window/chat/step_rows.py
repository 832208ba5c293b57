"""Rows for the agent's work: tool calls, thoughts and the plan."""

from collections.abc import Callable
from typing import Any

from PySide6.QtCore import QMargins
from PySide6.QtWidgets import QWidget

from tiller.base.formatting import clipped, counted
from tiller.model.events import Diff, Plan, PlanEntry, ToolCall
from tiller.model.receipt import Receipt
from tiller_app import wording
from tiller_app.window.bridge import Bridge
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.fold import Folded, Note, line_counts
from tiller_app.window.chat.transcript import Entry, Thinking
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import Shown, cut, show_edits
from tiller_app.window.rows.linked_label import LinkedLabel
from tiller_app.window.rows.row_list import Row
from tiller_app.window.widgets.layouts import STRETCH, column, row
from tiller_app.window.widgets.text import Label, Pill, pill_width, tooltip

PLAN_LINES = 30  # the side pane has them all

STATES: dict[str, Note] = {
    status: (label, {"in_progress": "accent", "failed": "bad"}.get(status, "muted"))
    for status, label in wording.CALL_STATUSES.items()
}
QUICK_CHARACTERS = 4000
NESTING = 18  # of a subagent's calls


class ToolRow(Folded):
    def __init__(self, entry: Entry[ToolCall], actions: ChatActions) -> None:
        super().__init__(entry, actions)
        self._entry = entry
        self._receipt = entry.event.receipt
        if entry.event.parent:
            self.setContentsMargins(NESTING, 0, 0, 0)
        if self._receipt:
            pill = _focus_pill(entry.event.focus, self._receipt, actions)
            self._head.insertWidget(0, pill)
            self._head.insertSpacing(1, max(0, pill_width("implement") - pill.sizeHint().width()))
        self.refresh()

    def refresh(self) -> bool:
        call = self._entry.event
        self.line.is_open = self._entry.is_open
        words, subject = self._title(call)
        self.line.describe(words, subject)
        self.line.file = "" if call.command or subject.startswith("/") else subject
        self._show_state(self._entry.edits)
        if call.diffs and not self._entry.edits:
            with_edits(self._entry, call.diffs, self._actions.bridge, self, self._show_state)
        return call.receipt == self._receipt

    def _title(self, call: ToolCall) -> tuple[str, str]:
        if call.command:
            return "Run", visible(call.command[:1000])
        path = next(iter([*call.paths, *(diff.path for diff in call.diffs)]), "")
        short = self._actions.short_path(path)
        for spelling in (path, short, short.rpartition("/")[2]):
            if spelling and call.title.endswith(f" {spelling}"):
                return call.title.removesuffix(spelling), short
        return (
            call.title or call.kind.capitalize(),
            "" if short in call.title or short == "." else short,
        )

    def _show_state(self, edits: Shown | None) -> None:
        call = self._entry.event
        notes = line_counts(edits.added, edits.removed) if edits else []
        if call.status in STATES:
            notes.append(STATES[call.status])
        elif call.output and not notes:
            lines = call.output.count("\n") + (not call.output.endswith("\n"))
            notes.append((counted(lines, "line"), "muted"))
        self.line.set_notes(
            [("You allowed", "accent"), *notes] if self._entry.is_allowed else notes
        )
        if self._entry.is_open:
            asked = f"$ {call.command}" if call.command else call.input
            pieces = [*cut(asked, "plain"), *(edits.pieces if edits else [])]
            pieces += cut(wording.TERMINAL_COLOR.sub("", call.output), "plain")
            nothing = "\n".join(call.paths) or "The agent gave no details."
            self._show(pieces or cut(nothing, "plain"), follows=call.status == "in_progress")


class ThoughtRow(Folded):
    def __init__(self, thinking: Thinking, actions: ChatActions) -> None:
        super().__init__(thinking, actions)
        self._thinking = thinking
        self.refresh()

    def refresh(self) -> bool:
        pieces = self._thinking.pieces
        opening = pieces[0].text[:300].strip().partition("\n")[0].strip("*#_ ") if pieces else ""
        self.line.is_open = self._thinking.is_open
        is_brief = self._thinking.is_open or not opening
        self.line.describe(
            "Thinking" if is_brief else f"Thinking: {clipped(opening, 70)}", ink="muted"
        )
        if self._thinking.is_open:
            self._show(pieces).padding = QMargins(13, 9, 13, 6)
        return True


class FocusRow(Row):
    """The focus of a step that made no call."""

    def __init__(self, receipt: Receipt, actions: ChatActions) -> None:
        super().__init__()
        row(
            _focus_pill(receipt.applied, receipt.id, actions),
            Label("This step made no call", "small"),
            STRETCH,
            on=self,
        )


class PlanRow(Row):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        lines = [PlanLine(entry) for entry in plan.entries[:PLAN_LINES]]
        column(
            Label(wording.plan_progress(plan), "section"),
            *lines,
            on=self,
            spacing=4,
            margins=(6, 0, 0, 0),
        )


class PlanLine(Row):
    def __init__(self, entry: PlanEntry) -> None:
        super().__init__()
        text = clipped(entry.text, 1000)
        if entry.status == "completed":
            mark, words = Label("✓", "good"), LinkedLabel(text, "muted")
        elif entry.status == "in_progress":
            mark, words = Label("→", "strong"), LinkedLabel(text, "strong")
        else:
            mark, words = Label("○", "muted"), LinkedLabel(text)
        mark.setFixedWidth(14)
        mark.setAccessibleName(entry.status.replace("_", " "))
        row(column(mark, STRETCH, spacing=0), words, on=self, spacing=6)


def _focus_pill(focus: str | None, receipt: str, actions: ChatActions) -> QWidget:
    pill = Pill(
        focus or "no focus",
        "accent" if focus else "neutral",
        lambda: actions.show_receipt.emit(receipt),
    )
    pill.setToolTip(tooltip("This step’s focus. Click for its receipt."))
    return pill


def with_edits(
    entry: Entry[Any],
    diffs: list[Diff],
    bridge: Bridge,
    row: QWidget,
    then: Callable[[Shown], None],
) -> None:
    """Computes an entry's diff once. Long texts are compared off Qt's thread."""
    version = entry.version

    def keep(edits: Shown) -> None:
        if entry.version == version:
            entry.edits = edits
            then(edits)

    if entry.edits:
        then(entry.edits)
    elif sum(len(diff.old or "") + len(diff.new) for diff in diffs) <= QUICK_CHARACTERS:
        keep(show_edits(diffs))
    else:
        bridge.in_thread(show_edits, diffs).then(keep, owner=row)
