"""Changes to the policy: proposing, replaying, approving, rejecting and rolling back."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from tiller.base.formatting import counted
from tiller.base.ids import digest_of, new_id, now
from tiller.decide.service import SelectorFor
from tiller.errors import TillerError, UsageError
from tiller.model.selector import SelectorError
from tiller.record.policy.history import (
    Act,
    Change,
    Entry,
    PolicyInForce,
    Snapshot,
    changed,
    differences,
    effective_differences,
    fit_to_release,
)
from tiller.record.policy.replay import Finding, Replayer
from tiller.record.policy.scenarios import Scenarios
from tiller.store.database import Database, KeyValues

MAX_NAME = 200


class Replay(Struct, kw_only=True):
    proposal: str
    time: str
    old: str  # the versions that were compared
    new: str
    changes: list[Change]
    scenarios: int
    scenarios_hash: str
    identical: int
    regressions: int
    asked: int
    findings: list[Finding]

    def in_words(self) -> str:
        if not self.scenarios:
            return "There are no scenarios, so this replay shows only the diff."
        counts = Counter[str](finding.verdict for finding in self.findings)
        parts = [f"{self.identical} identical", counted(counts["regression"], "regression")]
        others = {
            "improvement": counted(counts["improvement"], "improvement"),
            "changed": f"{counts['changed']} otherwise changed",
            "not_replayed": f"{counts['not_replayed']} not replayed",
        }
        parts += [text for verdict, text in others.items() if counts[verdict]]
        return f"{counted(self.scenarios, 'scenario')}: {', '.join(parts)}."


class Proposal(Struct):
    id: str
    time: str
    by: str
    note: str
    changes: list[Change]  # from the policy now in force
    replay: Replay | None  # None if the policy or the scenarios have changed since


class Proposals:
    def __init__(self, policy: PolicyInForce, tasks: Database) -> None:
        self.policy, self.history = policy, policy.history
        self.scenarios, self.key_values = Scenarios(tasks), KeyValues(tasks)

    def proposals(self) -> list[Proposal]:
        """Those that wait for a review, the oldest first."""
        latest = self.policy.snapshot()
        return [self._evaluate(entry, latest)[0] for entry in self.history.open_proposals()]

    def propose(self, changes: list[Change], note: str) -> Proposal:
        """If an open proposal has the same changes, that one is returned."""
        with self.history.database.transaction() as connection:
            latest = self.policy.catch_up(connection)
            changes = differences(latest.rules, wanted := changed(latest.rules, changes))
            for entry in self.history.open_proposals():
                if changed(latest.rules, entry.changes) == wanted:
                    return self._evaluate(entry, latest)[0]
            actor = self.policy.user
            entry = Entry(act="proposed", actor=actor, proposal=new_id("p"), note=note)
            entry = self.history.append(connection, replace(entry, changes=changes), latest)
        return self._evaluate(entry, latest)[0]

    async def replay(self, id: str, selector_for: SelectorFor, *, hosted: bool = False) -> Replay:
        settings, old = self.policy.settings.current, self.policy.snapshot()
        settings.managed.refuse("hosted" if hosted else None)
        proposal, new = self._evaluate(self._open(id), old)
        scenarios, marks = self.scenarios.all(), self._scenarios_hash()
        try:
            replayer = Replayer(selector_for, settings, hosted=hosted)
        except SelectorError as error:
            raise UsageError(str(error)) from error
        policies = old.policy(settings.managed), new.policy(settings.managed)
        findings = await replayer.compare(*policies, scenarios)
        replay = Replay(
            proposal=id,
            time=now(),
            old=old.version,
            new=new.version,
            changes=proposal.changes,
            scenarios=len(scenarios),
            scenarios_hash=marks,
            identical=len(scenarios) - len(findings),
            regressions=sum(finding.verdict == "regression" for finding in findings),
            asked=replayer.asked,
            findings=findings,
        )
        self.key_values.put(f"replay:{id}", replay)
        return replay

    def approve(self, id: str, by: str) -> Entry:
        """One row of the history is the whole act, so a crash leaves the old policy or the new."""
        by = self._approver(by)
        with self.history.database.transaction() as connection:
            proposal, new = self._evaluate(self._open(id), self.policy.catch_up(connection))
            if not proposal.replay:
                is_stale = self.key_values.get(f"replay:{id}", Replay)
                why = "The policy or the scenarios have changed since its replay"
                why = why if is_stale else "This proposal has not been replayed"
                raise TillerError(f"{why}. Run `tiller policy replay {id}` first.")
            note, changes = proposal.replay.in_words(), proposal.changes
            entry = Entry(act="approved", actor=by, proposal=id, note=note, changes=changes)
            return self.history.append(connection, entry, new)

    def reject(self, id: str, by: str | None = None, act: Act = "rejected") -> Entry:
        actor = _name(by) if by is not None else self.policy.user
        with self.history.database.transaction() as connection:
            latest, _ = self.policy.catch_up(connection), self._open(id)
            return self.history.append(connection, Entry(act=act, actor=actor, proposal=id), latest)

    def rollback(self, by: str | None = None) -> Entry:
        """Takes back the latest approval that still stands."""
        actor = self._approver(self.policy.user if by is None else by)
        with self.history.database.transaction() as connection:
            latest, standing = self.policy.catch_up(connection), self.history.before_approvals()
            if not standing:
                raise TillerError("No approval stands, so there is nothing to roll back.")
            id, rules = standing[-1]
            earlier = replace(latest, rules=fit_to_release(rules))
            entry = Entry(act="rolled_back", actor=actor, proposal=id)
            entry.changes = effective_differences(latest.rules, earlier.rules)
            return self.history.append(connection, entry, earlier)

    def _approver(self, by: str) -> str:
        named, by = self.policy.settings.current.managed.approver, _name(by)
        if named and by.casefold() != named.casefold():
            raise UsageError(
                f"Your organisation names {named} as the approver, so the act must be in that name."
            )
        return named or by

    def _open(self, id: str) -> Entry:
        for entry in self.history.open_proposals():
            if entry.proposal == id:
                return entry
        for entry in reversed(self.history.entries()):
            if entry.proposal == id:
                raise UsageError(f"Proposal {id} was {entry.act.replace('_', ' ')} already.")
        raise UsageError(f"There is no proposal {id!r}. `tiller policy proposals` lists them.")

    def _evaluate(self, entry: Entry, latest: Snapshot) -> tuple[Proposal, Snapshot]:
        """The proposal as it stands now, and the policy that approving it would give."""
        id, new = entry.proposal or "", replace(latest, rules=changed(latest.rules, entry.changes))
        replay = self.key_values.get(f"replay:{id}", Replay)
        if replay:
            compared = (replay.old, replay.new, replay.scenarios_hash)
            if compared != (latest.version, new.version, self._scenarios_hash()):
                replay = None
        changes = effective_differences(latest.rules, new.rules)
        return Proposal(id, entry.time, entry.actor, entry.note, changes, replay), new

    def _scenarios_hash(self) -> str:
        return digest_of(self.scenarios.times())


def _name(given: str) -> str:
    name = " ".join(given.split())
    if not (name and name.isprintable() and len(name) <= MAX_NAME):
        raise UsageError(
            f"Give the name of the person who decides, in up to {MAX_NAME} characters."
        )
    return name
