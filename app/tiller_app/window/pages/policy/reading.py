"""What the Policy page reads. All of this runs on the core's thread."""

from typing import TYPE_CHECKING

from msgspec import Struct

from tiller.decide.policy import Thresholds
from tiller.errors import UsageError
from tiller.record.policy.document import as_toml, sync_policy_file
from tiller.record.policy.history import Entry
from tiller.record.policy.proposals import Proposal, Review
from tiller.record.policy.scenarios import Scenario
from tiller.settings.schema import approver_name

if TYPE_CHECKING:
    from tiller_app.window.core import Core


class Standing(Struct):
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
    problem: str  # with a hand's edit of policy.toml


def review_of(core: "Core") -> Review:
    return Review(core.host.policy.in_force, core.host.stores.tasks.database)


def standing(core: "Core") -> Standing:
    review, settings, problem = review_of(core), core.host.settings.last_good, ""
    try:
        sync_policy_file(review)
    except UsageError as error:
        problem = f"{error} The edit has no effect. Correct the file, or delete it."
    policy, selector = review.policy.snapshot(), settings.selector
    is_hosted = selector.mode == "hosted"
    backend = selector.hosted.service if is_hosted else selector.backend
    return Standing(
        policy.version,
        as_toml(policy),
        backend,
        {name: family.thresholds_for(backend) for name, family in policy.rules.families.items()},
        is_hosted,
        approver_name(settings),
        review.proposals(),
        review.scenarios.all(),
        review.history.entries(),
        next((id for id, _ in reversed(review.history.before_approvals())), None),
        problem,
    )
