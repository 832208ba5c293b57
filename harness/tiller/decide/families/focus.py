"""Which bundle of tools the built-in agent's next step gets."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from tiller.decide.family import Family
from tiller.decide.state import redact_text
from tiller.decide.steps import describe_history, digest
from tiller.model.enums import Access, Focus
from tiller.model.menu import Candidate, Menu

TASK_EXCERPT = 600
TASK_SEARCHED = 1500  # how far into the task the names of files are looked for
WINDOW = 64  # earlier steps only add to the count

SUMMARIES: dict[Focus, str] = {
    "inspect": "Read and search the code, and run commands that only read.",
    "implement": "Edit or create files, use version control, or set up the project.",
    "verify": "Run the tests, a build or the program, to check the work.",
    "answer": "Reply to the user with no more tools, because the work is finished.",
}


class Step(Struct):
    """A tool call that has ended."""

    focus: Focus  # what the call turned out to be, whatever was picked for it
    tool: str
    input: str  # a command, a pattern or a path; an edit's path may have its new text below it
    ok: bool | None
    output: str
    batch: bool = False  # it came in the same reply as the step before it


class FocusFamily(Family):
    name = "focus"

    def __init__(
        self,
        prompt: str,
        steps: Sequence[Step],
        access: Access,
        tools: Callable[[], str],
        worker: str,
        unfinished: bool = False,
    ) -> None:
        """`steps` are this turn's. `tools` hashes the tool definitions as they are now."""
        self._prompt = prompt
        self._steps = steps
        self._access = access
        self._tools = tools
        self._worker = worker
        self._unfinished = unfinished

    def menu(self) -> Menu:
        reasons: dict[str, str] = {}
        if self._access == "read-only":
            reasons["implement"] = "the access level allows no edits"
        if self._unfinished:
            reasons["answer"] = "the work is unfinished"
        elif not self._work():
            reasons["answer"] = "no work has been done yet"
        every = [Candidate(id, text, id.title(), {"focus": id}) for id, text in SUMMARIES.items()]
        return Menu.of(every, reasons)

    def state(self) -> dict[str, Any]:
        # Scrubbed before the cut, which could leave half of a key unrecognised.
        task = redact_text(self._prompt)[:TASK_SEARCHED]
        digests = [
            digest(step.focus, step.tool, step.input, step.ok, step.output, step.batch)
            for step in self._work()
        ]
        return {
            "task": task[:TASK_EXCERPT],
            "task_length": len(task),
            "steps_taken": len(self._steps),
            **describe_history(task, digests),
        }

    def tools(self) -> str:
        return self._tools()

    def worker(self, applied: str | None) -> str:
        return self._worker

    def _work(self) -> list[Step]:
        """The latest steps. Planning is bookkeeping, and says nothing of the work."""
        return [step for step in self._steps[-WINDOW:] if step.tool != "plan"]
