"""One decision for a program of your own. It is recorded, and nothing is run."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tiller.decide.family import Family
from tiller.host.decisions import decide_for_caller
from tiller.model.enums import Mode
from tiller.model.receipt import Receipt
from tiller.model.selector import SelectorStatus
from tiller.settings.file import SettingsFile
from tiller.settings.schema import Settings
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
    file, selectors = SettingsFile(), Selectors(on_status)
    try:
        return await decide_for_caller(family, mode, file, selectors, shared_families(file.current))
    finally:
        await selectors.close()


def shared_families(settings: Settings) -> list[str]:
    """A caller's `desktop-action` holds no answer and no file's name, only its own state."""
    return [*settings.selector.share_excerpts, DESKTOP_ACTION]
