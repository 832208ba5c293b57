"""The checkpoints and calls of a running turn, saved in a file so that they survive a kill."""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiller.base.paths import data_folder
from tiller.changes.activity import Span, Timeline
from tiller.errors import TillerError
from tiller.model.events import FileChange, OutsideChange, Result
from tiller.model.task import Task
from tiller.workspace import differences
from tiller.workspace.git import shown
from tiller.workspace.project import repository_of
from tiller.workspace.shadow import Checkpoint, Shadow, opened
from tiller.workspace.snapshot import take

BEAT_SECONDS = 0.1  # while a call runs, the file's time shows that Tiller still lives
_EARLIER_CALLS = 200
_STALL_NS = 5 * 10**9  # a process that has not touched its file for this long has died


class Leg(Struct):
    """From one checkpoint to the next."""

    checkpoints: tuple[str, str]
    start: int
    end: int
    moments: dict[str, int | None]  # when each file was last changed, where that can be told
    head_moment: int | None = None  # when HEAD moved, if it did


class Trail(Struct):
    task: str
    turn: int
    first: Checkpoint
    last: Checkpoint
    timeline: Timeline
    legs: list[Leg] = []
    writes_in: str = ""  # its workspace, unless it may only read
    earlier: list[Span] = []  # of the task's last turns, which one long command elsewhere may span

    @classmethod
    def start(cls, task: Task, first: Checkpoint, timeline: Timeline) -> "Trail":
        trail = cls(task.id, task.turns, first, first, timeline)
        if task.access != "read-only":
            trail.writes_in = task.workspace
        if previous := _read(file := trail_file(task.id)):
            trail.earlier = previous._calls(file.stat().st_mtime_ns)[-_EARLIER_CALLS:]
        trail.save()
        return trail

    def next_leg(self, shadow: Shadow) -> tuple[Checkpoint, Leg | None]:
        """Take a checkpoint. It changes nothing here, so any thread may call it."""
        last = self.last
        now = take(shadow, self.task, unless=last)
        end = time.time_ns()
        if now.id == last.id:
            return now, None
        names = differences.names(shadow, last.id, now.id)
        unheld = {path for path, _ in last.missing.items() ^ now.missing.items()}
        names += (path.encode() for path in unheld)
        moments = {shown(name): _moment(shadow.workspace, name, last.time_ns) for name in names}
        leg = Leg((last.id, now.id), last.time_ns, end, moments)
        if now.head != last.head and (repository := repository_of(shadow.workspace)):
            times = (_moment(repository.git_dir, n, leg.start) for n in (b"HEAD", b"logs/HEAD"))
            leg.head_moment = max(filter(None, times), default=end)
        return now, leg

    def extend(self, last: Checkpoint, leg: Leg | None) -> None:
        self.last = last
        self.legs += [leg] if leg else []

    def outside_changes(self, workspace: Path) -> list[OutsideChange]:
        found = []
        neighbours = self._neighbours(workspace) if self.legs else {}
        for leg in self.legs:
            own = self.timeline.between(leg.start, leg.end)
            left = dict(leg.moments)
            for task, timeline in neighbours.items():
                theirs = timeline.between(leg.start, leg.end)
                if paths := [
                    p for p, at in left.items() if _shares(own, theirs, workspace / p, at)
                ]:
                    found.append(OutsideChange(leg.checkpoints, paths, task))
                    left = {path: left[path] for path in left.keys() - paths}
            paths = sorted(p for p, at in left.items() if not own.explains(workspace / p, at))
            moved_head = bool(leg.head_moment) and not own.explains(workspace, leg.head_moment)
            if paths or moved_head:
                found.append(OutsideChange(leg.checkpoints, paths, moved_head=moved_head))
        return found

    def summary(self, shadow: Shadow) -> tuple[list[FileChange], list[OutsideChange]]:
        """What the turn has changed, with ignored files last, and what of it may be another's.

        An ignored file is left out if only someone else wrote it, as a server writes its log,
        or if a command merely produced it, as a build does.
        """
        workspace = shadow.workspace
        changes = differences.changes_on_disk(shadow, self.first, self.last)
        ignored, moved = differences.ignored_changes(shadow, self.first, self.last)
        outside = self.outside_changes(workspace)
        own_writes = Counter(path for leg in self.legs for path in leg.moments)
        own_writes.subtract(path for each in outside if not each.task for path in each.paths)
        for change in ignored:
            path = change.path
            is_output = change.change == "added" and path not in moved
            if own_writes[path] > 0 and (not is_output or self.timeline.names(workspace / path)):
                changes.setdefault(path, change)
        unlisted = {change.path for change in ignored} - changes.keys()
        for each in outside:
            each.paths = [path for path in each.paths if path not in unlisted]
        return list(changes.values()), [each for each in outside if each.paths or each.moved_head]

    def fill_in(
        self, result: Result, changes: list[FileChange], outside: list[OutsideChange]
    ) -> None:
        result.changes, result.changed_files = changes, [change.path for change in changes]
        result.checkpoints = (self.first.id, self.last.id)
        result.outside = outside

    def save(self) -> None:
        file = trail_file(self.task)
        with suppress(OSError):  # the turn itself does not need it
            file.with_suffix(".new").write_bytes(msgspec.msgpack.encode(self))
            file.with_suffix(".new").replace(file)

    def _calls(self, until: int) -> list[Span]:
        spans = self.timeline.spans.values()
        return self.earlier + [replace(span, end=min(span.end, until)) for span in spans]

    def _neighbours(self, workspace: Path) -> dict[str, Timeline]:
        """The calls of the other tasks, in any process, that worked there during this turn."""
        found = {}
        for entry in os.scandir(data_folder("trails")):
            with suppress(OSError):
                alive = entry.stat().st_mtime_ns + _STALL_NS
                other = _read(Path(entry)) if alive >= self.first.time_ns else None
                if other and other.writes_in and other.task != self.task:
                    folder = Path(other.writes_in)
                    if folder.is_relative_to(workspace) or workspace.is_relative_to(folder):
                        spans = dict(enumerate(other._calls(alive)))
                        found[other.task] = Timeline(spans, other.timeline.waits)
        return found


def trail_file(task: str) -> Path:
    return data_folder("trails") / task


def read_trail(task: Task) -> Trail | None:
    """That of the task's latest turn."""
    trail = _read(trail_file(task.id))
    return trail if trail and trail.turn == task.turns else None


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
        trail.fill_in(result, *trail.summary(shadow))


def _read(file: Path) -> Trail | None:
    try:
        return msgspec.msgpack.decode(file.read_bytes(), type=Trail)
    except (OSError, msgspec.DecodeError):
        return None


def _shares(own: Timeline, theirs: Timeline, path: Path, moment: int | None) -> bool:
    """Whether another task may have written the file. A call that names it outranks a command."""
    return theirs.names(path) or (theirs.commands().explains(path, moment) and not own.names(path))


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
