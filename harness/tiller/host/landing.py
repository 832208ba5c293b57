"""Takes a task's work to its base branch: update, commit, land, and pull requests."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct

from tiller.changes.landing import publishing, pulls
from tiller.changes.landing.folder_branch import FolderBranch
from tiller.changes.landing.repo import Repo, paths_of
from tiller.changes.landing.task_branch import Request, TaskBranch, base_of
from tiller.changes.landing.worktree_branch import WorktreeBranch
from tiller.changes.undo import refuse_if_written
from tiller.changes.worktrees.conflicts import Conflicts, request_to_resolve
from tiller.errors import TillerError, UsageError
from tiller.host.ownership import Ownership
from tiller.model.events import FileChange, Notice
from tiller.model.landing import Base, Check, Feedback, Landing, PullRequest, ReviewComment
from tiller.model.task import Task
from tiller.store.stores import Stores

if TYPE_CHECKING:
    from tiller.host.turns import TurnService

__all__ = ["Action", "Conflicts", "Landed", "LandingService", "Preview"]

Action = Literal["commit", "land", "pr"]


class Preview(Struct):
    base: Base
    files: list[tuple[FileChange, str]]  # the task's own against its base, each with its hunks
    diff: str  # of what the message is for; empty if it is all committed
    entangled: list[str]  # files where its work builds on the user's uncommitted edits
    remarks: list[str]
    plain_message: str


class Landed(Struct):
    summary: str
    base: str
    commit: str = ""  # empty if nothing was done
    pull: PullRequest | None = None
    prompt: str = ""  # asks the agent to resolve the conflicts that are now in the worktree


class LandingService:
    def __init__(
        self, stores: Stores, ownership: Ownership, turns: Callable[[], TurnService]
    ) -> None:
        self._tasks, self._worktrees = stores.tasks, stores.worktrees
        self._ownership, self._turns = ownership, turns

    async def base(self, id: str) -> Base:
        """Raises TillerError outside a git repository."""
        return await base_of(self._tasks, self._tasks.get(id))

    async def choose_base(self, id: str, branch: str) -> None:
        base, landing = await self.base(id), self._worktrees.landing(id)
        if branch == base.branch:
            return
        if branch not in base.choices:
            raise UsageError(f"There is no branch {branch!r}. `git branch --all` lists them.")
        if landing.pull and landing.pull.state == "open":
            raise TillerError(
                f"Pull request #{landing.pull.number} is open against {base.branch}. "
                "Close it before you choose another base."
            )
        landing.base, landing.is_merged = branch, False
        self._worktrees.put_landing(id, landing)

    async def preview(self, id: str, action: Action) -> Preview:
        from tiller.host.commit_messages import plain_message

        branch = await self._branch_of(task := self._tasks.get(id))
        if action == "pr" and not task.has_worktree:
            await branch.prepare_push()
        work, base = await branch.read(), branch.base
        remarks = [work.remark] if work.left_out else []
        if action == "pr" and (more := await publishing.unpushed(work, base)):
            remarks.append(more)
        entangled = paths_of(work.entangled)
        work.tree = await work.repo.taking(work.tree, work.entangled, work.files)
        head = await work.repo.resolve("HEAD")
        is_ours = head == branch.landing.commit and await work.repo.contains(head, work.fork)
        diff = await work.patch(head if is_ours and task.has_worktree else work.fork)
        return Preview(base, await work.listing(), diff, entangled, remarks, plain_message(task))

    async def draft_message(self, id: str, diff: str) -> str:
        return await self._draft(self._tasks.get(id), diff)

    async def carry_out(
        self, id: str, action: Action, message: str | None = None, *, include_edits: bool = False
    ) -> Landed:
        """Without a message, the agent drafts one. Raises Conflicts if `resolve` could help."""
        if message is not None and (not message.strip() or "\0" in message):
            raise UsageError("A commit needs a message, in plain text.")
        async with self._branch(id) as branch:
            request = Request(partial(self._draft, branch.task), message, include_edits)
            if action == "pr":
                summary = await publishing.open_pull_request(branch, request)
            elif action == "land":
                summary = await branch.land(request)
            else:
                before, tip = await branch.repo.resolve("HEAD"), await branch.commit(request)
                if tip in (before, branch.base.fork):
                    raise TillerError("The task has no work that is not committed.")
                summary = f"Committed {tip[:7]} on {branch.name}."
            return self._tell(branch, summary)

    async def update(self, id: str) -> Landed:
        """Bring the base's new commits into the worktree. Raises Conflicts."""
        async with self._branch(id) as branch:
            before, base = (branch.base.fork, await branch.repo.resolve("HEAD")), branch.base.branch
            await _in_worktree(branch).update(marks=False)
            if before == (branch.base.fork, await branch.repo.resolve("HEAD")):
                return Landed(" ".join([f"{base} has nothing new.", *branch.remarks]), base)
            return self._tell(branch, f"Updated from {base}.")

    async def resolve(self, id: str, action: Action | Literal["update"]) -> Landed:
        """After `Conflicts`: write both sides into the worktree, for the agent."""
        async with self._branch(id) as branch:
            own, base = _in_worktree(branch), branch.base.branch
            paths = await (own.bring_in_base() if action == "land" else own.update(marks=True))
            done = self._tell(branch, f"Updated from {base}{', with conflicts' * bool(paths)}.")
            done.prompt = request_to_resolve(paths, base) if paths else ""
            return done

    async def refresh(self, id: str) -> Landing:
        """Ask `gh` and git how it stands. What cannot be asked stays as last known."""
        task, known = self._tasks.get(id), self._worktrees.landing(id)
        landing = self._worktrees.landing(id)
        with suppress(TillerError):
            if landing.pull and landing.pull.state != "merged":
                landing.pull = (await pulls.view(Path(task.project), landing.pull)).pull
        with suppress(TillerError):
            if landing.commit and not landing.is_merged:
                landing.is_merged = await publishing.is_merged(Repo(task.project), landing)
        if self._worktrees.landing(id) == known and self._tasks.find(id):
            self._worktrees.put_landing(id, landing)
        return landing

    async def refresh_all(self) -> None:
        for id, landing in self._worktrees.landings().items():
            task = self._tasks.find(id)
            is_closed = landing.pull and landing.pull.state == "closed"
            if task and not (task.archived or landing.is_merged or is_closed):
                with suppress(UsageError):  # deleted meanwhile
                    await self.refresh(id)

    async def feedback(self, id: str) -> Feedback:
        """The pull request's checks and comments."""
        if not (pull := self._worktrees.landing(id).pull):
            raise TillerError(f"Task {id} has no pull request. `tiller tasks pr` opens one.")
        feedback = await pulls.view(Path(self._tasks.get(id).project), pull, comments=True)
        landing = self._worktrees.landing(id)
        landing.pull = feedback.pull
        self._worktrees.put_landing(id, landing)
        return feedback

    async def prompt_for(self, id: str, items: list[Check | ReviewComment]) -> str:
        folder = Path(self._tasks.get(id).project)
        return "\n\n".join([await pulls.text_of(folder, item) for item in items])

    @asynccontextmanager
    async def _branch(self, id: str) -> AsyncIterator[TaskBranch]:
        self._ownership.recover()
        with self._ownership.hold(id) as task:
            yield await self._branch_of(task)

    async def _branch_of(self, task: Task) -> TaskBranch:
        refuse_if_written(self._tasks, task.workspace)
        base = await base_of(self._tasks, task)
        if worktree := self._worktrees.at(task.workspace):
            return WorktreeBranch(self._tasks, task, base, worktree)
        return FolderBranch(self._tasks, task, base)

    async def _draft(self, task: Task, diff: str) -> str:
        from tiller.host.commit_messages import draft

        return await draft(self._tasks, self._turns(), self._ownership.hold, task, diff)

    def _tell(self, branch: TaskBranch, summary: str) -> Landed:
        summary, landing = " ".join([summary, *branch.remarks]), branch.landing
        self._tasks.append(branch.task.id, [Notice(summary)])
        return Landed(summary, branch.base.branch, landing.commit or branch.base.fork, landing.pull)


def _in_worktree(branch: TaskBranch) -> WorktreeBranch:
    if not isinstance(branch, WorktreeBranch):
        raise UsageError("This task works in your own folder. Update that with `git pull`.")
    return branch
