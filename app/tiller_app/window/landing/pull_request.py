"""A pull request's checks and comments, each of which can go to the agent."""

from functools import partial
from typing import Any

from PySide6.QtCore import QTimer, QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QWidget

from tiller.model.landing import Check, CheckState, Feedback, PullRequest, ReviewComment
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.review.conflicts import ask_agent
from tiller_app.window.review.dialogs import ListingDialog
from tiller_app.window.rows.documents import visible
from tiller_app.window.rows.items import Item
from tiller_app.window.rows.markdown import is_safe_link
from tiller_app.window.rows.row_list import Row
from tiller_app.window.theme import Tone
from tiller_app.window.widgets.buttons import Button, IconButton
from tiller_app.window.widgets.layouts import STRETCH, add, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, Pill

REFRESH_MS = 30_000
_TONES: dict[CheckState, Tone] = {
    "failed": "bad",
    "pending": "warning",
    "passed": "good",
    "skipped": "neutral",
}


class _Entry(Item):
    subject: Check | ReviewComment


class PullRequestDialog(ListingDialog):
    push_asked = Signal()

    def __init__(self, bridge: Bridge, parent: QWidget, task: str, pull: PullRequest) -> None:
        super().__init__(bridge, parent, _title(pull), "Send all to the agent", self._make)
        self._task = task
        self._feedback = Feedback(pull)
        self.detail.setText("Asking GitHub…")
        self.cancel.setText("Close")
        self.list.hide()
        self._push = Button("Push new work…", self._ask_to_push)
        for button in (self._push, Button("View on GitHub", partial(_open, pull.url), "link")):
            button.setAutoDefault(False)
            self.buttons.insertWidget(0, button)
        clock = QTimer(self, interval=REFRESH_MS)
        clock.timeout.connect(self.look)
        clock.start()
        self.look()

    def look(self) -> None:
        self.ask(self._bridge.call(self._bridge.host.landing.feedback, self._task), self._show)

    def act(self) -> Call[Any]:
        return self._bridge.call(self._bridge.host.landing.prompt_for, self._task, self._to_fix)

    @property
    def _to_fix(self) -> list[Check | ReviewComment]:
        failed = (check for check in self._feedback.checks if check.state == "failed")
        return [*failed, *self._feedback.comments]

    def _done(self, prompt: object) -> None:
        ask_agent(self._bridge, self._task, str(prompt))
        self.accept()

    def _send(self, subject: Check | ReviewComment) -> None:
        call = self._bridge.call(self._bridge.host.landing.prompt_for, self._task, [subject])
        self.list.setEnabled(False)
        call.then(self._done)

    def _ask_to_push(self) -> None:
        self.accept()
        self.push_asked.emit()

    def _show(self, feedback: Feedback) -> None:
        pull = feedback.pull
        subjects: list[Check | ReviewComment] = [*feedback.checks, *feedback.comments]
        if feedback != self._feedback:
            self.list.show_items([_Entry(subject, gap=0) for subject in subjects])
        self._feedback = feedback
        self.heading.setText(_title(pull))
        detail = f"This pull request is {pull.state}."
        if pull.has_conflicts and pull.state == "open":
            detail += " It conflicts with its base: update from that, and push."
        self.detail.setText(detail if subjects else f"{detail} It has no checks or comments.")
        self._say(feedback.problem)
        self.list.setVisible(bool(subjects))
        self._push.setVisible(pull.state == "open")
        self.go.setEnabled(bool(self._to_fix))

    def _make(self, item: _Entry) -> Row:
        subject, made = item.subject, Row()
        parts = column(on=made, spacing=2, margins=(12, 5, 12, 5))
        send = Button("Send to the agent", partial(self._send, subject), "link")
        view = IconButton("external-link", "Open in your browser", partial(_open, subject.url))
        for button in (send, view):
            button.setAutoDefault(False)
        if isinstance(subject, Check):
            name = Pill(subject.state, _TONES[subject.state]), ElidedLabel(visible(subject.name))
            head = row(*name, STRETCH, *[send] * (subject.state == "failed"))
            add(parts, head)
        else:
            place = ElidedLabel(visible(subject.place), "muted")
            head = row(ElidedLabel(visible(subject.author)), place, STRETCH, send)
            add(parts, head, Label(visible(subject.text), wrap=True, selectable=True))
        add(head, *[view] * bool(subject.url))
        return made


def _title(pull: PullRequest) -> str:
    return visible(f"#{pull.number} {pull.title}"[:70])


def _open(url: str) -> None:
    if is_safe_link(url):
        QDesktopServices.openUrl(QUrl(url))
