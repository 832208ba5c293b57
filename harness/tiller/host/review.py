"""A task's changes: diffs, undo, commit, a worktree's apply, and the project's check."""

from tiller.changes import undo
from tiller.changes.worktrees import apply
from tiller.host.ownership import Ownership
from tiller.model.events import Undone
from tiller.store.stores import Stores
from tiller.turn.check_commands import ProjectChecks
from tiller.workspace.plans import Plan


class ReviewService:
    def __init__(self, stores: Stores, ownership: Ownership) -> None:
        self.checks = ProjectChecks(stores.memos)
        self._stores, self._ownership = stores, ownership

    async def carry_out(self, id: str, proposal: undo.Proposal) -> Undone:
        """An undo, a redo or a revert that the user has accepted."""
        self._ownership.recover()
        with self._ownership.hold(id) as task:
            return await undo.carry_out(self._stores.tasks, self._stores.receipts, task, proposal)

    async def apply(
        self, id: str, options: apply.Options, agreed: Plan | None = None
    ) -> apply.Applied:
        """Bring a worktree's work into the user's folder. `agreed` is the preview they saw."""
        self._ownership.recover()
        with self._ownership.hold(id) as task:
            return await apply.apply_worktree(self._stores.tasks, task, options, agreed)
