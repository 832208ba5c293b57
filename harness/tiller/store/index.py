"""Keeps the index of receipts.db, in the transaction that writes the chain.

Entries that read alike share a row of `groups`. `filed` has each entry's groups and numbers,
and `totals` their sums for each project, by day and for all time (the day ''). So a count reads
groups, not entries.
"""

import sqlite3
from bisect import bisect_right
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, Literal

import msgspec
from msgspec import Struct

Kind = Literal["receipt", "approval", "turn"]
Facet = Kind | Literal["latency", "calibration"]
Row = Mapping[str, Any] | sqlite3.Row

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


class _Named(Struct):
    id: str
    label: str = ""
    reason: str = ""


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


def file(connection: sqlite3.Connection, kind: Kind, row: Row) -> None:
    """`row` is one of `decisions`, `approvals` or `turns`."""
    groups, sums = _DESCRIBERS[kind](row)
    ids = [group and _group_id(connection, group) for group in groups]
    values = [row["seq"], row["id"], row["time"], row["project"] or "", *ids]
    values += msgspec.structs.astuple(sums)
    connection.execute(f"INSERT INTO filed VALUES (?{', ?' * (len(values) - 1)})", values)
    connection.execute(_TALLY, [1, row["seq"], row["seq"]])


def unfile(connection: sqlite3.Connection, first: int, last: int) -> None:
    connection.execute(_TALLY, [-1, first, last])
    connection.execute("DELETE FROM filed WHERE seq BETWEEN ? AND ?", [first, last])


def menu_rule(reason: str) -> str:
    """Without the time, which would make each firing a rule of its own."""
    return reason.partition(" until ")[0]


def _group_id(connection: sqlite3.Connection, group: Group) -> int:
    values = msgspec.structs.astuple(group)
    key = blake2b(msgspec.json.encode(values), digest_size=12).digest()
    if known := connection.execute("SELECT id FROM groups WHERE key = ?", [key]).fetchone():
        return int(known[0])
    sql = f"INSERT INTO groups (key, {', '.join(group.__struct_fields__)}) VALUES "
    return connection.execute(f"{sql}(?{', ?' * len(values)})", [key, *values]).lastrowid or 0


def _usage(row: Row, ms: float | None, *, is_due: bool) -> Sums:
    """Where a report `is_due` and none came, the figure is unknown."""
    return Sums(
        ms=ms or 0,
        cost=row["cost"] or 0,
        costed=row["cost"] is not None,
        uncosted=is_due and row["cost"] is None,
        input_tokens=row["input_tokens"] or 0,
        output_tokens=row["output_tokens"] or 0,
        untokened=is_due and None in (row["input_tokens"], row["output_tokens"]),
    )


def _receipt(row: Row) -> tuple[list[Group | None], Sums]:
    ms, hit = row["latency_ms"], _hit(row)
    shared = {name: row[name] for name in ("mode", "family", "status", "source")}
    shared["asked"] = ms is not None
    rules = sorted({menu_rule(entry.reason) for entry in _named(row["excluded"])})
    main = Group(
        facet="receipt",
        **shared,
        **{name: row[name] for name in ("reason", "applied", "outcome", "verdict")},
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


def _hit(row: Row) -> bool | None:
    """Whether what was seen bore the pick out. None where nothing did or could."""
    if row["choice"] is None or row["confidence"] is None:
        return None
    if row["observed"] is not None:
        return bool(row["observed"] == row["choice"])
    return _CHECKED.get(row["outcome"]) if row["choice"] == row["applied"] else None


def _approval(row: Row) -> tuple[list[Group | None], Sums]:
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


def _turn(row: Row) -> tuple[list[Group | None], Sums]:
    group = Group(facet="turn", mode=row["mode"], status=row["status"], applied=row["route"])
    return [group, None, None], _usage(row, (row["seconds"] or 0) * 1000, is_due=True)


_DESCRIBERS = {"receipt": _receipt, "approval": _approval, "turn": _turn}
