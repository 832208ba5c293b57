"""One route's share of a turn: its session, its prompts, and the outcome of its decision."""

from pathlib import Path

from tiller.changes.past_turns import UndoNote
from tiller.decide.routes import ladder
from tiller.model.enums import HANDED_OVER
from tiller.model.events import Attachment, BackgroundProcess, CheckRun, Notice, Started
from tiller.model.receipt import Outcome, Receipt, Verdict
from tiller.model.route import Route
from tiller.model.task import Task
from tiller.store.tasks import ProviderLog
from tiller.turn.attachments import check_taken
from tiller.turn.context import TurnContext
from tiller.turn.forks import origin_to_copy
from tiller.turn.handover import with_conversation
from tiller.turn.planning import PLAN_FIRST
from tiller.turn.prompts import SlashCommands
from tiller.turn.provider import ProviderError, SessionSpec, UsageLimit
from tiller.turn.sessions import LiveSession, ending_with_agent, fixed_at_start
from tiller.turn.titles import AgentTitles

COMMAND_ALONE = (
    "This is a new session. The command goes to it as it is, and the conversation will be "
    "handed over with your next message."
)


class Attempt:
    def __init__(
        self, turn: TurnContext, route: str, decision: Receipt | None, *, is_first: bool
    ) -> None:
        """`decision` is None where the task stays on the route of an earlier turn."""
        self._source, self.offer = turn.services.routes.runnable(route, turn.access)
        self.route = self.offer.route.id
        self.has_repaired = self.is_limited = False
        self._turn = turn
        self._decision = decision
        self._has_history = turn.task.turns > 1 or not is_first
        self._session: LiveSession | None = None
        self._verdict: Verdict | None = None
        self._outcome: str | None = None  # where the turn's status says too little for a receipt
        self._first_run = turn.meter.next_run()
        self._started = turn.working_seconds

    @property
    def knows_conversation(self) -> bool:
        return self._session is not None and self._session.info.resumed

    async def start(self, prompt: str, repair: str | None) -> None:
        """Open the route's session, and run the prompt, or the repair that another route left."""
        turn, task, services = self._turn, self._turn.task, self._turn.services
        turn.emit(Started(self.route, self.offer.label, turn.access, self.offer.caveat))
        await self._open()
        await turn.changes.ready()
        if turn.prompt.by_agent and self._session and self._session.has_resumed:
            await self._run(None, [])
            return
        commands, provider = SlashCommands(services.memos), self.offer.route.provider
        may_be_command = self._needs_handover and not repair
        if may_be_command and await commands.is_one(provider, task.workspace, prompt):
            # An agent recognises its own command only at the very start of a prompt.
            turn.emit(Notice(COMMAND_ALONE))
            await self._run(prompt, turn.prompt.attachments, has_conversation=False)
            return
        note = UndoNote(services.tasks, services.memos, task.id)
        await self._run(note.prepend_to(await self._text(prompt, repair)), turn.prompt.attachments)
        note.mark_sent()

    async def repair(self, prompt: str, repair: str) -> None:
        self.has_repaired, self._outcome = True, None
        self._turn.emit(Notice(f"{self.offer.label} gets the output for one repair."))
        await self.send(await self._text(prompt, repair))

    async def send(self, text: str) -> None:
        await self._run(text, [])

    def note_check(self, run: CheckRun, *, was_red: bool, is_first: bool) -> None:
        self._outcome = f"check {run.status}"
        if run.status in ("passed", "failed"):
            self._verdict = ladder.verdict(
                run.status == "passed", was_red=was_red, is_first=is_first
            )
            self._turn.services.tasks.update(self._turn.task, check_owed=run.status == "failed")

    def note_limit(self) -> None:
        self._outcome, self.is_limited = "usage limit", True
        self._turn.close_open_events()

    async def release(self, *, keep: bool) -> None:
        """Keep or close the session. One that lacks the conversation is always closed."""
        if not (session := self._session):
            return
        if keep and self.knows_conversation and session.provider.alive:
            session.turn = self._turn.task.turns
            self._turn.services.sessions.keep(self._turn.task.id, session)
        else:
            self._tell_of_ended(session.processes())
            await self._turn.services.sessions.discard(self._turn.task.id, session)

    def conclude(self, status: str) -> None:
        turn, outcome = self._turn, Outcome(outcome=self._outcome or status, verdict=self._verdict)
        if self._decision:
            outcome.worker = self._session.info.worker if self._session else None
            usage = turn.meter.total(self._first_run)
            outcome.worker_cost, outcome.cost_estimated = usage.cost, usage.estimated or None
            outcome.worker_seconds = round(turn.working_seconds - self._started, 3)
            turn.conclude(self._decision, outcome)
        elif self._verdict:
            turn.services.receipts.conclude_route(turn.task.id, self.route, outcome)

    @property
    def _needs_handover(self) -> bool:
        return self._has_history and not self.knows_conversation

    async def _text(self, prompt: str, repair: str | None) -> str:
        if not self._needs_handover:
            return repair or prompt
        text = await with_conversation(self._turn, prompt)
        if text != prompt:
            self._turn.emit(Notice(HANDED_OVER))
        return f"{text}\n\n{repair}" if repair else text

    async def _run(
        self, text: str | None, attachments: list[Attachment], *, has_conversation: bool = True
    ) -> None:
        turn, session = self._turn, self._session
        assert session
        check_taken(attachments, session.info.takes, session.label)
        if turn.prompt.plan and text is not None:
            text += f"\n\n{PLAN_FIRST}"
        session.info.resumed = has_conversation
        # Only now is Auto bound to its pick: after a failed start it may choose again.
        session_id = session.info.id if has_conversation else None
        turn.services.tasks.update(turn.task, route=self.route, session=session_id)
        try:
            await turn.run_prompt(session, text, attachments)
        except ProviderError as error:
            if not isinstance(error, UsageLimit):
                self._verdict = "failed"
            raise
        turn.services.routes.limits.lift(self.offer.route)
        if late := turn.take_next_prompt():
            await self.send(late)
        await turn.planning.follow_up(self.send)

    async def _open(self) -> None:
        turn, task, route = self._turn, self._turn.task, self.offer.route
        read_only, fixed = turn.access == "read-only", fixed_at_start(turn.settings)
        sessions = turn.services.sessions
        processes = sessions.processes(task.id)
        sessions.change_effort(task.id, route, self.offer.label, is_pinned=task.pinned)
        self._session = await sessions.take(task.id, route, read_only, fixed, task.turns)
        if self._session:
            sessions.use(task.id, self._session)
            return
        self._tell_of_ended(processes)
        spec = SessionSpec(
            route=route,
            workspace=Path(task.workspace),
            project=Path(task.project),
            read_only=read_only,
            settings=turn.settings,
            resume=session_for(task, route),
            log=ProviderLog(turn.services.tasks.database, task.id),
            attended=turn.services.attended,
            is_pinned=task.pinned,
            on_title=AgentTitles(turn.services.tasks, task.id, turn.prompt.text).offer,
        )
        if not (spec.resume or turn.prompt.replaces):
            services = turn.services
            origin = await origin_to_copy(services.tasks, task, services.routes, turn.settings)
            spec.fork = session_for(origin, route) if origin else None
        provider = await turn.services.early.take(spec, turn) or self._source.create(spec)
        label = self.offer.label
        try:
            info = await provider.open(turn)
        except BaseException:
            await provider.close()
            raise
        if spec.resume and not info.resumed:
            said = f" {info.resume_failure}" if info.resume_failure else ""
            turn.emit(Notice(f"{label} could not resume its own session.{said}", "warning"))
        fixed = fixed_at_start(spec.settings)
        self._session = LiveSession(provider, info, route, label, read_only, fixed, task.turns)
        sessions.use(task.id, self._session)

    def _tell_of_ended(self, processes: list[BackgroundProcess]) -> None:
        for event in ending_with_agent(processes):
            self._turn.emit(event)


def session_for(task: Task, route: Route) -> str | None:
    """The task's session id, if it belongs to this route's provider."""
    return task.session if Route.parse(task.route or "").provider == route.provider else None
