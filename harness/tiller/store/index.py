"""The index of receipts.db, which is updated in the transaction that appends to the chain.

Entries with the same descriptive fields share a row of `groups`. `filed` has each entry's groups
and numbers, and `totals` their sums per project, by day and for all time (the day ''). A count
therefore reads groups, not entries. docs/evidence.md shows why plain SQL is too slow here.
"""

import sqlite3
from bisect import bisect_right
from hashlib import blake2b
from typing import Literal

import msgspec
from msgspec import Struct

from tiller.model.enums import AGREED
from tiller.model.receipt import Kind

Facet = Kind | Literal["latency", "calibration"]

SOURCES = {"receipt": "decisions", "approval": "approvals", "turn": "turns"}
LATENCY_EDGES = (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000)  # in ms, between the bands
CONFIDENCE_BANDS = 10
_CHECKED = {"check passed": True, "check failed": False}


class Sums(Struct, kw_only=True):
    """`ms` is a decision's latency, an approval's wait or a turn's working time."""

    ms: float = 0
    cost: float = 0
    costed: int = 0
    uncosted: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    untokened: int = 0
    worker_cost: float = 0
    worker_costed: int = 0
    confidence: float = 0
    hits: int = 0


class Group(Struct, kw_only=True):
    facet: Facet
    mode: str
    family: str | None = None
    status: str  # or an approval's answer
    source: str | None = None
    asked: bool = False  # a selector, or a person
    band: int | None = None
    reason: str | None = None
    applied: str | None = None  # or a turn's route, or an approval's kind of call
    outcome: str | None = None
    verdict: str | None = None
    decider: str | None = None  # the selector's model, or the approver
    menu: str | None = None  # the candidates' ids and labels
    rules: str | None = None  # JSON: the menu rules that fired, or the user's that matched
    fallback_by: str | None = None


class _Named(Struct):
    id: str
    label: str = ""
    reason: str = ""
    rule: str | None = None


SUMS = Sums.__struct_fields__
_named = msgspec.json.Decoder(list[_Named]).decode
_TALLY = f"""
    INSERT INTO totals
    SELECT facet, substr(time, 1, span), groups.id, project,
        ?1, {", ".join(f"?1 * {name}" for name in SUMS)}
    FROM filed CROSS JOIN groups CROSS JOIN (SELECT 0 AS span UNION ALL SELECT 10)
    WHERE seq BETWEEN ?2 AND ?3 AND groups.id IN (main, latency, calibration)
    ON CONFLICT DO UPDATE
    SET {", ".join(f"{name} = {name} + excluded.{name}" for name in ("count", *SUMS))}"""


def add(connection: sqlite3.Connection, kind: Kind, seq: int, rules: str | None = None) -> None:
    """Index the entry at this position of the chain. `rules` replaces those that it names."""
    row = connection.execute(f"SELECT * FROM {SOURCES[kind]} WHERE seq = ?", [seq]).fetchone()
    groups, sums = _DESCRIBERS[kind](row)
    if rules and groups[0]:
        groups[0].rules = rules
    ids = [group and _group_id(connection, group) for group in groups]
    values = [row["seq"], row["id"], row["time"], row["project"] or "", *ids]
    values += msgspec.structs.astuple(sums)
    connection.execute(f"INSERT INTO filed VALUES (?{', ?' * (len(values) - 1)})", values)
    connection.execute(_TALLY, [1, row["seq"], row["seq"]])


def update(connection: sqlite3.Connection, seq: int) -> None:
    """Index a receipt again after a new outcome, which cannot change the menu rules that fired."""
    sql = "SELECT rules FROM filed JOIN groups ON groups.id = main WHERE seq = ?"
    (rules,) = connection.execute(sql, [seq]).fetchone() or [None]
    remove(connection, seq, seq)
    add(connection, "receipt", seq, rules)


