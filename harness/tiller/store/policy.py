"""What is stored of the policy: its history, and the scenarios for replay."""

import sqlite3
from collections.abc import Iterable
from typing import Any

from tiller.store import chain
from tiller.store.database import Database

_OPEN = """act = 'proposed' AND proposal NOT IN (
    SELECT proposal FROM policy_history WHERE act IN ('withdrawn', 'rejected', 'approved'))"""


class PolicyLog:
    """The table `policy_history` of receipts.db. A snapshot is a whole policy, as JSON."""

    def __init__(self, receipts: Database) -> None:
        self.database = receipts

    def position(self) -> int | None:
        """The position of the latest entry in the chain."""
        position: int | None = next(self.database.rows("SELECT max(seq) FROM policy_history"))[0]
        return position

    def snapshot(self, version: str | None = None) -> str | None:
        """The snapshot of this version, or else the latest."""
        sql = """SELECT policy FROM policy_history WHERE ?1 IS NULL OR version = ?1
            ORDER BY seq DESC LIMIT 1"""
        row = self.database.row(sql, [version])
        return row["policy"] if row else None

    def entries(self, *, only_open_proposals: bool) -> list[dict[str, Any]]:
        sql = f"""SELECT time, act, actor, version, proposal, note, changes FROM policy_history
            WHERE {_OPEN if only_open_proposals else "true"} ORDER BY seq"""
        return [dict(row) for row in self.database.rows(sql)]

    def before_approvals(self) -> list[tuple[str, str]]:
        """Each approved proposal that was not rolled back, with the snapshot that it replaced."""
        sql = """
            SELECT proposal, before FROM (
                SELECT seq, act, proposal, lag(policy) OVER (ORDER BY seq) AS before
                FROM policy_history)
            WHERE act = 'approved'
                AND proposal NOT IN (SELECT proposal FROM policy_history WHERE act = 'rolled_back')
            ORDER BY seq"""
        return [(proposal, before) for proposal, before in self.database.rows(sql)]

    def append(self, connection: sqlite3.Connection, row: dict[str, Any]) -> None:
        chain.append(connection, "policy_history", row)


class ScenarioTable:
    """The table `scenarios` of tasks.db. A scenario's body is JSON."""

    def __init__(self, tasks: Database) -> None:
        self._database = tasks

    def bodies(self) -> list[str]:
        rows = self._database.rows("SELECT body FROM scenarios ORDER BY rowid")
        return [body for (body,) in rows]

    def put(self, rows: Iterable[tuple[str, str | None, str]]) -> None:
        """Store each id, task and body, in one transaction."""
        with self._database.transaction() as connection:
            connection.executemany("INSERT OR REPLACE INTO scenarios VALUES (?, ?, ?)", rows)

    def has(self, id: str) -> bool:
        return bool(self._database.row("SELECT id FROM scenarios WHERE id = ?", [id]))

    def delete(self, id: str) -> None:
        self._database.execute("DELETE FROM scenarios WHERE id = ?", [id])
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or its text would linger there

    def times(self) -> dict[str, str]:
        """When each scenario was last stored, by id."""
        return dict(map(tuple, self._database.rows("SELECT id, body ->> 'time' FROM scenarios")))
