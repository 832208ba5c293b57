"""Commits the work of a task that ran in the user's own folder."""

from pathlib import Path

from tiller.changes.landing import checkouts
from tiller.changes.landing.task_branch import Request, TaskBranch
from tiller.changes.landing.work import Work, in_folder
from tiller.changes.past_turns import History
from tiller.changes.worktrees.creation import branch_for
from tiller.errors import TillerError
from tiller.workspace.plans import Plan


class FolderBranch(TaskBranch):
    """The user's own branch. A pull request from the base gets a new one, never checked out."""

    name = ""

    async def read(self, *, include_edits: bool = False) -> Work:
        self.name = self.name or await self.repo.branch()
        if not (self.name and (head := await self.repo.resolve("HEAD"))):
            raise TillerError("Your folder is on no branch, or has no commit. Make one with git.")
        tip = await self.repo.resolve(f"refs/heads/{self.name}")
        self._events = History(self.tasks, self.task.id).events
        done = self.landing.committed.get(self.name) if tip else None
        if done is None:
            done = self.landing.committed.get(await self.repo.branch(), 0)
        workspace, new = Path(self.task.workspace), self._events[done:]
        return await in_folder(workspace, new, tip or head, whole=include_edits)

    async def commit(self, request: Request) -> str:
        repo, work = self.repo, await self._committable(request)
        if work.tree == await repo.tree_of(work.fork):
            return work.fork
        tip = await self._make(work, [work.fork], request)
        if self.name == await repo.branch():
            await checkouts.advance(repo, Plan(repo.top, []), (work.fork, tip), self.task.id)
        else:
            self.save()  # with the branch's name, for a retry after a kill
            exists = await repo.resolve(f"refs/heads/{self.name}")
            await repo.move(self.name, exists and work.fork, tip)
            self.remarks.append("Your folder stays on its branch, with the files as they are.")
        self.landing.committed[self.name] = len(self._events)
        await self._note(tip)
        return tip

    async def land(self, request: Request) -> str:
        head = await self.repo.resolve("HEAD")
        if (tip := await self.commit(request)) == head:
            raise TillerError("The task has no work that is not committed, so nothing was done.")
        self.landing.is_merged = self.name == self.base.branch
        self.save()
        return f"Committed {tip[:7]} on {self.name}."

    def has_worked(self, tip: str) -> bool:
        return bool(History(self.tasks, self.task.id).changing_turns)

    async def prepare_push(self) -> None:
        if (current := await self.repo.branch()) == self.base.branch:
            self.landing.branch = self.landing.branch or branch_for(self.task)
        self.name = self.landing.branch or current
