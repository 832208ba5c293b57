"""Deletes the oldest entries of the chain, and records that it did."""

import sqlite3
from collections.abc import Iterator

from tiller.base.ids import days_ago, new_id, now
from tiller.errors import TillerError
from tiller.store import chain, index
from tiller.store.chain import start, walk
from tiller.store.database import Database

BATCH = 1000  # entries, for which other writers have to wait


def prune(database: Database, days: int) -> Iterator[int]:
    """Yields how many entries each batch removed. By whole days, so most calls write nothing."""
    cutoff = f"{days_ago(days + 1)}T00:00:00.000+00:00"
    while True:
        with database.transaction() as connection:
            removed = _prune_batch(connection, days, cutoff)
        if not removed:
            return
        yield removed


def _prune_batch(connection: sqlite3.Connection, days: int, cutoff: str) -> int:
    report = start(connection)
    first = report.pruned + 1
    bounds = [
        connection.execute(
            f"SELECT min(seq) FROM {table} WHERE seq BETWEEN ? AND ? AND time >= ?",
            [first, first + BATCH, cutoff],
        ).fetchone()[0]
        for table in chain.TABLES
    ]
    last = min(*filter(None, bounds), first + BATCH, chain.head(connection)[0] + 1) - 1
    sql = f"SELECT 1 FROM chain WHERE seq <= ? AND kind IN {chain.PRUNED}"
    if not connection.execute(sql, [last]).fetchone():
        return 0
    # Pruning must not destroy evidence of tampering.
    anchor = report.head
    if problem := report.problem or walk(connection, report, last):
        raise TillerError(f"Nothing more is pruned while the record is broken. {problem}")
    links = connection.execute("SELECT hash FROM chain WHERE seq = ?", [last - 1]).fetchone()
    previous = links[0] if links else anchor
    (table,) = connection.execute("SELECT kind FROM chain WHERE seq = ?", [last]).fetchone()
    row = connection.execute(f"SELECT * FROM {table} WHERE seq = ?", [last]).fetchone()
    (receipts,) = connection.execute(
        "SELECT count(*) FROM receipts WHERE seq <= ?", [last]
    ).fetchone()
    record = {
        "id": new_id("x"),
        "time": now(),
        "retention_days": days,
        "cutoff": cutoff,
        "through": last,
        "receipts": receipts,
        "last_digest": chain.digest(previous, tuple(row)),
        "last_time": row["time"],
        "kept": chain.kept_digest(connection, last),
    }
    chain.append(connection, "prunings", record)
    index.remove(connection, first, last)
    connection.execute(
        "DELETE FROM groups WHERE (facet, '', id) NOT IN (SELECT facet, day, grp FROM totals "
        "WHERE facet IN (SELECT DISTINCT facet FROM groups) AND day = '')"
    )
    for table in (*chain.PRUNED, "chain"):
        connection.execute(f"DELETE FROM {table} WHERE seq <= ?", [last])
    return int(last - first + 1)


def oldest_time(database: Database) -> str | None:
    row = database.row("SELECT time FROM filed ORDER BY seq LIMIT 1")
    return row["time"] if row else None
