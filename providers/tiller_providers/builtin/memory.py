"""What the agent knows apart from its messages."""

from msgspec import Struct

from tiller.events import PlanEntry


class Memory(Struct, tag="memory", omit_defaults=True):
    plan: list[PlanEntry] | None = None
    seen: dict[str, str] = {}  # by path, a stamp of each file as the model last read or wrote it
    instructed: set[str] = set()  # the folders whose AGENTS.md is among the messages
    notes: set[str] = set()  # Tiller's own, among the messages
    opens_with_summary: bool = False
    has_seen_masks: bool = False  # of secrets

    def update(self, changes: "Memory") -> None:
        self.notes |= changes.notes
        self.opens_with_summary |= changes.opens_with_summary
        self.has_seen_masks |= changes.has_seen_masks
        self.instructed |= changes.instructed
        self.seen |= changes.seen
        if changes.plan is not None:
            self.plan = changes.plan
