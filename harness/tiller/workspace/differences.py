"""Compares two checkpoints, and finds where the files went that neither could hold."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tiller.model.events import FileChange
from tiller.workspace.git import Argument, shown, split
from tiller.workspace.ignored_files import CACHE
from tiller.workspace.shadow import Checkpoint, Shadow, ignored_tree_of, tree_of
from tiller.workspace.spelling import Spellings

#: Workspaces: The diff of one file, in bytes. It is cut, and says so.
MAX_PATCH_BYTES = 4 << 20
TOO_LONG = "\\ The rest of this diff is too long to show"
_TREES = (tree_of, ignored_tree_of)


class _Difference(NamedTuple):
    old: tuple[bytes, bytes] | None  # the mode and the blob
    new: tuple[bytes, bytes] | None
    lines: tuple[int | None, int | None] = (None, None)
    is_ignored: bool = False


def names(shadow: Shadow, before_id: str, after_id: str) -> list[bytes]:
    """The names of the stored files that differ, ignored or not."""
    return list(_differences(shadow, before_id, after_id))


def ignored_names(shadow: Shadow, before_id: str, after_id: str) -> set[bytes]:
    found = _differences(shadow, before_id, after_id)
    return {name for name, each in found.items() if each.is_ignored}


def changes_on_disk(shadow: Shadow, before: Checkpoint, after: Checkpoint) -> dict[str, FileChange]:
    """The changed files, sorted by path. Skipped files are included; ignored ones are not."""
    held = _differences(shadow, before.id, after.id, count=True)
    found = {shown(name): each for name, each in held.items() if not each.is_ignored}
    changes = _as_changes(found, {*before.skipped, *after.skipped}, before, after)
    if before.rules != after.rules or any(path.endswith(".gitignore") for path in found):
        changes = _really_changed(shadow.workspace, changes, before, after)
    return {change.path: change for change in changes}


def ignored_changes(
    shadow: Shadow, before: Checkpoint, after: Checkpoint
) -> tuple[list[FileChange], set[str]]:
    """The changed ignored files outside caches, and the added files that were really moved."""
    held = _differences(shadow, before.id, after.id, count=True)
    found = {shown(name): each for name, each in held.items() if each.is_ignored}
    unheld = {
        path
        for path, state in (after.unheld | before.unheld).items()
        if not path.endswith("/")
        or not (state.startswith(CACHE) or os.path.isdir(shadow.workspace / path))
    }
    changes = [
        change
        for change in _as_changes(found, unheld, before, after)
        if not (before.hides(change.path) or after.hides(change.path))
    ]
    lost = {each.old[1] for each in held.values() if each.old}
    return changes, {path for path, each in found.items() if each.new and each.new[1] in lost}


def _as_changes(
    held: dict[str, _Difference], unheld: set[str], before: Checkpoint, after: Checkpoint
) -> list[FileChange]:
    was, now = before.missing, after.missing
    unheld = {path for path in unheld if was.get(path) != now.get(path)}
    changes = []
    for path in sorted(unheld.union(held)):
        old, new, lines, _ = held.get(path, _Difference(None, None))
        if path in was or path in now:
            lines = (None, None)
        if not (old or path in was):
            changes.append(FileChange(path, "added", *lines))
        else:
            changes.append(
                FileChange(path, "modified" if new or path in now else "deleted", *lines)
            )
    return changes


def _differences(
    shadow: Shadow, before_id: str, after_id: str, *, count: bool = False
) -> dict[bytes, _Difference]:
    """A file that a new ignore rule only took from one tree to the other does not differ."""
    found: dict[bytes, _Difference] = {}
    for tree in _TREES:
        if tree(before_id) == tree(after_id):
            continue
        options = ("--raw", "--numstat") if count else ("--raw",)
        fields = split(_compare(shadow, tree(before_id), tree(after_id), *options))
        files = len(fields) // (len(options) + 1)  # two fields a file, then one for its line counts
        for number in range(files):
            old_mode, new_mode, old_blob, new_blob, kind = fields[2 * number][1:].split()
            name = fields[2 * number + 1]
            old = None if kind == b"A" else (old_mode, old_blob)
            new = None if kind == b"D" else (new_mode, new_blob)
            if other := found.get(name):
                found[name] = _Difference(old or other.old, new or other.new)
            else:
                lines = read_numstat(fields[2 * files + number])[1] if count else (None, None)
                found[name] = _Difference(old, new, lines, tree is ignored_tree_of)
    return {name: each for name, each in found.items() if each.old != each.new}


def read_numstat(field: bytes) -> tuple[bytes, tuple[int | None, int | None]]:
    """A file's name, and its added and removed lines. A binary file has no counts."""
    added, removed, name = field.split(b"\t", 2)
    return name, (None, None) if added == b"-" else (int(added), int(removed))


