"""tasks.db: tasks, their transcripts, and all else that goes when a task is deleted."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Self

import msgspec

from tiller.base.ids import now
from tiller.errors import UsageError
from tiller.model.events import Event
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
        """A connection of its own, for long work on another thread."""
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

    def find(self, id: str) -> Task | None:
        row = self.database.row("SELECT * FROM tasks WHERE id = ?", [id])
        return msgspec.convert(dict(row), Task, strict=False) if row else None

    def get(self, id: str) -> Task:
        if task := self.find(id):
            return task
        raise UsageError(f"There is no task {id!r}. `tiller tasks list` shows them.")

    def all(self, *, only_active: bool = False) -> list[Task]:
        """The most recently touched first."""
        return self._where(f"status IN {ACTIVE}" if only_active else "true")

    def listed(self) -> list[Task]:
        """Without lanes, which are reached through their parent."""
        return self._where("parent IS NULL")

    def among(self, ids: list[str]) -> list[Task]:
        listed = msgspec.json.encode(ids).decode()
        return self._where("id IN (SELECT value FROM json_each(?))", listed)

    def at_a_usage_limit(self) -> set[str]:
        """The ids of the tasks that failed only because they met a usage limit."""
        sql = """
            SELECT id FROM tasks WHERE status = 'failed' AND (
                SELECT json_extract(body, '$.limited') FROM events
                WHERE task = tasks.id AND type = 'result' ORDER BY seq DESC LIMIT 1
            )"""
        return {row["id"] for row in self.database.rows(sql)}

    def children(self, id: str) -> list[Task]:
        return self._where("parent = ?", id)

    def delete(self, id: str) -> None:
        self.database.execute("DELETE FROM tasks WHERE id = ?", [id])
        # Otherwise the text would linger in the search index and in the write-ahead log.
        self.database.execute("INSERT INTO passages_fts (passages_fts) VALUES ('optimize')")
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
        """The events after a position, each with its own position."""
        sql = "SELECT seq, body FROM events WHERE task = ? AND seq > ? ORDER BY seq"
        return ((seq, _decode_event(body)) for seq, body in self.database.rows(sql, [task, after]))

    def events_of_type(self, task: str, *tags: str, after: int = 0) -> Iterator[tuple[int, Event]]:
        sql = f"""
            SELECT seq, body FROM events INDEXED BY events_by_type
            WHERE task = ? AND seq > ? AND type IN ({", ".join("?" * len(tags))}) ORDER BY seq"""
        rows = self.database.rows(sql, [task, after, *tags])
        return ((seq, _decode_event(body)) for seq, body in rows)

    def latest_events(self, task: str, tags: tuple[str, ...], most: int) -> Iterator[Event]:
        """Of these types, the latest first."""
        sql = f"""
            SELECT body FROM events WHERE seq IN (
                SELECT seq FROM events INDEXED BY events_by_type
                WHERE task = ? AND type IN ({", ".join("?" * len(tags))}) ORDER BY seq DESC LIMIT ?
            ) ORDER BY seq DESC"""
        return (_decode_event(body) for (body,) in self.database.rows(sql, [task, *tags, most]))

    def position_before_last(self, task: str, count: int) -> int:
        """The `after` for which `events` yields only the last `count`."""
        sql = "SELECT seq FROM events WHERE task = ? ORDER BY seq DESC LIMIT 1 OFFSET ?"
        row = self.database.row(sql, [task, count])
        return row["seq"] if row else 0

    def revision(self) -> tuple[int, int]:
        """The latest change, and the position of the latest event."""
        sql = "SELECT (SELECT max(revision) FROM revisions), (SELECT max(seq) FROM events)"
        ((change, position),) = self.database.rows(sql)
        return change or 0, position or 0

    def changed_since(self, revision: int) -> dict[str, list[str]]:
        """By table: the ids of the tasks whose rows changed, or "" where rows have no task."""
        changed: dict[str, list[str]] = {}
        sql = "SELECT topic, key FROM revisions WHERE revision > ?"
        for topic, key in self.database.rows(sql, [revision]):
            changed.setdefault(topic, []).append(key)
        return changed

    def grown_since(self, position: int) -> dict[str, int]:
        """Each task that has later events, with the position of its last."""
        sql = "SELECT task, max(seq) FROM events NOT INDEXED WHERE seq > ? GROUP BY task"
        return {row[0]: row[1] for row in self.database.rows(sql, [position])}

    def keep_state(self, receipt: str, task: str, state: dict[str, Any]) -> None:
        """Store what a selector saw, unless the task has been deleted meanwhile."""
        sql = "INSERT INTO decision_states SELECT ?, id, ? FROM tasks WHERE id = ?"
        self.database.execute(sql, [receipt, msgspec.json.encode(state).decode(), task])

    def state(self, receipt: str) -> dict[str, Any] | None:
        """What the selector saw for a decision, while its task exists."""
        row = self.database.row("SELECT state FROM decision_states WHERE receipt = ?", [receipt])
        return msgspec.json.decode(row["state"], type=dict[str, Any]) if row else None

    def _where(self, condition: str, *values: str) -> list[Task]:
        """One JSON row, which SQLite builds without the GIL, so the window stays responsive."""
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


class RunLog:
    """The numbered entries from which an authored task's run can resume."""

    def __init__(self, database: Database, task: str) -> None:
        self._database = database
        self._task = task

    def read(self, kind: str) -> list[bytes]:
        sql = "SELECT body FROM run_records WHERE task = ? AND kind = ? ORDER BY number"
        return [row["body"] for row in self._database.rows(sql, [self._task, kind])]

    def write(self, entries: Iterable[tuple[str, int, bytes]], *, sync: bool = False) -> None:
        """Each entry is a kind, a number and a body. With `sync` they survive a power cut."""
        rows = [(self._task, *entry) for entry in entries]
        self._database.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
        try:
            with self._database.transaction() as connection:
                sql = "INSERT OR REPLACE INTO run_records VALUES (?, ?, ?, ?)"
                connection.executemany(sql, rows)
        finally:
            self._database.execute("PRAGMA synchronous = NORMAL")
