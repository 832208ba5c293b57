"""receipts.db: append-only, hash-chained, and fit to hand to an auditor."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct

from tiller import redaction
from tiller.errors import StoreError, UsageError
from tiller.ids import TRIAL, now
from tiller.model.receipt import Approval, Outcome, Receipt, TurnRecord
from tiller.store import chain, index, migrations
from tiller.store.database import Database
from tiller.store.index import Kind
from tiller.store.queries import SOURCES, Count, Lookup, total

if TYPE_CHECKING:
    from tiller.store.chain import ChainReport

E = TypeVar("E", Receipt, Approval, TurnRecord)
JSON_COLUMNS = {"candidates", "excluded", "probabilities", "checks", "rules"}
RECORD_WINDOW = 5000  # the latest route decisions that count towards a route's record
MODEL_CHOSEN = "model chosen"  # a route's outcome, where model-routing's receipt takes its place
# The decisions that put a task on a route. An index has the very same first condition.
_PLACED = (
    "family IN ('route', 'model-routing') AND (family = 'route' OR source = 'selector')"
    f" AND outcome IS NOT '{MODEL_CHOSEN}'"
)


class ReceiptFilter(Struct, kw_only=True):
    task: str | None = None
    family: str | None = None
    status: str | None = None
    mode: str | None = None
    project: str | None = None
    since: str | None = None  # as `now` writes it, or a day
    until: str | None = None
    search: str | None = None
    asked: bool = False  # only those that asked a selector, or a person
    start: str | None = None  # the id of the entry that a page starts with
    # What a figure of Insights stands for.
    source: str | None = None
    reason: str | None = None
    applied: str | None = None
    rule: str | None = None
    decider: str | None = None  # the selector's model, or the approver
    latency_band: int | None = None
    confidence_band: int | None = None

    def given(self) -> dict[str, Any]:
        fields = msgspec.structs.asdict(self).items()
        return {name: value for name, value in fields if value or type(value) is int}


class Tally(Struct):
    """Decisions of one family and status."""

    family: str
    status: str
    count: int
    applied_by_selector: int
    mean_latency_ms: float | None
    cost: float | None  # of those that reported one
    unknown_cost: int  # calls that reported none


class RouteRecord(Struct):
    """This user's experience of a route. Unchecked turns are neither passes nor failures."""

    passed: int = 0
    failed: int = 0
    unknown: int = 0
    mean_cost: float | None = None
    costed: int = 0  # turns behind `mean_cost`


