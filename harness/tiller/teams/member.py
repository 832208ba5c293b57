"""A child task, run on its parent's terms: access, rules, mode, servers, budget and slot."""

import dataclasses
from collections.abc import Callable

from tiller.base.ids import TRIAL, new_id, now
from tiller.model.events import Attachment, Event, Notice, Prompt, Result, Usage
from tiller.model.task import Task
from tiller.turn.attachments import adopt, relinked
from tiller.turn.context import TurnContext
from tiller.turn.guardrail import FinalAnswer
from tiller.turn.lifecycle import LentSlot, run_turn
from tiller.turn.loop import AgentLoop
from tiller.turn.services import Services
from tiller.turn.titles import title_of


@dataclasses.dataclass
class Parent:
    services: Services
    task: Task
    turn: TurnContext
    route: str
    slot: LentSlot = dataclasses.field(default_factory=LentSlot)
    warned: set[str] = dataclasses.field(default_factory=set)

    def warn(self, lane: str, text: str, *, is_standing: bool) -> None:
        """Show a warning once, however many lanes report it."""
        if text not in self.warned:
            self.warned.add(text)
            self.turn.emit(Notice(f"{lane}: {text}", "warning", is_standing))


class Member:
    def __init__(self, parent: Parent, title: str, *, writes: bool, route: str | None = None):
        """`route` is its role's own, which a pin overrules."""
        above = parent.task
        self.task = Task(
            id=new_id(TRIAL if above.is_trial else "t"),
            title=title_of(title),
            workspace=above.workspace,
            project=above.project,
            created=now(),
            updated=now(),
            route=route if route and not above.pinned else parent.route,
            pinned=above.pinned or route is not None,
            access=parent.turn.access if writes else "read-only",
            mode=above.mode,
            parent=above.id,
        )
        self.turn: TurnContext | None = None
        self.answer = FinalAnswer()
        self._parent = parent
        parent.services.tasks.add(self.task)

    async def run(
        self,
        prompt: str,
        attachments: list[Attachment],
        watch: Callable[[list[Event]], None] | None = None,
        part: str = "",
    ) -> Result:
        """Without `watch` it cannot ask the user. `part` is in the user's own words."""
        parent, task = self._parent, self.task
        services = parent.services

        def listen(_task: str, _position: int, events: list[Event]) -> None:
            self._note(events)
            if watch:
                watch(events)

        own = dataclasses.replace(
            services,
            listener=listen,
            attended=services.attended and watch is not None,
            lent_servers={task.id: services.lent_servers.get(parent.task.id, {})},
        )
        services.routes.permitted(task.route or "", task.access)
        copies = adopt(task.id, attachments)
        files = [relinked(each, parent.task.workspace, task.workspace) for each in copies]
        with services.hold(task.id):
            task.turns, task.mode = 1, parent.task.mode
            opening, budget = Prompt(prompt, now(), files), parent.turn.meter
            request = f"{part}\n\n{parent.turn.request}".lstrip()
            self.turn = TurnContext(own, task, opening, request=request, budget=budget.limits)
            budget.share_with(self.turn.meter)
            services.children[task.id] = self.turn
            try:
                return await run_turn(self.turn, AgentLoop(self.turn, prompt), parent.slot)
            finally:
                del services.children[task.id]
                await services.sessions.end(task.id)

    def _note(self, events: list[Event]) -> None:
        turn = self._parent.turn
        for event in events:
            self.answer.note(event)
            if isinstance(event, Usage):
                turn.journal.emit(turn.meter.total())
        turn.check_budget()
