"""What compaction did with each entry of a task's context, and how a dropped one is restored."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from tiller.base import redaction
from tiller.errors import UsageError
from tiller.model.receipt import Outcome
from tiller.model.route import Route
from tiller.model.task import ContextEntry, Fate
from tiller.store.database import Database
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore

_FIELDS = ContextEntry.__struct_fields__
_LISTED = [name for name in _FIELDS if name not in ("call", "text")]


class Manifest:
    def __init__(self, database: Database, task: str) -> None:
        self._database = database
        self.task = task

    def listing(self, compaction: str | None = None) -> list[ContextEntry]:
        """The entries without their `call` and `text`."""
        return self._select(_LISTED, "compaction = coalesce(?, compaction)", compaction)

    def having(self, fate: Fate) -> list[ContextEntry]:
        return self._select(_FIELDS, "fate = ?", fate)

    def get(self, number: int) -> ContextEntry | None:
        return next(iter(self._select(_FIELDS, "number = ?", str(number))), None)

    def last_number(self) -> int:
        sql = "SELECT coalesce(max(number), 0) FROM context_entries WHERE task = ?"
        return next(int(row[0]) for row in self._database.rows(sql, [self.task]))

    def put(self, entries: Iterable[ContextEntry]) -> None:
        rows = [(self.task, *msgspec.structs.astuple(redaction.masked(e))) for e in entries]
        names, marks = ", ".join(_FIELDS), ", ?" * len(_FIELDS)
        sql = f"INSERT OR REPLACE INTO context_entries (task, {names}) VALUES (?{marks})"
        with self._database.transaction() as connection:
            connection.executemany(sql, rows)

    def drop_all(self) -> None:
        """Mark every entry as dropped, when the context starts afresh."""
        sql = "UPDATE context_entries SET fate = 'dropped', chooser = 'rule', receipt = NULL"
        self._database.execute(f"{sql} WHERE task = ? AND fate = 'retained'", [self.task])

    def _select(self, fields: Sequence[str], where: str, value: Any) -> list[ContextEntry]:
        sql = f"SELECT {', '.join(fields)} FROM context_entries WHERE task = ? AND {where}"
        rows = self._database.rows(sql, [self.task, value])
        entries = msgspec.convert([dict(row) for row in rows], list[ContextEntry])
        return sorted(entries, key=lambda entry: entry.number)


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
