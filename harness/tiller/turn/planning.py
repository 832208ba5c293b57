"""An agent's plan: shown, put to the user, and followed up with their answer."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from tiller.base.ids import new_id
from tiller.errors import TillerError
from tiller.model.events import Event, ProposedPlan, Text, ToolCall
from tiller.model.plans import build_prompt
from tiller.model.task import Task
from tiller.turn.approvals import Approvals
from tiller.turn.inbox import Inbox, Reply
from tiller.turn.journal import Journal
from tiller.turn.provider import TurnHost

#: Agents: A plan, in characters. The turn fails.
MAX_PLAN = 100_000
PLAN_FIRST = (
    "[Note from Tiller: the user wants a plan first, and no file of the project can be changed in "
    "this turn. Read what you need. Then give the whole plan in Markdown, with the files to change "
    "and how to check the result: through your tool for submitting a plan if you have one, or else "
    "as your last message. Another agent may build it, so it must stand on its own.]"
)
_PLAN_NOW = "Nothing can be changed yet. Give the plan now, from what you know."
_TOO_LONG = f"The plan has more than {MAX_PLAN:,} characters. Ask for a shorter one."
_REVISE = "Do not start yet. Revise the plan as follows, and offer the whole of it again:\n\n{}"


class Planning:
    def __init__(
        self,
        task: Task,
        turn: TurnHost,
        inbox: Inbox | None,
        journal: Journal,
        approvals: Approvals,
        *,
        plan_first: bool,
    ) -> None:
        """With nobody there to answer, there is no `inbox`."""
        self._task, self._turn, self._inbox = task, turn, inbox
        self._journal, self._approvals = journal, approvals
        self._is_plan_first = plan_first
        self._can_build = not plan_first and task.access != "read-only"  # its sandbox is fixed
        self._is_revising = False
        self._has_proposed = False
        self._answer: Reply | None = None  # that the agent has yet to hear
        self._reply: list[str] = []  # what the agent has said since its last call
        self._calls: set[str] = set()
        journal.watchers.append(self._note)

    @property
    def is_on(self) -> bool:
        """While it is, the turn's access is read-only."""
        return self._is_plan_first or self._is_revising

    async def propose(self, text: str) -> bool:
        if len(text) > MAX_PLAN:
            self._turn.stop("failed", _TOO_LONG)
            return False
        turn, plan = self._turn, self._proposal(text)
        self._has_proposed = True
        level = turn.settings.managed.access(self._task.access)
        if not self._can_build or level == "read-only":
            turn.emit(plan)
        elif self._inbox:
            return await self._put_to_user(plan, self._inbox)
        elif level == "ask":
            self._approvals.note_unapproved("the plan")
            turn.emit(plan)
        else:
            turn.emit(replace(plan, state="approved"))
            return True
        return False

    async def follow_up(self, send: Callable[[str], Awaitable[None]]) -> None:
        """No agent's request for approval can carry words back, so they go as a new prompt."""
        while answer := self._answer:
            self._answer, self._is_revising = None, not answer.allowed
            try:
                await send((build_prompt if answer.allowed else _REVISE.format)(answer.text))
            finally:
                self._is_revising = False

    async def conclude(self, send: Callable[[str], Awaitable[None]]) -> None:
        """In a turn that only plans, an agent that submitted no plan has given it as its reply."""
        if not (self._has_proposed or self._said()):  # some stop at once when a call is refused
            await send(_PLAN_NOW)
        if self._has_proposed:
            return
        if not (reply := self._said()):
            raise TillerError("The agent gave no plan. Ask again, or pick another route.")
        await self.propose(reply)

    def _said(self) -> str:
        self._journal.flush()
        return "".join(self._reply).strip()

    def _proposal(self, text: str) -> ProposedPlan:
        return ProposedPlan(new_id("plan"), text.strip(), is_reply=self._said() == text.strip())

    async def _put_to_user(self, plan: ProposedPlan, inbox: Inbox) -> bool:
        turn = self._turn
        turn.emit(replace(plan, state="pending"))
        try:
            reply = await inbox.wait(plan.id)
        except BaseException:  # the turn was stopped, and the plan can still be built
            turn.emit(plan)
            raise
        if said := reply.text.strip():
            self._answer = replace(reply, text=said)
        if reply.allowed:
            self._is_revising = False
            turn.emit(replace(plan, state="approved", by="user", text=said or plan.text))
        else:
            turn.emit(replace(plan, state="revised", by="user", answer=said) if said else plan)
        return reply.allowed and not said

    def _note(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Text):
                self._reply.append(event.text)
            elif isinstance(event, ProposedPlan):
                self._reply = []
            elif isinstance(event, ToolCall) and event.id not in self._calls:
                self._reply = []
                self._calls.add(event.id)
