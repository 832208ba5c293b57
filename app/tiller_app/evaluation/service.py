"""The decision service as scoring uses it."""

from msgspec.structs import replace

from tiller.decide.service import DecisionService
from tiller.model.selector import Selector
from tiller.record.policy.history import policy_in_force

PATIENCE_SECONDS = 120


def scoring_service(selector: Selector) -> DecisionService:
    """Keeps no receipts, and waits longer than a task would: a busy machine changes no score."""
    policy = policy_in_force()
    families = {
        name: replace(
            family,
            bounds=replace(
                family.bounds, deadline_seconds=PATIENCE_SECONDS, lifetime_seconds=PATIENCE_SECONDS
            ),
        )
        for name, family in policy.families.items()
    }
    patient = replace(policy, families=families)
    return DecisionService(patient, lambda _: selector, lambda *_: None, wait_for_selector=True)
