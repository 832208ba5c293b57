"""The hash chain over the rows of receipts.db: appending to it, and verifying it."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from tiller.errors import UsageError
from tiller.store import migrations
from tiller.store.database import Database

# Each has `seq INTEGER PRIMARY KEY` first, and a `time`.
PRUNED = ("receipts", "outcomes", "approvals", "turns")
KEPT = ("prunings", "policy_history")  # these outlive the retention period
TABLES = PRUNED + KEPT

_encode = msgspec.json.Encoder().encode


def append(connection: sqlite3.Connection, table: str, row: dict[str, Any]) -> int:
    """Add a row and its link. The caller holds the write lock, so the chain cannot fork."""
    last, previous = head(connection)
    seq, marks = last + 1, ", ?" * len(row)
    connection.execute(
        f"INSERT INTO {table} (seq, {', '.join(row)}) VALUES (?{marks})", [seq, *row.values()]
    )
    # Hash what SQLite stored, which is what will be read.
    stored = connection.execute(f"SELECT * FROM {table} WHERE seq = ?", [seq]).fetchone()
    subject = row.get("id") or row.get("receipt")
    hashed = link(digest(previous, tuple(stored)), stored["time"])
    connection.execute("INSERT INTO chain VALUES (?, ?, ?, ?)", [seq, table, subject, hashed])
    return seq


def head(connection: sqlite3.Connection) -> tuple[int, str]:
    """The position and hash of the last link."""
    last = connection.execute("SELECT seq, hash FROM chain ORDER BY seq DESC LIMIT 1").fetchone()
    return (last[0], last[1]) if last else (0, "")


def digest(previous: str, row: Sequence[Any]) -> str:
    # Without its closing nulls, so that a column added later leaves earlier hashes as they are.
    return sha256(previous.encode() + _encode(row).rstrip(b",nul]")).hexdigest()


def link(digest: str, time: str) -> str:
    """The time is hashed separately, so that it can still be proved after the row is pruned."""
    return sha256(f"{digest}{time}".encode()).hexdigest()


def kept_digest(connection: sqlite3.Connection, through: int) -> str:
    """A digest of the rows that remain in the pruned part of the chain."""
    hashed = ""
    for table in KEPT:
        sql = f"SELECT * FROM {table} WHERE seq <= ? ORDER BY seq"
        rows: Iterable[Sequence[Any]] = connection.execute(sql, [through])
        for row in rows:
            hashed = digest(hashed, tuple(row))
    return hashed


LATEST = 10_000  # entries that a quick check reads


class ChainReport(Struct):
    entries: int = 0  # that hold, up to the first break
    head: str = ""
    problem: str | None = None
    unchecked: int = 0  # earlier entries that a quick check left out
    pruned: int = 0
    pruned_before: str | None = None

    def in_words(self) -> str:
        if self.problem:
            return self.problem
        said = f"{'The latest' if self.unchecked else 'All'} {self.entries:,} entries hold."
        if self.pruned:
            day = (self.pruned_before or "")[:10]
            said += f" {self.pruned:,} from before {day} were pruned, on the record."
        return said


def verify(database: Database, *, head: str | None = None, quick: bool = False) -> ChainReport:
    """`head` is a link that was noted earlier, and must still be there."""
    if head is not None and not re.fullmatch("[0-9a-f]{64}", head := head.strip().lower()):
        raise UsageError("A head is 64 hexadecimal digits. Copy it from an earlier export.")
    with database.snapshot() as connection:
        report = check(connection, quick=quick)
        if head and not report.problem and head != start(connection).head:
            report.problem = _missing_head(connection, head, report)
        return report


def check(connection: sqlite3.Connection, *, quick: bool) -> ChainReport:
    """A `quick` one reads only the latest entries."""
    if name := _changed_definition(connection):
        return ChainReport(problem=f"The definition of `{name}` was changed or removed.")
    report, skipped = start(connection), head(connection)[0] - LATEST
    if quick and skipped > report.pruned:
        sql = "SELECT seq, hash FROM chain WHERE seq <= ? ORDER BY seq DESC LIMIT 1"
        if row := connection.execute(sql, [skipped]).fetchone():
            report.unchecked, report.head = row[0] - report.pruned, str(row[1])
    report.problem = report.problem or walk(connection, report)
    return report


def start(connection: sqlite3.Connection) -> ChainReport:
    """Where the chain begins: at nothing, or at the last link that was pruned."""
    pruning = connection.execute("SELECT * FROM prunings ORDER BY seq DESC LIMIT 1").fetchone()
    if pruning is None:
        return ChainReport()
    if not _is_sound(connection, pruning):
        return ChainReport(problem=f"The pruning {pruning['id']} does not match what it left.")
    anchor = link(pruning["last_digest"], pruning["last_time"])
    return ChainReport(head=anchor, pruned=pruning["through"], pruned_before=pruning["cutoff"])


def walk(
    connection: sqlite3.Connection, report: ChainReport, through: int | None = None
) -> str | None:
    """Verify the entries after those in the report, update it, and return the first problem."""
    last = first = report.pruned + report.unchecked
    head = report.head

    def read(columns: str, table: str) -> Iterator[Any]:
        cursor = connection.cursor()
        cursor.row_factory = None
        # A full check also meets whatever was slipped in before the start.
        where = f"seq > {first}" if first and (report.unchecked or table in KEPT) else "true"
        where += f" AND seq <= {through}" if through else ""
        return cursor.execute(f"SELECT {columns} FROM {table} WHERE {where} ORDER BY seq")

    tables = {name: (read("*", name), _time_column(connection, name)) for name in TABLES}
    nothing: tuple[Iterator[Any], int] = (iter(()), 0)
    try:
        for seq, table, expected in read("seq, kind, hash", "chain"):
            rows, time = tables.get(table, nothing)
            row = next(rows, None)
            if row is None or row[0] != seq or seq != last + 1:
                if row and row[0] <= last:
                    return _stray(connection, table, row[0])
                return _gap(connection, last + 1)
            if link(digest(head, row), row[time]) != expected:
                return f"Entry {seq}, {_name(connection, seq)}, was edited or moved."
            last, head = seq, expected
    except sqlite3.OperationalError as error:
        if "decode" not in str(error):
            raise
        return f"Entry {last + 1}, {_name(connection, last + 1)}, was edited: it is not text."
    finally:
        report.entries, report.head = last - first, head
    for table, (rows, _) in tables.items():
        if row := next(rows, None):
            return _stray(connection, table, row[0])
    return _gap(connection, last + 1) if through and last < through else None


def _is_sound(connection: sqlite3.Connection, pruning: sqlite3.Row) -> bool:
    try:
        allowed = datetime.fromisoformat(pruning["time"]) - timedelta(pruning["retention_days"])
        last, cutoff = map(datetime.fromisoformat, (pruning["last_time"], pruning["cutoff"]))
        is_due = last < cutoff <= allowed and pruning["retention_days"] > 0
        is_earlier = 0 < pruning["through"] < pruning["seq"]
    except (ValueError, TypeError, OverflowError):
        return False
    kept = kept_digest(connection, pruning["through"])
    return bool(is_due and is_earlier and kept == pruning["kept"])


def _time_column(connection: sqlite3.Connection, table: str) -> int:
    described = connection.execute(f"SELECT * FROM {table} LIMIT 0").description
    return [column[0] for column in described].index("time")


def _changed_definition(connection: sqlite3.Connection) -> str | None:
    """Detect a redefined view or swapped column names, which would change no row."""
    sql = "SELECT name, sql FROM sqlite_master WHERE type != 'index'"
    with closing(sqlite3.connect(":memory:")) as blank:
        blank.executescript("".join(migrations.RECEIPTS))
        expected = blank.execute(sql).fetchall()
    found = dict(map(tuple, connection.execute(sql)))
    return next((name for name, text in expected if found.get(name) != text), None)


def _missing_head(connection: sqlite3.Connection, head: str, report: ChainReport) -> str | None:
    if connection.execute("SELECT 1 FROM chain WHERE hash = ?", [head]).fetchone():
        return None
    end = report.pruned + report.entries
    if lost := _name(connection, end + 1, ""):
        return f"That head is not in the chain: the tail was cut, from {lost} on."
    ending = f"ends with {_name(connection, end)}" if end else "is empty"
    older = ", or the head is older than the last pruning" if report.pruned else ""
    return (
        f"That head is not in the chain, which {ending}. "
        f"The tail was cut or the record rewritten{older}."
    )


def _gap(connection: sqlite3.Connection, seq: int) -> str:
    if name := _name(connection, seq, ""):
        return f"Entry {seq}, {name}, was removed or moved."
    before = f", after {_name(connection, seq - 1)}," if seq > 1 else ""
    return f"Entry {seq}{before} was removed together with its link."


def _stray(connection: sqlite3.Connection, table: str, seq: int) -> str:
    row = dict(connection.execute(f"SELECT * FROM {table} WHERE seq = ?", [seq]).fetchone())
    name = _entry_name(table, row.get("id") or row.get("receipt"))
    return f"Entry {seq}, {name}, is not in the chain."


def _name(connection: sqlite3.Connection, seq: int, unknown: str = "an unnamed entry") -> str:
    """Name an entry from its link or, if that is gone too, from the index."""
    sql = """
        SELECT kind, subject FROM chain WHERE seq = ?1
        UNION ALL
        SELECT facet, filed.id FROM filed JOIN groups ON groups.id = main WHERE seq = ?1"""
    row = connection.execute(sql, [seq]).fetchone()
    return _entry_name(*row) if row else unknown


def _entry_name(table: str, subject: str | None) -> str:
    noun = "the outcome of" if table == "outcomes" else str(table).removesuffix("s")
    return f"{noun} {subject or 'record'}"
