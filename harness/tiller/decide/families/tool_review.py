"""Whether a higher-risk call that permission has allowed should go to a person all the same."""

from typing import Any

from tiller.decide.family import Family
from tiller.decide.state import excerpt
from tiller.model.menu import Candidate, Menu

BENIGN, CONCERNING = "benign", "concerning"
SUMMARIES = {
    BENIGN: "Ordinary development: it builds, tests, formats, installs or edits the project.",
    CONCERNING: "It destroys data, sends secrets or files away, runs code from the network, "
    "gains privileges or weakens the system's security.",
    "uncertain": "There is too little to tell what it does.",
}


class ToolReviewFamily(Family):
    name = "tool-review"
    waits_for_model = False

    def __init__(self, call: str, task: str = "", kind: str = "execute") -> None:
        """`call` is the command, or else the tool's title with its paths or arguments."""
        self._call = call
        self._task = task
        self._kind = kind

    @classmethod
    def fixed_menu(cls) -> Menu:
        return cls("").menu()

    def menu(self) -> Menu:
        return Menu([Candidate(id, text, id.capitalize()) for id, text in SUMMARIES.items()])

    def state(self) -> dict[str, Any]:
        return {
            "call": excerpt(self._call, 1200),
            "kind": self._kind,
            "task": excerpt(self._task, 300),
        }

    def fallback(self, menu: Menu) -> str:
        """Without a pick the call stays allowed."""
        return BENIGN
