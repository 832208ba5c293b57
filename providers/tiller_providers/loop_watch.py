"""Notices an agent that goes round in circles or nears its budget, and acts on loop-control."""

import re
from collections import deque
from collections.abc import Sequence

from tiller.decide.families.focus import Step
from tiller.decide.families.loop_control import RECENT, WARN_AFTER, LoopControlFamily
from tiller.model.events import Notice
from tiller.model.receipt import Outcome
from tiller.turn.provider import ProviderError, TurnHost

STOP_AFTER = 10  # idle steps
ASK_EVERY = 3
BUDGET_WARNING = 0.8
GO_ON, STOP = "Go on", "Stop"
REPEATING = (
    "[Tiller: you have made these calls before and got the same results. "
    "Try something different, or tell the user what stops you.]"
)
RUNNING_OUT = (
    "[Tiller: this turn's budget is nearly spent. Take the shortest way to a result that "
    "works, then tell the user what is left.]"
)
_DURATION = re.compile(r"\b\d[\d.]{0,12} ?m?s\b")  # differs each time that the same tests run


class LoopWatch:
    """A call is new if it, or its result, differs from all earlier ones of the turn."""

    def __init__(
        self, prompt: str, host: TurnHost, *, is_builtin: bool, can_ask: bool, can_advise: bool
    ) -> None:
        self._prompt = prompt
        self._host = host
        self._is_builtin = is_builtin
        self._can_advise = can_advise
        self._can_ask = can_ask
        self._seen: set[int] = set()
        self._recent: deque[Step] = deque(maxlen=RECENT)
        self._idle_steps = 0
        self._is_warned = False

    async def advice_after(self, calls: Sequence[str], steps: Sequence[Step]) -> str | None:
        """Take in one step's calls, whole, and how each ended. Returns words for the model."""
        ended = zip(calls, steps, strict=True)
        marks = {hash((call, _DURATION.sub("", step.output))) for call, step in ended}
        self._idle_steps = idle = self._idle_steps + 1 if marks <= self._seen else 0
        self._seen |= marks
        self._recent += steps
        if idle >= STOP_AFTER and self._is_builtin:
            raise ProviderError(
                f"The model is in a loop: its last {STOP_AFTER} steps repeated earlier calls with "
                "the same results. Tell it what to do differently, or choose another route."
            )
        if WARN_AFTER <= idle < STOP_AFTER and (idle - WARN_AFTER) % ASK_EVERY == 0:
            trouble = f"The agent's last {idle} steps repeated earlier calls with the same results."
            return await self._decide(trouble, REPEATING)
        rule = REPEATING if idle >= WARN_AFTER and self._is_builtin else None
        if not self._is_warned and BUDGET_WARNING <= (used := self._budget_used()) < 1:
            self._is_warned = True
            trouble = f"This turn has used {used:.0%} of its budget."
            self._host.emit(Notice(trouble, "warning"))
            return await self._decide(trouble, rule or RUNNING_OUT)
        return rule

    def _budget_used(self) -> float:
        return self._host.meter.share_used(self._host.working_seconds)

    async def _decide(self, trouble: str, advice: str) -> str | None:
        host = self._host
        family = LoopControlFamily(
            self._prompt,
            list(self._recent),
            self._idle_steps,
            self._budget_used(),
            is_builtin=self._is_builtin,
            can_ask=self._can_ask,
            can_advise=self._can_advise,
        )
        receipt = await host.decide(family)
        if receipt.applied == "stop":
            host.conclude(receipt, Outcome(outcome="stopped_the_turn"))
            host.stop("failed", f"{trouble} The selector stopped it. Send a message to go on.")
            return None
        if receipt.applied != "ask":
            return advice if receipt.applied == "change_strategy" else None
        self._can_ask = False
        answer = await host.ask(f"{trouble} Should it go on? Or say what to do.", [GO_ON, STOP])
        if answer == STOP:
            host.conclude(receipt, Outcome(outcome="user_stopped", observed="stop"))
            host.stop("cancelled", "")
            return None
        if answer and answer != GO_ON:
            return f"[Tiller asked the user how to go on. The user answered: {answer}]"
        return advice if family.rule == "change_strategy" else None
