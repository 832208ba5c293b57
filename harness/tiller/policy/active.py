"""The policy in force. No version is used before the history holds it."""

import sqlite3
from contextlib import closing
from typing import Any

import msgspec
from msgspec.structs import replace

from tiller import __version__, redaction
from tiller.decisions.policy import Policy, Rules, shipped_rules
from tiller.ids import new_id
from tiller.model.receipt import rule_id
from tiller.policy.changes import changed, differences, flat
from tiller.policy.history import TILLER, Entry, History, Snapshot
from tiller.settings.file import SettingsFile
from tiller.settings.schema import Settings, approver_name
from tiller.store import heads
from tiller.store.database import Database
from tiller.store.receipts import ReceiptStore

MANAGER = "The managed file"


class PolicyInForce:
    def __init__(self, receipts: Database, settings: SettingsFile) -> None:
        self.history = History(receipts)
        self.settings = settings
        self._known: tuple[int | None, Settings, Policy] | None = None
        self._has_met_release = False
        settings.around_update = self.current

    @property
    def user(self) -> str:
        """Whoever is at the keyboard, who need not be the approver."""
        return approver_name(Settings())

    def current(self) -> Policy:
        """One look at the settings and one indexed query, unless something has changed."""
        position, settings = self.history.position(), self.settings.last_good
        if not self._known or self._known[0] != position or self._known[1] is not settings:
            self._known = (position, settings, self.snapshot().policy(settings.managed))
        return self._known[2]

    def snapshot(self) -> Snapshot:
        latest = self.history.latest()
        if not latest or self._is_upgraded(latest) or self._with_settings(latest) != latest:
            with self.history.database.transaction() as connection:
                latest = self.catch_up(connection)
        self._has_met_release = True
        return latest

    def catch_up(self, connection: sqlite3.Connection) -> Snapshot:
        """Under the write lock: record what has changed outside the gate."""
        latest = self.history.latest()
        if latest is None:
            latest = self._with_settings(Snapshot(_kept(), {}, {}, __version__, shipped_rules()))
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
        # Only at its start: a process from before an upgrade must not undo it.
        is_same = (latest.release, latest.shipped) == (__version__, shipped_rules())
        return not (self._has_met_release or is_same)

    def _upgrade(self, connection: sqlite3.Connection, old: Snapshot) -> Snapshot:
        """What was in force stays. What the release would change in it becomes a proposal."""
        shipped = _kept()
        new = replace(old, rules=conformed(old.rules), release=__version__, shipped=shipped)
        note = f"From Tiller {old.release} to {__version__}."
        note = note if old.release != __version__ else "The shipped policy has changed."
        entry = Entry(act="upgraded", actor=TILLER, note=note)
        entry.changes = differences(old.rules, new.rules)
        self.history.append(connection, entry, new)
        wanted = new.rules
        for earlier in self.history.open_proposals():  # one upgrade's proposal takes in the last's
            if earlier.actor == TILLER:
                wanted = changed(wanted, earlier.changes)
                entry = Entry(act="withdrawn", actor=TILLER, proposal=earlier.proposal)
                self.history.append(connection, entry, new)
        ours = flat(wanted)  # where that differs from what was shipped, the user chose so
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
        if self.settings.is_broken and snapshot.settings:  # a broken file is nobody's choice
            return snapshot
        return replace(snapshot, settings=_bearing_on_decisions(settings))


def policy_in_force() -> Policy:
    """For a command that has no host."""
    with closing(ReceiptStore().database) as receipts:
        return PolicyInForce(receipts, SettingsFile()).current()


def conformed(rules: Rules) -> Rules:
    """With exactly this release's families and heads. One that is new starts as shipped."""
    shipped = shipped_rules()
    return Rules(
        {name: rules.families.get(name, family) for name, family in shipped.families.items()},
        {name: rules.heads.get(name, digest) for name, digest in shipped.heads.items()},
    )


def _kept() -> Rules:
    """The shipped rules, whose heads must outlive this release."""
    for name in shipped_rules().heads:
        heads.keep_head(heads.SHIPPED / name)
    return shipped_rules()


def _bearing_on_decisions(settings: Settings) -> dict[str, Any]:
    """No command, address or variable: these may hold paths and secrets."""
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
