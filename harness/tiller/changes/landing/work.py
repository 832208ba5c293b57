"""Tells a task's own work from the user's uncommitted edits, which lie in the same files."""

import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from tiller.base.formatting import first_few
from tiller.changes.commits import refuse_if_under_way
from tiller.changes.landing.repo import SUBMODULE, Repo, paths_of
from tiller.changes.worktrees.merge import is_within, links_back
from tiller.changes.worktrees.repository import OWNER
from tiller.errors import TillerError
from tiller.model.events import Event, FileChange, Result, Undone
from tiller.store.projects import Worktree
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.differences import read_numstat
from tiller.workspace.git import shown, split
from tiller.workspace.plans import Change, changes_between
from tiller.workspace.shadow import Shadow, in_shadow
from tiller.workspace.versions import Version, versions

MAX_PATCH_BYTES = 1 << 20
_TELLING_LINE, _TELLING_TEXT = 8, 40  # bytes; less may be the same by chance


class Entangled(TillerError):
    def __init__(self, names: list[bytes]) -> None:
        super().__init__(
            f"The task's work in {first_few(paths_of(names), 5)} builds on edits that you have not "
            "committed, so nothing was committed. Commit those edits first, or let them go in "
            "with it (--include-edits)."
        )


@dataclass
class Work:
    """Each tree is in the user's repository."""

    repo: Repo
    fork: str  # the commit that the work is counted from
    files: str  # the tree on disk
    tree: str  # `fork`, with the task's work alone
    ground: str = ""  # of a worktree: `files`, without the task's work
    copied: str = ""  # `ground`, also with those of the user's edits that the agent wiped
    entangled: list[bytes] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # changed, but not fit for a commit
    included: list[str] = field(default_factory=list)

    @property
    def remark(self) -> str:
        return (
            "Left out, as too large, ignored, in a submodule or perhaps not the agent's: "
            f"{first_few(self.left_out, 5)}."
        )

    async def patch(self, since: str) -> str:
        ran = await self.repo.run("diff-tree", "-M", "--stat", "-p", since, self.tree)
        return ran.output[:MAX_PATCH_BYTES].decode(errors="replace")

    async def listing(self) -> list[tuple[FileChange, str]]:
        """Each changed file, with its hunks."""
        differing = await self.repo.difference(self.fork, self.tree)
        counts = await self.repo.run("diff-tree", "-r", "-z", "--numstat", self.fork, self.tree)
        hunks, found = await _hunks(self.repo, self.fork, self.tree, context=3), []
        for name, lines in map(read_numstat, split(counts.output)):
            old, new = differing[name]
            change = FileChange(shown(name), "added" if new else "deleted", *lines)
            change.change = "modified" if old and new else change.change
            found.append((change, hunks.get(name, b"")[:MAX_PATCH_BYTES].decode(errors="replace")))
        return found

    async def holding_edits(self, tree: str) -> list[bytes]:
        """The files that the agent moved or copied most of one of the user's edits into."""
        edits = await _new_lines(self.repo, self.fork, self.copied)
        sizes = [(lines, max(_TELLING_TEXT, sum(map(len, lines)) / 2)) for lines in edits.values()]
        return [
            name
            for name, lines in (await _new_lines(self.repo, self.fork, tree)).items()
            if os.fsdecode(name) not in self.included
            and any(sum(map(len, lines & edit)) > most for edit, most in sizes)
        ]


async def in_worktree(worktree: Worktree, fork: str) -> Work:
    repo, root = Repo(worktree.root), Path(worktree.root)
    refuse_if_under_way(root)
    latest = (await Checkpoints(root, OWNER).take()).id
    files, submodules = await _on_disk(repo, "-A")

    def job(shadow: Shadow) -> tuple[dict[bytes, Version | None], set[str]]:
        start = worktree.start or worktree.base
        changes, unheld = changes_between(shadow, start, latest)
        unknown = unheld.intersection(shadow.checkpoint(start).missing)
        names = [*changes, *map(os.fsencode, unheld - unknown)]
        old = versions(shadow, start, names)
        return {name: old.get(name) for name in names}, unknown

    started, unknown = await in_shadow(root, job)
    inner = {name for name in started if is_within(name, submodules)}
    source = Path(os.path.realpath(worktree.source))
    started = {
        name: file
        for name, file in started.items()
        if name not in inner and not links_back(root, source, name)
    }
    copied = await repo.tree_with(files, await repo.store(started))
    copied, unsure = await repo.merge(worktree.commit, copied, fork)
    copied = await repo.taking(copied, [*unsure, *map(os.fsencode, worktree.included)], fork)
    tree, entangled = await repo.merge(copied, fork, files)
    if unsure := [name for name in unsure if os.fsdecode(name) not in worktree.included]:
        entangled = [*entangled, *(await repo.difference(fork, files)).keys() & unsure]
    edited = (await repo.difference(fork, copied)).keys()
    wiped = edited - (await repo.difference(tree, files)).keys() - set(entangled)
    ground = await repo.taking(copied, wiped, fork)
    left_out = sorted({*unknown, *paths_of(inner)})
    work = Work(repo, fork, files, tree, ground, copied, entangled, left_out, worktree.included)
    if edited and not entangled:
        work.entangled = await work.holding_edits(tree)
    return work


