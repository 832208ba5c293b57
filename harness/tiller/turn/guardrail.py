"""A turn's final answer: the host's own checks, and then the output-guardrail decision."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from tiller.base.phrases import first_few
from tiller.decide.families.output_guardrail import Flaw, OutputGuardrailFamily, blocks_answer
from tiller.errors import TillerError
from tiller.model.events import Event, Notice, Text, ToolCall
from tiller.model.receipt import Outcome
from tiller.turn.context import TurnContext
from tiller.turn.conversation.final_answer import FinalAnswer
from tiller.turn.safeguards import claims
from tiller.turn.safeguards.claims import Run
from tiller.turn.safeguards.secrets import WITHHELD

CHECKED_LENGTH = 32_000  # characters at the answer's end
SECRET = "The answer held what looks like a key. Tiller withheld it. If it is real, replace it."
GUESS = "The answer may rest on a guess. If it is not what you meant, say more."
BLOCKED = (
    "The output guardrail blocked the answer from publication: it may give away private data. "
    "An export leaves it out, and the changes stay."
)
REVISIONS = {
    "revise": "Check your answer against the request and the files. Finish or correct the work, "
    "then answer again.",
    "verify": "Check your work by running it or its tests. Then answer again, and claim only "
    "what you saw.",
}


class Guardrail:
    def __init__(self, turn: TurnContext) -> None:
        self._tasks = turn.services.tasks
        self._task = turn.task
        self._turn = turn
        self.answer = FinalAnswer()
        self._runs: dict[str, Run] = {}
        self._has_withheld = self._is_revised = False
        turn.journal.watchers.append(self._note)

    async def review(self, *, may_revise: bool) -> str | None:
        """Returns the prompt for the one revision, if there is to be one."""
        turn = self._turn
        turn.journal.flush()
        answer = self.answer.text[-CHECKED_LENGTH:]
        if not answer or turn.is_stopping:
            return None
        tests = claims.last_result(list(self._runs.values()))
        flaws = await self._flaws(answer)
        for warning in flaws.values():
            turn.emit(Notice(warning, "warning"))
        family = OutputGuardrailFamily(
            turn.request, answer, flaws, tests, len(self._edited()), self._is_revised
        )
        receipt = await turn.decide(family)
        is_picked = receipt.source == "selector"
        if blocks_answer(receipt):
            turn.conclude(receipt, Outcome(outcome="blocked"))
            raise TillerError(BLOCKED)
        # A revision is a paid turn, which the fallback buys only where the family is active.
        if receipt.applied in REVISIONS and receipt.stage == "active" and may_revise:
            self._is_revised = True
            self.answer.forget()
            turn.conclude(receipt, Outcome(outcome="revised"))
            turn.emit(Notice("The agent gets one turn to revise its answer."))
            return " ".join([*flaws.values(), REVISIONS[receipt.applied]])
        if is_picked and receipt.applied == "clarify":
            turn.emit(Notice(GUESS, "warning"))
        if flaws or (is_picked and receipt.applied != "pass"):
            turn.conclude(
                receipt, Outcome(outcome="secret withheld" if "secret" in flaws else "warned")
            )
        return None

    def _note(self, events: list[Event]) -> None:
        for event in events:
            self.answer.note(event)
            if isinstance(event, Text):
                self._has_withheld |= WITHHELD in event.text
            elif isinstance(event, Run):
                self._runs.pop(event.id, None)  # the latest to change comes last
                self._runs[event.id] = event

    async def _flaws(self, answer: str) -> dict[Flaw, str]:
        flaws: dict[Flaw, str] = {}
        if self._has_withheld:
            flaws["secret"], self._has_withheld = SECRET, False
        runs = list(self._runs.values())
        if fact := claims.evidence_against(answer, self._turn.request, runs, self._runs_elsewhere):
            flaws["unbacked-claim"] = f"The answer says that tests pass, but {fact}."
        if names := await self._missing_files(answer):
            flaws["missing-file"] = f"The answer names what is not there: {first_few(names, 5)}."
        return flaws

    def _runs_elsewhere(self) -> Iterator[list[Run]]:
        """In the task's lanes, and in earlier turns if this one has edited no code since."""
        ids = [child.id for child in self._tasks.children(self._task.id)]
        if all(map(claims.is_prose, self._edited())):
            ids.append(self._task.id)
        for id in ids:
            stored = self._tasks.events_of_type(id, "tool", "check")
            yield [event for _, event in stored if isinstance(event, Run)]

    async def _missing_files(self, answer: str) -> list[str]:
        if not (names := claims.claimed_files(answer)):
            return []
        names = await asyncio.to_thread(claims.missing_files, names, Path(self._task.workspace))
        # A name that a call wrote or printed is no invention, whatever has become of it.
        seen = "\n".join(
            text
            for call in (self._completed() if names else [])
            for text in [call.command or "", call.output, *call.paths, *(d.new for d in call.diffs)]
        )
        return [name for name in names if Path(name).name not in seen]

    def _completed(self) -> list[ToolCall]:
        calls = (run for run in self._runs.values() if isinstance(run, ToolCall))
        return [call for call in calls if call.status == "completed"]

    def _edited(self) -> set[str]:
        edits = [call for call in self._completed() if call.kind in ("edit", "delete", "move")]
        return {path for call in edits for path in [*call.paths, *(d.path for d in call.diffs)]}
