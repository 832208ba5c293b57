"""Reads the record out in bulk: as CSV, as JSON lines, or for an OpenTelemetry collector."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from tiller.model.receipt import Kind, Receipt, ReceiptFilter
from tiller.store.database import Database
from tiller.store.index import SOURCES
from tiller.store.queries import EntryQuery
from tiller.store.receipts import JSON_COLUMNS

BATCH = 500
_BOM = b"\xef\xbb\xbf"  # without it a spreadsheet guesses the encoding
_FORMULA_STARTS = tuple(map(ord, "=+-@＝＋－＠"))
_SENT = ("receipts", "outcomes", "approvals", "turns", "prunings")
_UNSENT = "seq > ifnull((SELECT through FROM sent WHERE collector = ?), 0)"


class Selection:
    """The entries that match a filter, oldest first. Use it inside `Database.snapshot`."""

    def __init__(self, database: Database, wanted: ReceiptFilter) -> None:
        self._database = database
        self.wanted = wanted

    def batches(self, kind: Kind, columns: Sequence[str]) -> Iterator[list[Any]]:
        where, values = "", list[Any]()
        if self.wanted != ReceiptFilter():  # a whole export must not depend on the index
            seqs, values = EntryQuery(self._database, self.wanted, kind).seqs()
            where = f"WHERE seq IN ({seqs})"
        sql = f"SELECT {', '.join(columns)} FROM {SOURCES[kind]} {where} ORDER BY seq"
        with self._database.utils() as db:
            cursor = db.execute(sql, values)
            cursor.row_factory = None  # tuples are much faster than a dict a row
            yield from iter(lambda: cursor.fetchmany(BATCH), [])

    def all_of(self, table: str) -> Iterator[dict[str, Any]]:
        """The rows of a table that no filter applies to."""
        with self._database.utils() as db:
            yield from db.table(table).rows

    def csv(self, kind: Kind) -> Iterator[bytes]:
        """SQLite formats the lines, since Python's csv module is several times slower."""
        columns = self._columns(kind)
        yield _BOM + ",".join(columns).encode() + b"\r\n"
        # A text that a spreadsheet would run as a formula gets an apostrophe in front.
        cells = ", ".join(
            f"iif(typeof({name}) = 'text' AND (unicode({name}) <= 32 OR unicode({name}) = 127 "
            f"OR unicode({name}) IN {_FORMULA_STARTS}), '''' || {name}, ifnull({name}, ''))"
            for name in columns
        )
        layout = ",".join(['"%w"'] * len(columns))  # %w doubles each quotation mark
        for batch in self.batches(kind, [f"CAST(printf('{layout}', {cells}) AS BLOB)"]):
            yield b"\r\n".join([line for (line,) in batch]) + b"\r\n"

    def json_lines(self, kind: Kind) -> Iterator[bytes]:
        """A receipt's line is the same as every other command prints."""
        is_receipt = kind == "receipt"
        names = list(Receipt.__struct_fields__ if is_receipt else self._columns(kind))
        line = msgspec.defstruct("Line", names, tag="decision" if is_receipt else kind, gc=False)
        nested, encode = JSON_COLUMNS & {*names}, msgspec.json.Encoder().encode_lines
        columns = [f"CAST({name} AS BLOB)" if name in nested else name for name in names]
        for batch in self.batches(kind, columns):
            lines: list[Any] = [line(*row) for row in batch]
            for each in lines:
                for name in nested:
                    setattr(each, name, Raw(getattr(each, name)))
                if is_receipt:
                    each.cached = bool(each.cached)
            yield encode(lines)

    def _columns(self, kind: Kind) -> list[str]:
        with self._database.utils() as db:
            return [column.name for column in db[SOURCES[kind]].columns]


class Link(Struct):
    """A link of the chain, with the fields of its entry that are not null."""

    seq: int
    table: str
    subject: str
    hash: str
    fields: dict[str, Any]


class Outbox:
    """The entries that one collector has not received yet."""

    def __init__(self, database: Database, collector: str) -> None:
        self._database = database
        self._collector = collector

    def next_batch(self) -> list[Link]:
        sql = f"SELECT * FROM chain WHERE kind IN {_SENT} AND {_UNSENT} LIMIT {BATCH}"
        with self._database.snapshot() as connection:
            links = connection.execute(sql, [self._collector]).fetchall()
            return [Link(s, t, of, h, _fields(connection, t, s)) for s, t, of, h in links]

    def mark_sent(self, through: int) -> None:
        sql = "INSERT OR REPLACE INTO sent VALUES (?, ?)"
        self._database.execute(sql, [self._collector, through])

    def oldest_time(self) -> str | None:
        sql = f"SELECT time FROM filed WHERE {_UNSENT} LIMIT 1"
        row = self._database.row(sql, [self._collector])
        return row["time"] if row else None


def _fields(connection: sqlite3.Connection, table: str, seq: int) -> dict[str, Any]:
    """Empty if the row was removed. An outcome also gets the task of its receipt."""
    row = dict(connection.execute(f"SELECT * FROM {table} WHERE seq = ?", [seq]).fetchone() or {})
    if "receipt" in row:
        sql = "SELECT task FROM receipts WHERE id = ?"
        row |= dict(connection.execute(sql, [row["receipt"]]).fetchone() or {})
    return {name: value for name, value in row.items() if value is not None}
