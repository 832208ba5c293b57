"""Which harmless action to offer after a turn. Only the user's click runs it."""

from collections.abc import Sequence
from typing import Any

from tiller.decide.family import Family
from tiller.decide.state import excerpt
from tiller.model.menu import Candidate, Menu

NOTHING, OPEN_DIFF, REVEAL = "nothing", "open-diff", "reveal-"
MAX_FILES = 3


class DesktopActionFamily(Family):
    name = "desktop-action"
    waits_for_model = False

    def __init__(
        self, task: str, answer: str, added: Sequence[str] = (), others: Sequence[str] = ()
    ) -> None:
        """`others` are the files that the turn changed or deleted. `reveal-N` is the Nth added."""
        self._task = task
        self._answer = answer
        self._added = added
        self._others = others

    def menu(self) -> Menu:
        if not (self._added or self._others):
            return Menu([])
        diff = Candidate(OPEN_DIFF, "Open the diff, to review the code changes.", "Open the diff")
        files = [
            Candidate(id, "Show a new file in its folder, to open or share it.", f"Reveal file {n}")
            for n, id in enumerate(self.excerpts(), 1)
        ]
        return Menu([diff, *files, Candidate(NOTHING, "There is nothing to look at.", "Nothing")])

    def excerpts(self) -> dict[str, str]:
        return {f"{REVEAL}{n}": path for n, path in enumerate(self._added[:MAX_FILES], 1)}

    def state(self) -> dict[str, Any]:
        return {
            "task": excerpt(self._task, 300),
            "answer": excerpt(self._answer, 400),
            "files_added": len(self._added),
            "files_changed": len(self._others),
        }
