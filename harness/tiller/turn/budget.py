"""What a turn has used, against its limits on steps, time and money."""

from tiller.model.events import Event, ToolCall, Usage
from tiller.settings.schema import BudgetSettings

_SUMMED = ("input_tokens", "output_tokens", "cached_tokens", "cost")


class Meter:
    """Adds up a turn's usage. Providers report it per prompt, and a turn may send several."""

    def __init__(self, limits: BudgetSettings) -> None:
        self._limits = limits
        self._runs: list[Usage | None] = [None]
        self._prompted: list[int] = []
        self._calls: set[tuple[int, str]] = set()
        self._selector_cost = 0.0
        self._sharers = [self]  # of one budget: a turn, then its lanes

    @property
    def limits(self) -> BudgetSettings:
        return self._limits

    def limit_to(self, limits: BudgetSettings) -> None:
        self._limits = limits

    def share_with(self, lane: "Meter") -> None:
        lane._sharers = self._sharers
        self._sharers.append(lane)

    def next_run(self) -> int:
        self._runs.append(None)
        return len(self._runs) - 1

    def next_prompt(self) -> None:
        self._prompted.append(self.next_run())

    def whole(self) -> Usage:
        """The turn's own total, unless a prompt ran that reported nothing."""
        return self.total(0) if all(self._runs[run] for run in self._prompted) else Usage()

    def note(self, event: Event) -> None:
        if isinstance(event, ToolCall):
            self._calls.add((len(self._runs), event.id))
        elif isinstance(event, Usage):
            self._runs[-1] = event

    def total(self, first_run: int | None = None) -> Usage:
        """Without `first_run`, its lanes count too. A sum with an unknown part is unknown."""
        own = list(filter(None, self._runs[first_run:]))
        lanes = self._sharers[1:] if first_run is None and self._sharers[0] is self else []
        if not (runs := own + [run for lane in lanes for run in lane._runs if run]):
            return Usage()
        last = own[-1] if own else Usage()
        total = Usage(context_used=last.context_used, context_size=last.context_size)
        total.model = last.model
        for name in _SUMMED:
            if None not in (parts := [getattr(run, name) for run in runs]):
                setattr(total, name, sum(parts))
        total.estimated = total.cost is not None and any(run.estimated for run in runs)
        return total

    @property
    def dollars_left(self) -> float:
        return max(self.limits.dollars - self._cost(), 0)

    def out_of_dollars(self) -> str:
        is_guess = any(run.estimated for each in self._sharers for run in each._runs if run)
        how = ", by an estimate from its tokens" if is_guess else ""
        return f"This turn used its budget of ${self.limits.dollars:g}{how}."

    def share_used(self, working_seconds: float) -> float:
        """The fraction used of whichever limit is nearest."""
        return max(
            self._steps() / self.limits.steps,
            self._cost() / self.limits.dollars,
            working_seconds / (self.limits.minutes * 60),
        )

    def _steps(self) -> int:
        return sum(len(each._calls) for each in self._sharers)

    def _cost(self) -> float:
        runs = (run for each in self._sharers for run in each._runs if run)
        return sum(run.cost or 0 for run in runs) + sum(e._selector_cost for e in self._sharers)

    def overrun(self, selector_cost: float, working_seconds: float) -> str | None:
        """Which limit has been passed, in words."""
        self._selector_cost = selector_cost
        if self._steps() > self.limits.steps:
            return f"This turn used its budget of {self.limits.steps} steps."
        if self._cost() > self.limits.dollars:
            return self.out_of_dollars()
        if working_seconds >= self.limits.minutes * 60:
            return f"This turn used its budget of {self.limits.minutes:g} minutes."
        return None
