"""Which old entries stay word for word beside a summary: pins first, then context-compaction."""

from collections.abc import Sequence

from tiller.decisions.families.context_compaction import ContextCompactionFamily
from tiller.model.receipt import Outcome, Receipt
from tiller.provider import TurnHost
from tiller.store.manifest import ContextEntry

MAX_DECISIONS = 24
FRAME = 60  # characters around an entry


class Retention:
    def __init__(self, prompt: str, host: TurnHost) -> None:
        self._prompt = prompt
        self._host = host
        self._receipts: list[Receipt] = []

    async def settle(
        self, old: Sequence[ContextEntry], latest: Sequence[ContextEntry], room: int
    ) -> None:
        """Sets the fate of each of `old`. Those that are not pinned get half of `room` at most."""
        pinned = list(filter(_is_pinned, old))
        left = self._pin(pinned, room)
        calls = [(entry.kind, entry.subject) for entry in (*old, *latest)]
        numbers = {entry.number for entry in pinned}
        open_to_choice = [
            (entry, ContextCompactionFamily(self._prompt, calls[at], entry.text, calls[at + 1 :]))
            for at, entry in enumerate(old)
            if entry.number not in numbers
        ]
        open_to_choice.sort(key=lambda pair: (pair[1].is_stale, -pair[0].number))
        left = min(left, room // 2)
        for entry, family in open_to_choice:
            entry.fate, entry.chooser, entry.receipt = "dropped", "room", None
            if entry.size + FRAME <= left and await self._is_retained(entry, family):
                entry.fate = "retained"
                left -= entry.size + FRAME

    def is_in_the_prompt(self, entry: ContextEntry) -> bool:
        return entry.kind == "user" and f"\n\n{entry.text}\n\n" in f"\n\n{self._prompt}\n\n"

    def conclude(self) -> None:
        for receipt in self._receipts:
            outcome = "retained" if receipt.applied == "retain" else "dropped"
            self._host.conclude(receipt, Outcome(outcome=outcome))

    def _pin(self, pinned: list[ContextEntry], room: int) -> int:
        """What the user restored comes first, then the newest. Returns the room that is left."""
        for entry in sorted(pinned, key=lambda entry: (entry.chooser != "user", -entry.number)):
            size = 0 if self.is_in_the_prompt(entry) else entry.size + FRAME
            if size > room:
                entry.fate, entry.chooser = "dropped", "room"
            else:
                entry.fate, room = "retained", room - size
                entry.chooser = "user" if entry.chooser == "user" else "pin"
        return room

    async def _is_retained(self, entry: ContextEntry, family: ContextCompactionFamily) -> bool:
        entry.chooser = "rule"
        if len(self._receipts) == MAX_DECISIONS:
            return family.fallback(family.menu()) == "retain"
        self._receipts.append(receipt := await self._host.decide(family))
        entry.receipt = receipt.id
        if receipt.source == "selector":
            entry.chooser = "selector"
        return receipt.applied == "retain"


def _is_pinned(entry: ContextEntry) -> bool:
    is_a_loaded_skill = entry.kind == "skill" and entry.text.startswith("<skill ")
    return entry.chooser == "user" or entry.kind in ("user", "ask") or is_a_loaded_skill
