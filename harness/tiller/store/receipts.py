"""receipts.db: append-only, hash-chained, and fit to hand to an auditor."""

import sqlite3
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from tiller.base import redaction
from tiller.base.ids import TRIAL, now
from tiller.errors import StoreError, UsageError
from tiller.model.receipt import Approval, Kind, Outcome, Receipt, ReceiptFilter, TurnRecord
from tiller.model.route import RouteRecord
from tiller.store import chain, index, migrations
from tiller.store.database import Database
from tiller.store.queries import Count, EntryQuery, total

E = TypeVar("E", Receipt, Approval, TurnRecord)
JSON_COLUMNS = {"candidates", "excluded", "probabilities", "checks", "rules"}
RECORD_WINDOW = 5000  # the latest route decisions that count towards a route's record
EFFORT_KEPT = "effort kept"  # the outcome of a later prompt's decision that moved nothing
MODEL_CHOSEN = "model chosen"  # a route's outcome, where model-routing's receipt takes its place
# The decisions that put a task on a route. The first condition must match a partial index.
_PLACED = (
    "family IN ('route', 'model-routing') AND (family = 'route' OR source = 'selector')"
    f" AND outcome IS NOT '{MODEL_CHOSEN}' AND outcome IS NOT '{EFFORT_KEPT}'"
)


class Tally(Struct):
    """Decisions of one family and status."""

    family: str
    status: str
    count: int
    applied_by_selector: int
    mean_latency_ms: float | None
    cost: float | None  # of those that reported one
    unknown_cost: int  # calls that reported none


class ReceiptStore:
    def __init__(self, *, in_memory: bool = False) -> None:
        self.database = Database("receipts", migrations.RECEIPTS, in_memory=in_memory)

    def add(self, receipt: Receipt) -> None:
        with self.database.transaction() as connection:
            index.add(connection, "receipt", chain.append(connection, "receipts", row_of(receipt)))

    def record(self, entry: Approval | TurnRecord) -> None:
        kind: Kind = "approval" if isinstance(entry, Approval) else "turn"
        row = row_of(redaction.masked(entry))
        with self.database.transaction() as connection:
            index.add(connection, kind, chain.append(connection, f"{kind}s", row))

    def conclude(self, receipt: str, outcome: Outcome, *, whole: bool = False) -> None:
        """Append an outcome. Its empty fields come from the previous one, unless it is `whole`."""
        seen = msgspec.structs.asdict(redaction.masked(outcome))
        sql = f"SELECT {', '.join(seen)} FROM outcomes WHERE receipt = ? ORDER BY seq DESC"
        with self.database.transaction() as connection:
            row = dict(connection.execute(sql, [receipt]).fetchone() or {})
            row |= {name: value for name, value in seen.items() if whole or value is not None}
            row |= {"receipt": receipt, "time": now()}
            chain.append(connection, "outcomes", row)
            for (seq,) in connection.execute("SELECT seq FROM receipts WHERE id = ?", [receipt]):
                index.update(connection, seq)

    def conclude_route(self, task: str, route: str | None, outcome: Outcome) -> None:
        """Add a later outcome to the decision that put a task on this route."""
        for receipt in self.placements(task):
            if receipt.applied == route:
                self.conclude(receipt.id, outcome)
                return

    def outcome_before_undo(self, receipt: str) -> Outcome | None:
        sql = "SELECT * FROM outcomes WHERE receipt = ? AND outcome != 'undone' ORDER BY seq DESC"
        row = self.database.row(sql, [receipt])
        return msgspec.convert(dict(row), Outcome, strict=False) if row else None

    def outcome_figures(self, receipt: str) -> tuple[str | None, float | None, float | None]:
        """The verdict on the work that followed a decision, and its cost and seconds."""
        sql = "SELECT verdict, worker_cost, worker_seconds FROM decisions WHERE id = ?"
        verdict, cost, seconds = next(self.database.rows(sql, [receipt]))
        return verdict, cost, seconds

    def is_cost_estimated(self, receipt: str) -> bool:
        sql = "SELECT 1 FROM decisions WHERE id = ? AND cost_estimated"
        return self.database.row(sql, [receipt]) is not None

    def routes_with_estimates(self) -> set[str]:
        sql = """
            SELECT DISTINCT applied FROM outcomes JOIN receipts ON receipts.id = receipt
            WHERE cost_estimated"""
        return {route for (route,) in self.database.rows(sql)}

    def worker_cost(self, task: str) -> float:
        """The sum of the costs that the outcomes of a task's decisions report."""
        sql = "SELECT total(worker_cost) FROM decisions WHERE task = ?"
        return float(next(self.database.rows(sql, [task]))[0])

    def has_turn(self, task: str, turn: int) -> bool:
        sql = "SELECT 1 FROM turns WHERE task = ? AND turn = ?"
        return self.database.row(sql, [task, turn]) is not None

    def task_totals(self, task: str) -> dict[str, Any]:
        """The time and cost of all of a task's turns."""
        sql = """
            SELECT task, count(*) AS turns, sum(seconds) AS seconds,
                sum(seconds IS NULL) AS unknown_time, sum(selector_seconds) AS selector_seconds,
                sum(wait_seconds) AS wait_seconds, sum(requests) AS requests,
                sum(cost) AS worker_cost, sum(selector_cost) AS selector_cost,
                sum(cost IS NULL OR selector_cost IS NULL) AS unknown_cost,
                max(cost_estimated) IS 1 AS cost_estimated
            FROM turns WHERE task = ?"""
        return dict(next(self.database.rows(sql, [task])))

    def tasks_with_turns(self, wanted: ReceiptFilter) -> list[str]:
        """The ids of the tasks with a matching turn, newest first."""
        seqs, values = EntryQuery(self.database, wanted, "turn").seqs()
        sql = f"SELECT task FROM turns WHERE seq IN ({seqs}) GROUP BY task ORDER BY max(seq) DESC"
        return [id for (id,) in self.database.rows(sql, values)]

    def observed_focuses(self, limit: int) -> Iterator[sqlite3.Row]:
        """The latest focus decisions' ids and tasks, and what the next step turned out to be."""
        sql = """SELECT id, task, observed FROM decisions
            WHERE family = 'focus' AND observed IS NOT NULL ORDER BY seq DESC LIMIT ?"""
        return self.database.rows(sql, [limit])

    def policy_revision(self) -> int:
        """Grows with each entry in the policy's history."""
        ((latest,),) = self.database.rows("SELECT max(seq) FROM policy_history")
        return latest or 0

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
        return (_read(row, Receipt) for row in EntryQuery(self.database, wanted).rows(limit))

    def approvals(self, wanted: ReceiptFilter, limit: int | None = None) -> Iterator[Approval]:
        rows = EntryQuery(self.database, wanted, "approval").rows(limit)
        return (_read(row, Approval) for row in rows)

    def turns(self, wanted: ReceiptFilter, limit: int | None = None) -> Iterator[TurnRecord]:
        rows = EntryQuery(self.database, wanted, "turn").rows(limit)
        return (_read(row, TurnRecord) for row in rows)

    def tallies(self, wanted: ReceiptFilter) -> list[Tally]:
        counts = EntryQuery(self.database, wanted).counts(
            by=("family", "status", "source", "asked")
        )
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

    def verify(self, *, head: str | None = None, quick: bool = False) -> chain.ChainReport:
        return chain.verify(self.database, head=head, quick=quick)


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
