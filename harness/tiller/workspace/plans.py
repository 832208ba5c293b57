"""Works out what a set of changes would do to each file of a folder, without writing any."""

import re
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal, TypeVar

from msgspec import Struct

from tiller.workspace import differences
from tiller.workspace.differences import Moves, is_within
from tiller.workspace.disk import Disk, Unreadable
from tiller.workspace.git import shown
from tiller.workspace.git_head import HeadMove, Restaging
from tiller.workspace.shadow import Shadow
from tiller.workspace.versions import LINK, Version, versions

MAX_SHOWN = 6_000  # characters of a conflict
_MARKER = 15  # longer than git's own, which a file in mid-merge holds
_CLASH = re.compile(rb"^<{%d} .*?^>{%d} [^\n]*" % (_MARKER, _MARKER), re.MULTILINE | re.DOTALL)
T = TypeVar("T")


class Conflict(Exception):
    def __init__(self, why: str, lines: str = "", marked: bytes | None = None) -> None:
        self.why = why
        self.lines = lines
        self.marked = marked  # the whole file, with git's conflict marks in it


def merge(
    shadow: Shadow, base: Version | None, ours: Version | None, theirs: Version | None
) -> Version | None:
    """`ours`, with the change from `base` to `theirs`. None is no file."""
    if base == theirs or ours == theirs:
        return ours
    if ours == base:
        if ours and theirs and ours.permissions is not None:
            return Version(theirs.mode, theirs.content, ours.permissions)
        return theirs
    if ours is None:
        raise Conflict("It has been deleted since.")
    if theirs is None:
        raise Conflict("It would be deleted, but has been changed since.")
    if base is None:
        raise Conflict("Another file has this name now.")
    if LINK in (base.mode, ours.mode, theirs.mode):
        raise Conflict("It is or was a link, and has been changed since.")
    if base.content in (ours.content, theirs.content) or ours.content == theirs.content:
        content = _changed(base.content, ours.content, theirs.content)
    else:
        content = _merge_lines(shadow, base.content, ours.content, theirs.content)
    return Version(_changed(base.mode, ours.mode, theirs.mode), content, ours.permissions)


def _changed(base: T, ours: T, theirs: T) -> T:
    return theirs if ours == base else ours


def _merge_lines(shadow: Shadow, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    sides = {"on disk": ours, "base": base, "wanted": theirs}
    with tempfile.TemporaryDirectory(dir=shadow.folder, prefix="merge-") as scratch:
        for name, content in sides.items():
            Path(scratch, name).write_bytes(content)
        merging = shadow.git.start(
            *("merge-file", "-p", f"--marker-size={_MARKER}", *sides),
            cwd=Path(scratch),
            env={"GIT_DIR": str(shadow.folder)},
        )
        merged = shadow.git.output(merging, check=False)
    if merging.returncode == 0:
        return merged
    if not 0 < merging.returncode < 128:
        raise Conflict("It is binary, and has been changed since.")
    lines = _usual_marks(b"\n".join(_CLASH.findall(merged))).decode(errors="replace")
    why = "The same lines have been changed since."
    raise Conflict(why, lines[:MAX_SHOWN], _CLASH.sub(lambda clash: _usual_marks(clash[0]), merged))


def _usual_marks(clashes: bytes) -> bytes:
    return re.sub(rb"(?m)^([<=>])\1{%d}(?= |\r?$)" % (_MARKER - 1), rb"\1" * 7, clashes)


Action = Literal["create", "change", "merge", "delete", "move", "conflict", "skip", "keep"]
Change = tuple[Version | None, Version | None]  # from, to

WRITES = ("create", "change", "merge", "delete", "move")
UNHELD = "Too large or unreadable for a checkpoint."


class Step(Struct):
    path: str
    action: Action  # "merge" is a change that keeps other edits in the same file
    why: str = ""  # it is not written
    lines: str = ""  # that conflict
    name: bytes = b""
    old: Version | None = None
    new: Version | None = None
    marked: bytes | None = None  # the file with conflict marks in it
    source: bytes = b""  # of a move, which renames a file or a folder that no checkpoint holds


class Plan(Struct):
    folder: Path
    steps: list[Step]
    head: HeadMove | None = None
    restage: Restaging = {}  # what the index needs along with a move of HEAD
    unstage: dict[bytes, bytes | None] = {}  # the blobs that leave the index
    stashes: dict[str, bytes] = {}  # those that go back on git's list

    @property
    def writes(self) -> list[Step]:
        return [step for step in self.steps if step.action in WRITES]

    @property
    def moves(self) -> Moves:
        return {step.source: step.name for step in self.steps if step.action == "move"}

    @property
    def conflicts(self) -> list[Step]:
        return [step for step in self.steps if step.action == "conflict"]


def changes_between(
    shadow: Shadow, base: str, wanted: str, only: Collection[str] | None = None
) -> tuple[dict[bytes, Change], set[str]]:
    """From one checkpoint to another, and the changed paths that either could not hold."""
    first, second = shadow.checkpoint(base), shadow.checkpoint(wanted)
    paths = set(differences.changes_on_disk(shadow, first, second) if only is None else only)
    unheld = paths.intersection([*first.missing, *second.missing])
    paths -= unheld
    names = [name for name in differences.names(shadow, base, wanted) if shown(name) in paths]
    old, new = versions(shadow, base, names), versions(shadow, wanted, names)
    return {name: (old.get(name), new.get(name)) for name in names}, unheld


def plan_changes(
    shadow: Shadow,
    folder: Path,
    changes: Mapping[bytes, Change],
    unheld: Collection[str] = (),
    moves: Mapping[bytes, bytes] = {},
) -> Plan:
    """Files that are already as wanted get no step. What a move takes along counts as gone."""
    disk = Disk(folder, [*changes, *moves, *moves.values()])
    steps = [Step(path, "skip", UNHELD) for path in unheld]
    for name, (base, wanted) in changes.items():
        if not is_within(name, moves):
            steps += filter(None, [_step(shadow, disk, name, base, wanted)])
        elif wanted:
            steps.append(Step(shown(name), "create", name=name, new=wanted))
    steps += [Step(shown(name), "move", name=name, source=source) for source, name in moves.items()]
    deleted = {step.name for step in steps if step.action == "delete"}
    for step in steps:
        if step.action in ("create", "move"):
            leaving = moves if step.action == "create" else {step.source: step.name}
            staying = (
                name
                for name in disk.obstacles(step.name)
                if name not in deleted and not is_within(name, leaving)
            )
            if obstacle := next(staying, None):
                step.action, step.why = "conflict", f"{shown(obstacle)} is in its way."
    return Plan(folder, sorted(steps, key=lambda step: step.path))


def _step(
    shadow: Shadow, disk: Disk, name: bytes, base: Version | None, wanted: Version | None
) -> Step | None:
    try:
        old = disk.read(name)
        new = merge(shadow, base, old, wanted)
    except Unreadable:
        return Step(shown(name), "skip", UNHELD)
    except Conflict as conflict:
        return Step(
            shown(name), "conflict", conflict.why, conflict.lines, name, old, marked=conflict.marked
        )
    if new == old:
        return None
    action: Action = "change" if old == base else "merge"
    if not (old and new):
        action = "create" if new else "delete"
    return Step(shown(name), action, name=name, old=old, new=new)
