"""Updates, commits and lands the branch of a task's worktree."""

import os
import re
from dataclasses import replace

from tiller.base.formatting import counted, first_few
from tiller.changes.landing import branches, checkouts, committing
from tiller.changes.landing.repo import paths_of
from tiller.changes.landing.task_branch import Request, TaskBranch
from tiller.changes.landing.work import Work, in_worktree
from tiller.changes.undo import refuse_if_written
from tiller.changes.worktrees import conflicts
from tiller.errors import TillerError, UsageError
from tiller.model.landing import Base
from tiller.model.task import Task
from tiller.store.projects import Worktree
from tiller.store.tasks import TaskStore
from tiller.workspace.plans import Change, Plan
from tiller.workspace.shadow import in_shadow
from tiller.workspace.versions import Version, versions


class WorktreeBranch(TaskBranch):
    def __init__(self, tasks: TaskStore, task: Task, base: Base, worktree: Worktree) -> None:
        super().__init__(tasks, task, base)
        self.worktree, self.name = worktree, worktree.branch

    async def read(self, *, include_edits: bool = False) -> Work:
        work = await in_worktree(self.worktree, self.base.fork)
        if work.entangled and include_edits:
            edits = await self.repo.difference(work.fork, work.copied)
            changes = await self.repo.difference(work.copied, work.files)
            moved = (name for name, (_, now) in changes.items() if name in edits and not now)
            self.worktree.included += map(os.fsdecode, {*work.entangled, *moved})
            return await in_worktree(self.worktree, self.base.fork)
        return work

    async def commit(self, request: Request) -> str:
        conflicts.refuse_if_marked(self.worktree)
        repo, work = self.repo, await self._committable(request)
        branch, head = await self._head()
        tip = await self._vetted(work, head)
        parents = [tip] if await repo.contains(tip, work.fork) else [tip, work.fork]
        if work.tree != await repo.tree_of(parents[-1]) and work.tree != await repo.tree_of(tip):
            tip = await self._make(work, parents, request)
        elif parents[1:] and work.tree != await repo.tree_of(work.fork):
            tip = await repo.commit_tree(work.tree, parents, f"Merge {self.base.branch}")
        elif parents[1:]:
            return work.fork  # the base has all of it
        self.worktree.unresolved = []
        self.worktrees.put(self.worktree)
        if tip != head:
            # The index first. Left behind by a kill, it would stage the commit's reverse.
            await repo.run("reset", "-q", tip, "--", ".")
            await repo.move(branch, head, tip)
        if tip not in (work.fork, self.landing.commit):
            await self._note(tip)
        return tip

    async def update(self, *, marks: bool) -> list[str]:
        """From the newer of the base and its remote. Returns the files left in conflict."""
        try:
            await branches.fetch(self.source, self.base.branch)
        except TillerError as error:
            if self.landing.pushed:
                raise
            self.remarks.append(str(error).partition("\n")[0])
        if self.landing.pushed and (clashing := await self._take_in_pushes(marks=marks)):
            return clashing
        local, remote = await self._tips()
        is_behind = not local or await self.repo.contains(remote, local)
        pull = self.landing.pull
        is_for_remote = bool(remote and pull and pull.state == "open")
        target = remote if is_behind or is_for_remote else local
        if is_for_remote and await self._is_on_base(remote, local):
            target = self.base.fork
        return await self._move_onto(target, marks=marks)

    async def bring_in_base(self) -> list[str]:
        """As landing would, with conflict marks."""
        return await self._move_onto(await self._landing_point(), marks=True)

    async def prepare_push(self) -> None:
        local, remote = await self._tips()
        has_ended = self.landing.pull and self.landing.pull.state == "merged"
        if not (await self._has_fork(local) or await self._has_fork(remote)) or has_ended:
            await self._move_onto(remote or local)
        elif (await self.read()).entangled:  # the user may have committed those edits since
            await self._move_onto(local or remote)

    async def note_push(self, commit: str) -> None:
        """What a remote has is no longer lost with the worktree."""
        if (work := await self.read()).tree == await self.repo.tree_of(commit):
            own = await self.repo.changes(work.ground, work.files)
            self.worktree.pushed = await conflicts.shifted(self.worktree, self.worktree.base, own)
            self.worktrees.put(self.worktree)
        await super().note_push(commit)

    async def land(self, request: Request) -> str:
        repo, base = self.repo, self.base.branch
        conflicts.refuse_if_marked(self.worktree)
        await self._move_onto(await self._landing_point())
        work, (old, _) = await self._committable(request), await self._tips()
        if work.tree == await repo.tree_of(work.fork):
            if not self.landing.commit:
                raise TillerError(f"The task has no work that {base} lacks, so nothing was done.")
            self.landing.is_merged = True
            self.save()
            return f"{base} already has all of the task's work."
        checkout = await checkouts.checkout_of(self.source, base)
        before = old or work.fork
        if checkout:
            refuse_if_written(self.tasks, str(checkout.top))
            await checkouts.plan_landing(checkout, before, work.tree, await self._applied(work))
        tip = await self.commit(request)
        span = f"{work.fork}..{tip}"
        if await repo.ask("rev-list", "--merges", span):  # the base's history stays a line
            message = await request.message_for(work, work.fork)
            tip = await repo.commit_tree(await repo.tree_of(tip), [work.fork], message)
        count = int(await repo.ask("rev-list", "--count", f"{work.fork}..{tip}"))
        plan = checkout and await checkouts.plan_landing(
            checkout, before, tip, await self._applied(work)
        )
        work = await self.read()  # a hook may have changed files
        ground, _ = await self._ground_on(work, tip)
        await conflicts.shift(self.worktree, await repo.changes(work.ground, ground))
        self.worktree.commit, self.worktree.included = tip, []
        self.landing.is_merged = True

        def record(checkpoints: tuple[str, str] | None) -> None:
            self.worktree.rewritten = checkpoints
            self.worktrees.put(self.worktree)

        if checkout and plan:
            await checkouts.advance(checkout, plan, (before, tip), self.task.id, record)
        else:
            await repo.move(base, old, tip)
            record(None)
        self.save()
        return f"Landed {counted(count, 'commit')} on {base}, up to {tip[:7]}."

    async def _take_in_pushes(self, *, marks: bool) -> list[str]:
        """What others added to the pull request, such as a reviewer's suggestion."""
        repo, (branch, head) = self.repo, await self._head()
        await branches.fetch(self.source, self.name, self.base.remote)
        if await repo.contains(head, theirs := await self._published()):
            return []
        work, shared = await self.read(), await repo.ask("merge-base", head, theirs)
        files, clashing = await repo.merge(shared, work.files, theirs)
        if clashing and not marks:
            raise conflicts.Conflicts(paths_of(clashing), "the pull request's new commits")
        own, tip = await committing.without_edits(work, head, [self.landing.vetted, theirs]), theirs
        if own != shared:
            tree, unmerged = await repo.merge(shared, own, theirs)
            tree = await repo.taking(tree, unmerged, theirs)  # the task's side is still on disk
            tip = await repo.commit_tree(tree, [own, theirs], f"Merge {self.name}")
        plan = await self._plan(work, files, clashing, "the pull request")
        plan.head = checkouts.head_move(branch, head, tip)
        await conflicts.rewrite(self.worktrees, self.worktree, plan, [*map(os.fsdecode, clashing)])
        self.base = await branches.base_of(repo, self.landing, self.worktree)
        self.remarks.append("Took in the commits that others added to the pull request.")
        return paths_of(clashing)

    async def _plan(self, work: Work, files: str, clashing: list[bytes], other: str) -> Plan:
        changes = await self.repo.changes(work.files, files)
        changes |= {name: _labelled(changes[name], other) for name in changes.keys() & clashing}
        return await checkouts.plan_files(self.repo.top, changes)

    async def _landing_point(self) -> str:
        local, remote = await self._tips()
        if not (local or remote) and await self.source.branch() == self.base.branch:
            return self.base.fork  # the repository has no commit yet
        return self.base.fork if await self._is_on_base(local, remote) else local or remote

    async def _is_on_base(self, tip: str, twin: str) -> bool:
        """Whether the task is ahead of `tip` only by commits that the same branch has elsewhere."""
        return await self.repo.contains(self.base.fork, tip) and await self._has_fork(twin)

    async def _move_onto(self, target: str, *, marks: bool = False) -> list[str]:
        repo, base = self.repo, self.base.branch
        if not target:
            raise UsageError(f"There is no branch {base!r}. Choose another base (--base).")
        if target == self.base.fork:
            return []
        conflicts.refuse_if_marked(self.worktree)
        work = await self.read()
        ground, outdated = await self._ground_on(work, target)
        files, clashing = await repo.merge(work.ground, work.files, ground)
        if clashing and not marks:
            raise conflicts.Conflicts(paths_of(clashing), base)
        plan = await self._plan(work, files, clashing, base)
        branch, head = await self._head()
        tip = await self._head_on(work, await self._vetted(work, head), target)
        plan.head = checkouts.head_move(branch, head, tip)
        await conflicts.shift(self.worktree, await repo.changes(work.ground, ground))
        self.worktree.commit = target
        await conflicts.rewrite(self.worktrees, self.worktree, plan, [*map(os.fsdecode, clashing)])
        self.base.fork, self.landing.vetted = target, tip
        self.save()
        if outdated:
            self.remarks.append(
                f"In the worktree, {base} replaced the copy of your uncommitted edits to "
                f"{first_few(paths_of(outdated), 5)}. Your folder keeps its own."
            )
        return paths_of(clashing)

    async def _ground_on(self, work: Work, commit: str) -> tuple[str, list[bytes]]:
        """The commit with the user's edits, and the files where those no longer fit."""
        ground, outdated = await self.repo.merge(work.fork, work.ground, commit)
        return await self.repo.taking(ground, outdated, commit), outdated

    async def _head_on(self, work: Work, tip: str, target: str) -> str:
        """Rebase what was never pushed, and else merge. After a conflict, the next commit does."""
        repo = self.repo
        if await repo.contains(target, tip):
            return target
        if not await self._published() and await repo.contains(tip, work.fork):
            # On another base, the old history would bring the first base's commits along.
            otherwise = tip if await repo.contains(target, work.fork) else target
            return await committing.replayed(repo, work.fork, tip, target) or otherwise
        tree, clashing = await repo.merge(await repo.ask("merge-base", tip, work.fork), tip, target)
        if clashing:
            return tip
        return await repo.commit_tree(tree, [tip, target], f"Merge {self.base.branch}")

    async def _vetted(self, work: Work, head: str) -> str:
        known = [self.landing.vetted, await self._published()]
        return await committing.without_edits(work, head, known)

    async def _published(self) -> str:
        tracking = f"refs/remotes/{self.base.remote}/{self.name}"
        return await self.repo.resolve(tracking) or self.landing.pushed

    async def _head(self) -> tuple[str, str]:
        if (branch := await self.repo.branch()) in ("", self.base.branch):
            raise TillerError(
                f"{self.repo.top} has left its branch. Run `git switch {self.name}` there."
            )
        return branch, await self.repo.resolve("HEAD")

    async def _tips(self) -> tuple[str, str]:
        return await branches.tips(self.repo, self.base.branch)

    async def _has_fork(self, commit: str) -> bool:
        return await self.repo.contains(commit, self.base.fork)

    async def _applied(self, work: Work) -> dict[bytes, Version | None]:
        """The task's files as the user's folder has had them, unless they hold edits to keep."""
        names = (await self.repo.difference(work.fork, work.tree)).keys()
        free = names - (await self.repo.difference(work.fork, work.ground)).keys()
        had = await in_shadow(self.repo.top, lambda s: versions(s, self.worktree.base, free))
        return {name: had.get(name) for name in free}


def _labelled(change: Change, base: str) -> Change:
    """Git labels each side of a conflict with the id of a commit that no branch has."""
    old, new = change
    if not new:
        return change
    content = re.sub(rb"(?m)^<{7} [0-9a-f]{40}", b"<<<<<<< this task", new.content)
    content = re.sub(rb"(?m)^>{7} [0-9a-f]{40}", b">>>>>>> " + os.fsencode(base), content)
    return old, replace(new, content=content)
