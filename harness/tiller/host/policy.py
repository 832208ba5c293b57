"""The policy in force, its history, its scenarios, and proposals to change it."""

from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from tiller.decide.policy import Policy, Thresholds
from tiller.decide.service import SelectorSource
from tiller.errors import UsageError
from tiller.record.policy import document
from tiller.record.policy.document import as_toml
from tiller.record.policy.history import Change, Entry, PolicyInForce, Snapshot, value_text
from tiller.record.policy.proposals import Proposal, Proposals, Replay
from tiller.record.policy.replay import Finding, Verdict, finding_lines
from tiller.record.policy.scenarios import Scenario, keep
from tiller.settings.file import SettingsFile
from tiller.settings.schema import approver_name
from tiller.store.heads import keep_head
from tiller.store.stores import Stores

if TYPE_CHECKING:
    from tiller.record.policy.examples import Example

__all__ = [
    "Change",
    "Entry",
    "Finding",
    "Policy",
    "PolicyOverview",
    "PolicyService",
    "Proposal",
    "Replay",
    "Scenario",
    "Thresholds",
    "Verdict",
    "as_toml",
    "finding_lines",
    "value_text",
]


class PolicyOverview(Struct):
    version: str
    toml: str
    backend: str  # that decides now
    thresholds: dict[str, Thresholds]  # that backend's, by family
    is_hosted: bool
    approver: str
    proposals: list[Proposal]
    scenarios: list[Scenario]
    history: list[Entry]
    latest_approval: str | None  # that still stands
    problem: str  # with the user's edit of policy.toml


class PolicyService:
    def __init__(
        self, settings: SettingsFile, stores: Stores, selectors: Callable[[], SelectorSource]
    ) -> None:
        self.in_force = PolicyInForce(stores.receipts.database, settings)
        self._settings, self._stores, self._selectors = settings, stores, selectors

    def current(self) -> Policy:
        return self.in_force.current()

    def snapshot(self) -> Snapshot:
        return self.in_force.snapshot()

    def history(self) -> list[Entry]:
        """The oldest first."""
        return self.in_force.history.entries()

    def sync_file(self) -> str:
        """Turn an edit of policy.toml into a proposal. Returns its mistake, if it has one."""
        try:
            document.sync_policy_file(self._review)
        except UsageError as error:
            return f"{error} The edit has no effect. Correct the file, or delete it."
        return ""

    def overview(self) -> PolicyOverview:
        problem, settings = self.sync_file(), self._settings.last_good
        policy, selector = self.snapshot(), settings.selector
        is_hosted = selector.mode == "hosted"
        backend = selector.hosted.service if is_hosted else selector.backend
        return PolicyOverview(
            policy.version,
            as_toml(policy),
            backend,
            {
                name: family.thresholds_for(backend)
                for name, family in policy.rules.families.items()
            },
            is_hosted,
            approver_name(settings),
            self.proposals(),
            self.scenarios(),
            self.history(),
            next((id for id, _ in reversed(self.in_force.history.before_approvals())), None),
            problem,
        )

    def proposals(self) -> list[Proposal]:
        return self._review.proposals()

    def open_proposal_count(self) -> int:
        self.current()  # an upgrade may bring a proposal
        return len(self.in_force.history.open_proposals())

    def proposals_to_review(self) -> int:
        """The count after taking in an edit of policy.toml. It does not create that file."""
        if document.policy_file_path().exists():
            self.sync_file()
        return self.open_proposal_count()

    def propose(self, toml: bytes, source: str, note: str) -> Proposal:
        """`source` names the text in an error."""
        return document.propose_text(self._review, toml, source, note)

    def propose_heads(self, files: Iterable[Path], note: str) -> Proposal:
        changes = [Change(("heads", file.name), None, keep_head(file)) for file in files]
        return self._review.propose(changes, note)

    async def replay(self, id: str, *, hosted: bool = False) -> Replay:
        selectors, settings = self._selectors(), self._settings.current
        return await self._review.replay(
            id, lambda mode: selectors.get(mode, settings), hosted=hosted
        )

    def approve(self, id: str, by: str) -> Entry:
        return self._review.approve(id, by)

    def reject(self, id: str, by: str | None = None) -> Entry:
        return self._review.reject(id, by)

    def rollback(self, by: str | None = None) -> Entry:
        return self._review.rollback(by)

    def scenarios(self) -> list[Scenario]:
        return self._review.scenarios.all()

    def keep_scenario(self, receipt: str, expect: str | None) -> Scenario:
        return keep(self._stores.tasks, self._stores.receipts, receipt, expect)

    def add_scenarios(self, scenarios: Iterable[Scenario]) -> None:
        self._review.scenarios.add(scenarios)

    def remove_scenario(self, id: str) -> None:
        self._review.scenarios.remove(id)

    def examples(self, family: str) -> list["Example"]:
        """The user's own decisions with their outcomes, for training a head."""
        from tiller.record.policy.examples import examples

        return examples(family, self._stores.tasks, self._stores.receipts)

    @cached_property
    def _review(self) -> Proposals:
        return Proposals(self.in_force, self._stores.tasks.database)
