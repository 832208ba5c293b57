"""Moves a branch forward, with the files and the index of the folder that has it checked out."""

import asyncio
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from tiller.base.formatting import first_few
from tiller.changes.commits import refuse_if_under_way
from tiller.changes.landing.repo import Repo, paths_of
from tiller.errors import TillerError
from tiller.workspace.git import split
from tiller.workspace.git_head import GitHead, Restaging
from tiller.workspace.plans import Change, Plan, plan_changes
from tiller.workspace.rewrites import apply
from tiller.workspace.shadow import Shadow, in_shadow
from tiller.workspace.versions import Version


async def checkout_of(repo: Repo, branch: str) -> Repo | None:
    folder, found = "", None
    for line in split((await repo.run("worktree", "list", "--porcelain", "-z")).output):
        key, _, value = os.fsdecode(line).partition(" ")
        if key == "worktree":
            folder = value
        elif (key, value) == ("branch", f"refs/heads/{branch}") and os.path.isdir(folder):
            found = found or Repo(folder)
    return found


async def plan_files(folder: Path, changes: Mapping[bytes, Change]) -> Plan:
    def job(shadow: Shadow) -> Plan:
        with shadow.held():  # which makes its folder, where merges are tried
            return plan_changes(shadow, folder, changes)

    plan = await in_shadow(folder, job)
    if skipped := [step.path for step in plan.steps if step.action == "skip"]:
        raise TillerError(
            f"Nothing was changed, because Tiller cannot merge {first_few(skipped, 5)}: too large "
            "or unreadable. Commit the task, and merge its branch with git."
        )
    return plan


async def plan_landing(
    checkout: Repo, old: str, new: str, applied: Mapping[bytes, Version | None]
) -> Plan:
    """Merges the files around the user's edits. `applied` is what the task last knew there."""
    refuse_if_under_way(checkout.top)
    changes = await checkout.changes(old, new)
    plan = await plan_files(checkout.top, changes)
    if known := [step.name for step in plan.conflicts if step.name in applied]:
        changes |= {name: (applied[name], changes[name][1]) for name in known}
        plan = await plan_files(checkout.top, changes)
    if plan.conflicts:
        raise _clash([step.path for step in plan.conflicts])
    await staged_after(checkout, old, new)
    return plan


async def staged_after(checkout: Repo, old: str, new: str) -> Restaging:
    """What the index needs, so that the user's staged edits stay staged and undo nothing."""
    with checkout.scratch_index(copied=True) as env:
        staged = (await checkout.run("write-tree", env=env)).text
    tree, conflicts = await checkout.merge(old, staged, new)
    if conflicts:
        raise _clash(paths_of(conflicts))
    return {
        name: (b" ".join(was[:2]) if was else b"", b" ".join(now[:2]) if now else b"")
        for name, (was, now) in (await checkout.difference(staged, tree)).items()
    }


def head_move(branch: str, old: str, new: str) -> tuple[GitHead, GitHead]:
    ref = os.fsencode(f"refs/heads/{branch}")
    return GitHead(old, ref), GitHead(new, ref)


async def advance(
    checkout: Repo,
    plan: Plan,
    commits: tuple[str, str],
    owner: str,
    record: Callable[[tuple[str, str]], None] | None = None,
) -> None:
    """After a kill, the next Tiller puts back the files, the index and the branch."""
    branch, plan.restage = await checkout.branch(), await staged_after(checkout, *commits)
    if await checkout.resolve("HEAD"):
        plan.head = head_move(branch, *commits)

    async def write() -> None:
        await apply(plan, owner, record)
        if not plan.head:  # the branch had no commit
            await checkout.move(branch, "", commits[1])

    await asyncio.shield(write())


def _clash(paths: list[str]) -> TillerError:
    return TillerError(
        f"Your uncommitted edits in {first_few(paths, 5)} are in the same places as the task's "
        "work, so your folder was not changed. Commit them and land again, or use Apply. "
        "Either way, the agent can then resolve the conflict."
    )
