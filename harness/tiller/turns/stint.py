"""One route's share of a turn: its provider, and the outcome of the decision that chose it."""

from pathlib import Path

from tiller.conversation.attachments import check_taken
from tiller.events import Notice, Started
from tiller.model.receipt import Outcome, Receipt, Verdict
from tiller.model.route import Route
from tiller.model.task import Task
from tiller.provider import ProviderError, SessionSpec, UsageLimit
from tiller.store.tasks import ProviderLog
from tiller.turns.desk.desk import Desk
from tiller.turns.services import Services
from tiller.turns.sessions import Warm


class Stint:
    def __init__(
        self, services: Services, task: Task, desk: Desk, route: str, receipt: Receipt | None
    ) -> None:
        """`receipt` is None where the task stays on the route of an earlier turn."""
        self._source, self.offer = services.routes.runnable(route, task.access)
        self.verdict: Verdict | None = None
        self.has_repaired = False
        self._services = services
        self._task = task
        self._desk = desk
        self._receipt = receipt
        self._warm: Warm | None = None
        self._first_run = desk.meter.next_run()
        self._started = desk.working_seconds

    @property
    def knows_conversation(self) -> bool:
        return self._warm is not None and self._warm.session.resumed

    async def open(self) -> None:
        task, offer = self._task, self.offer
        self._desk.emit(Started(offer.route.id, offer.label, task.access, offer.caveat))
        read_only = task.access == "read-only"
        sessions, servers = self._services.sessions, self._desk.settings.mcp
        warm = await sessions.take(task.id, offer.route, read_only, servers, task.turns)
        self._warm = warm or await self._start(read_only)

    async def run(self, prompt: str, *, is_briefed: bool = True) -> None:
        """A session that is not briefed is not kept, so that the next one gets the conversation."""
        assert self._warm
        check_taken(self._desk.attachments, self._warm.session.takes, self.offer.label)
        self._warm.session.resumed = is_briefed
        # Only now is Auto bound to its pick: after a failed start it may choose again.
        route, session = self.offer.route, self._warm.session.id if is_briefed else None
        self._services.tasks.update(self._task, route=route.id, session=session)
        self._desk.meter.next_prompt()
        try:
            with self._desk.steering.open_to(self._warm, self.offer.label):
                await self._warm.provider.run(prompt, self._desk)
        except ProviderError as error:
            if not isinstance(error, UsageLimit):
                self.verdict = "failed"
            raise
        self._services.routes.limits.lift(route)

    async def release(self, *, keep: bool) -> None:
        if not (warm := self._warm):
            return
        if keep and self.knows_conversation and warm.provider.alive:
            warm.turn = self._task.turns
            self._services.sessions.keep(self._task.id, warm)
        else:
            await warm.provider.close()

    def conclude(self, ending: str) -> None:
        if self._receipt:
            outcome = Outcome(
                outcome=ending,
                verdict=self.verdict,
                worker=self._warm.session.worker if self._warm else None,
                worker_cost=self._desk.meter.total(self._first_run).cost,
                worker_seconds=round(self._desk.working_seconds - self._started, 3),
            )
            self._desk.conclude(self._receipt, outcome)
        elif self.verdict:
            outcome = Outcome(outcome=ending, verdict=self.verdict)
            self._services.receipts.conclude_route(self._task.id, self.offer.route.id, outcome)

    async def _start(self, read_only: bool) -> Warm:
        task, route = self._task, self.offer.route
        spec = SessionSpec(
            route=route,
            workspace=Path(task.workspace),
            project=Path(task.project),
            read_only=read_only,
            settings=self._desk.settings,
            resume=session_for(task, route),
            log=ProviderLog(self._services.tasks.database, task.id),
            attended=self._services.attended,
        )
        provider = self._source.create(spec)
        try:
            session = await provider.open(self._desk)
        except BaseException:
            await provider.close()
            raise
        if spec.resume and not session.resumed:
            said = f" {session.resume_failure}" if session.resume_failure else ""
            failure = f"{self.offer.label} could not resume its own session.{said}"
            self._desk.emit(Notice(failure, "warning"))
        return Warm(provider, session, route, read_only, spec.settings.mcp, task.turns)


def session_for(task: Task, route: Route) -> str | None:
    """The task's session, if it means something to this route's provider."""
    return task.session if Route.parse(task.route or "").provider == route.provider else None
