"""Second opinions: asking for one, and what the user makes of its findings."""

from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from tiller.errors import TaskBusy, TillerError, UsageError
from tiller.host.turns import TurnService
from tiller.model.events import Finding, Opinion
from tiller.model.route import Agreement, Offer
from tiller.model.task import ACTIVE
from tiller.turn.opinion.findings import send_back
from tiller.turn.opinion.review import NO_REVIEWER, review, reviewer_for


class OpinionService:
    def __init__(self, turns: TurnService) -> None:
        self._turns, self._services = turns, turns.services
        self._tasks, self._memos = turns.services.tasks, turns.services.memos

    async def reviewer(self, id: str) -> Offer | None:
        """Who would review the task."""
        await self._services.routes.prepare()
        return reviewer_for(self._services, self._tasks.get(id))

    async def ask(self, id: str, route: str | None = None) -> Opinion:
        """The task stays free meanwhile, and gets the opinion as an event."""
        task, routes = self._tasks.get(id), self._services.routes
        if task.status in ACTIVE:
            raise TaskBusy(f"Task {id} is running. Stop it, or wait for its turn to end.")
        if any(each.status == "running" and self._is_alive(each) for each in self._all(id)):
            raise TaskBusy(f"Task {id} is being reviewed already.")
        reviewer = None if route else await self.reviewer(id)
        if route:
            await routes.prepare()
            reviewer = routes.runnable(routes.permitted(route, "read-only").id, "read-only")[1]
        if not reviewer:
            raise TillerError(NO_REVIEWER)
        return await review(self._services, task, reviewer, partial(self._turns.tell, id))

    def stop(self, id: str) -> None:
        """By the review's own id. It also ends one whose process has died."""
        task = self._tasks.get(id).parent or ""
        for opinion in self._all(task):
            if opinion.id == id and opinion.status == "running":
                if self._is_alive(opinion):
                    self._turns.interrupt(id)
                else:
                    self._turns.tell(task, replace(opinion, status="cancelled"))

    def latest(self, id: str) -> Opinion:
        if not (reviews := [each for each in self._all(id) if each.findings or each.answer]):
            raise UsageError(f"Task {id} has no review. `tiller tasks review {id}` asks for one.")
        return reviews[-1]

    def take_new(self, id: str) -> list[Opinion]:
        """Each review with findings is given out once, so a deleted comment does not come back."""
        new = [
            e for e in self._all(id) if e.findings and not self._memos.get(f"taken:{e.id}", bool)
        ]
        for opinion in new:
            self._memos.put(f"taken:{opinion.id}", True)
        return new

    def judge(self, id: str, numbers: Collection[int], *, agrees: bool) -> None:
        """By the review's own id. A later verdict on a finding replaces the earlier one."""
        opinion = next(
            each for each in self._all(self._tasks.get(id).parent or "") if each.id == id
        )
        self._memos.put(f"taken:{id}", True)
        verdict = Agreement(opinion.route, int(agrees), int(not agrees))
        for finding in _numbered(opinion, numbers):
            self._memos.put(f"finding:{opinion.id}:{finding.number}", verdict)

    def message(self, opinion: Opinion, numbers: Collection[int]) -> str:
        """The prompt that sends these findings back to the task's agent."""
        return send_back(opinion.label, _numbered(opinion, numbers))

    def agreement(self, route: str) -> Agreement:
        own = [each for each in self._memos.under("finding:", Agreement) if each.route == route]
        return Agreement(route, sum(e.agreed for e in own), sum(e.dismissed for e in own))

    def _all(self, id: str) -> list[Opinion]:
        events = self._tasks.events_of_type(self._tasks.get(id).id, "opinion")
        return list({each.id: each for _, each in events if isinstance(each, Opinion)}.values())

    def _is_alive(self, opinion: Opinion) -> bool:
        return any(task.status in ACTIVE for task in self._tasks.among([opinion.id]))


def _numbered(opinion: Opinion, numbers: Collection[int]) -> list[Finding]:
    if unknown := set(numbers) - {finding.number for finding in opinion.findings}:
        count = len(opinion.findings)
        raise UsageError(f"There is no finding {min(unknown)}: the review has {count}.")
    return [finding for finding in opinion.findings if finding.number in numbers]
