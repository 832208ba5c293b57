"""Passages for a reader to rank, to check a claim against, or to find an answer in."""

from collections.abc import Sequence
from typing import Any

from tiller.decide.family import Family
from tiller.decide.state import MAX_ITEMS
from tiller.model.menu import Candidate, Menu
from tiller.model.selector import ReaderName, Reading

MAX_PAIRS = MAX_ITEMS


class ReadingFamily(Family):
    """The pick is the best passage, if any will do. `readings` has what was found in each."""

    name = "reading"
    waits_for_download = True

    def __init__(self, reader: ReaderName, pairs: Sequence[tuple[str, str]]) -> None:
        """Each of at most MAX_PAIRS pairs is a question or a claim, and a passage."""
        self.reader = reader
        self._pairs = {str(number): pair for number, pair in enumerate(pairs, 1)}
        self.readings: list[Reading] | None = None  # None unless every pair was read

    def menu(self) -> Menu:
        return Menu([Candidate(id, "", f"Passage {id}") for id in self._pairs])

    def state(self) -> dict[str, Any]:
        return {"asked": [asked for asked, _ in self._pairs.values()]}

    def excerpts(self) -> dict[str, str]:
        return {id: passage for id, (_, passage) in self._pairs.items()}

    def note_readings(self, readings: dict[str, Reading]) -> None:
        if readings.keys() == self._pairs.keys():
            self.readings = [readings[id] for id in self._pairs]
