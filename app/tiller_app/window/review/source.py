"""Keeps one task's review up to date, and counts the time that it is in view."""

import time
from functools import partial

from PySide6.QtCore import QObject, Signal

from tiller.base.ids import new_id
from tiller.errors import TillerError
from tiller.host.review import LoadedReview, Scope
from tiller.model.task import Task
from tiller_app.window.bridge import Bridge


class ReviewSource(QObject):
    loaded = Signal(object)

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.task: Task | None = None
        self.scope: Scope = "turn"
        self._bridge = bridge
        self._is_in_view = self._is_running = self._is_loading = self._is_wanted = False
        self._known: LoadedReview | None = None
        self._watch: str | None = None  # the name of the watch on the task's folder
        self._waiting: str | None = None  # for the load that it caused

    def choose(self, task: Task | None, scope: Scope) -> None:
        if task is not self.task:
            self._is_running, self._known = False, None
            self._set_watching(False)
        self.task, self.scope = task, scope
        self.load()

    def set_in_view(self, is_in_view: bool) -> None:
        self._is_in_view = is_in_view
        self._follow_need()

    def load(self) -> None:
        self._is_wanted = self._is_loading
        if self.task and not self._is_loading:
            self._is_loading = True
            chosen, known = (self.task.id, self.scope), self._known
            done = partial(self._done, chosen)
            self._bridge.call(self._bridge.host.review.load, *chosen, known).then(
                done, done, owner=self
            )

    def _done(self, chosen: tuple[str, Scope], outcome: LoadedReview | TillerError) -> None:
        self._is_loading = False
        if self.task and chosen == (self.task.id, self.scope) and isinstance(outcome, LoadedReview):
            self._is_running, self._known = outcome.is_running, outcome
            self.loaded.emit(outcome)
        if self._is_wanted:
            self.load()
            return
        if self._waiting and self._waiting == self._watch:
            self._listen(self._waiting)
        self._waiting = None
        self._follow_need()

    def _follow_need(self) -> None:
        is_live = self._is_running if self.scope == "turn" else isinstance(self.scope, str)
        self._set_watching(bool(self.task) and self._is_in_view and is_live)

    def _set_watching(self, wanted: bool) -> None:
        if self._watch and not wanted:
            self._bridge.call(self._bridge.host.review.end_watch, self._watch)
            self._watch = None
        elif wanted and self.task and not self._watch:
            self._watch = new_id("w")
            self._listen(self._watch)

    def _listen(self, watch: str) -> None:
        def heard(goes_on: bool) -> None:
            if watch == self._watch:
                self._waiting = watch if goes_on else None
                self.load()

        assert self.task
        self._bridge.call(self._bridge.host.review.next_change, watch, self.task.workspace).then(
            heard, owner=self
        )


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
