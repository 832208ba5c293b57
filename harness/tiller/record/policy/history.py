"""The policy in force, its history in the hash chain, and the difference between two versions."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiller import __version__
from tiller.base import redaction
from tiller.base.formatting import sentence_case
from tiller.base.ids import digest_of, new_id, now
from tiller.decide.policy import Policy, Rules, shipped_rules
from tiller.errors import StoreError
from tiller.model.receipt import rule_id
from tiller.settings.file import SettingsFile
from tiller.settings.managed import Managed
from tiller.settings.schema import Settings, approver_name
from tiller.store import heads
from tiller.store.database import Database
from tiller.store.policy import PolicyLog
from tiller.store.receipts import ReceiptStore

Key = tuple[str, ...]


class Change(Struct):
    key: Key
    old: Any  # None where the key is absent
    new: Any

    @property
    def name(self) -> str:
        return ".".join(self.key)

    def in_words(self) -> str:
        return f"{self.name}: {value_text(self.old)} → {value_text(self.new)}"


def value_text(value: object) -> str:
    return "not set" if value is None else msgspec.json.encode(value).decode()


def flat(document: object, place: Key = ()) -> dict[Key, Any]:
    """Each value by its path of keys. A list is one value."""
    tables = msgspec.to_builtins(document)
    if not isinstance(tables, dict):
        return {place: tables}
    return {k: v for key, item in tables.items() for k, v in flat(item, (*place, key)).items()}


def differences(old: object, new: object, place: Key = ()) -> list[Change]:
    before, after = flat(old, place), flat(new, place)
    changes = [Change(key, before.get(key), after.get(key)) for key in before | after]
    return [change for change in changes if change.old != change.new]


def effective_differences(old: Rules, new: Rules) -> list[Change]:
    """Like `differences`, but a backend without thresholds counts as having the default ones."""

    def filled(rules: Rules, other: Rules) -> object:
        document = msgspec.to_builtins(rules)
        for name, family in other.families.items():
            tables = document["families"][name]["thresholds"]
            tables |= {id: tables["default"] for id in family.thresholds if id not in tables}
        return document

    return differences(filled(old, new), filled(new, old))


def changed(rules: Rules, changes: Iterable[Change]) -> Rules:
    """Apply the changes. A new backend's thresholds start as a copy of the default ones."""
    document = msgspec.to_builtins(rules)
    for change in changes:
        if change.key[1] not in document[change.key[0]]:
            continue  # an upgrade has removed that family or head
        *parents, key = change.key
        table = document
        for parent in parents:
            table = table.setdefault(parent, msgspec.to_builtins(table.get("default", {})))
        if change.new is None:
            table.pop(key, None)
        else:
            table[key] = change.new
    return msgspec.convert(document, Rules)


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

    @property
    def headline(self) -> str:
        act = "Setting changed" if self.act == "set" else sentence_case(self.act)
        return f"{act} {self.proposal or ''}".strip()


class PolicyHistory:
    def __init__(self, receipts: Database) -> None:
        self.database = receipts
        self._log = PolicyLog(receipts)

    def position(self) -> int | None:
        """A value that changes with every new entry."""
        return self._log.position()

    def latest(self) -> Snapshot | None:
        text = self._log.snapshot()
        return _decode(text) if text else None

    def snapshot(self, version: str) -> Snapshot | None:
        text = self._log.snapshot(version)
        return _decode(text) if text else None

    def entries(self, *, only_open_proposals: bool = False) -> list[Entry]:
        """Oldest first."""
        rows = self._log.entries(only_open_proposals=only_open_proposals)
        try:
            rows = [row | {"changes": msgspec.json.decode(row["changes"])} for row in rows]
            return msgspec.convert(rows, list[Entry])
        except msgspec.DecodeError as error:
            raise StoreError(_UNREADABLE) from error

    def open_proposals(self) -> list[Entry]:
        return self.entries(only_open_proposals=True)

    def before_approvals(self) -> list[tuple[str, Rules]]:
        """Each approval that still stands, with the rules that it replaced. Oldest first."""
        return [(id, _decode(before).rules) for id, before in self._log.before_approvals()]

    def append(self, connection: sqlite3.Connection, entry: Entry, after: Snapshot) -> Entry:
        entry.version = after.version
        row = msgspec.structs.asdict(entry := redaction.masked(entry))
        row["changes"] = msgspec.json.encode(entry.changes).decode()
        row["policy"] = msgspec.json.encode(after).decode()
        self._log.append(connection, row)
        return entry


def _decode(text: str) -> Snapshot:
    try:
        return msgspec.json.decode(text, type=Snapshot)
    except msgspec.DecodeError as error:
        raise StoreError(_UNREADABLE) from error


MANAGER = "The managed file"


