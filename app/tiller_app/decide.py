"""One decision for a program of your own. It is recorded, and nothing is run."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from tiller.decide.family import Family
from tiller.decide.service import DecisionContext, DecisionService
from tiller.model.enums import Mode
from tiller.model.receipt import Outcome, Receipt
from tiller.model.selector import SelectorStatus
from tiller.record.policy.history import PolicyInForce
from tiller.settings.file import SettingsFile
from tiller.settings.schema import Settings
from tiller.store.receipts import ReceiptStore
from tiller_app.callers_menu import DESKTOP_ACTION, CallersMenu
from tiller_selectors.registry import Selectors


def decide(
    family: str,
    state: Mapping[str, Any],
    candidates: Sequence[Mapping[str, Any]],
    *,
    fallback: str | None = None,
    mode: Mode | None = None,
) -> Receipt:
    """Act on the receipt's `applied`. A wrong question raises tiller.errors.UsageError.

    It blocks, so from a coroutine call it through `asyncio.to_thread`.
    """
    question = {"state": state, "candidates": candidates, "fallback": fallback}
    return asyncio.run(decide_once(CallersMenu(family, question), mode))


async def decide_once(
    family: Family, mode: Mode | None, on_status: Callable[[SelectorStatus], None] | None = None
) -> Receipt:
    settings = (file := SettingsFile()).current
    settings.managed.refuse(mode)
    selectors, receipts = Selectors(on_status), ReceiptStore()
    service = DecisionService(
        PolicyInForce(receipts.database, file).current,
        lambda mode: selectors.get(mode, settings),
        lambda receipt, _state: receipts.add(receipt),
        wait_for_selector=True,
        stand_in=lambda: selectors.local(settings),
    )
    with closing(receipts.database):
        try:
            occasion = DecisionContext(mode or settings.selector.mode, stages=settings.families)
            occasion.sharing = shared_families(settings)
            receipt = await service.decide(family, occasion)
            receipt.outcome = "returned"  # all that Tiller sees of it
            receipts.conclude(receipt.id, Outcome(outcome=receipt.outcome))
            return receipt
        finally:
            await selectors.close()


def shared_families(settings: Settings) -> list[str]:
    """A caller's `desktop-action` holds no answer and no file's name, only its own state."""
    return [*settings.selector.share_excerpts, DESKTOP_ACTION]
