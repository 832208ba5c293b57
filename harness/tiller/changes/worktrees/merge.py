"""Plans the merge of a worktree's changes into the folder that it was made from.

A worktree starts with the user's uncommitted work, which one `git checkout` or `git clean` wipes
out. So a file that has lost that work is merged from the commit instead, and the work stays.
"""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path

from msgspec import Struct

from tiller.changes.worktrees.repository import OWNER, UserGit
from tiller.errors import TillerError
from tiller.store.projects import Worktree
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.git import shown, split
from tiller.workspace.plans import Change, Plan, Step, changes_between, plan_changes
from tiller.workspace.project import repository_of
from tiller.workspace.shadow import MAX_FILE_BYTES, Shadow, in_shadow
from tiller.workspace.versions import Version, blob_lines, parse_blobs, parse_tree, versions

KEPT = "The worktree dropped your uncommitted work here. Yours stays."
CLASHES = "The worktree has something else in place of your uncommitted work."
REPLACES = "Replaces work that you have not committed."


class Merge(Struct):
    plan: Plan
    latest: str = ""  # the worktree's checkpoint that the folder is brought up to
    dropped: list[str] = []  # paths where the worktree has lost the user's uncommitted work
    remark: str = ""  # on files that are left out

    @property
    def replacing(self) -> list[Step]:
        return [step for step in self.plan.writes if step.why == REPLACES]


async def plan_merge(worktree: Worktree, *, overwrite: bool = False) -> Merge:
    """`overwrite` lets the worktree drop uncommitted work."""
    root, source = Path(worktree.root), Path(os.path.realpath(worktree.source))
    if not source.is_dir():
        raise TillerError(f"{worktree.source} is gone. Put it back, or take the work from {root}.")
    latest = (await Checkpoints(root, OWNER).take()).id

    def job(shadow: Shadow) -> Merge:
        git = UserGit(shadow.git, source)
        changes, unheld = changes_between(shadow, worktree.base, latest)
        here, there = ignored_in(git.within(root)), ignored_in(git)
        changes = {
            name: (old, new)
            for name, (old, new) in changes.items()
            if not is_within(name, here if new else there) and not links_back(root, source, name)
        }
        unheld = {path for path in unheld if not is_within(os.fsencode(path), here)}
        started = versions(shadow, worktree.start or worktree.base, changes)
        committed = _committed(git, source, worktree.commit, changes, started)
        if worktree.start not in ("", worktree.base):
            started |= _moved_earlier(shadow, git, source, worktree, changes)
        work = _Uncommitted(committed, started, changes)
        dropped = work.dropped()
        protected = set() if overwrite else dropped
        kept = {name for name in protected if changes[name][1] in (None, committed.get(name))}
        changes |= {name: (committed.get(name), changes[name][1]) for name in protected}
        plan = plan_changes(shadow, source, {n: changes[n] for n in changes.keys() - kept}, unheld)
        for step in plan.steps:
            if step.name in protected and step.action in ("conflict", "merge"):
                step.why = CLASHES if step.action == "conflict" else KEPT
            elif step.action != "conflict" and work.is_replaced_by(step):
                step.why = REPLACES
        plan.steps += [Step(shown(name), "keep", KEPT) for name in kept]
        plan.steps.sort(key=lambda step: step.path)
        return Merge(plan, latest, sorted(map(shown, dropped)))

    return await in_shadow(root, job)


def ignored_in(git: UserGit) -> set[bytes]:
    """Ignored files, and folders that hold nothing else."""
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return {name.rstrip(b"/") for name in split(git.run("ls-files", *options, check=False))}


def is_within(name: bytes, places: Collection[bytes]) -> bool:
    while name and name not in places:
        name = name.rpartition(b"/")[0]
    return bool(name)


def links_back(root: Path, source: Path, name: bytes) -> bool:
    """Whether it links into the user's folder, so that it would point at itself once applied."""
    ours, theirs = (folder / os.fsdecode(name) for folder in (root, source))
    return os.path.islink(ours) and os.readlink(ours).rstrip("/") == str(theirs)


