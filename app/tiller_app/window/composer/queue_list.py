"""A task's queued follow-ups, above the prompt."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QScrollArea, QWidget

from tiller.base.formatting import near_time, sentence_case
from tiller.model.task import Message
from tiller_app.window.bridge import Bridge
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, Card, add, clear, column, row
from tiller_app.window.widgets.text import ElidedLabel, Label, tooltip

ROW_HEIGHT = 24
ROWS = 4  # more of them scroll
STEER = (
    "Send it into the running turn. Where the agent cannot take that, stop the turn and send it."
)


class QueueList(Card):
    taken = Signal(str, object)  # a task's id, and the Message that the user wants to edit

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._task, self._is_running = "", False
        self._queue: dict[str, Message] = {}
        self._heading = Label(role="small")
        self._lines = column(on=(lines := QWidget()), spacing=0)
        self._area = QScrollArea(widgetResizable=True)
        self._area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._area.setWidget(lines)
        lines.setAutoFillBackground(False)
        add(self.body, self._heading, self._area)
        self.body.setContentsMargins(12, 7, 10, 5)
        self.body.setSpacing(2)
        self.hide()
        bridge.queue_changed.connect(self._show)

    def show_task(self, task: str, *, is_running: bool) -> None:
        was_running, self._is_running = self._is_running, is_running
        if task != self._task:
            self._task = task
            self._show(task, {})
            if task:
                reading = self._bridge.call(self._bridge.host.follow_ups.queue, task)
                reading.then(partial(self._show, task), owner=self)
        elif is_running != was_running:
            self._show(task, self._queue)

    def _show(self, task: str, queue: dict[str, Message]) -> None:
        if task != self._task:
            return
        self._queue = queue
        when = "this turn ends" if self._is_running else "a turn ends"
        reset = next(filter(None, (message.not_before for message in queue.values())), None)
        timed = reset and f"To be sent at the reset, {near_time(reset)}, if Tiller is open"
        self._heading.setText(timed or f"Queued, to be sent when {when} well")
        clear(self._lines)
        add(self._lines, *(self._line(task, id, message) for id, message in queue.items()))
        self._area.setFixedHeight(min(len(queue), ROWS) * ROW_HEIGHT)
        self.setVisible(bool(queue))

    def _line(self, task: str, id: str, message: Message) -> QWidget:
        def take(then: Callable[[Message | None], None] | None = None) -> None:
            self._bridge.call(self._bridge.host.follow_ups.take, task, id).then(then, owner=self)

        def edit(taken: Message | None) -> None:
            if taken:
                self.taken.emit(task, taken)

        def send_now() -> None:
            self._bridge.call(self._bridge.host.follow_ups.send_now, task, id)

        count = len(message.attachments)
        notes = [
            f"{count} attached" if count else "",
            f"to {message.route}" if message.route else "",
            sentence_case(message.access) if message.access else "",
        ]
        now = Button("Steer" if self._is_running else "Send now", send_now, "link")
        now.setToolTip(tooltip(STEER if self._is_running else ""))
        line = QWidget()
        line.setFixedHeight(ROW_HEIGHT)
        row(
            ElidedLabel(message.text),
            ElidedLabel(" · ".join(filter(None, notes)), "small"),
            STRETCH,
            now,
            Button("Edit", partial(take, edit), "link"),
            Button("Remove", take, "link"),
            on=line,
        )
        return line
