"""Brings the private index up to date with the disk. Only what changed is read."""

import hashlib
import os
import stat
import time
from collections.abc import Collection
from functools import cache
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from tiller.errors import TillerError
from tiller.workspace import ignore_rules, ignored_files, seeding
from tiller.workspace.git import GitError, shown, split
from tiller.workspace.git_head import HEAD_QUERY, parse_head, read_stashes
from tiller.workspace.project import Repository, repository_at
from tiller.workspace.shadow import (
    MAX_FILE_BYTES,
    PACK_BATCH,
    Checkpoint,
    IndexState,
    Shadow,
    stamp,
    stamp_at,
    unusual_permissions,
)
from tiller.workspace.spelling import Spellings, folded

#: Workspaces: New files in one checkpoint. The turn runs, and says that its changes are unknown.
MAX_FILES = 300_000
#: Workspaces: New content in one checkpoint, in bytes. The largest files are skipped.
MAX_NEW_BYTES = 1 << 30

_MEMORY_VERSION = 2  # an earlier index may hold one file under two spellings
_MAX_NAMED = 100
_MAX_WATCHED = 1_000
_MAX_PERMISSIONS = 2_000  # so many come from the umask, which new files get anyway
_RECENT_NS = 2 * 10**9
_PLACEHOLDER = b".tiller-placeholder"
_LEFTOVERS = ("-c", "core.ignoreCase=false", "ls-files", "-z", "--others", "--directory")
_EMPTY_BLOB = b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


def take(shadow: Shadow, owner: str, unless: Checkpoint | None = None) -> Checkpoint:
    """A checkpoint that is kept. If nothing has changed since `unless`, it has that one's id."""
    with shadow.held():
        now = look(shadow)
        if (
            unless
            and unless.id.startswith(now.id)
            and now == replace(unless, id=now.id, time_ns=now.time_ns)
        ):
            return replace(now, id=unless.id)
        return shadow.keep(now, owner)


def look(shadow: Shadow) -> Checkpoint:
    """The workspace as it is now, kept only until the next release. The caller holds the lock."""
    if not os.path.isdir(shadow.workspace):
        raise TillerError("The workspace folder is gone. Restore it, or open another.")
    if shadow.workspace in (Path.home().resolve(), Path("/")):
        raise TillerError(
            "Tiller takes no checkpoint of a home folder or a whole disk. "
            "Open a project's folder to see what a turn changes."
        )
    started = time.time_ns()
    head = shadow.git.start(*HEAD_QUERY, cwd=shadow.workspace)
    try:
        memory = Snapshot(shadow, may_seed=True).take()
    except GitError:  # a file changed while git read it, or the index is damaged
        shadow.git.reap()
        shadow.forget()
        head = shadow.git.start(*HEAD_QUERY, cwd=shadow.workspace)
        memory = Snapshot(shadow, may_seed=False).take()
    internals = {name + b".git" for name in [b"", *memory.nested]}
    others = memory.leftovers.difference(memory.skipped) | internals
    try:
        ignored = ignored_files.take(shadow, others)
    except GitError:
        shadow.forget_ignored()
        ignored = ignored_files.take(shadow, others)
    skipped = {shown(name): state for name, state in sorted(memory.skipped.items())}
    return Checkpoint(
        f"{memory.tree}-{ignored.tree}",
        skipped,
        started,
        {shown(name): bits for name, bits in memory.permissions.items()} | ignored.permissions,
        memory.digest,
        {path: state for path, state in ignored.unheld.items() if path not in skipped},
        parse_head(shadow.git.output(head, check=False)),
        read_stashes(shadow.workspace),
    )


