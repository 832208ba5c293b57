"""Makes the commits that hold a task's work, and none of the user's uncommitted edits."""

import os
from pathlib import Path

from tiller.base.formatting import first_few
from tiller.changes.landing.repo import Repo, paths_of
from tiller.changes.landing.work import Work
from tiller.errors import TillerError, UsageError


async def hooks_of(source: Repo) -> str:
    """Those of the user's own folder. A worktree's copy may be missing, or be the agent's."""
    return (await source.run("rev-parse", "--path-format=absolute", "--git-path", "hooks")).text


async def commit(work: Work, parents: list[str], message: str, hooks: str) -> str:
    """As `git commit` would, but from a tree. No branch has the commit yet."""
    repo = work.repo
    if not message.strip() or "\0" in message:
        raise UsageError("A commit needs a message, in plain text.")
    await repo.insist_on_identity()
    with repo.scratch_index(copied=True) as env:
        await repo.run("read-tree", "--reset", work.tree, env=env)
        file = Path(env["GIT_INDEX_FILE"]).with_name("COMMIT_EDITMSG")
        file.write_bytes(os.fsencode(f"{message.strip()}\n"))
        await run_hook(repo, hooks, "pre-commit", env=env)
        staged = (await repo.run("write-tree", env=env)).text
        await run_hook(repo, hooks, "prepare-commit-msg", str(file), "message", env=env)
        await run_hook(repo, hooks, "commit-msg", str(file), env=env)
        message = os.fsdecode(file.read_bytes())
    # A formatter's hook stages whole files with the user's edits in them, or even all files.
    added = [n for n, (old, _) in (await repo.difference(work.tree, staged)).items() if not old]
    staged = await repo.taking(staged, added, work.files)
    tree, conflicts = await repo.merge(work.files, work.tree, staged)
    if conflicts:
        raise TillerError(
            f"The pre-commit hook staged your uncommitted edits in "
            f"{first_few(paths_of(conflicts), 5)}, so nothing was committed. Commit those first."
        )
    return await repo.commit_tree(tree, parents, message)


async def run_hook(
    repo: Repo, hooks: str, name: str, *arguments: str, env: dict[str, str] | None = None
) -> None:
    if not os.access(os.path.join(hooks, name), os.X_OK):
        return
    call = ("-c", f"core.hooksPath={hooks}", "hook", "run", name, "--", *arguments)
    if (ran := await repo.attempt(*call, env=env or {})).status and not name.startswith("post-"):
        raise TillerError(
            f"The {name} hook failed, so nothing was committed. Fix what it reports, and try "
            f"again.\n{ran.said}"
        )


async def without_edits(work: Work, head: str, vetted: list[str]) -> str:
    """`head`, with the user's edits taken out of each commit, as after an agent's `commit -a`.

    From a commit where they cannot be taken out, the history is left off. Its work is on disk.
    """
    repo, known = work.repo, [work.fork, *vetted]
    if work.copied == await repo.tree_of(work.fork):
        return head
    tip = ""
    for commit, parents in await _commits(repo, head, known):
        tip = tip or (parents[0] if parents else work.fork)
        tree, conflicts = await repo.merge(work.copied, work.fork, commit)
        if conflicts or await work.holding_edits(tree):
            break
        merged = [parent for parent in parents[1:] if not await _commits(repo, parent, known)]
        if [tip, *merged] == parents and tree == await repo.tree_of(commit):
            tip = commit
        elif merged or tree != await repo.tree_of(tip):
            tip = await _again(repo, commit, tree, [tip, *merged])
    return tip or head


async def replayed(repo: Repo, fork: str, head: str, onto: str) -> str | None:
    """The commits since `fork`, made again on another. None if they hold a merge or a conflict."""
    for commit, parents in await _commits(repo, head, [fork]):
        if len(parents) != 1:
            return None
        tree, conflicts = await repo.merge(parents[0], onto, commit)
        if conflicts:
            return None
        if tree != await repo.tree_of(onto):
            onto = await _again(repo, commit, tree, [onto])
    return onto


async def _commits(repo: Repo, head: str, known: list[str]) -> list[tuple[str, list[str]]]:
    """Each with its parents, the oldest first."""
    options = ("--reverse", "--first-parent", "--parents", "--ignore-missing")
    listing = await repo.run("rev-list", *options, head, "--not", *filter(None, known))
    return [(line.split()[0], line.split()[1:]) for line in listing.text.splitlines()]


async def _again(repo: Repo, commit: str, tree: str, parents: list[str]) -> str:
    facts = await repo.run("log", "-1", "--no-show-signature", "--format=%an%n%ae%n%aI%n%B", commit)
    name, email, date, message = f"{os.fsdecode(facts.output)}\n".split("\n", 3)
    author = {"GIT_AUTHOR_NAME": name, "GIT_AUTHOR_EMAIL": email, "GIT_AUTHOR_DATE": date}
    return await repo.commit_tree(tree, parents, message, author)
