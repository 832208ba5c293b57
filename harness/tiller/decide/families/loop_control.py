"""What to do about an agent that makes no progress, or that nears the end of its budget."""

from collections.abc import Sequence
from typing import Any, Literal

from tiller.decide.families.focus import Step
from tiller.decide.family import Family
from tiller.decide.state import redact_text
from tiller.model.menu import Candidate, Menu

Move = Literal["continue", "change_strategy", "ask", "stop"]

WARN_AFTER = 2  # idle steps
RECENT = 6
TASK_EXCERPT = 300
STEP_EXCERPT = 100

# From the mildest to the strictest.
MOVES: dict[Move, tuple[str, str]] = {
    "continue": ("Continue", "Carry on as before: the work advances, or waits for something."),
    "change_strategy": ("Change strategy", "Try another approach: this one keeps failing."),
    "ask": ("Ask the user", "Ask the user: it needs access, credentials or a decision of theirs."),
    "stop": ("Stop", "Stop the work: it cannot succeed, and further steps are wasted."),
}


class LoopControlFamily(Family):
    name = "loop-control"

    def __init__(
        self,
        prompt: str,
        steps: Sequence[Step],
        idle_steps: int,
        budget_used: float = 0,
        *,
        is_builtin: bool = True,
        can_ask: bool = True,
        can_advise: bool = True,
    ) -> None:
        """`idle_steps` counts the latest steps that only repeated. `budget_used` is 0 to 1."""
        self._prompt = prompt
        self._steps = list(steps[-RECENT:])
        self._idle_steps = idle_steps
        self._budget_used = budget_used
        self._can_ask = can_ask
        self._can_advise = can_advise
        # An outside agent may be polling with calls that Tiller sees only in part.
        is_stuck = is_builtin and idle_steps >= WARN_AFTER
        self.rule: Move = "change_strategy" if is_stuck else "continue"

    @classmethod
    def fixed_menu(cls) -> Menu:
        return cls("", [], 0).menu()

    def menu(self) -> Menu:
        """Moves milder than the host's rule are excluded, so a pick can only be stricter."""
        milder = list(MOVES)[: list(MOVES).index(self.rule)]
        reasons: dict[str, str] = dict.fromkeys(milder, "the host's own rule is stricter")
        if not self._can_advise:
            reasons["change_strategy"] = "this agent takes no message in mid-turn"
        if not self._can_ask:
            reasons["ask"] = "nobody is there, or the user has answered already"
        every = [Candidate(id, text, label, {"move": id}) for id, (label, text) in MOVES.items()]
        return Menu.of(every, reasons)

    def state(self) -> dict[str, Any]:
        return {
            "task": redact_text(self._prompt)[:TASK_EXCERPT],
            "idle_steps": self._idle_steps,
            "budget_used": round(self._budget_used, 2),
            "recent": list(dict.fromkeys(map(_line, self._steps))),
        }

    def fallback(self, menu: Menu) -> str:
        return self.rule


def _line(step: Step) -> str:
    """The end of an output is where a command says what went wrong."""
    call = redact_text(f"{step.tool} {step.input}")[:STEP_EXCERPT]
    ending = " ".join(redact_text(step.output).split())[-STEP_EXCERPT:]
    return f"{call} → {'failed' if step.ok is False else 'ok'}: {ending}"
