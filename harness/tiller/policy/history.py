"""All that has happened to the policy, in the receipts' hash chain. The last entry is in force."""

import sqlite3
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tiller import redaction
from tiller.decisions.policy import Policy, Rules
from tiller.errors import StoreError
from tiller.ids import digest_of, now
from tiller.policy.changes import Change
from tiller.settings.managed import Managed
from tiller.store import chain
from tiller.store.database import Database

Act = Literal[
    "installed", "upgraded", "set", "proposed", "withdrawn", "rejected", "approved", "rolled_back"
]
TILLER = "Tiller"  # the actor where no person acted
_UNREADABLE = (
    "The policy in receipts.db is from a newer Tiller, or was edited. "
    "Restart or upgrade Tiller; `tiller decisions verify` finds an edit."
)


class Snapshot(Struct):
    """One version of the policy, whole."""

    rules: Rules
    settings: dict[str, Any]  # the keys of config.toml that bear on decisions
    managed: dict[str, Any]
    release: str  # stands for the menu rules and the backends' pinned weights, which are code
    shipped: Rules  # what that release ships, from which the next upgrade is measured

    @property
    def version(self) -> str:
        return digest_of([self.rules, self.settings, self.managed, self.release])

    def policy(self, managed: Managed | None = None) -> Policy:
        return Policy(self.version, self.rules.families, self.rules.heads, managed or Managed())


class Entry(Struct, kw_only=True):
    time: str = msgspec.field(default_factory=now)
    act: Act
    actor: str
    version: str = ""  # in force after it
    proposal: str | None = None
    note: str = ""
    changes: list[Change] = []


class History:
    def __init__(self, receipts: Database) -> None:
        self.database = receipts

    def position(self) -> int | None:
        """Moves with every entry."""
        position: int | None = next(self.database.rows("SELECT max(seq) FROM policy_history"))[0]
        return position

    def latest(self) -> Snapshot | None:
        return self._snapshot("true", [])

    def snapshot(self, version: str) -> Snapshot | None:
        return self._snapshot("version = ?", [version])

    def entries(self, where: str = "true") -> list[Entry]:
        """The oldest first."""
        columns = ", ".join(Entry.__struct_fields__)
        sql = f"SELECT {columns} FROM policy_history WHERE {where} ORDER BY seq"
        try:
            rows = [
                dict(row) | {"changes": msgspec.json.decode(row["changes"])}
                for row in self.database.rows(sql)
            ]
            return msgspec.convert(rows, list[Entry])
        except msgspec.DecodeError as error:
            raise StoreError(_UNREADABLE) from error

    def open_proposals(self) -> list[Entry]:
        closed = "SELECT proposal FROM policy_history WHERE act IN "
        closed += "('withdrawn', 'rejected', 'approved')"
        return self.entries(f"act = 'proposed' AND proposal NOT IN ({closed})")

    def before_approvals(self) -> list[tuple[str, Rules]]:
        """Each approval that still stands, with the rules that it replaced. The latest is last."""
        sql = """
            SELECT proposal, before FROM (
                SELECT seq, act, proposal, lag(policy) OVER (ORDER BY seq) AS before
                FROM policy_history)
            WHERE act = 'approved'
                AND proposal NOT IN (SELECT proposal FROM policy_history WHERE act = 'rolled_back')
            ORDER BY seq"""
        return [(id, _decode(before).rules) for id, before in self.database.rows(sql)]

    def append(self, connection: sqlite3.Connection, entry: Entry, after: Snapshot) -> Entry:
        entry.version = after.version
        row = msgspec.structs.asdict(entry := redaction.masked(entry))
        row["changes"] = msgspec.json.encode(entry.changes).decode()
        row["policy"] = msgspec.json.encode(after).decode()
        chain.append(connection, "policy_history", row)
        return entry

    def _snapshot(self, where: str, values: list[str]) -> Snapshot | None:
        sql = f"SELECT policy FROM policy_history WHERE {where} ORDER BY seq DESC LIMIT 1"
        row = self.database.row(sql, values)
        return _decode(row["policy"]) if row else None


def _decode(text: str) -> Snapshot:
    try:
        return msgspec.json.decode(text, type=Snapshot)
    except msgspec.DecodeError as error:
        raise StoreError(_UNREADABLE) from error
