"""Takes checkpoints before, during and after a turn, and reports what the turn changed."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tiller.base.formatting import first_few
from tiller.base.redaction import mask_secrets
from tiller.changes.activity import BEAT_SECONDS, Activity, TurnProgress, progress_file
from tiller.errors import TillerError
from tiller.model.events import Event, FileChange, Notice, Result, ToolCall
from tiller.model.task import Task
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.shadow import Checkpoint, in_shadow

DIFF_BUDGET = 12_000  # characters
DIFF_FILES = 40
LOOK_SECONDS = 1.0  # between checkpoints while no call runs
REST = 20  # or this many times as long as the last one took
_NO_TIME_TO_EDIT_NS = 100_000_000


class Mark(NamedTuple):
    """A moment in a turn."""

    checkpoint: Checkpoint
    legs: int  # that lie before it


class TurnChanges:
    def __init__(self, task: Task, emit: Callable[[Event], None]) -> None:
        self.activity = Activity(Path(task.workspace), self._activity_changed)
        self.latest: Checkpoint | None = None
        self._task = task
        self._workspace = Path(task.workspace)
        self._checkpoints = Checkpoints(self._workspace, task.id)
        self._emit = emit
        self._taking: asyncio.Task[None] | None = None
        self._following: list[asyncio.Task[None]] = []
        self._progress: TurnProgress | None = None
        self._looking = asyncio.Lock()
        self._look_seconds = 0.0
        self._unsaved, self._stirred = asyncio.Event(), asyncio.Event()

    def begin(self) -> None:
        """Take the first checkpoint while the route is chosen and the agent starts."""
        self._taking = asyncio.create_task(self._take_first())

    async def ready(self) -> Checkpoint | None:
        """Wait for the first checkpoint. No file may be changed before this returns."""
        assert self._taking
        await asyncio.shield(self._taking)
        return self._progress.first if self._progress else None

    async def before_call(self) -> None:
        """Separate the user's edits from those that an approved call is about to make."""
        if self._progress:
            quiet_since = max(self.activity.last_end, self._progress.last.time_ns)
            if time.time_ns() - quiet_since > _NO_TIME_TO_EDIT_NS:
                with suppress(TillerError):
                    await self._look(self._progress)

    async def so_far(self) -> list[FileChange] | None:
        """The files that the turn has changed until now, or None if that is unknown."""
        self.latest = None
        if not (progress := self._progress):
            return None
        try:
            await self._look(progress)
            self.latest = progress.last
            return await self._checkpoints.changes(progress.first, self.latest)
        except TillerError as error:
            self._warn(error)
            return None

    async def mark(self) -> Mark | None:
        await self.ready()
        await self.so_far()
        return Mark(self._progress.last, len(self._progress.legs)) if self._progress else None

    async def since(self, mark: Mark | None) -> Result | None:
        """What has changed since the mark or the turn's start, as if that were a whole turn."""
        if await self.so_far() is None or not (whole := self._progress):
            return None
        first, legs = mark or (whole.first, 0)
        part = replace(whole, first=first, legs=whole.legs[legs:])
        result = Result(self._task.id, "failed", None, self._task.workspace)
        part.fill_in(result, *await in_shadow(self._workspace, part.summary))
        return result

    @contextmanager
    def writing(self, call: ToolCall) -> Iterator[None]:
        """Count what Tiller itself writes meanwhile as the turn's work."""
        self.activity.note(call)
        try:
            yield
        finally:
            self.activity.note(replace(call, status="completed"))

    async def task_diff(self, events: Iterable[Event]) -> str:
        """What the task's turns have changed, within a budget and without protected files."""
        from tiller.permissions.paths import is_protected

        ended = [event for event in events if isinstance(event, Result) and event.checkpoints]
        paths = [path for result in ended for path in result.changed_files]
        paths += [change.path for change in await self.so_far() or []]
        if not (self._progress and self.latest):
            return ""
        first = next((result.checkpoints[0] for result in ended if result.checkpoints), None)
        parts, room = [], DIFF_BUDGET
        for path in list(dict.fromkeys(paths))[:DIFF_FILES]:
            patch = ""
            if not is_protected(self._workspace, self._workspace / path):
                with suppress(TillerError):
                    patch = await self._checkpoints.patch(
                        first or self._progress.first.id, self.latest.id, path
                    )
            patch = mask_secrets(patch, path) if len(patch) <= room else ""
            parts.append(patch if 0 < len(patch) <= room else f"(changed, not shown: {path})\n")
            room -= len(parts[-1])
        return "".join(parts).strip()

    async def report(self, result: Result) -> None:
        if self._taking and not self._taking.done():
            self._taking.cancel()
            await asyncio.wait([self._taking])
        for following in self._following:
            following.cancel()
        await asyncio.gather(*self._following, return_exceptions=True)
        if not (progress := self._progress):
            return
        try:
            await self._look(progress)
            progress.save()
            progress.fill_in(result, *await in_shadow(self._workspace, progress.summary))
        except TillerError as error:
            self._warn(error)
            return
        missing = progress.first.missing | progress.last.missing
        if unheld := [path for path in result.changed_files if path in missing]:
            names = first_few(unheld, 10)
            self._emit(Notice(f"Too large or unreadable for a checkpoint, so no diff: {names}"))

    async def _take_first(self) -> None:
        try:
            first = await self._checkpoints.take()
        except TillerError as error:
            self._warn(error)
            return
        self._progress = progress = TurnProgress.start(self._task, first, self.activity.timeline)
        self._following = [
            *map(asyncio.create_task, (self._follow(progress), self._save(progress)))
        ]

    async def _look(self, progress: TurnProgress) -> None:
        async with self._looking:
            started = time.monotonic()
            progress.extend(*await in_shadow(self._workspace, progress.next_leg))
            self._look_seconds = time.monotonic() - started
            self._unsaved.set()

    async def _follow(self, progress: TurnProgress) -> None:
        """A checkpoint as calls start and end, and now and then while none runs."""
        while True:
            is_covered = self.activity.is_busy or self.activity.is_waiting
            pause = None if is_covered else max(LOOK_SECONDS, REST * self._look_seconds)
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._stirred.wait()
            self._stirred.clear()
            if is_covered or not self.activity.is_busy:
                await asyncio.sleep(BEAT_SECONDS / 2)  # the turn, or the next call, often follows
            if self.activity.is_busy:
                if is_covered:
                    continue
                await self.before_call()
            else:
                with suppress(TillerError):
                    await self._look(progress)
            await asyncio.sleep(2 * self._look_seconds)

    async def _save(self, progress: TurnProgress) -> None:
        while True:
            if self._unsaved.is_set() or not self.activity.is_busy:
                await self._unsaved.wait()
                self._unsaved.clear()
                progress.save()
            else:
                with suppress(OSError):
                    os.utime(progress_file(progress.task))
            await asyncio.sleep(BEAT_SECONDS / 2)

    def _activity_changed(self) -> None:
        self._unsaved.set()
        self._stirred.set()

    def _warn(self, error: TillerError) -> None:
        self._emit(Notice(f"Tiller cannot tell what this turn changes. {error}", "warning"))
