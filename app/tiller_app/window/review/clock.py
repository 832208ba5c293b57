"""Counts the time that a task's diff is in view in the active window."""

import time
from typing import TYPE_CHECKING

from tiller_app.window.bridge import Bridge

if TYPE_CHECKING:
    from tiller_app.window.core import Core


class ReviewClock:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._task: str | None = None
        self._since = 0.0

    def run_for(self, task: str | None) -> None:
        """None stops it."""
        if task == self._task:
            return
        key, seconds = f"review-seconds:{self._task}", time.monotonic() - self._since

        def add(core: "Core") -> None:
            memos = core.host.memos
            memos.put(key, round((memos.get(key, float) or 0) + seconds, 2))

        if self._task:
            self._bridge.run(add)
        self._task, self._since = task, time.monotonic()
