"""What the window, the terminal and any other front end ask of Tiller."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tiller.audit.maintenance import Maintenance
from tiller.checks.standing import StandingChecks
from tiller.conversation.commands import command_name
from tiller.conversation.prompts import attached, check_prompt
from tiller.conversation.turns import check_turn
from tiller.decisions.service import DecisionService
from tiller.errors import StoreError, UsageError
from tiller.events import Attachment, Event, Notice, Prompt, Result, Steer
from tiller.ids import new_id, now
from tiller.model.receipt import Outcome, Receipt
from tiller.model.task import Task
from tiller.policy.active import PolicyInForce
from tiller.provider import RouteSource
from tiller.routes.catalog import RouteCatalog
from tiller.routes.limits import Limits
from tiller.selector import SelectorSource
from tiller.settings.file import SettingsFile
from tiller.settings.schema import BudgetSettings, McpSettings
from tiller.store.database import KeyValues
from tiller.store.projects import Grants, Unapplied, Worktrees
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller.tasks import shelving
from tiller.tasks.ownership import owning, recover
from tiller.tasks.removal import delete_task
from tiller.terms import GO_ON, Access, Mode
from tiller.turns.desk.inbox import Reply
from tiller.turns.desk.journal import Listener
from tiller.turns.services import Services
from tiller.turns.sessions import Sessions
from tiller.turns.slots import LentSlot
from tiller.turns.turn import Turn
from tiller.workspace.location import workspace_at
from tiller.workspace.origins import note_origin


class Host:
    """Made and used on one thread, the one that runs its event loop."""

    def __init__(
        self,
        sources: Callable[[KeyValues], Sequence[RouteSource]],
        selectors: SelectorSource,
        *,
        attended: bool,
        wait_for_selector: bool,
    ) -> None:
        self.settings = SettingsFile()
        self.tasks = TaskStore()
        self.receipts = ReceiptStore()
        self.memos = KeyValues(self.tasks.database)
        self.grants = Grants(self.tasks.database)
        self.routes = RouteCatalog(sources(self.memos), self.settings, Limits(self.memos))
        self.checks = StandingChecks(self.memos)
        self.policy = PolicyInForce(self.receipts.database, self.settings)
        self.decisions = DecisionService(
            self.policy.current,
            lambda mode: selectors.get(mode, self.settings.last_good),
            self._record,
            wait_for_selector=wait_for_selector,
            stand_in=lambda: selectors.local(self.settings.last_good),
        )
        self._selectors = selectors
        self._upkeep = Maintenance()
        self._listeners: list[Listener] = []
        self._running: dict[str, Turn] = {}
        self._services = Services(
            self.settings,
            self.tasks,
            self.receipts,
            self.grants,
            self.memos,
            self.checks,
            self.routes,
            self.decisions,
            Sessions(),
            self._publish,
            attended,
        )
        self.recover()

    def subscribe(self, listener: Listener) -> None:
        """Hear the events of the turns that this host runs, in batches, once they are stored."""
        self._listeners.append(listener)

    def recover(self) -> StoreError | None:
        """Close the turns of processes that have died. Returns what stood in the way."""
        return recover(self.tasks, self.receipts)

    async def create_task(
        self,
        workspace: Path,
        prompt: str,
        *,
        route: str | None = None,
        access: Access | None = None,
        worktree: bool = False,
        id: str | None = None,
    ) -> Task:
        """Refuses, with nothing stored, a task whose first turn could not be sent."""
        settings = self.settings.current
        settings.managed.refuse(access=access)
        access = access or settings.permissions.access
        workspace = workspace_at(workspace)
        await self._check(workspace, prompt, route, access)
        task = Task(
            id=id or new_id("t"),
            title=shelving.title_of(prompt),
            workspace=str(workspace),
            created=now(),
            updated=now(),
            access=access,
            mode=settings.selector.mode,
        )
        if worktree:
            await self._make_worktree(task, self.tasks.add)
        else:
            self.tasks.add(task)
        return task

    async def send(
        self,
        id: str,
        prompt: str,
        *,
        route: str | None = None,
        access: Access | None = None,
        mode: Mode | None = None,
        verify: str | None = None,
        attachments: Sequence[Attachment] = (),
        replaces: int | None = None,
        budget: BudgetSettings | None = None,
        collaborative: bool = False,
        for_an_agent: bool = False,
    ) -> Result:
        """Run a turn. Raises only before it starts; after that, the result tells.

        `route` pins. `verify` becomes the task's own check, and an empty one removes it.
        `replaces` is the turn whose prompt this one edits. `budget` stands in for the setting.
        `collaborative` gives the turn to a team. One `for_an_agent` is never queued: that agent
        may hold the last slot while it waits.
        """
        with owning(self.tasks, self.receipts, id) as task:
            if task.contract and task.turns and (prompt != GO_ON or route or replaces):
                raise UsageError(
                    f"An authored task takes no messages. Use `tiller task resume {id}`."
                )
            (managed := self.settings.current.managed).refuse(mode, access)
            access = access or managed.access(task.access)
            if task.has_worktree and not Path(task.workspace).exists():  # it was archived
                await self._services.sessions.end(id)
                await self._make_worktree(task)
            if task.has_worktree:  # one that 0.1.0 made has no note
                note_origin(Path(task.workspace), Path(task.project))
            pin = await self._check(Path(task.workspace), prompt, route, access)
            if task.archived:
                self.tasks.update(task, archived=False)
            files = attached(task, prompt, attachments)
            opening = Prompt(prompt, now(), files, replaces, collaborative)
            if replaces is not None:
                check_turn(replaces, task.turns)
                await self._services.sessions.end(id)
                self.tasks.update(task, session=None)
            task.turns += 1  # the turn stores these with its prompt
            task.access, task.mode = access, mode or managed.mode(task.mode)
            task.verify = task.verify if verify is None else verify.strip() or None
            lent = LentSlot() if for_an_agent else None
            return await self._run(Turn(self._services, task, opening, pin, budget, lent))

    def lend_servers(self, id: str, servers: dict[str, McpSettings]) -> None:
        """MCP servers for this task's turns in this process, beside those of the settings."""
        self._services.lent_servers[id] = servers

    async def rest(self, id: str) -> None:
        """Stop the task's turn, and end its provider."""
        await self.stop(id)
        await self._services.sessions.end(id)

    @property
    def running(self) -> frozenset[str]:
        return frozenset(self._running)

    def is_running(self, id: str) -> bool:
        """In this process, that is."""
        return id in self._running

    def interrupt(self, id: str) -> None:
        """Begin to stop the task's turn, or that one lane."""
        if turn := self._running.get(id) or self._services.lanes.get(id):
            turn.stop()

    async def stop(self, id: str, why: str = "") -> None:
        """Returns once the task is free for another turn."""
        if why and id in self._running and not (desk := self._running[id].desk).is_stopping:
            desk.emit(Notice(why))
        self.interrupt(id)
        await self.ended(id)

    async def ended(self, id: str) -> None:
        if id in self._running:
            await self._running[id].released.wait()

    async def steer(self, id: str, text: str, attachments: Sequence[Attachment] = ()) -> bool:
        """Say something into the running turn. False where its provider does not take it."""
        check_prompt(text)
        if id not in self._running or command_name(text):
            return False
        turn = self._running[id]
        return await turn.desk.steering.offer(Steer(text, attached(turn.task, text, attachments)))

    def reply(self, id: str, request: str, reply: Reply) -> None:
        """Answer a task's `Permission` or `Question`."""
        if id in self._running:
            self._running[id].desk.inbox.reply(request, reply)

    def set_mode(self, id: str, mode: Mode) -> None:
        """The task's next decision follows, in mid-turn too."""
        self.settings.last_good.managed.refuse(mode)
        task = self._running[id].task if id in self._running else self.tasks.get(id)
        lanes = [turn.task for turn in self._services.lanes.values() if turn.task.parent == id]
        for each in (task, *lanes):
            self.tasks.update(each, mode=mode)

    async def overrule(self, id: str, route: str) -> Result:
        """Stop the task's route, and put its last prompt to this one instead."""
        self.routes.runnable(route, self.tasks.get(id).access)
        await self.stop(id)
        with owning(self.tasks, self.receipts, id):
            for receipt in self.receipts.placements(id)[:1]:
                self.receipts.conclude(receipt.id, Outcome(outcome="overruled", verdict="failed"))
            prompts = [event for _, event in self.tasks.events(id) if isinstance(event, Prompt)]
        last = prompts[-1]
        files, is_for_team = last.attachments, last.collaborative
        return await self.send(
            id, last.text, route=route, attachments=files, collaborative=is_for_team
        )

    async def archive(self, id: str) -> str:
        """Returns a remark on its worktree, if there is one."""
        if not self.is_running(id):
            await self._services.sessions.end(id)
        return await shelving.archive(self.tasks, self.receipts, id)

    async def delete_task(self, id: str, unapplied: Unapplied = "refuse") -> str:
        await self.rest(id)
        return await delete_task(self.tasks, self.receipts, id, unapplied)

    async def close(self) -> None:
        """Stop every turn, and end every process that was started."""
        await asyncio.gather(*map(self.stop, list(self._running)))
        await asyncio.gather(self._services.sessions.close(), self._close_selectors())
        self._upkeep.close()
        self.tasks.database.close()
        self.receipts.database.close()

    async def _close_selectors(self) -> None:
        await self.decisions.observer.close()
        await self._selectors.close()

    async def _run(self, turn: Turn) -> Result:
        self._running[turn.task.id] = turn
        try:
            return await turn.see_through()
        finally:
            self._running.pop(turn.task.id).released.set()
            self._upkeep.soon(self.settings.last_good)

    async def _check(
        self, workspace: Path, prompt: str, route: str | None, access: Access
    ) -> str | None:
        """Returns the route's id as Tiller spells it."""
        check_prompt(prompt)
        workspace_at(workspace)
        await self.routes.prepare()
        return self.routes.permitted(route, access).id if route else None

    async def _make_worktree(
        self, task: Task, store: Callable[[Task], None] = lambda _: None
    ) -> None:
        from tiller.worktrees.making import make

        def move_in(workspace: str) -> None:
            task.workspace = workspace
            store(task)

        await make(Worktrees(self.tasks.database), task, move_in)

    def _record(self, receipt: Receipt, state: dict[str, Any] | None) -> None:
        if state is not None and receipt.task:
            self.tasks.keep_state(receipt.id, receipt.task, state)
        self.receipts.add(receipt)

    def _publish(self, task: str, position: int, events: list[Event]) -> None:
        for listener in self._listeners:
            listener(task, position, events)
