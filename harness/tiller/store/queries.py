"""Finds and counts the entries that match a filter, through the index."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from operator import attrgetter
from typing import Any

import msgspec

from tiller.model.receipt import Kind, ReceiptFilter
from tiller.store.database import Database
from tiller.store.index import SOURCES, SUMS, Facet, Sums

NONE = "(none)"  # in a filter, for a field that is null
_ID = re.compile(r"[dant]_[0-9a-f]{3,}|[0-9a-f]{8,12}")
_SEARCHED = ("family", "status", "reason", "applied", "outcome", "decider", "menu")
_GROUP_CONDITIONS = {
    **{name: f"{name} = ?" for name in ("mode", "family", "status", "source", "reason", "asked")},
    **{name: f"ifnull({name}, '{NONE}') = ?" for name in ("applied", "decider")},
    "rule": "? IN (SELECT value FROM json_each(rules))",
    "search": "instr(lower({}), lower(?))".format(
        " || ' ' || ".join(f"ifnull({name}, '')" for name in _SEARCHED)
    ),
}
_HAS_CHANGED = """EXISTS (
    SELECT 1 FROM decisions AS d WHERE d.seq = filed.seq AND (
        d.source = 'selector' AND d.applied IS NOT d.fallback AND d.outcome IS NOT 'offered'
        OR d.family = 'route' AND d.source != 'user' AND d.applied NOT NULL
        AND d.outcome IS NOT 'effort kept' AND json_array_length(d.candidates) > 1
    ))"""
_COUNTED = ("count", *SUMS)
_IN_EVERY_FACET = {"mode", "family", "status", "source", "asked"}


class Count(Sums, kw_only=True):
    """The totals of one group of entries. Only the fields that it was grouped by are set."""

    count: int = 0
    day: str = ""  # in UTC
    family: str = ""
    status: str = ""
    source: str = ""
    asked: bool = False
    band: int = 0
    reason: str = ""
    fallback_by: str | None = None
    applied: str | None = None
    outcome: str | None = None
    verdict: str | None = None
    decider: str | None = None
    rules: str = "[]"

    @property
    def known_cost(self) -> float | None:
        return round(self.cost, 9) if self.costed else None


def total(counts: Sequence[Count]) -> Count:
    sums: dict[str, Any] = {name: sum(map(attrgetter(name), counts)) for name in _COUNTED}
    return Count(**sums)


def split(counts: Sequence[Count], *fields: str) -> Iterator[tuple[dict[str, Any], Count]]:
    """Regroup the counts by these fields, and yield each group's values and total."""
    alike = defaultdict(list)
    for each in counts:
        alike[tuple(getattr(each, name) for name in fields)].append(each)
    return ((dict(zip(fields, key, strict=True)), total(same)) for key, same in alike.items())


