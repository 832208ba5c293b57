"""Rows that frame a turn: its prompt, its route, notices and its result."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QBoxLayout

from tiller.base.formatting import clipped, sentence_case
from tiller.errors import TillerError
from tiller.model.events import FileChange, Notice, Prompt, Result, Started, Steer
from tiller_app import wording
from tiller_app.window import desktop, statuses
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.authored_rows import outcome_parts
from tiller_app.window.chat.fold import FoldLine, Note, line_counts
from tiller_app.window.chat.review_rows import AskForReview
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.row_list import Row
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Card, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, Pill

LISTED_FILES = 8  # the side pane has them all
LONGEST_MESSAGE = 6000  # characters


class MessageNote(Row):
    """The line under the user's message: attachments, the turn's number and Edit."""

    def __init__(self, entry: Entry[Prompt | Steer], actions: ChatActions) -> None:
        super().__init__()
        message, notes = entry.event, wording.message_notes(entry.event)
        is_turn = isinstance(message, Prompt) and actions.knows_turns
        if is_turn:
            replaced = "" if entry.is_current else ", left behind by an edit"
            notes.append(f"Turn {entry.turn}{replaced}")
        line = row(STRETCH, ElidedLabel(" · ".join(notes), "small"), on=self, spacing=6)
        is_typed = isinstance(message, Prompt) and not message.by_agent
        if is_turn and is_typed and not (actions.is_read_only or actions.is_authored):
            add(
                line,
                edit := Button("Edit", partial(actions.edit.emit, entry.turn, message), "link"),
            )
            edit.setAccessibleName(f"Edit turn {entry.turn} and send it again")


class StartedRow(Row):
    def __init__(self, started: Started) -> None:
        super().__init__()
        access = Label(f"Access: {sentence_case(started.access)}", "small")
        lines = column(
            row(ElidedLabel(started.label, "strong"), access, STRETCH), on=self, spacing=2
        )
        if started.caveat:
            add(lines, Label(started.caveat, "small", wrap=True))


class NoticeRow(Row):
    def __init__(self, notice: Notice) -> None:
        super().__init__()
        text = clipped(notice.text, LONGEST_MESSAGE)
        column(
            Label(
                text,
                "warning" if notice.level == "warning" else "small",
                wrap=True,
                selectable=True,
            ),
            on=self,
        )


class ResultRow(Row):
    def __init__(self, entry: Entry[Result], actions: ChatActions) -> None:
        super().__init__()
        result = entry.event
        words, tone = statuses.OF_WORK[wording.result_status(result)]
        facts = " · ".join(filter(None, [_summary(result), entry.model]))
        head = row(Pill(words, tone), ElidedLabel(facts, "small"), STRETCH)
        if actions.knows_turns:
            add(head, fork := Button("Fork", partial(actions.fork.emit, entry.turn), "link"))
            fork.setToolTip("Start a new task with the conversation up to here")
        if not (result.error or result.changes or result.cites or result.artifacts):
            column(head, on=self)
            return
        card = Card(head)
        chip = result.suggestion if entry.is_current and not actions.is_read_only else None
        column(card, on=self)
        if result.error:
            add(
                card.body, Label(clipped(result.error, LONGEST_MESSAGE), wrap=True, selectable=True)
            )
        add(card.body, *outcome_parts(result, actions))
        if result.changes and not result.checkpoints:  # in a fork
            names = visible(", ".join(result.changed_files))
            add(card.body, Label(clipped(f"Changed: {names}", 500), "small", wrap=True))
        elif result.changes:
            show = partial(actions.show_changes.emit, result)
            if not chip or chip.path:  # else the chip does the same
                add(head, Button("Show changes", partial(show, ""), "link"))
            add(card.body, files := column(spacing=0))
            for change in result.changes[:LISTED_FILES]:
                add(files, line := file_line(change, partial(show, change.path)))
                line.is_open = None
            if (more := len(result.changes) - LISTED_FILES) > 0:
                add(card.body, Label(f"and {more:,} more", "small"))
            if result.task and entry.is_current and not actions.is_read_only:
                add(card.body, AskForReview(result.task, actions))
        if chip:
            add(card.body, suggestion_chip(result, actions))
        may_go_on = entry.is_current and not (actions.is_read_only or actions.is_authored)
        if result.status == "budget_exceeded" and may_go_on:
            add(card.body, row(Button("Go on", actions.go_on.emit, "primary"), STRETCH))
        if result.limited and may_go_on:
            add(card.body, row(Button("Go on at the reset", actions.go_on_at_reset.emit), STRETCH))


def file_line(change: FileChange, on_click: Callable[[], object]) -> FoldLine:
    line = FoldLine(on_click)
    line.describe("", visible(change.path))
    kinds: dict[str, list[Note]] = {"added": [("new", "muted")], "deleted": [("deleted", "muted")]}
    line.set_notes([*kinds.get(change.change, []), *line_counts(change.added, change.removed)])
    return line


def _summary(result: Result) -> str:
    files = [wording.files_changed(len(result.changes))] if result.checkpoints else []
    return " · ".join([*files, *wording.result_facts(result)])


def suggestion_chip(result: Result, actions: ChatActions) -> QBoxLayout:
    """The button of a suggested desktop action. The host checks it again on the click."""
    assert result.suggestion
    path, bridge = result.suggestion.path, actions.bridge

    def run(file: Path | None) -> None:
        try:
            if file:
                desktop.reveal(file)
            else:
                actions.show_changes.emit(result, "")
        except TillerError as error:
            actions.bridge.error.emit(str(error))

    text = f"Reveal {clipped(visible(Path(path).name), 40)}" if path else "Open the diff"
    chip = Button(
        text, lambda: bridge.call(bridge.host.tasks.accept_suggestion, result).then(run, owner=chip)
    )
    receipt = partial(actions.show_receipt.emit, result.suggestion.receipt)
    by = Label("Suggested by the selector ·", "small")
    return row(chip, 8, by, Button("Receipt", receipt, "link"), STRETCH, spacing=2)
