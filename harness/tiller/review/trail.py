"""A running turn's checkpoints so far. It is kept in a file, so that a kill loses none of it."""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from tiller.errors import TillerError
from tiller.events import FileChange, OutsideChange, Result
from tiller.model.task import Task
from tiller.paths import data_folder
from tiller.review.activity import Timeline
from tiller.workspace import differences
from tiller.workspace.git import shown
from tiller.workspace.shadow import Checkpoint, Shadow, opened
from tiller.workspace.snapshot import take

BEAT_SECONDS = 0.1  # while a call runs, the file's time shows that Tiller still lives


class Leg(Struct):
    """From one checkpoint to the next."""

    checkpoints: tuple[str, str]
    start: int
    end: int
    moments: dict[str, int | None]  # when each file was last changed, where that can be told


class Trail(Struct):
    task: str
    turn: int
    first: Checkpoint
    last: Checkpoint
    timeline: Timeline
    legs: list[Leg] = []

    def next_leg(self, shadow: Shadow) -> tuple[Checkpoint, Leg | None]:
        """Take a checkpoint. It changes nothing here, so any thread may call it."""
        last = self.last
        now = take(shadow, self.task, unless=last)
        end = time.time_ns()
        if now.id == last.id:
            return now, None
        names = differences.names(shadow, last.id, now.id)
        moments = {shown(name): _moment(shadow.workspace, name, last.time_ns) for name in names}
        return now, Leg((last.id, now.id), last.time_ns, end, moments)

    def extend(self, last: Checkpoint, leg: Leg | None) -> None:
        self.last = last
        self.legs += [leg] if leg else []

    def outside_changes(self, workspace: Path) -> list[OutsideChange]:
        found = []
        for leg in self.legs:
            timeline = self.timeline.between(leg.start, leg.end)
            paths = [p for p, at in leg.moments.items() if not timeline.explains(workspace / p, at)]
            found += [OutsideChange(leg.checkpoints, paths)] if paths else []
        return found

    def fill_in(self, result: Result, changes: list[FileChange]) -> None:
        result.changes, result.changed_files = changes, [change.path for change in changes]
        result.checkpoints = (self.first.id, self.last.id)
        result.outside = self.outside_changes(Path(result.workspace))

    def save(self) -> None:
        file = trail_file(self.task)
        with suppress(OSError):  # the turn itself does not need it
            file.with_suffix(".new").write_bytes(msgspec.msgpack.encode(self))
            file.with_suffix(".new").replace(file)


def trail_file(task: str) -> Path:
    return data_folder("trails") / task


def read_trail(task: Task) -> Trail | None:
    """That of the task's latest turn."""
    try:
        trail = msgspec.msgpack.decode(trail_file(task.id).read_bytes(), type=Trail)
    except (OSError, msgspec.DecodeError):
        return None
    return trail if trail.turn == task.turns else None


def fill_in_interrupted(result: Result, task: Task) -> None:
    """What a turn changed whose process died. What changed after that is not the turn's."""
    if not (trail := read_trail(task)):
        return
    died = trail_file(task.id).stat().st_mtime_ns + int(BEAT_SECONDS * 1e9)
    for span in trail.timeline.spans.values():
        span.end = min(span.end, died)
    with suppress(TillerError), opened(Path(task.workspace)) as shadow:
        last, leg = trail.next_leg(shadow)
        if leg:  # it may span days, so a change of unknown time counts as a late one
            leg.moments = {path: moment or leg.end for path, moment in leg.moments.items()}
        trail.extend(last, leg)
        changes = differences.changes_on_disk(shadow, trail.first, last)
        trail.fill_in(result, list(changes.values()))


def _moment(workspace: Path, name: bytes, since: int) -> int | None:
    """A deleted file leaves its time on its folder, and one that was moved along leaves none."""
    while True:
        try:
            moment = os.lstat(os.path.join(bytes(workspace), name)).st_ctime_ns
        except OSError:
            if name:
                name = os.path.dirname(name)
                continue
            return None
        return moment if moment >= since - 20_000_000 else None