def patch(shadow: Shadow, before_id: str, after_id: str, path: str) -> str:
    """Empty for a file that is or was ignored, or that has the content of such a file."""
    found = _differences(shadow, before_id, after_id)
    name = next((name for name in found if shown(name) == path), None)
    if name is None:
        return ""
    ignored = b"".join(
        shadow.read("ls-tree", "-rz", tree)
        for tree in {ignored_tree_of(before_id), ignored_tree_of(after_id)}
    )
    new = found[name].new
    if b"\t%s\0" % name in ignored or (new and new[1] in ignored):
        return ""
    return readable(_compare(shadow, tree_of(before_id), tree_of(after_id), "--patch", "--", name))


def readable(diff: bytes) -> str:
    if len(diff) > MAX_PATCH_BYTES:
        whole_lines = diff[: diff.rindex(b"\n", 0, MAX_PATCH_BYTES) + 1]
        diff = whole_lines + f"{TOO_LONG}\n".encode()
    return diff.decode(errors="replace")


def _compare(shadow: Shadow, old_tree: str, new_tree: str, *options: Argument) -> bytes:
    return shadow.read("diff-tree", "-r", "-z", "--no-renames", old_tree, new_tree, *options)


def _really_changed(
    workspace: Path, changes: list[FileChange], before: Checkpoint, after: Checkpoint
) -> list[FileChange]:
    """Leave out files that a new ignore rule only hid or showed. An undo must not touch them."""
    gone = {os.path.basename(file.path) for file in changes if file.change == "deleted"}
    spellings = Spellings(workspace)

    def was_there(path: str, checkpoint: Checkpoint) -> bool:
        file, name = workspace / path, path.encode()
        is_there = os.path.isfile(file) and spellings.on_disk(name) == name
        return is_there and file.lstat().st_ctime_ns < checkpoint.time_ns

    def is_real(file: FileChange) -> bool:
        if file.change == "added":  # the files of a moved folder keep their times
            return os.path.basename(file.path) in gone or not was_there(file.path, before)
        return file.change == "modified" or not was_there(file.path, after)

    return list(filter(is_real, changes))


Moves = dict[bytes, bytes]  # from, to


def moves_back(shadow: Shadow, before: Checkpoint, after: Checkpoint) -> Moves:
    """Map each moved file's new path to its old one, by its inode, which a rename keeps."""
    was, became = before.missing, after.missing
    gone = {_inode(state): path for path, state in was.items() if became.get(path) != state}
    if not gone:
        return {}
    changed = set(names(shadow, before.id, after.id))
    changed |= {path.rstrip("/").encode() for path in became if was.get(path) != became[path]}
    moves: Moves = {}
    for name in sorted({place for each in changed for place in with_parents(each)}):
        path = os.path.join(bytes(shadow.workspace), name)
        with suppress(OSError):
            status = os.lstat(path)
            old = gone.get(status.st_ino, "")
            if old.rstrip("/") in ("", shown(name)) or "\\x" in old or is_within(name, moves):
                continue
            # The inode of a deleted file is soon used again.
            if stat.S_ISDIR(status.st_mode):
                is_same = old.endswith("/") and _holds_older(path, before.time_ns)
            else:
                is_same = was[old].startswith(f"{status.st_size}:{status.st_mtime_ns}:")
            if is_same:
                moves[name] = old.rstrip("/").encode()
    return moves


def losses(workspace: Path, before: Checkpoint, moves: Moves) -> list[str]:
    """Files that have been deleted or truncated, and that the checkpoint could not store.

    Caches are left out.
    """
    lost, returning = [], set(map(shown, moves.values()))
    for path, state in before.missing.items():
        if state.startswith(CACHE) or path.rstrip("/") in returning or "\\x" in path:
            continue
        try:
            status = os.lstat(workspace / path)
            size = 0 if path.endswith("/") else int(state.partition(":")[0] or 0)
            if status.st_size < size or status.st_ino != _inode(state):
                lost.append(path)
        except OSError:
            lost.append(path)
    return lost


def with_parents(name: bytes) -> list[bytes]:
    parts = name.split(b"/")
    return [b"/".join(parts[:count]) for count in range(len(parts), 0, -1)]


def is_within(name: bytes, places: Collection[bytes]) -> bool:
    return bool(places) and any(place in places for place in with_parents(name))


def _inode(state: str) -> int:
    return int(state.rpartition(":")[2] or 0)


def _holds_older(folder: bytes, time_ns: int) -> bool:
    with os.scandir(folder) as listing:
        return any(entry.stat(follow_symlinks=False).st_ctime_ns < time_ns for entry in listing)
