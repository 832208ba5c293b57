"""What the user's repository has checked out and staged, and how an undo puts that back."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import Struct

from tiller.errors import TillerError
from tiller.workspace.git import Git, shown, split, without_filters
from tiller.workspace.project import read_small, repository_of

_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}
_NAMES_FOLLOW = ("--pathspec-from-file=-", "--pathspec-file-nul")


class GitHead(Struct, frozen=True):
    commit: str
    ref: bytes  # HEAD itself where it is detached

    @property
    def is_detached(self) -> bool:
        return self.ref == b"HEAD"

    def __str__(self) -> str:
        return self.commit[:10] if self.is_detached else shown(self.ref).removeprefix("refs/heads/")


HeadMove = tuple[GitHead, GitHead]  # from, to
Restaging = dict[bytes, tuple[bytes, bytes]]  # a file's "mode blob": from, to. Empty is no file
HEAD_QUERY = ("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")


def parse_head(answer: bytes) -> GitHead | None:
    """None outside a repository and before its first commit."""
    lines = answer.splitlines()
    return GitHead(lines[0].decode(), lines[1]) if len(lines) == 2 else None


def read_head(git: Git, folder: Path) -> GitHead | None:
    return parse_head(git.output(git.start(*HEAD_QUERY, cwd=folder), check=False))


def plan_head(
    git: Git, folder: Path, before: GitHead | None, after: GitHead | None, *, redo: bool = False
) -> tuple[HeadMove | None, str]:
    """How to take back a move of HEAD, and what to tell the user.

    Commits that were only added to a branch stay: they may be pushed, or be the user's own.
    """
    if not (before and after and (now := read_head(git, folder))) or now == before:
        return None, ""
    has_switched = before.ref != after.ref and (now.ref != before.ref or before.is_detached)
    if not has_switched and now.ref != before.ref:
        return None, f"The turn ran on `{before}`. The files change on `{now}`, where you are now."
    if not has_switched and (before.commit == after.commit or before.ref != after.ref):
        return None, ""
    if not (has_switched or redo) and _is_ancestor(git, folder, before, after):
        return None, _commits_stay(before)
    wanted = before
    if has_switched and not before.is_detached:
        tip = git.ask("rev-parse", "-q", "--verify", before.ref, cwd=folder)
        wanted = GitHead(tip or before.commit, before.ref)
    obstacle = "HEAD has moved since" if now != after else _obstacle(git, folder, now, wanted)
    if not obstacle and has_switched:
        note = f"Git goes back from `{now}` to `{wanted}`. No commit is removed."
        return (now, wanted), note if wanted == before else f"{note} {_commits_stay(before)}"
    if not obstacle:
        return (now, wanted), f"`{now}` goes back from {now.commit[:10]} to {wanted.commit[:10]}."
    if not has_switched:
        return None, f"Only the files go back to how they were at {before.commit[:10]}: {obstacle}."
    if before.commit == after.commit:
        return None, f"You stay on `{now}`, but the turn began on `{before}`: {obstacle}."
    raise TillerError(
        f"The files of `{before}` would lie on `{now}`. Tiller cannot switch back: {obstacle}. "
        f"Run `git checkout {before}`, then try again for what is left."
    )


def move_head(git: Git, folder: Path, start: GitHead, wanted: GitHead) -> None:
    """Moves HEAD and the index but no file, and runs no hook. What the user staged stays so."""
    run = _runner(git, repository.top if (repository := repository_of(folder)) else folder)
    commits = (start.commit, wanted.commit)
    first, second = (
        set(split(run("diff-index", "--cached", "--name-only", "-z", c))) for c in commits
    )
    differing = split(run("diff-tree", "-r", "-z", "--name-only", *commits))
    if names := set(differing) - (first & second):
        run("reset", "-q", wanted.commit, *_NAMES_FOLLOW, feed=b"\0".join(names))
    reason = ("-m", "tiller")
    run("update-ref", *reason, "--no-deref", wanted.ref, wanted.commit)
    if not wanted.is_detached and wanted.ref != start.ref:
        run("symbolic-ref", *reason, "HEAD", wanted.ref)


def restage(git: Git, top: Path, changes: Restaging) -> None:
    """Changes the entries of the index that are still as they were."""
    if not changes:
        return
    run = _runner(git, top)
    listed = (line.partition(b"\t") for line in split(run("ls-files", "-sz")))
    now = {name: facts.rpartition(b" ")[0] for facts, _, name in listed}
    due = sorted((new, name) for name, (old, new) in changes.items() if now.get(name, b"") == old)
    if lines := [b"%s\t%s\0" % (new or b"0 " + b"0" * 40, name) for new, name in due]:
        run("update-index", "-z", "--index-info", feed=b"".join(lines))


def staged_blobs(git: Git, folder: Path) -> dict[bytes, bytes | None]:
    """What differs from HEAD in the index; None is a deletion. Nothing in the midst of a merge."""
    repository = repository_of(folder)
    if not repository or any((repository.git_dir / file).exists() for file in _OPERATIONS):
        return {}
    listing = git.start("diff-index", "--cached", "--relative", "-z", "HEAD", "--", cwd=folder)
    fields = split(git.output(listing, check=False))
    return {
        name: None if facts.endswith(b"D") else facts.split()[3]
        for facts, name in zip(fields[::2], fields[1::2], strict=True)
        if not facts.endswith(b"U")
    }


def was_added_since(folder: Path, blob: bytes, time_ns: int) -> bool:
    """`git add` writes or touches the blob's own file, and a checkout does not."""
    repository, name = repository_of(folder), blob.decode()
    assert repository
    file = repository.common_dir / "objects" / name[:2] / name[2:]
    return file.exists() and file.stat().st_mtime_ns >= time_ns


