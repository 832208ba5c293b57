"""A child task, run on its parent's terms: access, rules, mode, servers, budget and slot."""

import dataclasses
from collections.abc import Callable

from tiller.conversation.attachments import adopt, relinked
from tiller.conversation.final_answer import FinalAnswer
from tiller.events import Attachment, Event, Notice, Prompt, Result, Usage
from tiller.ids import TRIAL, new_id, now
from tiller.model.task import Task
from tiller.tasks.ownership import owning
from tiller.tasks.shelving import title_of
from tiller.turns.desk.desk import Desk
from tiller.turns.services import Services
from tiller.turns.slots import LentSlot
from tiller.turns.turn import Turn


@dataclasses.dataclass
class Parent:
    services: Services
    task: Task
    desk: Desk
    route: str
    slot: LentSlot = dataclasses.field(default_factory=LentSlot)
    warned: set[str] = dataclasses.field(default_factory=set)

    def warn(self, lane: str, text: str) -> None:
        """Once, however many lanes meet the same thing."""
        if text not in self.warned:
            self.warned.add(text)
            self.desk.emit(Notice(f"{lane}: {text}", "warning"))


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
            access=parent.desk.access if writes else "read-only",
            mode=above.mode,
            parent=above.id,
        )
        self.turn: Turn | None = None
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
        """One that nobody watches can ask nothing. `part` is in the user's own words."""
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
        with owning(services.tasks, services.receipts, task.id):
            task.turns, task.mode = 1, parent.task.mode
            opening, budget = Prompt(prompt, now(), files), parent.desk.meter
            self.turn = Turn(own, task, opening, None, budget.limits, parent.slot)
            self.turn.desk.request = f"{part}\n\n{parent.desk.request}".lstrip()
            budget.share_with(self.turn.desk.meter)
            services.lanes[task.id] = self.turn
            try:
                return await self.turn.see_through()
            finally:
                del services.lanes[task.id]
                await services.sessions.end(task.id)

    def _note(self, events: list[Event]) -> None:
        desk = self._parent.desk
        for event in events:
            self.answer.note(event)
            if isinstance(event, Usage):
                desk.journal.emit(desk.meter.total())
        desk.check_budget()
