"""What a selector may choose from, and what the host kept off the list."""

from typing import Any

from msgspec import Struct


class Candidate(Struct, omit_defaults=True):
    """Written by the host. All of it enters the receipt, so it holds no user content."""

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

    @property
    def ids(self) -> list[str]:
        return [candidate.id for candidate in self.candidates]

    def shortlist(self, limit: int, keep: str | None) -> "Menu":
        """At most `limit` candidates: `keep`, then the first in the host's order."""
        if len(self.candidates) <= limit:
            return self
        kept = set(sorted(self.ids, key=lambda id: id != keep)[:limit])
        reason = f"this selector takes only the first {limit} candidates"
        cut = [Excluded(c.id, c.label, reason) for c in self.candidates if c.id not in kept]
        return Menu([c for c in self.candidates if c.id in kept], self.excluded + cut)
