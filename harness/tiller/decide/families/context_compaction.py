"""Whether one old step stays word for word when a summary takes the place of the others."""

import re
from collections.abc import Sequence
from typing import Any

from tiller.decide.family import Family
from tiller.decide.state import redact_text
from tiller.model.menu import Candidate, Menu

LATEST = 4
TASK_EXCERPT = 300
CALL_EXCERPT = 120
RESULT_EXCERPT = 240

_FILE_NAME = re.compile(r"(?<![\w-])[\w-]{1,80}\.[A-Za-z]\w{0,7}\b")

Call = tuple[str, str]  # a tool, and its path, pattern or command


class ContextCompactionFamily(Family):
    name = "context-compaction"

    def __init__(self, prompt: str, call: Call, result: str, later: Sequence[Call]) -> None:
        """`later` are all the calls since, the oldest first."""
        self._prompt = prompt
        self._call = call
        self._result = result
        self._age = len(later)
        self._latest = [" ".join(each) for each in later[-LATEST:]]
        # A later call of the same, or an edit of its file, has made the result stale.
        self.is_stale = any(
            subject == call[1] and tool in (call[0], "write", "edit") for tool, subject in later
        )
        current = " ".join([prompt, *self._latest])
        self.is_named = any(name in current for name in _FILE_NAME.findall(call[1][:CALL_EXCERPT]))

    @classmethod
    def fixed_menu(cls) -> Menu:
        return cls("", ("", ""), "", []).menu()

    def menu(self) -> Menu:
        retain = "Keep this step word for word: the work that is left still needs its result."
        drop = "Leave this step to the summary: its result is out of date or beside the point."
        return Menu(
            [
                Candidate("retain", retain, "Retain", {"keeps": True}),
                Candidate("drop", drop, "Drop", {"keeps": False}),
            ]
        )

    def state(self) -> dict[str, Any]:
        return {
            "task": redact_text(self._prompt)[:TASK_EXCERPT],
            "call": redact_text(" ".join(self._call))[:CALL_EXCERPT],
            "result": redact_text(self._result)[:RESULT_EXCERPT],
            "latest": [redact_text(line)[:CALL_EXCERPT] for line in self._latest],
            "age": self._age,
            "length": len(self._result),
            "is_stale": self.is_stale,
            "is_named": self.is_named,
        }

    def fallback(self, menu: Menu) -> str:
        """Retain a result that is not stale, if the prompt or a recent call names its file."""
        return "retain" if self.is_named and not self.is_stale else "drop"
