"""How many of a batch's first browser actions are routine, and share one request for permission."""

from collections.abc import Sequence
from typing import Any

from tiller.browser.page import Action
from tiller.decide.family import Family
from tiller.decide.state import redact_text
from tiller.model.menu import Candidate, Excluded, Menu

EXCERPT = 160


class BrowserActionFamily(Family):
    """A candidate's id is the length of its prefix. No prefix includes a risky action."""

    name = "browser-action"

    def __init__(self, page: str, actions: Sequence[Action]) -> None:
        """`page` is the title of the page."""
        self._page = page
        self._actions = actions

    def menu(self) -> Menu:
        menu, reason = Menu([_prefix(0)], []), None
        for length, action in enumerate(self._actions, 1):
            reason = reason or (action.risk and f"action {length} is {action.risk}")
            prefix = _prefix(length)
            if reason:
                menu.excluded.append(Excluded(prefix.id, prefix.label, reason))
            else:
                menu.candidates.append(prefix)
        return menu

    def state(self) -> dict[str, Any]:
        return {
            "page": _short(self._page),
            "actions": [_short(a.description) for a in self._actions],
        }

    def fallback(self, menu: Menu) -> str:
        """Without a confident pick, the user approves each action separately."""
        return "0"


def _prefix(length: int) -> Candidate:
    if not length:
        return Candidate("0", "The very first action needs care.", "One by one", {"length": 0})
    summary = f"The actions up to number {length} are routine and can be taken back, and no more."
    return Candidate(str(length), summary, f"First {length} together", {"length": length})


def _short(text: str) -> str:
    return redact_text(text)[:EXCERPT]
