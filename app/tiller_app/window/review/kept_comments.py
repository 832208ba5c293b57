"""Each task's unsent comments. They outlast a restart."""

from collections.abc import Callable
from copy import copy

from msgspec import Struct

from tiller_app.window.bridge import Bridge
from tiller_app.window.review.comments import Comment


class _Kept(Struct):
    comments: list[Comment]


class KeptComments:
    def __init__(self, bridge: Bridge, loaded: Callable[[], None]) -> None:
        self._bridge, self._loaded = bridge, loaded
        self._by_task: dict[str, list[Comment]] = {"": []}

    def of(self, task: str) -> list[Comment]:
        """The same list each time. The stored ones join it as soon as they are read."""

        def got(kept: _Kept | None) -> None:
            if kept:
                self._by_task[task][:0] = kept.comments
                self._loaded()

        if task not in self._by_task:
            self._by_task[task] = []
            self._bridge.call(self._bridge.host.review.comments, task, _Kept).then(got)
        return self._by_task[task]

    def save(self, task: str) -> None:
        kept = _Kept([copy(comment) for comment in self.of(task) if comment.text.strip()])
        self._bridge.call(self._bridge.host.review.keep_comments, task, kept)
