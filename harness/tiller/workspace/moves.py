"""Finds where files and folders went that no checkpoint could hold."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from tiller.workspace import differences
from tiller.workspace.git import shown
from tiller.workspace.ignored_files import CACHE
from tiller.workspace.shadow import Checkpoint, Shadow

Moves = dict[bytes, bytes]  # from, to


def moves_back(shadow: Shadow, before: Checkpoint, after: Checkpoint) -> Moves:
    """Maps where each lies now to where it was, by its inode, which a rename keeps."""
    was, became = before.missing, after.missing
    gone = {_inode(state): path for path, state in was.items() if became.get(path) != state}
    if not gone:
        return {}
    changed = set(differences.names(shadow, before.id, after.id))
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
    """What the checkpoint could not hold, is no cache, and has since gone or been cut short."""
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
