"""tasks.db: tasks, their transcripts, and all else that goes when a task is deleted."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Self

import msgspec

from tiller.errors import UsageError
from tiller.events import Event
from tiller.ids import now
from tiller.model.task import ACTIVE, Task
from tiller.store import migrations
from tiller.store.database import Database

_decode_event = msgspec.json.Decoder(Event).decode


_TASK_FIELDS = ", ".join(f"'{name}', {name}" for name in Task.__struct_fields__)


class TaskStore:
    def __init__(self) -> None:
        self.database = Database("tasks", migrations.TASKS)

    @classmethod
    @contextmanager
    def briefly(cls) -> Iterator[Self]:
        """For long work on another thread than the host's."""
        store = cls()
        with closing(store.database):
            yield store

    def add(self, task: Task) -> None:
        row = msgspec.structs.asdict(task)
        sql = f"INSERT INTO tasks ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        self.database.execute(sql, list(row.values()))

    def update(self, task: Task, **changes: Any) -> None:
        """Change these fields, in the store and on `task`."""
        changes.setdefault("updated", now())
        self.database.execute(*_setting(task.id, changes))
        for name, value in changes.items():
            setattr(task, name, value)

    def get(self, id: str) -> Task:
        if row := self.database.row("SELECT * FROM tasks WHERE id = ?", [id]):
            return msgspec.convert(dict(row), Task, strict=False)
        raise UsageError(f"There is no task {id!r}. `tiller tasks list` shows them.")

    def all(self, *, only_active: bool = False) -> list[Task]:
        """The most recently touched first."""
        return self._where(f"status IN {ACTIVE}" if only_active else "true")

    def listed(self) -> list[Task]:
        """Without lanes, which are reached through their parent."""
        return self._where("parent IS NULL")

    def children(self, id: str) -> list[Task]:
        return self._where("parent = ?", id)

    def delete(self, id: str) -> None:
        self.database.execute("DELETE FROM tasks WHERE id = ?", [id])
        # Otherwise the text would linger in the search index and in the write-ahead log.
        self.database.execute("INSERT INTO passage_index (passage_index) VALUES ('optimize')")
        self.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def append(self, task: str, events: Iterable[Event], **changes: Any) -> int:
        """Returns the position of the last event. The task's fields change in the same commit."""
        rows = [(task, msgspec.json.encode(event).decode()) for event in events]
        with self.database.transaction() as connection:
            if changes:
                connection.execute(*_setting(task, changes | {"updated": now()}))
            connection.executemany("INSERT INTO events (task, body) VALUES (?, ?)", rows)
            return int(connection.execute("SELECT last_insert_rowid()").fetchone()[0])

    def events(self, task: str, after: int = 0) -> Iterator[tuple[int, Event]]:
        """Each event after a position, with its own."""
        sql = "SELECT seq, body FROM events WHERE task = ? AND seq > ? ORDER BY seq"
        return ((seq, _decode_event(body)) for seq, body in self.database.rows(sql, [task, after]))

    def events_of_type(self, task: str, *tags: str, after: int = 0) -> Iterator[tuple[int, Event]]:
        starts = [f'{{"type":"{tag}",*' for tag in tags]
        wanted = " OR ".join(["body GLOB ?"] * len(tags))
        sql = f"""
            SELECT seq, body FROM events WHERE ({wanted}) AND seq IN (
                SELECT seq FROM events WHERE task = ? AND seq > ?
                AND substr(body, 10, 4) IN ({", ".join("?" * len(tags))})  -- as in events_by_type
            ) ORDER BY seq"""
        rows = self.database.rows(sql, [*starts, task, after, *(start[9:13] for start in starts)])
        return ((seq, _decode_event(body)) for seq, body in rows)

    def position_before_last(self, task: str, count: int) -> int:
        """Where to read on from to get only the last `count` events."""
        sql = "SELECT seq FROM events WHERE task = ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
        row = self.database.row(sql, [task, count])
        return row["seq"] if row else 0

    def keep_state(self, receipt: str, task: str, state: dict[str, Any]) -> None:
        """Not for a task that has been deleted since."""
        sql = "INSERT INTO decision_states SELECT ?, id, ? FROM tasks WHERE id = ?"
        self.database.execute(sql, [receipt, msgspec.json.encode(state).decode(), task])

    def state(self, receipt: str) -> dict[str, Any] | None:
        """What the selector saw for a decision, while its task exists."""
        row = self.database.row("SELECT state FROM decision_states WHERE receipt = ?", [receipt])
        return msgspec.json.decode(row["state"], type=dict[str, Any]) if row else None

    def _where(self, condition: str, *values: str) -> list[Task]:
        """As one row, which SQLite makes without the interpreter's lock. The window needs that."""
        sql = f"""
            SELECT json_group_array(json_object({_TASK_FIELDS}))
            FROM (SELECT * FROM tasks WHERE {condition} ORDER BY updated DESC)"""
        ((found,),) = self.database.rows(sql, values)
        return msgspec.json.decode(found, type=list[Task], strict=False)


def _setting(id: str, changes: dict[str, Any]) -> tuple[str, list[Any]]:
    columns = ", ".join(f"{name} = ?" for name in changes)
    return f"UPDATE tasks SET {columns} WHERE id = ?", [*changes.values(), id]


class ProviderLog:
    """A provider's own memory of a task, for one that has nowhere else to keep it."""

    def __init__(self, database: Database, task: str) -> None:
        self.database = database
        self.task = task

    def read(self) -> list[bytes]:
        sql = "SELECT body FROM provider_log WHERE task = ? ORDER BY seq"
        return [row["body"] for row in self.database.rows(sql, [self.task])]

    def write(self, entries: Iterable[bytes], *, replace: bool = False) -> None:
        rows = [(self.task, entry) for entry in entries]
        with self.database.transaction() as connection:
            if replace:
                connection.execute("DELETE FROM provider_log WHERE task = ?", [self.task])
            connection.executemany("INSERT INTO provider_log (task, body) VALUES (?, ?)", rows)


_LIMITED = """
    SELECT id FROM tasks WHERE status = 'failed' AND (
        SELECT json_extract(body, '$.limited') FROM events
        WHERE task = tasks.id AND body GLOB '{"type":"result",*' ORDER BY seq DESC LIMIT 1
    )
"""


def at_a_usage_limit(tasks: TaskStore) -> set[str]:
    """The ids of those whose status is `failed` for that reason alone."""
    return {row["id"] for row in tasks.database.rows(_LIMITED, [])}
