"""When a running turn's calls ran and what its checkpoints are, saved so that they survive a kill.

A check is not the agent's call. It can take minutes, in which the user goes on editing.
"""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiller.base.files import FILE_CLOCK_NS
from tiller.base.paths import data_folder
from tiller.changes.typed_commands import TypedCommands
from tiller.errors import TillerError
from tiller.model.events import (
    Event,
    FileChange,
    OutsideChange,
    Permission,
    Request,
    Result,
    ToolCall,
)
from tiller.model.task import Task
from tiller.workspace import differences
from tiller.workspace.git import shown
from tiller.workspace.ignored_files import FOLDER, changed_since
from tiller.workspace.project import repository_of
from tiller.workspace.shadow import Checkpoint, Shadow, opened
from tiller.workspace.snapshot import take

OPEN = 1 << 62  # the end time of a call that is still running
CANNOT_WRITE = ("read", "search", "think", "fetch", "switch_mode")
# An outside agent's notice of a call can come after its write; more so if the call is over by then.
_LATE_START_NS, _LATE_REPORT_NS = 250_000_000, 1_000_000_000


class Span(Struct, array_like=True):
    start: int
    end: int = OPEN
    early: int = 0  # how long before its start it may have written
    is_running: bool = False  # and not merely announced
    paths: list[str] = []
    reach: list[str] | None = None  # all that a command should write, where its line tells


class Timeline(Struct):
    spans: dict[int, Span] = {}
    waits: dict[str, Span] = {}  # for the user

    def between(self, start: int, end: int) -> "Timeline":
        spans = self.spans.items()
        return Timeline(
            {key: s for key, s in spans if s.start - s.early <= end and s.end >= start}, self.waits
        )

    def explains(self, path: Path, moment: int | None) -> bool:
        """Whether a call could have changed the file at that moment, or ever if it is None."""
        if moment is None:
            return bool(self.spans)
        is_waiting = any(wait.start <= moment <= wait.end for wait in self.waits.values())
        for span in self.spans.values():
            if span.start - FILE_CLOCK_NS <= moment <= span.end:
                if span.is_running or not is_waiting or _names(span, path):
                    return True
            elif span.start - span.early <= moment < span.start and (
                not span.paths or _names(span, path)
            ):
                return True
        return False

    def names(self, path: Path) -> bool:
        return any(_names(span, path) for span in self.spans.values())

    def reaching(self, path: Path) -> "Timeline":
        """Without the commands that should leave this file alone, as a run of the tests does."""
        spans = {
            key: span
            for key, span in self.spans.items()
            if span.reach is None or any(map(path.is_relative_to, span.reach))
        }
        return Timeline(spans, self.waits)

    def commands(self) -> "Timeline":
        """The calls that do not say which files they write."""
        return Timeline({key: s for key, s in self.spans.items() if not s.paths}, self.waits)


class Activity:
    """Builds a turn's timeline from its events."""

    def __init__(self, workspace: Path, changed: Callable[[], None]) -> None:
        self._workspace = workspace
        self.timeline = Timeline()
        self.last_end = 0
        self.quiet_at = 0  # no agent was alive then, so no later call can have written earlier
        self._changed = changed
        self._count = 0
        self._open: dict[str, int] = {}  # each call's span
        self._allowed: set[str] = set()
        self._held: set[str] = set()  # waiting for approval, or refused
        self._ended: set[str] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._open)

    @property
    def is_waiting(self) -> bool:
        return any(wait.end == OPEN for wait in self.timeline.waits.values())

    def note(self, event: Event) -> None:
        if isinstance(event, Request):
            self._note_wait(event)
        if isinstance(event, Permission) and event.call.kind not in CANNOT_WRITE:
            self._note_permission(event)
        elif isinstance(event, ToolCall) and event.kind not in CANNOT_WRITE:
            self._note_call(event)

    def _note_wait(self, request: Request) -> None:
        if request.state == "pending":
            self.timeline.waits[request.id] = Span(time.time_ns())
        elif wait := self.timeline.waits.get(request.id):
            wait.end = time.time_ns()
            self._changed()

    def _note_permission(self, request: Permission) -> None:
        id = request.call.id
        if id in self._open and id not in self._allowed:  # it had only been announced
            del self.timeline.spans[self._open.pop(id)]
            self._changed()
        self._end(id)
        self._held.add(id)
        if request.state == "allowed":
            self._held.remove(id)
            self._allowed.add(id)
            self._begin(request.call).is_running = True

    def _note_call(self, call: ToolCall) -> None:
        is_over = call.status not in ("pending", "in_progress")
        if call.id in self._held:
            if is_over:
                self._held.remove(call.id)
                self._ended.add(call.id)
            return
        if call.id not in self._open:
            if is_over and call.id in self._ended:
                return
            self._allowed.discard(call.id)
            early = _LATE_REPORT_NS if is_over else _LATE_START_NS
            self._begin(call).early = min(early, time.time_ns() - self.quiet_at)
        span = self.timeline.spans[self._open[call.id]]
        span.is_running |= call.status == "in_progress"
        span.paths = _written_by(call)
        if is_over:
            self._end(call.id)

    def _begin(self, call: ToolCall) -> Span:
        self._open[call.id] = self._count = self._count + 1
        span = self.timeline.spans[self._count] = Span(time.time_ns(), paths=_written_by(call))
        if call.command:
            span.reach = self._reach_of(call.command, call.cwd)
        self._changed()
        return span

    def _reach_of(self, command: str, cwd: str | None) -> list[str] | None:
        from tiller.permissions.commands import expected_writes

        if (paths := expected_writes(command, cwd, self._workspace)) is None:
            return None
        return [spell(path) for path in paths for spell in (os.path.normpath, os.path.realpath)]

    def _end(self, id: str) -> None:
        if id in self._open:
            self.timeline.spans[self._open.pop(id)].end = self.last_end = time.time_ns()
            self._ended.add(id)
            self._changed()


