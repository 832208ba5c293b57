"""What a selector may choose from, and what the host kept off the list."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct


class Candidate(Struct, omit_defaults=True):
    """One option. It is stored in the receipt, so it must hold no user content."""

    id: str
    summary: str
    label: str = ""
    facts: dict[str, Any] = {}  # the evidence that a trained head weighs


class Excluded(Struct, omit_defaults=True):
    id: str
    label: str
    reason: str
    rule: str | None = None  # what Insights counts it under, if `reason` has details that vary


class Menu(Struct):
    candidates: list[Candidate]  # in the host's order of preference
    excluded: list[Excluded] = []

    @classmethod
    def of(cls, candidates: Iterable[Candidate], reasons: Mapping[str, str | None]) -> "Menu":
        """`reasons` says, by id, why a candidate is excluded."""
        menu = cls([], [])
        for candidate in candidates:
            if reason := reasons.get(candidate.id):
                menu.excluded.append(Excluded(candidate.id, candidate.label, reason))
            else:
                menu.candidates.append(candidate)
        return menu

    @property
    def ids(self) -> list[str]:
        return [candidate.id for candidate in self.candidates]

    def shortlist(self, limit: int, keep: str | None) -> "Menu":
        """At most `limit` candidates: `keep`, then the first in the host's order."""
        if len(self.candidates) <= limit:
            return self
        cut = sorted(self.ids, key=lambda id: id != keep)[limit:]
        return self.without(cut, f"this selector takes only the first {limit} candidates")

    def without(self, ids: Iterable[str], reason: str) -> "Menu":
        menu = Menu.of(self.candidates, dict.fromkeys(ids, reason))
        return Menu(menu.candidates, self.excluded + menu.excluded)