def unstage(git: Git, folder: Path, blobs: Mapping[bytes, bytes | None]) -> None:
    """Unstage the files that are still staged with these blobs."""
    if names := [name for name, _ in blobs.items() & staged_blobs(git, folder).items()]:
        _runner(git, folder)("reset", "-q", "HEAD", *_NAMES_FOLLOW, feed=b"\0".join(names))


def read_stashes(folder: Path) -> dict[str, bytes]:
    """The message of each stash by its commit, the oldest first. It costs no call of git."""
    repository = repository_of(folder)
    log = read_small(repository.common_dir / "logs/refs/stash") if repository else b""
    return {
        commit.decode(): message
        for commit, message in re.findall(rb"(?m)^\w+ ([0-9a-f]+) [^\t\n]*\t(.*)", log)
    }


def restore_stashes(git: Git, folder: Path, stashes: Mapping[str, bytes]) -> None:
    for commit, message in stashes.items():
        _runner(git, folder)("stash", "store", "-q", "-m", message, commit)


def _runner(git: Git, folder: Path) -> Callable[..., bytes]:
    """Runs git in the user's repository without its hooks and filters."""
    env = without_filters(git, folder)

    def run(*arguments: str | bytes, feed: bytes = b"") -> bytes:
        process = git.start("-c", f"core.hooksPath={os.devnull}", *arguments, cwd=folder, env=env)
        return git.output(process, feed)

    return run


def _obstacle(git: Git, folder: Path, now: GitHead, wanted: GitHead) -> str:
    repository = repository_of(folder)
    assert repository
    for file, operation in _OPERATIONS.items():
        if (repository.git_dir / file).exists():
            return f"a {operation} is in progress (`git {operation} --abort` ends it)"
    if not git.ask("rev-parse", "-q", "--verify", f"{wanted.commit}^{{commit}}", cwd=folder):
        return f"the commit {wanted.commit[:10]} is gone"
    worktrees = git.ask("worktree", "list", "--porcelain", cwd=folder).splitlines()
    if wanted.ref != now.ref and f"branch {os.fsdecode(wanted.ref)}" in worktrees:
        return f"{wanted} is checked out in another worktree"
    if folder != repository.top:
        listing = ("diff-tree", "-r", "-z", "--name-only", now.commit, wanted.commit)
        everywhere, here = (git.ask(*listing, *more, cwd=folder) for more in ([], ["--relative"]))
        if everywhere.count("\0") != here.count("\0"):
            return "the two commits also differ outside this folder"
    return ""


def _is_ancestor(git: Git, folder: Path, older: GitHead, newer: GitHead) -> bool:
    return git.ask("merge-base", older.commit, newer.commit, cwd=folder) == older.commit


def _commits_stay(before: GitHead) -> str:
    return (
        f"The commits that the turn added to `{before}` stay, so the undo shows as uncommitted "
        f"changes. `git reset {before.commit[:10]}` takes off those and any later ones."
    )
