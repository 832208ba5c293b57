"""The record as CSV, JSON lines or a report, oldest first, in constant memory."""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Raw

from tiller.model.receipt import Receipt
from tiller.store import chain
from tiller.store.chain import ChainReport, check
from tiller.store.index import Kind
from tiller.store.queries import SOURCES, Lookup
from tiller.store.receipts import JSON_COLUMNS, ReceiptFilter, ReceiptStore

Format = Literal["csv", "jsonl", "html"]
Batches = Iterator[list[Any]]

BATCH = 500
_BOM = b"\xef\xbb\xbf"  # without it a spreadsheet guesses the encoding
_CONTROLS = bytes({*range(32), 127} - {*b"\t\r\n"})
_FORMULA_STARTS = tuple(map(ord, "=+-@＝＋－＠"))


class Selection:
    """The rows to export, all from one moment."""

    def __init__(self, store: ReceiptStore, connection: sqlite3.Connection, wanted: ReceiptFilter):
        self._store, self.connection, self.wanted = store, connection, wanted

    def batches(self, kind: Kind, columns: str) -> Batches:
        where, values = "", list[Any]()
        if self.wanted != ReceiptFilter():  # the whole record does not rest on the index
            seqs, values = Lookup(self._store.database, self.wanted, kind).seqs()
            where = f"WHERE seq IN ({seqs})"
        cursor = self.connection.cursor()
        cursor.row_factory = None
        cursor.execute(f"SELECT {columns} FROM {SOURCES[kind]} {where} ORDER BY seq", values)
        return iter(lambda: cursor.fetchmany(BATCH), [])

    def columns(self, kind: Kind) -> list[str]:
        sql = "SELECT name FROM pragma_table_info(?)"
        return [name for (name,) in self.connection.execute(sql, [SOURCES[kind]])]


def export(
    store: ReceiptStore,
    format: Format,
    write: Callable[[bytes], object],
    wanted: ReceiptFilter,
    kind: Kind = "receipt",
) -> ChainReport:
    """Returns a quick check, with the head at the moment of the export. HTML has every kind."""
    failure: OSError | None = None
    with store.database.snapshot() as connection:
        report, selection = check(connection, quick=True), Selection(store, connection, wanted)
        report.head = chain.head(connection)[1]
        if format == "html":
            from tiller.audit.report import html

            chunks: Iterator[bytes] = (text.encode() for text in html(selection, report))
        else:
            chunks = _csv(selection, kind) if format == "csv" else _json_lines(selection, kind)
        try:
            for chunk in chunks:
                write(chunk.translate(None, _CONTROLS))
        except OSError as error:  # raised in here, it would be blamed on the database
            failure = error
    if failure:
        raise failure
    return report


def _csv(selection: Selection, kind: Kind) -> Iterator[bytes]:
    """SQLite writes the lines, since Python's csv module is several times slower."""
    columns = selection.columns(kind)
    yield _BOM + ",".join(columns).encode() + b"\r\n"
    cells = ", ".join(
        f"iif(typeof({name}) = 'text' AND (unicode({name}) <= 32 OR unicode({name}) = 127 "
        f"OR unicode({name}) IN {_FORMULA_STARTS}), '''' || {name}, ifnull({name}, ''))"
        for name in columns
    )
    layout = ",".join(['"%w"'] * len(columns))  # %w doubles each quotation mark
    for batch in selection.batches(kind, f"CAST(printf('{layout}', {cells}) AS BLOB)"):
        yield b"\r\n".join([line for (line,) in batch]) + b"\r\n"


def _json_lines(selection: Selection, kind: Kind) -> Iterator[bytes]:
    """A receipt's line is the one that every other command prints."""
    is_receipt = kind == "receipt"
    names = list(Receipt.__struct_fields__ if is_receipt else selection.columns(kind))
    line = msgspec.defstruct("Line", names, tag="decision" if is_receipt else kind, gc=False)
    nested, encode = JSON_COLUMNS & {*names}, msgspec.json.Encoder().encode_lines
    columns = ", ".join(f"CAST({name} AS BLOB)" if name in nested else name for name in names)
    for batch in selection.batches(kind, columns):
        lines: list[Any] = [line(*row) for row in batch]
        for each in lines:
            for name in nested:
                setattr(each, name, Raw(getattr(each, name)))
            if is_receipt:
                each.cached = bool(each.cached)
        yield encode(lines)
