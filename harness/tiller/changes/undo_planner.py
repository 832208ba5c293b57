"""Keeps out of an undo the work of others, and files that may be the only copy of something."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property

from tiller.base.files import FILE_CLOCK_NS
from tiller.model.events import Result
from tiller.workspace import differences
from tiller.workspace.differences import Moves, is_within, losses, moves_back
from tiller.workspace.disk import Disk, Unreadable
from tiller.workspace.git import shown, split
from tiller.workspace.git_head import staged_blobs, was_added_since
from tiller.workspace.ignore_rules import ignored_at
from tiller.workspace.plans import Conflict, Plan, Step, changes_between, merge, plan_changes
from tiller.workspace.shadow import Shadow, holds_ignored
from tiller.workspace.spelling import Spellings, folded
from tiller.workspace.versions import Version, entries, list_files, versions

OUTSIDE = "It changed while the agent ran nothing that should write to it."
OTHER_TASK = "Another task was writing in this folder when it changed."
MOVED = "It holds lines that someone else wrote during the turn."
WAS_IGNORED = "It was ignored before this turn, so it may be older than the turn."
OLDER = "It is older than the turn, so it may have been moved here and have no other copy."
ONLY_COPY = "It may hold what is left of {}, which no checkpoint could hold."
_BULK_BYTES = 64 << 10  # more than an agent types into one file


class UndoPlanner:
    def __init__(
        self, shadow: Shadow, result: Result, paths: set[str], include: Collection[str]
    ) -> None:
        """Plan how to restore `paths`, keeping what others wrote to them during the turn."""
        assert result.checkpoints
        self._shadow, self._result, self._include = shadow, result, set(include)
        self._before, self._after = before, after = [*map(shadow.checkpoint, result.checkpoints)]
        self._written: dict[bytes, set[bytes]] = {}  # the new lines of others, by their file
        self.marked: dict[str, str] = {}
        for outside in result.outside:
            why = OTHER_TASK if outside.task else OUTSIDE
            self.marked |= dict.fromkeys(paths.intersection(outside.paths), why)
        self._folders = [  # changed within, where no checkpoint looked
            change.path
            for change in result.changes
            if change.path.endswith("/") and change.change == "modified"
            if before.unheld.get(change.path) == after.unheld.get(change.path)
        ]
        self._found = moves = moves_back(shadow, before, after)
        staying = set(result.changed_files) - paths | self.marked.keys() - self._include
        self._moves = {
            source: name
            for source, name in moves.items()
            if staying.isdisjoint([shown(source), shown(name), f"{shown(name)}/"])
        }
        paths = {path for path in paths if not _is_carried(path, moves, self._moves)}
        self._changes, self._unheld = changes_between(shadow, after.id, before.id, paths)
        self._restore_replaced()
        whole = set(map(shown, self._unseen_before()))
        self.marked = dict.fromkeys(whole, WAS_IGNORED) | self.marked
        for outside in result.outside:
            others = set(outside.paths) - self._include
            edits, unheld = changes_between(shadow, *outside.checkpoints, others)
            whole |= unheld | {shown(n) for n, edit in edits.items() if not self._replay(n, *edit)}
        whole -= self._include
        for name in [name for name in self._changes if shown(name) in whole]:
            del self._changes[name]

    def plan(self) -> Plan:
        shadow, blocked = self._shadow, list[Step]()
        while True:
            plan = plan_changes(shadow, shadow.workspace, self._changes, self._unheld, self._moves)
            if stuck := [step for step in plan.conflicts if step.source]:
                for step in stuck:
                    source = {step.source: self._moves.pop(step.source)}
                    for name in [name for name in self._changes if is_within(name, source)]:
                        del self._changes[name]
                    why = f"It stays at {shown(step.source)}, since {step.why}"
                    blocked.append(Step(step.path, "skip", why))
                continue
            found = [*self._last_holders(plan), *self._only_copies(plan), *self._moved_in(plan)]
            for step, why in found:
                self.marked.setdefault(step.path, why)
            if not (kept := {step.name for step, _ in found if step.path not in self._include}):
                break
            for name in kept:
                del self._changes[name]
        if conflicts := plan.conflicts:
            ignored = differences.ignored_names(shadow, self._before.id, self._after.id)
            for step in conflicts:
                # A later deletion stays, and a log or a database in use must not block the rest.
                if (step.old is None and self._changes[step.name][0]) or step.name in ignored:
                    step.action, step.lines = "keep", ""
        plan.steps += blocked
        plan.unstage = self._staged_by_turn(plan)
        return plan

    @cached_property
    def _held(self) -> set[bytes]:
        """The blobs of the first checkpoint."""
        listing = split(list_files(self._shadow, self._before.id))
        return {line.split(maxsplit=3)[2] for line in listing}

    def _staged_by_turn(self, plan: Plan) -> dict[bytes, bytes | None]:
        """What the turn staged. If left there, it would go into the user's next commit."""
        staged = staged_blobs(self._shadow.git, plan.folder)
        names = staged.keys() & {step.name for step in plan.writes}
        after = entries(self._shadow, self._after.id, names)
        since = self._before.time_ns - FILE_CLOCK_NS

        def is_the_turns(name: bytes, blob: bytes | None) -> bool:
            if blob != (after[name].blob if name in after else None):
                return False
            # A checkout may have copied the user's staged version over the file.
            return not blob or blob in self._held or was_added_since(plan.folder, blob, since)

        return {name: staged[name] for name in names if is_the_turns(name, staged[name])}

    def _restore_replaced(self) -> None:
        """Brings back the files whose names are free only once the undo has made room."""
        shadow, before, replaced = self._shadow, self._before.id, list[bytes]()
        if self._moves:
            names = differences.names(shadow, before, self._after.id)
            replaced = [name for name in names if is_within(name, self._moves)]
        if not holds_ignored(before):
            # After a rename to another case, older releases kept the file under both names.
            added = {folded(name) for name, (_, old) in self._changes.items() if old is None}
            spellings = Spellings(shadow.workspace)
            names = [line.partition(b"\t")[2] for line in split(list_files(shadow, before))]
            replaced += (n for n in names if folded(n) in added and spellings.on_disk(n) != n)
        if replaced:
            for name, version in versions(shadow, before, replaced).items():
                self._changes[name] = (None, version)

    def _unseen_before(self) -> list[bytes]:
        """New files that the first checkpoint would have missed, had they been there."""
        added = [name for name, (_, before) in self._changes.items() if before is None]
        if holds_ignored(self._before.id):
            return [name for name in added if self._before.hides(shown(name))]
        return ignored_at(self._shadow, self._before.id, added)

    def _replay(self, name: bytes, was: Version | None, became: Version | None) -> bool:
        """Apply others' edits to the old file. False if they depend on the agent's lines."""
        self._written.setdefault(name, set()).update(_lines(became) - _lines(was))
        if name in self._changes:
            after, wanted = self._changes[name]
            try:
                self._changes[name] = (after, merge(self._shadow, was, wanted, became))
            except Conflict:
                return False
        return True

    def _last_holders(self, plan: Plan) -> Iterator[tuple[Step, str]]:
        """Files that the undo would remove, but into which the agent moved the user's lines."""
        steps = {step.name: step for step in plan.writes if not step.source}
        disk, homeless = Disk(plan.folder, self._written), set[bytes]()
        for name, lines in self._written.items():
            with suppress(Unreadable):
                homeless |= lines - _lines(steps[name].new if name in steps else disk.read(name))
        for step in steps.values() if homeless else ():
            if homeless & (_lines(step.old) - _lines(step.new)) or _may_be_archive(step):
                yield step, MOVED

    def _only_copies(self, plan: Plan) -> Iterator[tuple[Step, str]]:
        """New files that may be the only copy of a lost file, as an archive or in pieces."""
        if not (lost := losses(plan.folder, self._before, self._found) + self._folders):
            return
        by_turn = [path for path in lost if path in self._result.changed_files]
        new = [step for step in plan.writes if step.old and step.old.entry.blob not in self._held]
        size = sum(len(step.old.content) for step in new if step.old and _is_new_text(step))
        may_be_pieces = any(size > _BULK_BYTES or path.endswith("/") for path in by_turn)
        for step in new:
            if _may_be_archive(step) or (may_be_pieces and step.action == "delete"):
                yield step, ONLY_COPY.format((by_turn or lost)[0])

    def _moved_in(self, plan: Plan) -> Iterator[tuple[Step, str]]:
        """Files moved in from outside the workspace, or from a folder that checkpoints skip."""
        older = []
        for step in plan.writes:
            with suppress(OSError):
                written = (plan.folder / os.fsdecode(step.name)).lstat().st_mtime_ns
                if step.old and written < self._before.time_ns - FILE_CLOCK_NS:
                    older.append((step, step.old.entry.blob))
        # gzip and its like give their output the time of their input.
        restored = {_stem(step.name) for step in plan.writes if step.action == "create"}
        for step, blob in older:
            if _stem(step.name) not in restored and blob not in self._held:
                yield step, OLDER


def _is_carried(path: str, found: Moves, wanted: Moves) -> bool:
    """Whether a move settles the path. What lies in a moved folder stays or goes with it."""
    name = path.rstrip("/").encode()
    return is_within(name, wanted if name in found else found) or name in wanted.values()


def _may_be_archive(step: Step) -> bool:
    if not step.old:
        return False
    growth = len(step.old.content) - len(step.new.content if step.new else b"")
    return b"\0" in step.old.content or growth > _BULK_BYTES


def _is_new_text(step: Step) -> bool:
    return bool(step.old and not step.new and b"\0" not in step.old.content)


def _stem(name: bytes) -> bytes:
    return os.path.basename(name).lstrip(b".").partition(b".")[0]


def _lines(version: Version | None) -> set[bytes]:
    return set(filter(None, map(bytes.strip, version.content.split(b"\n")))) if version else set()
