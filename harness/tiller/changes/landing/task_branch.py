"""The branch that takes a task's commits: its worktree's, or one in the user's own folder."""

import os
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from tiller.changes.landing import branches, committing
from tiller.changes.landing.repo import Repo
from tiller.changes.landing.work import Entangled, Work
from tiller.errors import TillerError
from tiller.model.landing import Base
from tiller.model.task import Task
from tiller.store.projects import Worktrees
from tiller.store.tasks import TaskStore

Drafter = Callable[[str], Awaitable[str]]  # from a diff to a commit message


@dataclass
class Request:
    draft: Drafter
    message: str | None = None
    include_edits: bool = False

    async def message_for(self, work: Work, since: str) -> str:
        if self.message is None:
            self.message = await self.draft(await work.patch(since))
        return self.message


class TaskBranch(ABC):
    """The caller holds the task, unless it only reads."""

    name: str  # on the remote

    def __init__(self, tasks: TaskStore, task: Task, base: Base) -> None:
        self.tasks, self.task, self.base = tasks, task, base
        self.worktrees = Worktrees(tasks.database)
        self.landing = self.worktrees.landing(task.id)
        self.repo, self.source = Repo(task.workspace), Repo(task.project)
        self.remarks: list[str] = []

    @abstractmethod
    async def read(self, *, include_edits: bool = False) -> Work: ...

    @abstractmethod
    async def commit(self, request: Request) -> str:
        """Returns the branch's last commit, which is a new one only if there was new work."""

    @abstractmethod
    async def land(self, request: Request) -> str:
        """Returns a sentence for the user."""

    @abstractmethod
    async def prepare_push(self) -> None: ...

    def has_worked(self, tip: str) -> bool:
        """Whether `tip` can hold anything of the task's, and not only the user's own commits."""
        return tip != self.base.fork or bool(self.landing.commit)

    async def note_push(self, commit: str) -> None:
        self.landing.pushed = self.landing.commit = commit
        self.landing.turn = self.task.turns
        self.save()

    def save(self) -> None:
        self.landing.base = self.base.branch
        self.worktrees.put_landing(self.task.id, self.landing)

    async def _committable(self, request: Request) -> Work:
        work = await self.read(include_edits=request.include_edits)
        if work.entangled:
            raise Entangled(work.entangled)
        if work.left_out:
            self.remarks = [*dict.fromkeys([*self.remarks, work.remark])]
        return work

    async def _make(self, work: Work, parents: list[str], request: Request) -> str:
        await self.repo.insist_on_identity()
        message = await request.message_for(work, parents[-1] if parents else work.fork)
        return await committing.commit(work, parents, message, await self._hooks())

    async def _note(self, commit: str) -> None:
        self.landing.commit = self.landing.vetted = commit
        self.landing.turn, self.landing.is_merged = self.task.turns, False
        self.save()
        await committing.run_hook(self.repo, await self._hooks(), "post-commit")

    async def _hooks(self) -> str:
        return await committing.hooks_of(self.source)


async def base_of(tasks: TaskStore, task: Task) -> Base:
    worktrees = Worktrees(tasks.database)
    worktree = worktrees.at(task.workspace)
    if task.has_worktree and not (worktree and worktree.commit and os.path.isdir(worktree.root)):
        raise TillerError(f"Task {task.id} has no git worktree any more, so it has no branch.")
    return await branches.base_of(Repo(task.workspace), worktrees.landing(task.id), worktree)
