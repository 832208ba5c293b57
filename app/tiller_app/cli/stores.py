"""The databases, for commands that have not moved to the host's services."""

from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller_app.wiring import build_host


def open_stores() -> tuple[TaskStore, ReceiptStore]:
    stores = build_host().stores
    return stores.tasks, stores.receipts
