"""An authored task's next tool, or one parameter of it, or whether to go on at all."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from tiller.base.formatting import counted
from tiller.decide.family import Family
from tiller.model.menu import Candidate, Excluded, Menu

STOP = "stop"
_STOP = Candidate(STOP, "Stop here: nothing on offer can bring the goal nearer.", "Stop")


class Offered(Struct):
    text: str
    hint: float | None = None
    tried: int = 0  # times that it was taken while the observation was the same as now


class RunState(Struct):
    goal: str
    observation: str
    wanted: list[str]
    results: list[str]  # the latest that the task admitted
    idle_steps: int  # since the observation or the evidence last changed
    steps_left: int


class TaskStepFamily(Family):
    """Candidates are numbered from 1. Their text is the task's own, so no receipt has it."""

    name = "task-step"

    def __init__(
        self, run: RunState, offered: Sequence[Offered], choosing: str = "", left_off: int = 0
    ) -> None:
        """`choosing` describes the parameter. Without it, tools are on offer."""
        self._offered = {str(number): offer for number, offer in enumerate(offered, 1)}
        self._is_of_tools = not choosing
        self.has_a_choice = self._is_of_tools or len(offered) > 1
        self._left_off = left_off
        self._state = {name: getattr(run, name) for name in run.__struct_fields__}
        self._state |= {"choosing": choosing} if choosing else {}

    def menu(self) -> Menu:
        noun = "Tool" if self._is_of_tools else "Option"
        candidates = [_candidate(id, f"{noun} {id}", offer) for id, offer in self._offered.items()]
        reason = "they rank lowest by hint, and then by words shared with what is wanted"
        more = Excluded("more", counted(self._left_off, "more option"), reason)
        if self._is_of_tools:
            candidates.append(_STOP)
        return Menu(candidates, [more] if self._left_off else [])

    def state(self) -> dict[str, Any]:
        return self._state

    def excerpts(self) -> dict[str, str]:
        return {id: offer.text for id, offer in self._offered.items()}

    def fallback(self, menu: Menu) -> str:
        """Among the least tried candidates: the first tool, or the option with the best hint."""

        def rank(id: str) -> tuple[int, float]:
            offer = self._offered[id]
            return offer.tried, 0 if self._is_of_tools else -(offer.hint or 0)

        return min(self._offered, key=rank)


def _candidate(id: str, label: str, offer: Offered) -> Candidate:
    """The facts are in the summary too, which is all that a language model reads."""
    facts: dict[str, Any] = {} if offer.hint is None else {"hint": round(offer.hint, 3)}
    facts |= {"tried": offer.tried} if offer.tried else {}
    summary = ", ".join([label, *(f"{name} {value}" for name, value in facts.items())])
    return Candidate(id, f"{summary}:", label, facts)