def _written_by(call: ToolCall) -> list[str]:
    return [] if call.kind == "execute" else call.paths


def _names(span: Span, path: Path) -> bool:
    return any(path.is_relative_to(named) for named in span.paths)


BEAT_SECONDS = 0.1  # while a call runs, the file's time shows that Tiller still lives
_EARLIER_CALLS = 200
_STALL_NS = 5 * 10**9  # a process that has not touched its file for this long has died


class Leg(Struct):
    """The changes between one checkpoint and the next."""

    checkpoints: tuple[str, str]
    start: int
    end: int
    moments: dict[str, int | None]  # when each file was last changed, where that can be told
    head_moment: int | None = None  # when HEAD moved, if it did


class TurnProgress(Struct):
    task: str
    turn: int
    first: Checkpoint
    last: Checkpoint
    timeline: Timeline
    legs: list[Leg] = []
    writes_in: str = ""  # its workspace, unless it may only read
    # Calls of earlier turns, which another task's long command may overlap.
    earlier: list[Span] = []

    @classmethod
    def start(cls, task: Task, first: Checkpoint, timeline: Timeline) -> "TurnProgress":
        progress = cls(task.id, task.turns, first, first, timeline)
        if task.access != "read-only":
            progress.writes_in = task.workspace
        if previous := _read(file := progress_file(task.id)):
            progress.earlier = previous._calls(file.stat().st_mtime_ns)[-_EARLIER_CALLS:]
        progress.save()
        return progress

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

    def outside_changes(self, workspace: Path, *, if_unsure: bool = True) -> list[OutsideChange]:
        """`if_unsure` adds what changed during a command that should not have changed it."""
        found = []
        neighbours = self._neighbours(workspace) if self.legs else {}
        typed = TypedCommands(workspace)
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
            paths = []
            for name, at in sorted(left.items()):
                path = workspace / name
                may_be_typed = if_unsure and typed.explain(at) and not own.names(path)
                calls = own.reaching(path) if if_unsure else own
                if may_be_typed or not calls.explains(path, at):
                    paths.append(name)
            moved_head = bool(leg.head_moment) and (
                typed.explain(leg.head_moment) or not own.explains(workspace, leg.head_moment)
            )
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
        others = self.outside_changes(workspace, if_unsure=False) if ignored and outside else []
        own_writes.subtract(path for each in others if not each.task for path in each.paths)
        for change in ignored:
            path = change.path
            is_output = change.change == "added" and path not in moved
            if own_writes[path] > 0 and (not is_output or self.timeline.names(workspace / path)):
                changes.setdefault(path, change)
        for folder in self._changed_folders(workspace):
            changes.setdefault(folder, FileChange(folder, "modified", None, None))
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
        file = progress_file(self.task)
        with suppress(OSError):  # the turn itself does not need it
            file.with_suffix(".new").write_bytes(msgspec.msgpack.encode(self))
            file.with_suffix(".new").replace(file)

    def _changed_folders(self, workspace: Path) -> Iterator[str]:
        """The ignored folders, too large to hold, in which a call has changed something."""
        for folder, state in self.first.unheld.items() if self.timeline.spans else ():
            is_data = state.startswith(FOLDER) and not f"/{folder}".endswith("/.git/")
            if is_data and self.last.unheld.get(folder) == state:
                changed = changed_since(workspace / folder, self.first.time_ns)
                if any(self.timeline.explains(path, at) for path, at in changed):
                    yield folder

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


def progress_file(task: str) -> Path:
    return data_folder("trails") / task


def read_progress(task: Task) -> TurnProgress | None:
    """The saved progress of the task's latest turn."""
    progress = _read(progress_file(task.id))
    return progress if progress and progress.turn == task.turns else None


def fill_in_interrupted(result: Result, task: Task) -> None:
    """Add to the result what a turn changed before its process died."""
    if not (progress := read_progress(task)):
        return
    died = progress_file(task.id).stat().st_mtime_ns + int(BEAT_SECONDS * 1e9)
    for span in progress.timeline.spans.values():
        span.end = min(span.end, died)
    with suppress(TillerError), opened(Path(task.workspace)) as shadow:
        last, leg = progress.next_leg(shadow)
        if leg:  # it may span days, so a change of unknown time counts as a late one
            leg.moments = {path: moment or leg.end for path, moment in leg.moments.items()}
        progress.extend(last, leg)
        progress.fill_in(result, *progress.summary(shadow))


def _read(file: Path) -> TurnProgress | None:
    try:
        return msgspec.msgpack.decode(file.read_bytes(), type=TurnProgress)
    except (OSError, msgspec.DecodeError):
        return None


def _shares(own: Timeline, theirs: Timeline, path: Path, moment: int | None) -> bool:
    """Whether another task may have written the file. A call that names it outranks a command."""
    return theirs.names(path) or (theirs.commands().explains(path, moment) and not own.names(path))


def _moment(workspace: Path, name: bytes, since: int) -> int | None:
    """When a file changed.

    A deleted file has its folder's time; one moved with a folder has none.
    """
    while True:
        try:
            moment = os.lstat(os.path.join(bytes(workspace), name)).st_ctime_ns
        except OSError:
            if name:
                name = os.path.dirname(name)
                continue
            return None
        return moment if moment >= since - 20_000_000 else None
