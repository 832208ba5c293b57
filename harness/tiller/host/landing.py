"""Takes a task's work to its base branch."""

from tiller.changes.landing import branches
from tiller.changes.landing.repo import Repo
from tiller.errors import UsageError
from tiller.host.ownership import Ownership
from tiller.model.landing import Base
from tiller.store.stores import Stores


class LandingService:
    def __init__(self, stores: Stores, ownership: Ownership) -> None:
        self._stores, self._ownership = stores, ownership

    async def base(self, id: str) -> Base:
        """Raises TillerError outside a git repository."""
        task, worktrees = self._stores.tasks.get(id), self._stores.worktrees
        landing, worktree = worktrees.landing(id), worktrees.at(task.workspace)
        return await branches.base_of(Repo(task.workspace), landing, worktree)

    async def choose_base(self, id: str, branch: str) -> None:
        if branch not in (await self.base(id)).choices:
            raise UsageError(f"There is no branch {branch!r}. `git branch --all` lists them.")
        landing = self._stores.worktrees.landing(id)
        landing.base = branch
        self._stores.worktrees.put_landing(id, landing)
