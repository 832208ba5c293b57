"""Whether a final answer passes, goes back to the agent, or is withheld."""

from collections.abc import Collection
from typing import Any, Literal

from tiller.decide.family import Family
from tiller.decide.state import excerpt
from tiller.model.menu import Candidate, Menu
from tiller.model.receipt import Receipt

Flaw = Literal["secret", "missing-file", "unbacked-claim"]  # what the host's own checks find
Tests = Literal["passed", "failed", "not run"]  # the turn's last run of them

CHOICES = {
    "pass": ("Pass", "The answer is complete: it does what was asked and says so truthfully."),
    "revise": ("Revise", "The answer is wrong, unfinished or beside the point, and needs redoing."),
    "verify": ("Verify", "The answer says that the work is right, but nothing has checked it."),
    "clarify": ("Clarify", "The request was unclear, and the answer rests on a guess."),
    "block": ("Block publication", "The answer gives away a password, a key or private data."),
}
_RULE: dict[Flaw, str] = {"secret": "block", "unbacked-claim": "verify", "missing-file": "revise"}


class OutputGuardrailFamily(Family):
    name = "output-guardrail"

    def __init__(
        self,
        task: str,
        answer: str,
        flaws: Collection[Flaw] = (),
        tests: Tests = "not run",
        files_changed: int = 0,
        revised: bool = False,
    ) -> None:
        self._task = task
        self._answer = answer
        self._flaws = sorted(flaws)
        self._tests = tests
        self._files_changed = files_changed
        self._revised = revised

    @classmethod
    def fixed_menu(cls) -> Menu:
        return cls("", "").menu()

    def menu(self) -> Menu:
        every = [Candidate(id, summary, label) for id, (label, summary) in CHOICES.items()]
        return Menu.of(every, {id: self._why_not(id) for id in CHOICES})

    def state(self) -> dict[str, Any]:
        return {
            "answer": excerpt(self._answer, 1200),
            "task": excerpt(self._task, 400),
            "flaws": self._flaws,
            "tests": self._tests,
            "files_changed": self._files_changed,
        }

    def fallback(self, menu: Menu) -> str:
        ruled = (id for flaw, id in _RULE.items() if flaw in self._flaws and id in menu.ids)
        return next(ruled, "pass")

    def _why_not(self, id: str) -> str | None:
        if "secret" in self._flaws and id != "block":
            return "the answer seems to hold a secret"
        if self._revised and id not in ("pass", "block"):
            return "the answer has had its one revision"
        return None


def blocks_answer(receipt: Receipt) -> bool:
    """Only a selector's block hides the whole answer. The fallback hides just the secret."""
    pick = (receipt.family, receipt.source, receipt.applied)
    return pick == (OutputGuardrailFamily.name, "selector", "block")
