"""The order of a shortlist of skills or of MCP tools."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any, Literal

from tiller.base.formatting import stem, words_in
from tiller.decide.family import Family
from tiller.decide.state import redact_text
from tiller.model.menu import Candidate, Excluded, Menu
from tiller.model.receipt import Receipt

SHORTLIST = 12
TASK_EXCERPT = 600
TASK_SEARCHED = 10_000
DESCRIPTION_EXCERPT = 160


class SkillToolSelectionFamily(Family):
    name = "skill-tool-selection"

    def __init__(
        self,
        prompt: str,
        descriptions: Mapping[str, str],
        requested: Collection[str] = (),
        kind: Literal["Skill", "MCP tool"] = "Skill",
    ) -> None:
        """`descriptions` are by name. The user asked for those in `requested`."""
        self._prompt = prompt
        self._descriptions = descriptions
        self._kind = kind
        self._requested = [name for name in requested if name in descriptions]
        others = [name for name in _by_shared_words(prompt, descriptions) if name not in requested]
        # Names are user content, so receipts identify each item by its position.
        self.names = {f"item-{place}": name for place, name in enumerate(others[:SHORTLIST], 1)}
        self._left_out = len(others) - len(self.names)

    def menu(self) -> Menu:
        kind = self._kind
        counts = [
            ("requested", len(self._requested), "the user asked by name, which comes first"),
            ("rest", self._left_out, f"the first {SHORTLIST} share more words with the prompt"),
        ]
        return Menu(
            [
                Candidate(id, f"{kind}.", f"{kind} {place}", {"place": place})
                for place, id in enumerate(self.names, 1)
            ],
            [Excluded(id, f"{count} more", reason) for id, count, reason in counts if count],
        )

    def excerpts(self) -> dict[str, str]:
        return {
            id: redact_text(f"{name}: {self._descriptions[name]}")[:DESCRIPTION_EXCERPT]
            for id, name in self.names.items()
        }

    def state(self) -> dict[str, Any]:
        return {"task": redact_text(self._prompt)[:TASK_EXCERPT]}

    def fallback(self, menu: Menu) -> str | None:
        return next(iter(menu.ids), None)

    def order(self, receipt: Receipt) -> list[str]:
        """The names that the user asked for, then the shortlist from most to least probable."""
        shares = receipt.probabilities if receipt.source == "selector" else {}
        ids = sorted(self.names, key=lambda id: (id != receipt.applied, -shares.get(id, 0)))
        return [*self._requested, *(self.names[id] for id in ids)]


def _by_shared_words(prompt: str, descriptions: Mapping[str, str]) -> list[str]:
    """A word counts for more where fewer descriptions have it."""
    wanted = _stems(prompt[:TASK_SEARCHED])
    shared = {name: _stems(f"{name} {text}") & wanted for name, text in descriptions.items()}
    counts = Counter(word for words in shared.values() for word in words)
    weights = {word: math.log((len(shared) + 1) / count) for word, count in counts.items()}
    return sorted(shared, key=lambda name: (-math.fsum(weights[s] for s in shared[name]), name))


def _stems(text: str) -> set[str]:
    return {stem(word) for word in words_in(text) if len(word) > 2}
