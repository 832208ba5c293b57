"""Both databases of the data folder, opened together."""

from tiller.store.database import KeyValues
from tiller.store.drafts import Drafts
from tiller.store.projects import Grants, Worktrees
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore


class Stores:
    """Use them on the thread that opened them. Long work on another thread opens its own."""

    def __init__(self) -> None:
        self.tasks = TaskStore()
        self.receipts = ReceiptStore()
        self.memos = KeyValues(self.tasks.database)
        self.grants = Grants(self.tasks.database)
        self.unsent = Drafts(self.tasks.database)
        self.worktrees = Worktrees(self.tasks.database)

    def close(self) -> None:
        self.tasks.database.close()
        self.receipts.database.close()
