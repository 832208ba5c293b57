"""Counts the time that a task's diff is in view in the active window."""

import time

from tiller_app.window.bridge import Bridge


class ReviewClock:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._task: str | None = None
        self._since = 0.0

    def run_for(self, task: str | None) -> None:
        """None stops it."""
        if task == self._task:
            return
        if self._task:
            seconds = time.monotonic() - self._since
            self._bridge.call(self._bridge.host.review.add_seconds_in_view, self._task, seconds)
        self._task, self._since = task, time.monotonic()
