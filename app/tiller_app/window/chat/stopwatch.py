"""How long each running call and check has taken, also in tasks that are not in view."""

import time

from PySide6.QtCore import QObject, QTimer, Signal

from tiller.model.events import CheckRun, Event, Permission, Result, ToolCall
from tiller_app.window.bridge import Bridge
from tiller_app.window.chat.steps import RUNNING


class Stopwatch(QObject):
    """Events bear no time, so it knows only of the turns that this window runs."""

    ticked = Signal()

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.task = ""  # the one in view
        self._began: dict[str, dict[str, float]] = {}
        self._timer = QTimer(self, interval=1000)
        self._timer.timeout.connect(self.ticked)
        bridge.events.connect(self._heard)

    def reading(self, id: str) -> str:
        """Empty during the first second."""
        now = time.monotonic()
        minutes, seconds = divmod(int(now - self._began.get(self.task, {}).get(id, now)), 60)
        return f"{minutes} min {seconds} s" if minutes else f"{seconds} s" if seconds else ""

    def _heard(self, task: str, position: int, events: list[Event]) -> None:
        began, now = self._began.setdefault(task, {}), time.monotonic()
        for event in events:
            if isinstance(event, ToolCall | CheckRun):
                if event.status in (*RUNNING, "running"):
                    began.setdefault(event.id, now)
                else:
                    began.pop(event.id, None)
            elif isinstance(event, Permission):  # the wait for an answer is not the call's
                began.pop(event.call.id, None)
                if event.state == "allowed":
                    began[event.call.id] = now
            elif isinstance(event, Result):
                began.clear()
        if not began:
            del self._began[task]
        if not self._began:
            self._timer.stop()
        elif not self._timer.isActive():
            self._timer.start()