class _Uncommitted:
    """The uncommitted work that a worktree began with, in the files that it has changed."""

    def __init__(
        self,
        committed: Mapping[bytes, Version],
        started: Mapping[bytes, Version],
        changes: Mapping[bytes, Change],
    ) -> None:
        self._committed, self._started, self._changes = committed, started, changes
        self._names = {name for name in changes if started.get(name) != committed.get(name)}
        self._created = {new.content for old, new in changes.values() if new and not old}
        self._added = Counter[bytes]()  # lines in any file, so that moved work is not missed
        for old, new in changes.values() if self._names else ():
            self._added.update(_lines(new) - _lines(old))

    def dropped(self) -> set[bytes]:
        """Files where that work is gone, as opposed to edited or moved."""
        lost = set(filter(self._is_mostly_gone, self._names))
        if any(map(self._is_reverted, lost)):  # after a wipe, similar lines are a coincidence
            return lost
        return {name for name in lost if not self._is_edited(name)}

    def is_replaced_by(self, step: Step) -> bool:
        if step.name not in self._names or not step.old:
            return False
        if step.new is None:
            return step.old.content not in self._created
        written = _lines(self._started.get(step.name)) - _lines(self._committed.get(step.name))
        return bool(written & (_lines(step.old) - _lines(step.new)))

    def _is_mostly_gone(self, name: bytes) -> bool:
        (old, new), committed = self._changes[name], self._committed.get(name)
        if old and not new and old.content in self._created:
            return False  # renamed
        if written := self._written(name):
            gone = (written & (_lines(old) - _lines(new))) - self._added
            return _size(gone) * 2 > _size(written)
        return new == committed or self._has_deletions_back(name)

    def _is_reverted(self, name: bytes) -> bool:
        new = self._changes[name][1]
        return new in (None, self._committed.get(name)) or self._has_deletions_back(name)

    def _is_edited(self, name: bytes) -> bool:
        """Whether the new text can only come from an edit of the user's, and not from a reset."""
        old, new = map(_lines, self._changes[name])
        committed, written = _lines(self._committed.get(name)), self._written(name)
        if not committed or (committed - old).total() >= written.total():
            return True  # a reset would have removed the file, or brought the old lines back
        lines, words = old - committed, _words(written)
        is_reworded = (words & _words(new - old)).total() * 2 > words.total()
        return is_reworded or _size(lines & new) * 4 > _size(lines)

    def _written(self, name: bytes) -> Counter[bytes]:
        """The user's lines that the worktree still had when it was last applied."""
        lines = _lines(self._started.get(name)) & _lines(self._changes[name][0])
        return lines - _lines(self._committed.get(name))

    def _has_deletions_back(self, name: bytes) -> bool:
        old, new = map(_lines, self._changes[name])
        deleted = _lines(self._committed.get(name)) - _lines(self._started.get(name))
        return _size(deleted & (new - old)) * 2 > _size(deleted)


def _moved_earlier(
    shadow: Shadow, git: UserGit, source: Path, worktree: Worktree, changes: Mapping[bytes, Change]
) -> dict[bytes, Version]:
    """The files that an earlier apply moved uncommitted work into. It is still the user's there."""
    applied, _ = changes_between(shadow, worktree.start, worktree.base)
    started = {name: old for name, (old, _) in applied.items() if old}
    committed = _committed(git, source, worktree.commit, started, started)
    left = (
        _lines(old) - _lines(committed.get(n)) - _lines(applied[n][1]) for n, old in started.items()
    )
    moves = list(filter(None, left))
    found = {}
    for name in applied.keys() & changes.keys() if moves else ():
        old, new = applied[name]
        arrived = _lines(new) - _lines(old)
        if new and any(_size(lines & arrived) * 2 > _size(lines) for lines in moves):
            found[name] = new
    return found


def _committed(
    git: UserGit, top: Path, commit: str, names: Iterable[bytes], started: Mapping[bytes, Version]
) -> dict[bytes, Version]:
    """These files in the worktree's first commit, or in the nested repository that has them."""
    repository_for = cache(repository_of)
    groups: defaultdict[Path, dict[bytes, bytes]] = defaultdict(dict)
    for name in names:
        path = top / os.fsdecode(name)
        if (repository := repository_for(path.parent)) and repository.top.is_relative_to(top):
            groups[repository.top][bytes(path.relative_to(repository.top))] = name
    found = {}
    for folder, group in groups.items():
        inner, revision = git.within(folder), commit if folder == top else "HEAD"
        listing = inner.run("ls-tree", "-rzl", revision, check=False)
        entries = parse_tree(listing, group, MAX_FILE_BYTES)
        contents = parse_blobs(inner.run("cat-file", "--batch", feed=blob_lines(entries)))
        for (inner_name, entry), content in zip(entries.items(), contents, strict=True):
            name = group[inner_name]
            found[name] = Version(entry.mode, _as_checked_out(content, started.get(name)))
    return found


def _as_checked_out(content: bytes, on_disk: Version | None) -> bytes:
    """The file as git checks it out. LFS and CRLF make that differ from its blob."""
    disk = on_disk.content if on_disk else b""
    if content.startswith(b"version https://git-lfs"):
        return disk if hashlib.sha256(disk).hexdigest().encode() in content else content
    if b"\r\n" in disk and b"\r\n" not in content and b"\0" not in content:
        return content.replace(b"\n", b"\r\n")
    return content


def _lines(version: Version | None) -> Counter[bytes]:
    return Counter(filter(None, map(bytes.strip, version.content.splitlines() if version else ())))


def _words(lines: Counter[bytes]) -> Counter[bytes]:
    return Counter(re.findall(rb"[\w\x80-\xff]+", b"\n".join(lines.elements())))


def _size(lines: Counter[bytes]) -> int:
    return sum(len(line) * count for line, count in lines.items())
