"""Plugs teams into the host. Every turn loads this, so the lanes' code is imported late."""

from functools import partial

from tiller.errors import UsageError
from tiller.model.events import Prompt, Result
from tiller.model.task import Task
from tiller.store.tasks import TaskStore
from tiller.teams.strategy import Strategy, requested
from tiller.turn.context import TurnContext
from tiller.turn.lifecycle import Work
from tiller.turn.loop import AgentLoop, Prelude


class Teams:
    def accept(self, task: Task, prompt: Prompt, pin: str | None) -> str:
        strategy = requested(prompt.text, prompt.collaborative)
        if prompt.plan and strategy.has_lanes:
            raise UsageError("One agent makes a plan. Plan first, then have a team build it.")
        return strategy.request

    def work_for(self, turn: TurnContext) -> Work | None:
        strategy = requested(turn.prompt.text, turn.prompt.collaborative)
        is_wanted = strategy.has_lanes or _may_be_promoted(strategy, turn.task)
        return TeamWork(turn, strategy) if is_wanted and not turn.prompt.plan else None

    def amend_interrupted(self, tasks: TaskStore, task: Task, result: Result) -> None:
        """Each lane is a task, and is closed on its own."""


class TeamWork:
    """Settles the strategy, then runs the usual loop with any lanes before the leader's prompt."""

    def __init__(self, turn: TurnContext, strategy: Strategy) -> None:
        self._turn = turn
        self._strategy = strategy
        self._loop: AgentLoop | None = None

    async def run(self) -> None:
        turn, strategy = self._turn, self._strategy
        lanes: Prelude | None = None
        if _may_be_promoted(strategy, turn.task):
            from tiller.teams.staffing import promote

            await promote(strategy, turn)
        if strategy.has_lanes:
            from tiller.teams.team import teamwork

            lanes = partial(teamwork, turn, strategy)
        self._loop = AgentLoop(turn, strategy.request, lanes)
        await self._loop.run()

    async def finish(self, result: Result) -> None:
        await (self._loop or AgentLoop(self._turn, self._strategy.request)).finish(result)


def _may_be_promoted(strategy: Strategy, task: Task) -> bool:
    return task.parent is None and strategy.may_be_promoted(is_fresh=task.turns == 1)
