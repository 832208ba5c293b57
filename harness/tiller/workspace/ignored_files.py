"""The second tree of a checkpoint: ignored files that are not caches, within a budget.

It stays apart from the first so that nothing in it reaches a patch, a worktree or a model.
"""

import os
import stat
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate, chain, islice
from pathlib import Path

import msgspec
from msgspec import Struct

from tiller.base.files import write_atomically
from tiller.base.paths import data_folder
from tiller.workspace.git import shown
from tiller.workspace.shadow import (
    EMPTY_TREE,
    IGNORED_INDEX,
    MAX_FILE_BYTES,
    Shadow,
    stamp,
    unusual_permissions,
)

#: Workspaces: Ignored files and folders in a checkpoint. The deepest are not held.
MAX_ENTRIES = 5_000
#: Workspaces: Ignored entries in one folder. The folder is not held.
MAX_FOLDER_ENTRIES = 2_000
#: Workspaces: Ignored files in a checkpoint together, in bytes. The largest are not held.
MAX_BYTES = 128 << 20
#: Workspaces: Entries searched for changes in an ignored folder that is not held.
MAX_SEARCHED = 50_000
CACHE, FOLDER = "cache", "folder"  # the stamp of an unheld folder is one of these and its inode

_CACHE_FOLDERS = frozenset(
    b"node_modules bower_components .pnpm-store .next .nuxt .svelte-kit .turbo .parcel-cache "
    b".angular .vite .cache .gradle .tox .nox .hypothesis .nyc_output htmlcov .dart_tool "
    b".zig-cache .build DerivedData Pods".split()
)
_BUILD_FOLDERS = frozenset(b"build dist target out obj _build coverage".split())
_MAX_BUILD_ENTRIES = 200  # a larger one counts as a cache
_CACHE_MARKS = (b"CACHEDIR.TAG", b"pyvenv.cfg", b"conda-meta", b"CMakeCache.txt")
_JUNK = frozenset(b"__pycache__ .DS_Store .coverage .eslintcache".split())
_JUNK_ENDINGS = (b".pyc", b".o", b".class", b".tsbuildinfo", b".tiller-rewrite.tmp")
_SAME_TICK_NS = 20_000_000  # a second write this soon may leave a file's times as they are


class Inventory(Struct):
    tree: str = EMPTY_TREE
    held: dict[bytes, str] = {}  # stamps
    unheld: dict[str, str] = {}  # stamps; a folder's name ends in a slash
    permissions: dict[str, int] = {}


def recall(shadow: Shadow) -> Inventory:
    try:
        return msgspec.msgpack.decode((shadow.folder / "inventory").read_bytes(), type=Inventory)
    except (FileNotFoundError, msgspec.DecodeError):
        return Inventory()


def take(shadow: Shadow, roots: Iterable[bytes]) -> Inventory:
    """Stores what it can below `roots`, which the first tree lacks. The caller holds the lock."""
    file, last = shadow.folder / "inventory", recall(shadow)
    recent_from = time.time_ns() - _SAME_TICK_NS
    files, folders = _walk(shadow, roots)
    now, room = Inventory(last.tree, unheld=folders), MAX_BYTES
    # A file that is held stays so, or a new one could make it look changed.
    for name in sorted(files, key=lambda name: (name not in last.held, files[name].st_size, name)):
        status = files[name]
        state = stamp(status)
        if last.held.get(name) != state and (
            status.st_size > MAX_FILE_BYTES
            or (name not in last.held and (status.st_size > room or len(now.held) >= MAX_ENTRIES))
            or last.unheld.get(shown(name)) == state
            or not os.access(shadow.workspace / os.fsdecode(name), os.R_OK, follow_symlinks=False)
        ):
            now.unheld[shown(name)] = state
            continue
        room -= status.st_size
        now.held[name] = state if status.st_ctime_ns < recent_from else ""
        if permissions := unusual_permissions(status):
            now.permissions[shown(name)] = permissions
    fresh = [name for name, state in now.held.items() if not state or last.held.get(name) != state]
    stale = last.held.keys() - now.held.keys() | last.held.keys() & fresh
    if fresh or stale:
        file.unlink(missing_ok=True)  # so that a kill cannot leave it out of step with the index
        if not last.held:
            (shadow.folder / IGNORED_INDEX).unlink(missing_ok=True)
        shadow.drop_files(stale, IGNORED_INDEX)
        shadow.add_files({name: files[name].st_size for name in fresh}, stale, IGNORED_INDEX)
        now.tree = shadow.run("write-tree", index=IGNORED_INDEX).strip().decode()
    if now != last or fresh:
        write_atomically(file, msgspec.msgpack.encode(now))
    return now


def changed_since(folder: Path, time_ns: int) -> Iterator[tuple[Path, int]]:
    """What has changed in a folder that is not held, and when. A deletion shows on its folder."""
    inner = (
        os.path.join(parent, name)
        for parent, folders, files in os.walk(folder)
        for name in folders + files
        if "__pycache__" not in parent and os.fsencode(name) not in _JUNK
    )
    for path in islice(chain([str(folder)], inner), MAX_SEARCHED):
        with suppress(OSError):
            if (moment := os.lstat(path).st_ctime_ns) >= time_ns:
                yield Path(path), moment


def _walk(
    shadow: Shadow, roots: Iterable[bytes]
) -> tuple[dict[bytes, os.stat_result], dict[str, str]]:
    """The files, and the stamps of the folders that were not entered."""
    base, own = os.path.join(bytes(shadow.workspace), b""), os.stat(data_folder())
    files: dict[bytes, os.stat_result] = {}
    folders: dict[str, str] = {}
    waiting, room = deque(sorted(roots)), MAX_ENTRIES
    while waiting:
        name = waiting.popleft().removeprefix(b"./").rstrip(b"/")
        leaf = name.rpartition(b"/")[2]
        if leaf in _JUNK or leaf.endswith(_JUNK_ENDINGS):
            continue
        try:
            status = os.lstat(base + name)
        except OSError:
            continue
        if not stat.S_ISDIR(status.st_mode):
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                files[name] = status
        elif not os.path.samestat(status, own):
            is_cache = _is_cache(base + name)
            limit = 0 if is_cache or leaf == b".git" else min(room, MAX_FOLDER_ENTRIES)
            inner = _entries(base + name, limit) if limit > 0 else None
            if inner is None:
                room -= limit // 10  # only names were read, which is cheap
                folders[f"{shown(name)}/"] = f"{CACHE if is_cache else FOLDER}:{status.st_ino}"
            else:
                room -= len(inner)
                waiting += (os.path.join(name, each) for each in inner)
    return files, folders


def _is_cache(folder: bytes) -> bool:
    leaf = os.path.basename(folder)
    if leaf in _CACHE_FOLDERS or any(os.path.lexists(folder + b"/" + m) for m in _CACHE_MARKS):
        return True
    if leaf not in _BUILD_FOLDERS:
        return False
    counts = accumulate(len(folders) + len(files) for _, folders, files in os.walk(folder))
    return any(count > _MAX_BUILD_ENTRIES for count in counts)


def _entries(folder: bytes, limit: int) -> list[bytes] | None:
    """None if there are more, or if the folder cannot be read."""
    with suppress(OSError), os.scandir(folder) as listing:
        if len(names := [entry.name for entry in islice(listing, limit + 1)]) <= limit:
            return sorted(names)
    return None
