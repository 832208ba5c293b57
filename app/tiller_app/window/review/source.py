"""Keeps one task's review in step with its transcript and, where that matters, with the disk."""

import asyncio
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QObject, Signal

from tiller.changes.past_turns import History
from tiller.changes.scopes import Review, Scope, review
from tiller.errors import TillerError
from tiller.model.task import ACTIVE, Task
from tiller_app.window.bridge import Bridge

if TYPE_CHECKING:
    from tiller_app.window.core import Core


class Loaded(NamedTuple):
    history: History
    review: Review
    is_running: bool
    problem: str = ""


class _Watch:
    """Used on the core's thread. It looks again only when it is asked to."""

    def __init__(self, workspace: str) -> None:
        self._workspace = Path(workspace)
        self._heard, self._wanted = asyncio.Event(), asyncio.Event()
        self._following: asyncio.Task[None] | None = None

    async def next(self, _: "Core") -> bool:
        """False once it is closed, or cannot go on."""
        self._following = self._following or asyncio.create_task(self._follow())
        self._wanted.set()
        await self._heard.wait()
        self._heard.clear()
        return not self._following.done()

    def close(self, _: "Core") -> None:
        if self._following:
            self._following.cancel()

    async def _follow(self) -> None:
        from tiller.changes.watcher import changes_in

        try:
            async with aclosing(changes_in(self._workspace)) as changes:
                async for _ in changes:
                    self._wanted.clear()
                    self._heard.set()
                    await self._wanted.wait()
        except (TillerError, OSError):
            pass  # the review itself says what is wrong with the folder
        finally:
            self._heard.set()


class ReviewSource(QObject):
    loaded = Signal(object)

    def __init__(self, bridge: Bridge, parent: QObject) -> None:
        super().__init__(parent)
        self.task: Task | None = None
        self.scope: Scope = "turn"
        self._bridge = bridge
        self._is_in_view = self._is_running = self._is_loading = self._is_wanted = False
        self._known: Loaded | None = None
        self._watch: _Watch | None = None
        self._waiting: _Watch | None = None  # for the load that it caused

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
            self._bridge.run(lambda core: _load(core, *chosen, known), done, done, owner=self)

    def _done(self, chosen: tuple[str, Scope], outcome: Loaded | TillerError) -> None:
        self._is_loading = False
        if self.task and chosen == (self.task.id, self.scope) and isinstance(outcome, Loaded):
            self._is_running, self._known = outcome.is_running, outcome
            self.loaded.emit(outcome)
        if self._is_wanted:
            self.load()
            return
        if self._waiting and self._waiting is self._watch:
            self._listen(self._waiting)
        self._waiting = None
        self._follow_need()

    def _follow_need(self) -> None:
        is_live = self._is_running if self.scope == "turn" else isinstance(self.scope, str)
        self._set_watching(bool(self.task) and self._is_in_view and is_live)

    def _set_watching(self, wanted: bool) -> None:
        if self._watch and not wanted:
            self._bridge.run(self._watch.close)
            self._watch = None
        elif wanted and self.task and not self._watch:
            self._watch = _Watch(self.task.workspace)
            self._listen(self._watch)

    def _listen(self, watch: _Watch) -> None:
        def heard(goes_on: bool) -> None:
            if watch is self._watch:
                self._waiting = watch if goes_on else None
                self.load()

        self._bridge.run(watch.next, heard, owner=self)


async def _load(core: "Core", id: str, scope: Scope, known: Loaded | None) -> Loaded:
    earlier, shown = (known.history, known.review) if known else (None, None)
    task, history = core.host.stores.tasks.get(id), History(core.host.stores.tasks, id, earlier)
    is_running = task.status in ACTIVE
    try:
        return Loaded(history, await review(task, history, scope, shown), is_running)
    except TillerError as error:
        return Loaded(history, Review(), is_running, str(error))