class Snapshot:
    """One pass over the workspace. The caller holds the shadow's lock."""

    def __init__(self, shadow: Shadow, *, may_seed: bool) -> None:
        self._shadow = shadow
        self._enclosing = ignore_rules.choose_root(shadow)
        self._base = os.path.join(bytes(shadow.workspace), b"")
        self._prefix = self._base[len(os.path.join(bytes(shadow.root), b"")) :]
        self._last = shadow.recall()
        usable = (_MEMORY_VERSION, bytes(shadow.root))
        if (self._last.version, self._last.root) != usable or not shadow.index.exists():
            shadow.forget()
            shadow.configure()
            self._last = IndexState(*usable)
            if may_seed and self._enclosing and seeding.is_worthwhile(self._enclosing):
                try:
                    unusual = seeding.seed(shadow, self._enclosing)
                    self._last.permissions = dict(islice(unusual.items(), _MAX_PERMISSIONS))
                except OSError:  # the repository is on another volume, or git is tidying it
                    shadow.forget()
        self._next = replace(self._last, skipped={}, recent={})
        self._next.permissions = dict(self._last.permissions)
        self._exclusions = ignore_rules.exclusions(shadow)
        self._tracked: set[bytes] | None = None  # listed only when it may have changed
        self._has_dropped = False
        self._recent_from = time.time_ns() - _RECENT_NS

    def take(self) -> IndexState:
        shadow, last, memory = self._shadow, self._last, self._next
        comparing = shadow.start("diff-files", "-z", "--name-status", "--relative")
        leftovers = shadow.start(*_LEFTOVERS)
        # Interrupted, or `forget` was called.
        if stamp_at(shadow.index) != last.index or not last.sources:
            self._read_sources()
        elif ignore_rules.sources(self._repositories()) != last.sources:
            self._read_sources(unless=last.digest)
        memory.leftovers = set(split(shadow.git.output(leftovers)))
        names = self._list_new_among(memory.leftovers)
        fields = split(shadow.git.output(comparing))
        kinds = dict(zip(fields[1::2], fields[::2], strict=True))
        # Git trusts these by their times, so they must leave the index to be read again.
        missed = {name for name, was in last.recent.items() if stamp_at(self._base + name) != was}
        respelled = self._respelled(memory.leftovers - last.leftovers)
        edited = {name for name, kind in kinds.items() if kind == b"M"} - respelled
        dropped = missed.union(kinds, respelled) - edited
        self._drop(dropped)
        if any(os.path.lexists(self._base + name) for name in dropped):
            self._read_sources()
            names = self._list_new()  # what lies there now was hidden by its entry
        names = self._enter_repositories(names) | edited
        if self._tracked is None and any(name.endswith(b".gitignore") for name in names):
            self._read_sources()
        if self._tracked is not None:
            names -= self._apply_ignore_rules(self._tracked)
        spellings = Spellings(shadow.workspace)  # the user's index may spell a name otherwise
        stored = self._store(names.union(map(spellings.on_disk, memory.watched)), {*kinds, *missed})
        self._drop(edited - stored)
        self._watch(set(kinds).union(memory.watched) - stored)
        if self._has_dropped or not memory.leftovers.issuperset(stored - edited):
            memory.leftovers = set(split(shadow.run(*_LEFTOVERS)))
        else:
            memory.leftovers -= stored
        if stamp_at(shadow.index) != last.index or not last.tree:
            memory.tree = self._write_tree()
            memory.index = stamp_at(shadow.index)
        if memory != last:
            shadow.remember(memory)
        return memory

    def _respelled(self, leftovers: set[bytes]) -> set[bytes]:
        """Entries that still find their file, though its name now has another case or form."""
        wanted = {
            folded(name)
            for name in leftovers
            if not name.isascii() or os.path.lexists(self._base + name.swapcase())
        }
        if not (wanted and self._shadow.index.exists()):
            return set()
        listing, spellings = self._shadow.run("ls-files", "-z"), Spellings(self._shadow.workspace)
        folders = tuple(name for name in wanted if name.endswith("/"))
        return {
            name
            for name, key in zip(split(listing), folded(listing).split("\0"), strict=False)
            if (key in wanted or key.startswith(folders)) and spellings.on_disk(name) != name
        }

    def _repositories(self) -> list[Repository]:
        tops = [self._shadow.workspace / os.fsdecode(name) for name in self._next.nested]
        return list(filter(None, [self._enclosing, *map(repository_at, tops)]))

    def _read_sources(self, unless: bytes = b"") -> None:
        """Most changes to the user's index leave its names as they were, and need no more work."""
        repositories = self._repositories()
        self._next.sources = ignore_rules.sources(repositories)
        rules = ignore_rules.write_excludes(self._shadow, repositories)
        listings = ignore_rules.list_tracked(self._shadow, repositories)
        self._next.digest = hashlib.sha1(b"\0".join([rules, *listings.values()])).digest()
        if self._next.digest != unless:
            self._tracked = ignore_rules.tracked_names(listings)

    def _list_new_among(self, leftovers: set[bytes]) -> set[bytes]:
        """List the new files among these names, which saves git a second walk of the workspace."""
        places = [name for name in leftovers if not name.endswith((b"__pycache__/", b".DS_Store"))]
        if len(places) > _MAX_NAMED:
            return self._list_new()
        return self._list_new(*(name.rstrip(b"/") for name in places)) if places else set()

    def _list_new(self, *places: bytes) -> set[bytes]:
        listing = self._shadow.run("ls-files", "-z", "--others", *self._exclusions, "--", *places)
        if listing.count(b"\0") > MAX_FILES:
            raise TillerError(
                f"This folder has more than {MAX_FILES:,} files, too many for a checkpoint. "
                "Open a smaller folder, or list its bulk in .gitignore."
            )
        return set(split(listing))

    def _enter_repositories(self, names: set[bytes]) -> set[bytes]:
        """Git lists a nested repository as one name, unless the index has an entry within it."""
        entered: set[bytes] = set()
        while found := {name for name in names if name.endswith(b"/")} - entered:
            entered |= found
            if not found.issubset(self._next.nested):
                self._next.nested = sorted(found.union(self._next.nested))
                self._read_sources()
            entries = [
                b"100644 %s\t%s" % (_EMPTY_BLOB, self._prefix + name + _PLACEHOLDER)
                for name in found
            ]
            self._shadow.run("update-index", "-z", "--replace", "--index-info", names=entries)
            names |= self._list_new()
        self._drop([name + _PLACEHOLDER for name in entered])
        return names - entered

    def _apply_ignore_rules(self, tracked: set[bytes]) -> set[bytes]:
        """Watch for tracked files that the rules hide, and let go of newly ignored ones."""
        if not self._shadow.index.exists():
            self._next.watched = sorted(tracked)
            return set()
        listing = self._shadow.start("ls-files", "-z")
        ignored = self._shadow.run("ls-files", "-z", "--cached", "--ignored", *self._exclusions)
        self._next.watched = sorted(tracked.difference(split(self._shadow.git.output(listing))))
        unwanted = set(split(ignored)) - tracked
        self._drop(unwanted)
        return unwanted

    def _store(self, names: set[bytes], rewritten: set[bytes]) -> set[bytes]:
        """Put into the index those that are files within the limits, and return them."""
        memory = self._next
        is_real_folder = cache(lambda folder: os.path.realpath(folder) == folder)
        sizes: dict[bytes, int] = {}
        for name in names:
            path = self._base + name
            try:
                status = os.lstat(path)
            except OSError:
                continue
            is_link = stat.S_ISLNK(status.st_mode)
            if not (is_link or stat.S_ISREG(status.st_mode)):
                continue
            if not is_real_folder(path.rpartition(b"/")[0]):
                continue
            if (
                status.st_size > MAX_FILE_BYTES
                or (name in self._last.skipped and self._last.skipped[name] == stamp(status))
                or not (is_link or os.access(path, os.R_OK))
            ):
                memory.skipped[name] = stamp(status)
                continue
            sizes[name] = status.st_size
            memory.permissions.pop(name, None)
            if (bits := unusual_permissions(status)) and len(memory.permissions) < _MAX_PERMISSIONS:
                memory.permissions[name] = bits
            if status.st_ctime_ns > self._recent_from:
                memory.recent[name] = stamp(status)
        if (excess := sum(sizes.values()) - MAX_NEW_BYTES) > 0:
            for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
                memory.skipped[name] = stamp_at(self._base + name)
                if (excess := excess - sizes.pop(name)) <= 0:
                    break
        for name, was in self._last.recent.items():
            if name not in names and int(was.split(":")[2]) > self._recent_from:
                memory.recent[name] = was
        if len(sizes) > PACK_BATCH:  # so that a stopped checkpoint need not start over
            self._shadow.remember(replace(memory, index=""))
        self._shadow.add_files(sizes, rewritten)
        return set(sizes)

    def _watch(self, lost: set[bytes]) -> None:
        """A tracked file that is ignored and gone may come back, and no listing would show it."""
        memory = self._next
        memory.watched = sorted(lost if self._tracked is None else lost & self._tracked)
        if self._tracked is None and len(lost) > _MAX_WATCHED:
            memory.sources = []  # next time, sort out which of them are tracked

    def _drop(self, names: Collection[bytes]) -> None:
        for name in names:
            self._next.permissions.pop(name, None)
            self._has_dropped = True
        self._shadow.drop_files(names)

    def _write_tree(self) -> str:
        """The workspace's own tree, whichever folder the index starts from."""
        shadow = self._shadow
        tree = shadow.run("write-tree").strip()
        if self._prefix:
            inner = shadow.start("rev-parse", "-q", "--verify", tree + b":" + self._prefix[:-1])
            tree = shadow.git.output(inner, check=False).strip() or shadow.run("mktree").strip()
        return tree.decode()