class ReceiptStore:
    def __init__(self, *, in_memory: bool = False) -> None:
        self.database = Database("receipts", migrations.RECEIPTS, in_memory=in_memory)

    def add(self, receipt: Receipt) -> None:
        with self.database.transaction() as connection:
            _file(connection, "receipt", chain.append(connection, "receipts", row_of(receipt)))

    def record(self, entry: Approval | TurnRecord) -> None:
        kind: Kind = "approval" if isinstance(entry, Approval) else "turn"
        row = row_of(redaction.masked(entry))
        with self.database.transaction() as connection:
            _file(connection, kind, chain.append(connection, f"{kind}s", row))

    def conclude(self, receipt: str, outcome: Outcome, *, whole: bool = False) -> None:
        """A later outcome keeps what an earlier one knew and it does not, unless it is `whole`."""
        seen = msgspec.structs.asdict(redaction.masked(outcome))
        sql = f"SELECT {', '.join(seen)} FROM outcomes WHERE receipt = ? ORDER BY seq DESC"
        with self.database.transaction() as connection:
            row = dict(connection.execute(sql, [receipt]).fetchone() or {})
            row |= {name: value for name, value in seen.items() if whole or value is not None}
            row |= {"receipt": receipt, "time": now()}
            chain.append(connection, "outcomes", row)
            for (seq,) in connection.execute("SELECT seq FROM receipts WHERE id = ?", [receipt]):
                index.unfile(connection, seq, seq)
                _file(connection, "receipt", seq)

    def conclude_route(self, task: str, route: str | None, outcome: Outcome) -> None:
        """Add a later outcome to the decision that put a task on this route."""
        for receipt in self.placements(task):
            if receipt.applied == route:
                self.conclude(receipt.id, outcome)
                return

    def placements(self, task: str) -> list[Receipt]:
        """The decisions that put a task on a route, newest first."""
        sql = f"SELECT * FROM decisions WHERE task = ? AND {_PLACED} ORDER BY seq DESC"
        return [_read(row, Receipt) for row in self.database.rows(sql, [task])]

    def get(self, id: str) -> Receipt:
        if row := self.database.row("SELECT * FROM decisions WHERE id = ?", [id]):
            return _read(row, Receipt)
        raise UsageError(f"There is no receipt {id!r}. `tiller decisions list` shows them.")

    def find(self, wanted: ReceiptFilter, limit: int | None = None) -> Iterator[Receipt]:
        """Newest first."""
        return (_read(row, Receipt) for row in Lookup(self.database, wanted).rows(limit))

    def approvals(self, wanted: ReceiptFilter, limit: int | None = None) -> Iterator[Approval]:
        rows = Lookup(self.database, wanted, "approval").rows(limit)
        return (_read(row, Approval) for row in rows)

    def turns(self, wanted: ReceiptFilter, limit: int | None = None) -> Iterator[TurnRecord]:
        rows = Lookup(self.database, wanted, "turn").rows(limit)
        return (_read(row, TurnRecord) for row in rows)

    def tallies(self, wanted: ReceiptFilter) -> list[Tally]:
        counts = Lookup(self.database, wanted).counts(by=("family", "status", "source", "asked"))
        return [
            _tally(family, status, list(alike))
            for (family, status), alike in groupby(counts, attrgetter("family", "status"))
        ]

    def route_records(self) -> dict[str, RouteRecord]:
        sql = f"""
            SELECT applied, sum(verdict IS 'passed'), sum(verdict IS 'failed'),
                sum(verdict IS NULL), avg(worker_cost), count(worker_cost)
            FROM (SELECT applied, outcome, verdict, worker_cost FROM decisions
                WHERE {_PLACED} AND instr(task, ?) IS NOT 1 ORDER BY seq DESC LIMIT ?)
            WHERE applied IS NOT NULL AND outcome IS NOT NULL GROUP BY applied"""
        rows = self.database.rows(sql, [TRIAL, RECORD_WINDOW])
        return {route: RouteRecord(*counts) for route, *counts in rows}

    def verify(self, *, head: str | None = None, quick: bool = False) -> "ChainReport":
        from tiller.store.chain import verify

        return verify(self.database, head=head, quick=quick)


def row_of(entry: Receipt | Approval | TurnRecord) -> dict[str, Any]:
    row = msgspec.structs.asdict(entry)
    row.pop("outcome", None)
    return row | {name: msgspec.json.encode(row[name]).decode() for name in JSON_COLUMNS & {*row}}


def _read(row: sqlite3.Row, kind: type[E]) -> E:
    columns: dict[str, Any] = dict(row)
    try:
        columns |= {name: msgspec.json.decode(row[name]) for name in JSON_COLUMNS & {*columns}}
        return msgspec.convert(columns, kind, strict=False)
    except (msgspec.DecodeError, TypeError) as error:
        raise StoreError(
            f"The entry {row['id']} in receipts.db is from a newer Tiller, or was edited. "
            "`tiller decisions verify` finds an edit."
        ) from error


def _file(connection: sqlite3.Connection, kind: Kind, seq: int) -> None:
    row = connection.execute(f"SELECT * FROM {SOURCES[kind]} WHERE seq = ?", [seq]).fetchone()
    index.file(connection, kind, row)


def _tally(family: str, status: str, counts: list[Count]) -> Tally:
    whole, asked = total(counts), sum(each.count for each in counts if each.asked)
    return Tally(
        family,
        status,
        whole.count,
        sum(each.count for each in counts if each.source == "selector"),
        round(whole.ms / asked, 2) if asked else None,
        whole.known_cost,
        whole.uncosted,
    )
