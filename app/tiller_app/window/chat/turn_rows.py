"""Rows that frame a turn: its prompt, its route, notices and its result."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QSize

from tiller.base.formatting import clipped, counted, first_few
from tiller.errors import TillerError
from tiller.model.events import Notice, Prompt, Result, Started, Steer
from tiller_app import wording
from tiller_app.window import desktop, statuses
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.authored_rows import outcome_parts
from tiller_app.window.chat.decision_rows import quiet_line
from tiller_app.window.chat.fold import line_counts, marked
from tiller_app.window.chat.review_rows import AskForReview
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.icons import icon
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.row_list import Row
from tiller_app.window.widgets.buttons import Button, IconButton
from tiller_app.window.widgets.layouts import STRETCH, Card, Part, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, tooltip

NAMED_FILES = 20  # in a tooltip; the side pane has them all
LONGEST_MESSAGE = 6000  # characters


class MessageNote(Row):
    """The line under the user's message: its attachments, and Edit."""

    def __init__(self, entry: Entry[Prompt | Steer], actions: ChatActions) -> None:
        super().__init__()
        message, notes = entry.event, wording.message_notes(entry.event)
        is_turn = isinstance(message, Prompt) and actions.knows_turns
        if is_turn and not entry.is_current:
            notes.append("Left behind by an edit")
        line = row(STRETCH, ElidedLabel(" · ".join(notes), "small"), on=self, spacing=6)
        is_typed = isinstance(message, Prompt) and not message.by_agent
        if is_turn and is_typed and not (actions.is_read_only or actions.is_authored):
            name = f"Edit turn {entry.turn} and send it again"
            add(line, _small("pencil", name, partial(actions.edit.emit, entry.turn, message)))


def _small(picture: str, name: str, on_click: Callable[[], object]) -> Button:
    button = IconButton(picture, name, on_click)
    button.setIcon(icon(picture, "faint"))
    button.setIconSize(QSize(12, 12))
    return button


class StartedRow(Row):
    def __init__(self, started: Started, actions: ChatActions) -> None:
        super().__init__()
        lines = column(quiet_line(started.label, ""), on=self, spacing=4)
        if started.caveat and actions.is_authored:  # an agent's is in Settings
            add(lines, NoticeRow(Notice(started.caveat, "warning")))


class NoticeRow(Row):
    def __init__(self, notice: Notice) -> None:
        super().__init__()
        words = Label(clipped(notice.text, LONGEST_MESSAGE), "small", wrap=True, selectable=True)
        mark = ("triangle-alert", "warning") if notice.level == "warning" else ("info", "faint")
        column(marked(*mark, words), on=self)


class ResultRow(Row):
    """What the turn changed, what went wrong, and a last quiet line."""

    def __init__(self, entry: Entry[Result], actions: ChatActions) -> None:
        super().__init__()
        result, is_mine = entry.event, entry.is_current and not actions.is_read_only
        status = wording.result_status(result)
        words, tone = statuses.OF_WORK[status]
        facts, parts = [*wording.result_facts(result), entry.model], list[Part]()
        is_told = result.limited and entry.after == "limit"  # by the card above
        if not is_told and (result.error or status not in ("done", "cancelled")):
            parts.append(marked("circle-alert", tone, Label(words, "strong"), STRETCH))
        else:
            facts.insert(0, words)
        if result.error and not is_told:
            parts.append(Label(clipped(result.error, LONGEST_MESSAGE), wrap=True, selectable=True))
        parts += outcome_parts(result, actions)
        if is_mine and result.status == "budget_exceeded" and not actions.is_authored:
            parts.append(row(Button("Go on", actions.go_on.emit, "primary"), STRETCH))
        if result.changes and not result.checkpoints:  # in a fork
            names = visible(", ".join(result.changed_files))
            parts.append(Label(clipped(f"Changed: {names}", 500), "small", wrap=True))
        lines = column(*[Card(*parts)] if parts else [], on=self, spacing=6)
        if result.error and is_told:
            error = clipped(result.error, LONGEST_MESSAGE)
            add(lines, Label(error, "small", wrap=True, selectable=True))
        if result.changes and result.checkpoints:
            add(lines, _changes(entry, actions))
        said = ElidedLabel(" · ".join(filter(None, facts)), "small")
        foot = row(said, spacing=4)
        if is_mine and result.limited and not actions.is_authored:
            add(foot, Button("Go on at the reset", actions.go_on_at_reset.emit, "link"))
        if actions.knows_turns:
            fork = partial(actions.fork.emit, entry.turn)
            add(foot, _small("git-fork", "Fork: a new task with the conversation up to here", fork))
        add(foot, STRETCH, *_suggestion(result, actions) if is_mine else [])
        add(lines, foot)


def _changes(entry: Entry[Result], actions: ChatActions) -> Card:
    result = entry.event
    show = partial(actions.show_changes.emit, result, "")
    files = Button(counted(len(result.changes), "file"), show, "quiet")
    files.setProperty("part", "strong")
    files.setAccessibleDescription("Show the changes")
    files.setToolTip(tooltip(visible(first_few([c.path for c in result.changes], NAMED_FILES))))
    added = sum(change.added or 0 for change in result.changes)
    removed = sum(change.removed or 0 for change in result.changes)
    counts = [
        Label(text, "good" if ink == "good" else "bad") for text, ink in line_counts(added, removed)
    ]
    line = row(files, *counts, STRETCH, spacing=4)
    if entry.is_undone:
        add(line, Label("Undone", "muted"), 4)
    elif actions.knows_turns and not actions.is_read_only:
        add(line, undo := Button("Undo", partial(actions.undo.emit, entry.turn), "quiet"))
        undo.setIcon(icon("undo-2"))
        if result.task and entry.is_current:
            add(line, AskForReview(result.task, actions))
    card = Card(line)
    card.body.setContentsMargins(7, 9, 12, 9)
    return card


def _suggestion(result: Result, actions: ChatActions) -> list[Part]:
    """The button of a suggested desktop action. The host checks it again on the click."""
    if not result.suggestion:
        return []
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
    accept = partial(bridge.call, bridge.host.tasks.accept_suggestion, result)
    chip = Button(text, lambda: accept().then(run, owner=chip), "link")
    chip.setToolTip("Suggested by the selector")
    why = partial(actions.show_receipt.emit, result.suggestion.receipt)
    return [chip, _small("compass", "Receipt of this suggestion", why)]