class PolicyInForce:
    def __init__(self, receipts: Database, settings: SettingsFile) -> None:
        self.history = PolicyHistory(receipts)
        self.settings = settings
        self._known: tuple[int | None, Settings, Policy] | None = None
        self._has_checked_release = False
        settings.around_update = self.current

    @property
    def user(self) -> str:
        """The login name, which need not be the approver's."""
        return approver_name(Settings())

    def current(self) -> Policy:
        """Cached: while nothing changes it costs one read of the settings and one query."""
        position, settings = self.history.position(), self.settings.last_good
        if not self._known or self._known[0] != position or self._known[1] is not settings:
            self._known = (position, settings, self.snapshot().policy(settings.managed))
        return self._known[2]

    def snapshot(self) -> Snapshot:
        latest = self.history.latest()
        if not latest or self._is_upgraded(latest) or self._with_settings(latest) != latest:
            with self.history.database.transaction() as connection:
                latest = self.catch_up(connection)
        self._has_checked_release = True
        return latest

    def catch_up(self, connection: sqlite3.Connection) -> Snapshot:
        """Record an upgrade or changed settings. The caller holds the write lock."""
        latest = self.history.latest()
        if latest is None:
            latest = self._with_settings(
                Snapshot(_store_shipped_heads(), {}, {}, __version__, shipped_rules())
            )
            note = f"The policy that Tiller {__version__} ships."
            self.history.append(connection, Entry(act="installed", actor=TILLER, note=note), latest)
        if self._is_upgraded(latest):
            latest = self._upgrade(connection, latest)
        now = self._with_settings(latest)
        if changes := differences(latest.managed, now.managed, ("managed",)):
            entry = Entry(act="set", actor=MANAGER, changes=changes)
            self.history.append(connection, entry, replace(latest, managed=now.managed))
        if changes := differences(latest.settings, now.settings):
            entry = Entry(act="set", actor=self.user, changes=changes)
            self.history.append(connection, entry, now)
        return now

    def _is_upgraded(self, latest: Snapshot) -> bool:
        # Checked once, so that an older process that is still running cannot undo an upgrade.
        is_same = (latest.release, latest.shipped) == (__version__, shipped_rules())
        return not (self._has_checked_release or is_same)

    def _upgrade(self, connection: sqlite3.Connection, old: Snapshot) -> Snapshot:
        """Apply the new release's stages, and turn its other changes into a proposal."""
        shipped = _store_shipped_heads()
        rules = _restaged(fit_to_release(old.rules), old.shipped, shipped)
        new = replace(old, rules=rules, release=__version__, shipped=shipped)
        note = f"From Tiller {old.release} to {__version__}."
        note = note if old.release != __version__ else "The shipped policy has changed."
        entry = Entry(act="upgraded", actor=TILLER, note=note)
        entry.changes = differences(old.rules, new.rules)
        self.history.append(connection, entry, new)
        wanted = new.rules
        for earlier in self.history.open_proposals():  # merge an earlier upgrade's proposal
            if earlier.actor == TILLER:
                wanted = changed(wanted, earlier.changes)
                entry = Entry(act="withdrawn", actor=TILLER, proposal=earlier.proposal)
                self.history.append(connection, entry, new)
        ours = flat(wanted)  # a value that differs from the shipped one is the user's choice
        news = [c for c in differences(old.shipped, shipped) if ours.get(c.key) == c.old]
        wanted = changed(wanted, [change for change in news if change.new is not None])
        if offered := differences(new.rules, wanted):
            note = f"What Tiller {__version__} ships."
            entry = Entry(act="proposed", actor=TILLER, proposal=new_id("p"), note=note)
            self.history.append(connection, replace(entry, changes=offered), new)
        return new

    def _with_settings(self, snapshot: Snapshot) -> Snapshot:
        settings = self.settings.last_good
        managed = replace(settings.managed, deny=list(map(rule_id, settings.managed.deny)))
        snapshot = replace(snapshot, managed=msgspec.to_builtins(managed))
        if self.settings.is_broken and snapshot.settings:  # keep the last good settings
            return snapshot
        return replace(snapshot, settings=_decision_settings(settings))


def policy_in_force() -> Policy:
    """The policy in force, for a command that has no host."""
    with closing(ReceiptStore().database) as receipts:
        return PolicyInForce(receipts, SettingsFile()).current()


def fit_to_release(rules: Rules) -> Rules:
    """Drop the families and heads that this release lacks, and add its new ones as shipped."""
    shipped = shipped_rules()
    return Rules(
        {name: rules.families.get(name, family) for name, family in shipped.families.items()},
        {name: rules.heads.get(name, digest) for name, digest in shipped.heads.items()},
    )


def _restaged(rules: Rules, old: Rules, new: Rules) -> Rules:
    """A family that the user has not edited takes its new stage, with the rules that earned it."""
    families, digests = dict(rules.families), dict(rules.heads)
    for name, family in new.families.items():
        before, head = old.families.get(name), f"{name}.json"
        is_edited = families[name] != before or digests.get(head) != old.heads.get(head)
        if before and before.stage != family.stage and not is_edited:
            families[name] = family
            if head in new.heads:
                digests[head] = new.heads[head]
    return Rules(families, digests)


def _store_shipped_heads() -> Rules:
    """Copy the shipped heads to the data folder, safe from upgrades. Returns the rules."""
    for name in shipped_rules().heads:
        heads.keep_head(heads.SHIPPED / name)
    return shipped_rules()


def _decision_settings(settings: Settings) -> dict[str, Any]:
    """The settings that affect decisions. No command or address, which may hold a secret."""
    selector = msgspec.to_builtins(settings.selector)
    del selector["hosted"]["base_url"]
    if not selector["share_excerpts"]:  # or an upgrade would be recorded as the user's change
        del selector["share_excerpts"]
    chosen: dict[str, Any] = {
        "default_route": settings.default_route,
        "selector": selector,
        "families": settings.families,
    }
    for kind in ("providers", "models"):
        entries = getattr(settings, kind).items()
        chosen[kind] = {id: {"tier": each.tier, "enabled": each.enabled} for id, each in entries}
    return redaction.masked(chosen)
