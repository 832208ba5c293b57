"""Trees, merges and commits in the user's repository. Nothing here writes a file of theirs."""

import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tiller.changes import user_tools
from tiller.changes.user_tools import Ran, run_tool
from tiller.errors import TillerError
from tiller.system.machine import git_problem
from tiller.workspace.git import GitError, shown, split
from tiller.workspace.plans import Change
from tiller.workspace.project import repository_of
from tiller.workspace.versions import FILE, LINK, PROGRAM, Entry, Version

SUBMODULE = b"160000"
Entries = Mapping[bytes, Entry | None]  # None is no file
Difference = dict[bytes, tuple[Entry | None, Entry | None]]
_SCRATCH_AUTHOR = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Tiller"), ("EMAIL", "tiller@localhost"))
}


class Merged(NamedTuple):
    tree: str  # with conflict marks, if there are conflicts
    conflicts: list[bytes] = []


class Repo:
    """One checkout of it. Where a tree is asked for, a commit will do."""

    def __init__(self, folder: Path | str) -> None:
        if not (os.path.isdir(folder) and (found := repository_of(Path(folder)))):
            raise TillerError(f"{folder} is not in a git repository, so it has no branches.")
        if problem := git_problem():
            raise TillerError(problem)
        self.top, self.git_dir = found.top, found.git_dir

    async def attempt(
        self,
        *arguments: str,
        feed: bytes = b"",
        env: Mapping[str, str] = {},
        seconds: float | None = None,
    ) -> Ran:
        options = ("-c", "core.fsmonitor=", "-c", "core.splitIndex=false", "-c", "color.ui=never")
        return await run_tool(
            "git", (*options, *arguments), self.top, feed=feed, env=env, seconds=seconds
        )

    async def run(self, *arguments: str, feed: bytes = b"", env: Mapping[str, str] = {}) -> Ran:
        if (ran := await self.attempt(*arguments, feed=feed, env=env)).status:
            raise GitError(f"`git {arguments[0]}` failed.\n{ran.said}")
        return ran

    async def ask(self, *arguments: str) -> str:
        """Git's answer, or empty if it has none."""
        return "" if (ran := await self.attempt(*arguments)).status else ran.text

    async def resolve(self, name: str) -> str:
        return await self.ask("rev-parse", "-q", "--verify", name)

    async def tree_of(self, commit: str) -> str:
        return (await self.run("rev-parse", f"{commit}^{{tree}}")).text

    async def branch(self) -> str:
        return (await self.ask("symbolic-ref", "-q", "HEAD")).removeprefix("refs/heads/")

    async def contains(self, commit: str, ancestor: str) -> bool:
        query = ("merge-base", "--is-ancestor", ancestor, commit)
        return bool(commit and ancestor) and not (await self.attempt(*query)).status

    async def difference(self, old: str, new: str) -> Difference:
        fields = split((await self.run("diff-tree", "-r", "-z", "--no-renames", old, new)).output)
        found: Difference = {}
        for facts, name in zip(fields[::2], fields[1::2], strict=True):
            was, now, old_blob, new_blob, _ = facts[1:].split()
            found[name] = (
                Entry(was, old_blob) if int(was) else None,
                Entry(now, new_blob) if int(now) else None,
            )
        return found

    @contextmanager
    def scratch_index(self, *, copied: bool = False) -> Iterator[dict[str, str]]:
        """The variables for an index that is empty, or a copy of the real one."""
        with tempfile.TemporaryDirectory(prefix="tiller-index-") as folder:
            if copied and (self.git_dir / "index").exists():
                shutil.copy2(self.git_dir / "index", folder)
            yield {"GIT_INDEX_FILE": os.path.join(folder, "index")}

    async def tree_with(self, tree: str, entries: Entries) -> str:
        if not entries:
            return await self.tree_of(tree)
        lines = (
            b"%s %s\t%s\0" % (*(entry[:2] if entry else (b"0", b"0" * 40)), name)
            for name, entry in sorted(entries.items(), key=lambda item: bool(item[1]))
        )
        with self.scratch_index() as env:
            await self.run("read-tree", tree, env=env)
            await self.run("update-index", "-z", "--index-info", feed=b"".join(lines), env=env)
            return (await self.run("write-tree", env=env)).text

    async def taking(self, tree: str, names: Collection[bytes], source: str) -> str:
        """`tree`, with these files as `source` has them."""
        differing = await self.difference(tree, source) if names else {}
        return await self.tree_with(tree, {n: e for n, (_, e) in differing.items() if n in names})

    async def store(self, files: Mapping[bytes, Version | None]) -> dict[bytes, Entry | None]:
        """As `git add` would, with the user's filters and line endings."""
        entries: dict[bytes, Entry | None] = dict.fromkeys(files)
        for name, file in files.items():
            if file:
                how = "--no-filters" if file.mode == LINK else f"--path={os.fsdecode(name)}"
                ran = await self.run("hash-object", "-w", "--stdin", how, feed=file.content)
                entries[name] = Entry(file.mode, ran.output.strip())
        return entries

    async def changes(self, old: str, new: str) -> dict[bytes, Change]:
        """Between two trees, with each file as a checkout would write it."""
        differing = await self.difference(old, new)
        before = await self._checked_out(old, [n for n, (was, _) in differing.items() if was])
        after = await self._checked_out(new, [n for n, (_, now) in differing.items() if now])
        return {name: (before.get(name), after.get(name)) for name in before.keys() | after.keys()}

    async def merge(self, base: str, ours: str, theirs: str) -> Merged:
        """Git's own merge, which follows renames."""
        trees = await self.run("rev-parse", *(f"{t}^{{tree}}" for t in (base, ours, theirs)))
        base, ours, theirs = trees.text.split()
        if base in (ours, theirs) or ours == theirs:
            return Merged(theirs if base == ours else ours)
        # Before git 2.40, only a shared parent can say what the base is.
        parent = await self._scratch_commit(base)
        sides = [await self._scratch_commit(tree, "-p", parent) for tree in (ours, theirs)]
        ran = await self.attempt("merge-tree", "--write-tree", "-z", "--name-only", *sides)
        if ran.status > 1 or not ran.output:
            raise GitError(f"Git could not merge. Landing needs git 2.38 or later.\n{ran.said}")
        tree, *names = ran.output.partition(b"\0\0")[0].rstrip(b"\0").split(b"\0")
        return Merged(tree.decode(), names or [b"."] * ran.status)

    async def commit_tree(
        self, tree: str, parents: list[str], message: str, author: Mapping[str, str] = {}
    ) -> str:
        """A commit in the user's name, signed if they sign. No branch has it yet."""
        await self.insist_on_identity()
        is_signed = await self.ask("config", "--type=bool", "commit.gpgSign") == "true"
        ran = await self.attempt(
            *("commit-tree", *["-S"] * is_signed, tree),
            *(word for parent in parents for word in ("-p", parent)),
            feed=os.fsencode(f"{message.strip()}\n"),
            env=author,
            seconds=user_tools.MAX_WAIT_SECONDS,
        )
        if ran.status:
            cause = "Git could not sign the commit. Unlock your signing key, and try again."
            raise GitError(f"{cause if is_signed else 'Git made no commit.'}\n{ran.said}")
        return ran.text

    async def insist_on_identity(self) -> None:
        if not await self.ask("var", "GIT_COMMITTER_IDENT"):
            raise TillerError(
                "Git has no identity to commit with. Set one with `git config --global user.name "
                "NAME` and `git config --global user.email ADDRESS`, and try again."
            )

    async def move(self, branch: str, old: str, new: str) -> None:
        """Only if it is still at `old`, which stays in its reflog."""
        await self.run(
            "update-ref", "--create-reflog", "-m", "tiller", f"refs/heads/{branch}", new, old
        )

    async def _scratch_commit(self, tree: str, *parents: str) -> str:
        return (await self.run("commit-tree", "-m", "-", *parents, tree, env=_SCRATCH_AUTHOR)).text

    async def _checked_out(self, tree: str, names: list[bytes]) -> dict[bytes, Version]:
        with self.scratch_index() as env:
            folder = Path(env["GIT_INDEX_FILE"]).with_name("files")
            if names:
                await self.run("read-tree", tree, env=env)
                options = (f"--prefix={folder}/", "-f", "-z", "--stdin")
                await self.run("checkout-index", *options, feed=b"\0".join(names), env=env)
            files = {name: _read(folder / os.fsdecode(name)) for name in names}
        return {name: file for name, file in files.items() if file}


def _read(path: Path) -> Version | None:
    if path.is_symlink():
        return Version(LINK, os.readlink(bytes(path)))
    if not path.is_file():
        return None  # a submodule
    return Version(PROGRAM if path.stat().st_mode & stat.S_IXUSR else FILE, path.read_bytes())


def paths_of(names: Collection[bytes]) -> list[str]:
    return sorted(map(shown, names))
