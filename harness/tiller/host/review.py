"""A task's changes: diffs, comments, undo, and a worktree's apply."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from msgspec import Struct

from tiller.changes import scopes, undo
from tiller.changes.diffs import FileDiff, Hunk, Stretch, changed_words, hunks_and_text
from tiller.changes.past_turns import History
from tiller.changes.scopes import Review, Scope
from tiller.changes.undo import Proposal
from tiller.changes.undo_planner import OUTSIDE
from tiller.changes.worktrees.apply import (
    MARKED,
    Applied,
    Options,
    apply_worktree,
    can_be_marked,
    hand_conflicts_over,
    patch_of,
    preview,
)
from tiller.changes.worktrees.cleanup import WouldLoseWork
from tiller.changes.worktrees.merge import CLASHES, Merge
from tiller.errors import TillerError
from tiller.host.ownership import Ownership
from tiller.model.events import Undone
from tiller.model.landing import Base
from tiller.model.task import ACTIVE
from tiller.store.stores import Stores
from tiller.workspace.plans import Plan, Step

# The values that the service gives out, and what a front end needs to show them.
__all__ = [
    "CLASHES", "MARKED", "OUTSIDE", "FileDiff", "Hunk", "LoadedReview", "Merge", "Options", "Plan",
    "Proposal", "Review", "ReviewService", "Scope", "Step", "Stretch", "WouldLoseWork",
    "can_be_marked", "changed_words", "patch_of",
]  # fmt: skip

T = TypeVar("T")


class LoadedReview(NamedTuple):
    history: History
    review: Review
    is_running: bool
    problem: str = ""
    base: Base | None = None  # only with the scope "base"


class ReviewService:
    def __init__(
        self, stores: Stores, ownership: Ownership, base_of: Callable[[str], Awaitable[Base]]
    ) -> None:
        self._base_of = base_of
        self._stores, self._tasks, self._ownership = stores, stores.tasks, ownership
        self._watches: dict[str, _Watch] = {}

    async def load(self, id: str, scope: Scope, known: LoadedReview | None = None) -> LoadedReview:
        """What is `known` from the last load is not read again."""
        earlier, shown = (known.history, known.review) if known else (None, None)
        task, history = self._tasks.get(id), History(self._tasks, id, earlier)
        is_running = task.status in ACTIVE
        try:
            base = await self._base_of(id) if scope == "base" else None
            review = await scopes.review(task, history, scope, shown, base.fork if base else "")
        except TillerError as error:
            return LoadedReview(history, Review(), is_running, str(error))
        return LoadedReview(history, review, is_running, base=base)

    async def hunks(self, workspace: Path, file: FileDiff) -> tuple[list[Hunk], str]:
        """With the file's new text, from which more context is taken."""
        return await hunks_and_text(workspace, file)

    async def next_change(self, watch: str, workspace: str) -> bool:
        """Wait for a file to change. False once the watch of that name has ended."""
        if watch not in self._watches:
            self._watches[watch] = _Watch(Path(workspace))
        return await self._watches[watch].next()

    def end_watch(self, watch: str) -> None:
        if ended := self._watches.pop(watch, None):
            ended.close()

    def comments(self, id: str, kind: type[T]) -> T | None:
        """The comments that the user has written and not sent."""
        return self._stores.unsent.comments(id, kind)

    def keep_comments(self, id: str, comments: Struct) -> None:
        self._stores.unsent.keep_comments(id, comments)

    def seconds_in_view(self, id: str) -> float | None:
        """How long the user has looked at the task's diff."""
        return self._stores.memos.get(f"review-seconds:{id}", float)

    def add_seconds_in_view(self, id: str, seconds: float) -> None:
        self.set_seconds_in_view(id, round((self.seconds_in_view(id) or 0) + seconds, 2))

    def set_seconds_in_view(self, id: str, seconds: float) -> None:
        self._stores.memos.put(f"review-seconds:{id}", seconds)

    async def propose_undo(
        self,
        id: str,
        turn: int | None = None,
        *,
        redo: bool = False,
        include: Collection[str] = (),
        keep: Collection[str] = (),
        dry_run: bool = False,
        attempt: int | None = None,
    ) -> Proposal:
        """Changes nothing. Unless it is a dry run, it refuses while a task writes in the folder."""
        task, history = self._tasks.get(id), History(self._tasks, id)
        if not dry_run:
            undo.refuse_if_written(self._tasks, task.workspace)
        if attempt is not None:
            return await undo.propose_attempt(
                self._tasks, task, attempt, turn, include=include, keep=keep
            )
        if redo:
            return await undo.propose_redo(task, history, turn, keep=keep)
        return await undo.propose_undo(task, history, turn, include=include, keep=keep)

    async def propose_undo_around_conflicts(
        self,
        id: str,
        turn: int | None,
        *,
        redo: bool,
        include: Collection[str],
        attempt: int | None = None,
    ) -> tuple[Proposal, list[Step]]:
        """What can be done, and the conflicts that it leaves out."""
        propose = partial(self.propose_undo, id, turn, redo=redo, include=include, attempt=attempt)
        proposal = await propose()
        if conflicts := proposal.plan.conflicts:
            marked, keep = proposal.marked, [step.path for step in conflicts]
            proposal = await propose(keep=keep)
            proposal.marked |= marked
        return proposal, conflicts

    async def carry_out(self, id: str, proposal: Proposal) -> Undone:
        """An undo, a redo or a revert that the user has accepted."""
        self._ownership.recover()
        with self._ownership.hold(id) as task:
            return await undo.carry_out(self._tasks, self._stores.receipts, task, proposal)

    async def revert(self, id: str, file: FileDiff, hunk: Hunk | None) -> Undone:
        workspace = Path(self._tasks.get(id).workspace)
        return await self.carry_out(id, await undo.propose_revert(workspace, file, hunk))

    def has_applied(self, id: str) -> bool:
        return bool(self._stores.worktrees.applies(id))

    async def preview_apply(self, id: str, options: Options) -> Merge:
        return await preview(self._tasks, id, options)

    async def resolve_apply(self, id: str) -> str:
        """Move an apply's conflicts into the worktree. Returns the prompt for the agent, if any."""
        self._ownership.recover()
        with self._ownership.hold(id) as task:
            return await hand_conflicts_over(self._tasks, task)

    async def apply(self, id: str, options: Options, agreed: Plan | None = None) -> Applied:
        """Bring a worktree's work into the user's folder. `agreed` is the preview they saw."""
        self._ownership.recover()
        with self._ownership.hold(id) as task:
            return await apply_worktree(self._tasks, task, options, agreed)


class _Watch:
    """Looks at the folder again only once it is asked for the next change."""

    def __init__(self, workspace: Path) -> None:
        self._heard, self._wanted = asyncio.Event(), asyncio.Event()
        self._following = asyncio.create_task(self._follow(workspace))

    async def next(self) -> bool:
        self._wanted.set()
        await self._heard.wait()
        self._heard.clear()
        return not self._following.done()

    def close(self) -> None:
        self._following.cancel()
        self._heard.set()

    async def _follow(self, workspace: Path) -> None:
        from tiller.changes.watcher import changes_in

        try:
            async with aclosing(changes_in(workspace)) as changes:
                async for _ in changes:
                    self._wanted.clear()
                    self._heard.set()
                    await self._wanted.wait()
        except (TillerError, OSError):
            pass  # the review itself says what is wrong with the folder
        finally:
            self._heard.set()
