"""Lists the changed files of a turn, of a task, or since the last commit or the base branch."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiller.changes import commits
from tiller.changes.activity import TurnProgress, read_progress
from tiller.changes.diffs import FileDiff, compare
from tiller.changes.past_turns import History
from tiller.model.events import Result
from tiller.model.task import ACTIVE, Task
from tiller.workspace import differences
from tiller.workspace.git import shown
from tiller.workspace.plans import UNHELD
from tiller.workspace.shadow import Checkpoint, Shadow, in_shadow
from tiller.workspace.snapshot import look
from tiller.workspace.versions import Entry, entries

# "turn" is the running or the latest one
Scope = Literal["turn", "task", "uncommitted", "base"] | int


class Review(Struct):
    files: list[FileDiff] = []
    turn: int | None = None  # the ended turn that is shown. Without one, it is the disk as it is
    marked: set[str] = set()  # may be the work of someone else
    basis: tuple[str, ...] = ()  # of an ended turn: the ids of all that it was made from


async def review(
    task: Task, history: History, scope: Scope, known: Review | None = None, fork: str = ""
) -> Review:
    """List a scope's changed files. `known` is an earlier result, reused if it is still valid.

    `fork` is the commit that "base" counts from.
    """
    is_running = task.status in ACTIVE and len(history.results) < task.turns
    progress = read_progress(task) if is_running else None

    def job(shadow: Shadow) -> Review:
        with shadow.held():
            if scope in ("uncommitted", "base"):
                return Review(_in_order(commits.files(shadow, look(shadow), fork)))
            if scope == "task":
                return _so_far(shadow, history.results, progress)
            if isinstance(scope, int):
                return _ended_turn(shadow, history, scope, known)
            running = _so_far(shadow, [], progress)
            if running.files or not history.changing_turns:
                return running
            return _ended_turn(shadow, history, history.changing_turns[-1], known)

    if scope not in ("uncommitted", "base") and not (progress or history.changing_turns):
        return Review()
    return await in_shadow(Path(task.workspace), job)


def _ended_turn(shadow: Shadow, history: History, turn: int, known: Review | None) -> Review:
    """The changes of an ended turn, without those that have been reverted."""
    result = history.results[turn - 1]
    assert result.checkpoints
    basis = (*result.checkpoints, *(undo.id for undo in history.since(turn)))
    if known and known.basis == basis:
        return known
    before, after = map(shadow.checkpoint, result.checkpoints)
    names, unheld = _held(shadow, before, after, result.changed_files)
    old, new = _old_entries(shadow, before, names), entries(shadow, after.id, names)
    for revert in history.since(turn):
        if revert.turn is None:
            touched = [name for name in names if shown(name) in revert.paths]
            was, became = (entries(shadow, id, touched) for id in revert.checkpoints)
            for name in (name for name in touched if new.get(name) == was.get(name)):
                new.pop(name, None)
                new |= {name: became[name]} if name in became else {}
    marked = {path for outside in result.outside for path in outside.paths}
    return Review(_in_order(compare(shadow, old, new), unheld), turn, marked, basis)


def _so_far(shadow: Shadow, results: list[Result], progress: TurnProgress | None) -> Review:
    """Each file that these turns touched, from before the first that did until now."""
    if not (results or progress):
        return Review()
    now = look(shadow)
    turns = [
        (shadow.checkpoint(ids[0]), shadow.checkpoint(ids[1]), result.changed_files)
        for result in results
        if (ids := result.checkpoints) and result.changes
    ]
    marked = set()
    if progress:
        turns.append(
            (progress.first, now, [*differences.changes_on_disk(shadow, progress.first, now)])
        )
        marked = {
            path for found in progress.outside_changes(shadow.workspace) for path in found.paths
        }
    old: dict[bytes, Entry] = {}
    seen, names, unheld = set[str](), list[bytes](), set[str]()
    for before, after, paths in turns:
        if fresh := set(paths) - seen:
            seen |= fresh
            held, skipped = _held(shadow, before, after, fresh - now.missing.keys())
            old |= _old_entries(shadow, before, held)
            names += held
            unheld |= skipped | (fresh & now.missing.keys())
    files = compare(shadow, old, entries(shadow, now.id, names))
    return Review(_in_order(files, unheld), marked=marked)


def _held(
    shadow: Shadow, before: Checkpoint, after: Checkpoint, paths: Collection[str]
) -> tuple[list[bytes], set[str]]:
    """The names of those changed paths that both checkpoints could hold, and the other paths."""
    unheld = set(paths).intersection(before.missing | after.missing)
    held = set(paths) - unheld
    names = differences.names(shadow, before.id, after.id)
    return [name for name in names if shown(name) in held], unheld


def _old_entries(shadow: Shadow, before: Checkpoint, names: list[bytes]) -> dict[bytes, Entry]:
    return {
        name: entry._replace(permissions=before.permissions.get(shown(name)))
        for name, entry in entries(shadow, before.id, names).items()
    }


def _in_order(files: list[FileDiff], unheld: Iterable[str] = ()) -> list[FileDiff]:
    files += [FileDiff(path, unheld=UNHELD) for path in unheld]
    return sorted(files, key=lambda file: file.path)