async def in_folder(workspace: Path, events: list[Event], onto: str, *, whole: bool) -> Work:
    """Replays these turns and undos on a commit. `whole` takes an entangled file as it is now."""
    repo = Repo(workspace)
    refuse_if_under_way(workspace)
    files, submodules = await _on_disk(repo, "-u")  # the user's untracked files may be huge
    prefix = bytes(workspace)[len(bytes(repo.top)) + 1 :]
    found, left_out = await in_shadow(workspace, lambda shadow: _runs(shadow, events))
    runs = {os.path.join(prefix, name): run for name, run in found.items()}
    asking = await repo.attempt("check-ignore", "-z", "--stdin", feed=b"\0".join(runs))
    for name in {*split(asking.output), *(n for n in runs if is_within(n, submodules))}:
        left_out.add(shown(name))
        del runs[name]
    with repo.scratch_index() as env:
        await repo.run("read-tree", files, env=env)
        adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await repo.run(*adding, feed=b"\0".join(runs), env=env)
        files = (await repo.run("write-tree", env=env)).text
    tree, entangled = await repo.tree_of(onto), list[bytes]()
    for number in range(max(map(len, runs.values()), default=0)):
        step = {n: run[number] for n, run in runs.items() if run[number:] and n not in entangled}
        old = await repo.tree_with(tree, await repo.store({n: c[0] for n, c in step.items()}))
        new = await repo.tree_with(tree, await repo.store({n: c[1] for n, c in step.items()}))
        tree, conflicts = await repo.merge(old, tree, new)
        entangled += conflicts
    tree = await repo.taking(tree, entangled, files)
    return Work(
        repo, onto, files, tree, entangled=[] if whole else entangled, left_out=sorted(left_out)
    )


def _runs(shadow: Shadow, events: list[Event]) -> tuple[dict[bytes, list[Change]], set[str]]:
    """Each file's changes, joined wherever nobody else wrote in between. And the paths left out."""
    runs: defaultdict[bytes, list[Change]] = defaultdict(list)
    left_out: set[str] = set()
    for event in events:
        if not isinstance(event, Result | Undone) or not event.checkpoints:
            continue
        paths = None
        if isinstance(event, Result):
            others = {path for outside in event.outside for path in outside.paths}
            left_out |= others
            paths = set(event.changed_files) - others
        changes, unheld = changes_between(shadow, *event.checkpoints, paths)
        left_out |= unheld
        for name, (old, new) in changes.items():
            if runs[name] and runs[name][-1][1] == old:
                old = runs[name].pop()[0]
            runs[name].append((old, new))
    return runs, left_out


async def _on_disk(repo: Repo, scope: str) -> tuple[str, set[bytes]]:
    """The tree that `git add` would give, and the submodules in it."""
    with repo.scratch_index(copied=True) as env:
        await repo.run("add", scope, env=env)
        listing = split((await repo.run("ls-files", "-sz", env=env)).output)
        submodules = {line.partition(b"\t")[2] for line in listing if line.startswith(SUBMODULE)}
        return (await repo.run("write-tree", env=env)).text, submodules


async def _hunks(repo: Repo, old: str, new: str, *, context: int) -> dict[bytes, bytes]:
    options = ("-r", "--diff-filter=AMD", old, new)  # a change of type would give two patches
    names = split((await repo.run("diff-tree", "-z", "--name-only", *options)).output)
    diff = b"\n" + (await repo.run("diff-tree", f"-U{context}", *options)).output
    return {
        name: b"".join(patch.partition(b"\n@@")[1:])[1:]
        for name, patch in zip(names, diff.split(b"\ndiff --git")[1:], strict=True)
    }


async def _new_lines(repo: Repo, old: str, new: str) -> dict[bytes, set[bytes]]:
    found = {}
    for name, hunks in (await _hunks(repo, old, new, context=0)).items():
        lines = hunks.split(b"\n")
        plus, minus = ({x[1:].strip() for x in lines if x[:1] == sign} for sign in (b"+", b"-"))
        found[name] = {line for line in plus - minus if len(line) >= _TELLING_LINE}
    return found
