"""Rows for a second opinion, and for an attempt that the ladder has left behind."""

from functools import partial

from PySide6.QtWidgets import QWidget

from tiller.base.formatting import clipped
from tiller.model.events import FailedAttempt, Opinion
from tiller.model.route import Agreement, Offer
from tiller_app import wording
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.chat.fold import marked
from tiller_app.window.chat.transcript import Entry
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.row_list import Row
from tiller_app.window.widgets.buttons import Button, ElidedButton
from tiller_app.window.widgets.layouts import STRETCH, Card, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, one_line, tooltip

LISTED_FINDINGS = 5  # the diff has them all


class AskForReview(QWidget):
    """A button that names the reviewer. Hidden where the task has none."""

    def __init__(self, task: str, actions: ChatActions) -> None:
        super().__init__()
        self._task, self._bridge = task, actions.bridge
        self._row = row(STRETCH, on=self)
        self.hide()
        self._bridge.call(self._bridge.host.opinions.reviewer, task).then(
            self._offer, lambda _: None
        )

    def _offer(self, reviewer: Offer | None) -> None:
        if not reviewer:
            return
        bridge, name = self._bridge, one_line(reviewer.label.partition(" · ")[0], 24)
        ask = partial(bridge.call, bridge.host.opinions.ask, self._task, reviewer.route.id)
        add(self._row, button := ElidedButton(f"Ask {name} to review", ask))
        button.setMinimumWidth(1)
        bill = " It is billed by use." if reviewer.billing == "metered" else ""
        about = f"{reviewer.label} reads this task's diff, and can change nothing.{bill}"
        button.setToolTip(tooltip(about))
        self.show()


class OpinionCard(Row):
    def __init__(self, entry: Entry[Opinion], actions: ChatActions) -> None:
        super().__init__()
        opinion, bridge = entry.event, actions.bridge
        head = row(ElidedLabel(wording.opinion(opinion), "strong"), STRETCH)
        column(card := Card(head), on=self)
        if opinion.status == "running":
            stop = partial(bridge.call, bridge.host.opinions.stop, opinion.id)
            add(head, Button("Stop", stop, "link"))
        if opinion.findings:
            show = partial(actions.show_findings.emit, opinion.findings[0].path)
            add(head, Button("Show in the diff", show, "link"))
        add(head, whole := Button("Open", partial(actions.open_task.emit, opinion.id), "link"))
        whole.setAccessibleName(f"Open the review by {opinion.label}")
        for finding in opinion.findings[:LISTED_FINDINGS]:
            place = ElidedLabel(visible(finding.place), "mono")
            text = Label(visible(clipped(finding.text, 400)), wrap=True, selectable=True)
            add(card.body, column(place, text, spacing=2))
        if (more := len(opinion.findings) - LISTED_FINDINGS) > 0:
            add(card.body, Label(f"and {more} more", "small"))
        if said := opinion.error or opinion.answer:
            add(card.body, Label(visible(said), wrap=True, selectable=True))
        if opinion.findings:
            add(card.body, record := Label("Send those you agree with; delete the rest.", "small"))

            def show_record(so_far: Agreement) -> None:
                if text := wording.agreement(opinion.label, so_far.agreed, so_far.dismissed):
                    record.setText(text)

            bridge.call(bridge.host.opinions.agreement, opinion.route).then(show_record, owner=self)


class FailedAttemptRow(Row):
    def __init__(self, entry: Entry[FailedAttempt], actions: ChatActions) -> None:
        super().__init__()
        words = Label(visible(wording.describe(entry.event)), "small", wrap=True)
        column(
            line := marked("layers" if entry.event.is_kept else "undo-2", "muted", words), on=self
        )
        line.setStretch(1, 1)
        if actions.knows_turns and not actions.is_read_only:
            back = partial(actions.go_back.emit, entry.turn, entry.event.number)
            add(line, button := Button("Go back to it…", back, "link"))
            button.setToolTip("Put the files as this attempt left them")