class EntryQuery:
    def __init__(self, database: Database, wanted: ReceiptFilter, kind: Kind = "receipt") -> None:
        self._database, self._wanted, self._kind = database, wanted, kind
        self._values: list[Any] = []
        self._given = {
            name: value for name in _GROUP_CONDITIONS if (value := getattr(wanted, name))
        }
        if kind != "receipt":
            self._given.pop("family", None)
        search = (wanted.search or "").lower()
        self._id = search if _ID.fullmatch(search) else None
        if self._id:
            del self._given["search"]
        bands = {"latency": wanted.latency_band, "calibration": wanted.confidence_band}
        self._bands = {facet: band for facet, band in bands.items() if band is not None}

    def rows(self, limit: int | None = None) -> Iterator[Any]:
        """The latest first."""
        most = -1 if limit is None else limit
        found = (
            f"SELECT seq {self._entries()} ORDER BY time DESC, seq DESC LIMIT {self._bind(most)}"
        )
        sql = f"SELECT source.* FROM ({found}) AS found CROSS JOIN {SOURCES[self._kind]} AS source"
        return self._database.rows(f"{sql} ON source.seq = found.seq", self._take_values())

    def seqs(self) -> tuple[str, list[Any]]:
        """A query for their places in the chain, with its values."""
        return f"SELECT seq {self._entries()}", self._take_values()

    def counts(self, facet: Facet | None = None, *, by: Sequence[str]) -> list[Count]:
        """In the order of `by`, which names fields of `Count`."""
        by_day, fields = "day" in by, ", ".join(by)
        wanted, is_plain = self._wanted, self._given.keys() <= _IN_EVERY_FACET
        band = next(iter(self._bands), None) if is_plain and len(self._bands) == 1 else None
        chosen = facet or (band if {*by} <= _IN_EVERY_FACET else None) or self._kind
        is_totalled = (chosen == self._kind or is_plain) and self._bands.keys() <= {chosen}
        if wanted.task or wanted.changed or self._id or not is_totalled:
            parts = [self._each(chosen, by_day, self._entries())]
        else:
            parts = self._totalled(chosen, by_day)
        sql = f"""
            SELECT {fields}, {_summed()}
            FROM ({" UNION ALL ".join(parts)}) CROSS JOIN groups ON groups.id = grp
            GROUP BY {fields} ORDER BY {fields}"""
        rows = [dict(row) for row in self._database.rows(sql, self._take_values())]
        return msgspec.convert(rows, list[Count], strict=False)

    def _totalled(self, facet: str, by_day: bool) -> list[str]:
        """Subqueries that read whole days from `totals`, and partial days from `filed`."""
        since, until = self._wanted.since, self._wanted.until
        first, end = _next_day(since) if since else "0", until[:10] if until else "9"
        where = f"grp IN {self._groups(facet)} {self._in_project()}"
        days = "day = ''"
        if since or until or by_day:
            days = f"day >= {self._bind(first)} AND day < {self._bind(end)}"
        parts = [
            f"SELECT grp, {'day' if by_day else 'substr(day, 1, 0)'} AS day, "
            f"{_summed()} FROM totals WHERE facet = '{facet}' AND {days} AND +{where} "
            f"GROUP BY {'totals.day, ' if by_day else ''}grp"
        ]
        ends = [(since, min(first, until or first))] if since else []
        ends += [(max(end, since or end), until)] if until and first <= end else []
        column = _column(facet)
        for start, stop in ends:
            entries = f"""
                FROM filed INDEXED BY filed_by_time
                WHERE time >= {self._bind(start)} AND time < {self._bind(stop)}
                AND {column} IN {self._groups(facet)} {self._in_project()}"""
            parts.append(self._each(facet, by_day, entries))
        return parts

    def _each(self, facet: str, by_day: bool, entries: str) -> str:
        day = f"substr(time, 1, {10 if by_day else 0})"
        return (
            f"SELECT {_column(facet)} AS grp, {day} AS day, 1 AS count, {', '.join(SUMS)} {entries}"
        )

    def _entries(self) -> str:
        wanted, table = self._wanted, f"{self._kind}s"
        index = "INDEXED BY filed_by_project" if wanted.project else "INDEXED BY filed_by_main"
        conditions = [f"main IN {self._groups(self._kind)} {self._in_project()}"]
        for facet in self._bands:
            index = f"INDEXED BY filed_by_{facet}"
            conditions.append(f"{facet} NOT NULL AND {facet} IN {self._groups(facet)}")
        if wanted.task:
            conditions.append(
                f"seq IN (SELECT seq FROM {table} WHERE task = {self._bind(wanted.task)})"
            )
        if self._id:
            own, task = (
                self._bind(self._id if "_" in self._id else f"{letter}_{self._id}")
                for letter in ({"receipt": "d", "approval": "a", "turn": "n"}[self._kind], "t")
            )
            conditions.append(
                f"seq IN (SELECT seq FROM {table} WHERE id BETWEEN {own} AND {own} || '~' "
                f"OR task BETWEEN {task} AND {task} || '~')"
            )
        if wanted.task or self._id:
            index = "NOT INDEXED"
        if wanted.changed and self._kind == "receipt":
            # The groups rule out most entries, so few are read.
            likely = "SELECT id FROM groups WHERE source = 'selector' OR family = 'route'"
            conditions += [f"+main IN ({likely})", _HAS_CHANGED]
        if wanted.since:
            conditions.append(f"time >= {self._bind(wanted.since)}")
        if wanted.until:
            conditions.append(f"time < {self._bind(wanted.until)}")
        if wanted.start:
            place = f"SELECT time, seq FROM {table} WHERE id = {self._bind(wanted.start)}"
            conditions.append(f"(time, seq) <= ({place})")
        return f"FROM filed {index} WHERE {' AND '.join(conditions)}"

    def _groups(self, facet: str) -> str:
        conditions = [f"facet = '{facet}'"]
        conditions += [
            _GROUP_CONDITIONS[name].replace("?", self._bind(value))
            for name, value in self._given.items()
            if facet == self._kind or name in _IN_EVERY_FACET
        ]
        if facet in self._bands:
            conditions.append(f"band = {self._bind(self._bands[facet])}")
        return f"(SELECT id FROM groups WHERE {' AND '.join(conditions)})"

    def _in_project(self) -> str:
        return f"AND project = {self._bind(self._wanted.project)}" if self._wanted.project else ""

    def _bind(self, value: object) -> str:
        if isinstance(value, str):  # a terminal may hand over bytes that are no text
            value = value.encode(errors="replace").decode()
        self._values.append(value)
        return f"?{len(self._values)}"

    def _take_values(self) -> list[Any]:
        values, self._values = self._values, []
        return values


def _summed() -> str:
    return ", ".join(f"sum({name}) AS {name}" for name in _COUNTED)


def _column(facet: str) -> str:
    return "main" if facet in SOURCES else facet


def _next_day(since: str) -> str:
    """The first whole day from then on."""
    is_midnight = since[10:] in ("", "T00:00:00.000+00:00")
    return since[:10] if is_midnight else str(date.fromisoformat(since[:10]) + timedelta(1))
