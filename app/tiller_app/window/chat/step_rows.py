"""Rows for the agent's work: tool calls, thoughts and the plan."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from PySide6.QtCore import QMargins
from PySide6.QtWidgets import QWidget

from tiller.base.formatting import clipped, counted, from_home
from tiller.model.events import Diff, Plan, PlanEntry, ToolCall
from tiller_app import wording
from tiller_app.window.bridge import Bridge
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.fold import INDENT, Folded, FoldLine, Mark, Note, line_counts
from tiller_app.window.chat.steps import RUNNING, Steps
from tiller_app.window.chat.transcript import Entry, Thinking
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import Item, Shown, cut, show_edits
from tiller_app.window.rows.linked_label import LinkedLabel
from tiller_app.window.rows.row_list import Row
from tiller_app.window.widgets.layouts import column, row
from tiller_app.window.widgets.text import Label, Pill, Role, tooltip

PLAN_LINES = 30  # the side pane has them all

STATES: dict[str, Note] = {
    status: (label, {"in_progress": "accent", "failed": "bad"}.get(status, "muted"))
    for status, label in wording.CALL_STATUSES.items()
}
QUICK_CHARACTERS = 4000
NESTING = 18  # of a subagent's calls
MOST_RUNNING = 4  # calls that show under a folded run
_PLAN_LOOKS: dict[str, tuple[str, str, Role]] = {
    "completed": ("circle-check", "good", "muted"),
    "in_progress": ("circle-dot", "accent", "strong"),
    "pending": ("circle", "faint", ""),
}


class StepsRow(Row):
    """One line for the steps that have ended, and under it those still going on."""

    def __init__(self, steps: Steps, actions: ChatActions) -> None:
        super().__init__()
        self._steps, self._actions = steps, actions
        self._rows: dict[Item, Folded] = {}
        self._versions: dict[Item, int] = {}
        self.line = FoldLine(lambda: actions.toggle_steps.emit(steps))
        self._column = column(self.line, on=self, spacing=0)
        self.refresh()

    def refresh(self) -> bool:
        steps, shown = self._steps, self._shown()
        self.line.setHidden(len(shown) == len(steps.members))
        self.line.is_open = steps.is_open
        words = steps.tally.in_words() or counted(len(steps.members), "step")
        self.line.describe(words, ink="muted")
        ends = [(steps.tally.failed, "failed", "bad"), (steps.tally.denied, "denied", "muted")]
        ends.append((steps.tally.stopped, "stopped", "muted"))
        self.line.set_notes([(f"{count:,} {end}", ink) for count, end, ink in ends if count])
        for step in [step for step in self._rows if step not in shown]:
            self._drop(step)
        for step in shown:
            is_stale = self._versions.get(step, step.version) != step.version
            if is_stale and not self._rows[step].refresh():
                self._drop(step)
            if step not in self._rows:
                self._rows[step] = made = step_row(step, self._actions)
                self._column.addWidget(made)
                made.show()
            self._versions[step] = step.version
        return True

    def _drop(self, step: Item) -> None:
        made = self._rows.pop(step)
        del self._versions[step]
        self._column.removeWidget(made)
        made.hide()
        made.deleteLater()

    def _shown(self) -> list[Item]:
        """The latest step stays until the next, or the chat would jump at each."""
        steps = self._steps
        if steps.is_open:
            return []
        being_read = [step for step, made in self._rows.items() if made.line.is_open]
        latest = steps.members[-1:] if steps.is_live or len(steps.members) == 1 else []
        return list(dict.fromkeys([*being_read, *islice(steps.running, MOST_RUNNING), *latest]))


def step_row(step: Item, actions: ChatActions) -> Folded:
    if isinstance(step, Thinking):
        return ThoughtRow(step, actions)
    assert isinstance(step, Entry)
    return ToolRow(step, actions)


def unfolded_row(step: Item, actions: ChatActions) -> Row:
    made = step_row(step, actions)
    made.setContentsMargins(made.contentsMargins().left() + INDENT, 0, 0, 0)
    return made


class ToolRow(Folded):
    def __init__(self, entry: Entry[ToolCall], actions: ChatActions) -> None:
        super().__init__(entry, actions)
        self._entry = entry
        self._receipt = entry.event.receipt
        if entry.event.parent:
            self.setContentsMargins(NESTING, 0, 0, 0)
        if self._receipt and entry.event.focus:
            self._head.addWidget(_focus_pill(entry.event.focus, self._receipt, actions))
        actions.stopwatch.ticked.connect(self._show_notes)
        self.refresh()

    def refresh(self) -> bool:
        call = self._entry.event
        self.line.is_open = self._entry.is_open
        words, subject = self._title(call)
        shown = subject if call.command else from_home(subject)
        self.line.describe(words, shown, ink="text" if call.status in RUNNING else "muted")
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

    def _show_notes(self) -> None:
        call, edits = self._entry.event, self._entry.edits
        notes = line_counts(edits.added, edits.removed) if edits else []
        if call.status in RUNNING and (taken := self._actions.stopwatch.reading(call.id)):
            notes.append((taken, "accent"))
        elif self._entry.is_denied:
            notes = [("Denied", "muted")]
        elif call.status in STATES:
            notes.append(STATES[call.status])
        elif call.output and not notes:
            lines = call.output.count("\n") + (not call.output.endswith("\n"))
            notes.append((counted(lines, "line"), "muted"))
        self.line.set_notes([("You allowed", "muted"), *notes] if self._entry.is_allowed else notes)

    def _show_state(self, edits: Shown | None) -> None:
        call = self._entry.event
        self._show_notes()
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


class PlanRow(Row):
    def __init__(self, plan: Plan) -> None:
        super().__init__()
        lines = [PlanLine(entry) for entry in plan.entries[:PLAN_LINES]]
        column(
            Label(wording.plan_progress(plan), "section"),
            *lines,
            on=self,
            spacing=4,
        )


class PlanLine(Row):
    def __init__(self, entry: PlanEntry) -> None:
        super().__init__()
        picture, ink, role = _PLAN_LOOKS[entry.status]
        mark = Mark(picture, ink)
        mark.setAccessibleName(entry.status.replace("_", " "))
        row(mark, LinkedLabel(clipped(entry.text, 1000), role), on=self, spacing=5)


def _focus_pill(focus: str, receipt: str, actions: ChatActions) -> QWidget:
    pill = Pill(focus, "neutral", lambda: actions.show_receipt.emit(receipt))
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
