"""Works out what a set of changes would do to each file of a folder, without writing any."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiller.workspace import differences
from tiller.workspace.disk import Disk, Unreadable
from tiller.workspace.git import shown
from tiller.workspace.git_head import HeadMove
from tiller.workspace.merge import Conflict, merge
from tiller.workspace.moves import Moves, is_within
from tiller.workspace.shadow import Shadow
from tiller.workspace.versions import Version, versions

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
    unstage: dict[bytes, bytes | None] = {}  # the blobs that leave the index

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