def remove(connection: sqlite3.Connection, first: int, last: int) -> None:
    connection.execute(_TALLY, [-1, first, last])
    connection.execute("DELETE FROM filed WHERE seq BETWEEN ? AND ?", [first, last])


def _group_id(connection: sqlite3.Connection, group: Group) -> int:
    values = msgspec.structs.astuple(group)
    key = blake2b(msgspec.json.encode(values), digest_size=12).digest()
    if known := connection.execute("SELECT id FROM groups WHERE key = ?", [key]).fetchone():
        return int(known[0])
    sql = f"INSERT INTO groups (key, {', '.join(group.__struct_fields__)}) VALUES "
    return connection.execute(f"{sql}(?{', ?' * len(values)})", [key, *values]).lastrowid or 0


def _usage(row: sqlite3.Row, ms: float | None, *, is_due: bool) -> Sums:
    """`is_due` says that usage should have been reported, so a missing figure is unknown."""
    return Sums(
        ms=ms or 0,
        cost=row["cost"] or 0,
        costed=row["cost"] is not None,
        uncosted=is_due and row["cost"] is None,
        input_tokens=row["input_tokens"] or 0,
        output_tokens=row["output_tokens"] or 0,
        untokened=is_due and None in (row["input_tokens"], row["output_tokens"]),
    )


def _receipt(row: sqlite3.Row) -> tuple[list[Group | None], Sums]:
    ms, hit = row["latency_ms"], _hit(row)
    shared = {name: row[name] for name in ("mode", "family", "status", "source")}
    shared["asked"] = ms is not None
    if row["source"] == "selector" and row["applied"] == row["fallback"]:
        shared["source"] = AGREED
    rules = sorted({entry.rule or entry.reason for entry in _named(row["excluded"])})
    main = Group(
        facet="receipt",
        **shared,
        **{name: row[name] for name in ("reason", "fallback_by", "applied", "outcome", "verdict")},
        decider=row["model"],
        menu=" ".join(sorted(f"{each.id} {each.label}" for each in _named(row["candidates"]))),
        rules=msgspec.json.encode(rules).decode(),
    )
    sums = _usage(row, ms, is_due=row["model"] is not None)
    sums.worker_cost, sums.worker_costed = row["worker_cost"] or 0, row["worker_cost"] is not None
    latency = calibration = None
    if ms is not None:
        latency = Group(facet="latency", **shared, band=bisect_right(LATENCY_EDGES, ms))
    if hit is not None:
        sums.confidence, sums.hits = row["confidence"], hit
        band = min(int(row["confidence"] * CONFIDENCE_BANDS), CONFIDENCE_BANDS - 1)
        calibration = Group(facet="calibration", **shared, band=band)
    return [main, latency, calibration], sums


def _hit(row: sqlite3.Row) -> bool | None:
    """Whether the outcome confirmed the pick, or None if it says nothing about it."""
    if row["choice"] is None or row["confidence"] is None:
        return None
    if row["observed"] is not None:
        return bool(row["observed"] == row["choice"])
    return _CHECKED.get(row["outcome"]) if row["choice"] == row["applied"] else None


def _approval(row: sqlite3.Row) -> tuple[list[Group | None], Sums]:
    group = Group(
        facet="approval",
        mode=row["mode"],
        status=row["answer"],
        asked=row["approver"] is not None,
        reason=row["reason"],
        applied=row["kind"],
        decider=row["approver"],
        rules=row["rules"],
    )
    return [group, None, None], Sums(ms=(row["wait_seconds"] or 0) * 1000)


def _turn(row: sqlite3.Row) -> tuple[list[Group | None], Sums]:
    group = Group(facet="turn", mode=row["mode"], status=row["status"], applied=row["route"])
    return [group, None, None], _usage(row, (row["seconds"] or 0) * 1000, is_due=True)


_DESCRIBERS = {"receipt": _receipt, "approval": _approval, "turn": _turn}
