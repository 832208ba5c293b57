"""Decisions that belong to no task. They need no Host, so they never open the tasks' database."""

from contextlib import closing

from msgspec.structs import replace

from tiller.decide.family import Family
from tiller.decide.service import DecisionContext, DecisionService, SelectorSource
from tiller.model.enums import Mode
from tiller.model.receipt import Outcome, Receipt
from tiller.model.selector import Selector
from tiller.record.policy.history import PolicyInForce, policy_in_force
from tiller.settings.file import SettingsFile
from tiller.store.receipts import ReceiptStore

SCORING_SECONDS = 120


async def decide_for_caller(
    family: Family,
    mode: Mode | None,
    file: SettingsFile,
    selectors: SelectorSource,
    sharing: list[str],
) -> Receipt:
    """Decide and record. `sharing` lists the families whose excerpts a hosted selector may see."""
    settings = file.current
    settings.managed.refuse(mode)
    receipts = ReceiptStore()
    service = DecisionService(
        PolicyInForce(receipts.database, file).current,
        lambda mode: selectors.get(mode, settings),
        lambda receipt, _state: receipts.add(receipt),
        wait_for_selector=True,
        stand_in=lambda: selectors.local(settings),
    )
    with closing(receipts.database):
        context = DecisionContext(mode or settings.selector.mode, stages=settings.families)
        context.sharing = sharing
        receipt = await service.decide(family, context)
        receipt.outcome = "returned"  # all that Tiller sees of it
        receipts.conclude(receipt.id, Outcome(outcome=receipt.outcome))
        return receipt


def scoring_service(selector: Selector) -> DecisionService:
    """Keeps no receipts, and waits longer than a task would: a busy machine changes no score."""
    policy = policy_in_force()
    families = {
        name: replace(
            family,
            bounds=replace(
                family.bounds, deadline_seconds=SCORING_SECONDS, lifetime_seconds=SCORING_SECONDS
            ),
        )
        for name, family in policy.families.items()
    }
    patient = replace(policy, families=families)
    return DecisionService(patient, lambda _: selector, lambda *_: None, wait_for_selector=True)
