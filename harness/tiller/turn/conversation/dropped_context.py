"""Restores entries that compaction dropped. It is safe while the task runs in any process."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from tiller.errors import UsageError
from tiller.model.receipt import Outcome
from tiller.model.route import Route
from tiller.store.manifest import ContextEntry, Manifest
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore


def restore(
    store: TaskStore, receipts: ReceiptStore, id: str, numbers: Sequence[int]
) -> list[ContextEntry]:
    """Restores all of the entries or none, and returns them as they then stand."""
    task, manifest = store.get(id), Manifest(store.database, id)
    entries = []
    for number in dict.fromkeys(numbers):
        if not (entry := manifest.get(number)):
            raise UsageError(
                f"Task {id} has no entry {number}. `tiller tasks context {id}` lists them."
            )
        entries.append(entry)
    if Route.parse(task.route or "").provider != "builtin":
        raise UsageError(
            f"Task {id} has moved to {task.route}, which keeps its own context. "
            "Paste what it needs into a message."
        )
    wanted = {
        entry.number: replace(entry, fate="restoring", chooser="user")
        for entry in entries
        if entry.fate == "dropped"
    }
    manifest.put(wanted.values())
    for entry in wanted.values():
        if entry.receipt:
            with suppress(UsageError):  # retention may have removed it
                receipt = receipts.get(entry.receipt)
                receipts.conclude(receipt.id, Outcome(outcome="restored", observed="retain"))
    return [wanted.get(entry.number, entry) for entry in entries]
