"""Starts, steers and stops turns."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tiller.base.ids import now
from tiller.decide.routes.catalog import RouteCatalog
from tiller.decide.service import DecisionService, SelectorSource
from tiller.errors import TaskBusy, TillerError, UsageError
from tiller.host.processes import ProcessService
from tiller.model.enums import Access, Mode
from tiller.model.events import Attachment, BackgroundProcess, Event, Notice, Prompt, Result, Steer
from tiller.model.masking import without_secrets
from tiller.model.receipt import Outcome, Receipt
from tiller.model.route import Route
from tiller.model.task import Hold, Message, NewTask, Task, check_turn
from tiller.record.maintenance import Maintenance
from tiller.record.policy.history import PolicyInForce
from tiller.settings.file import SettingsFile
from tiller.settings.schema import BudgetSettings, McpSettings
from tiller.store.projects import Worktrees
from tiller.store.stores import Stores
from tiller.store.tasks import ProviderLog
from tiller.system.machine import staying_awake
from tiller.turn.attempt import session_for
from tiller.turn.check_commands import ProjectChecks
from tiller.turn.context import TurnContext
from tiller.turn.inbox import Reply
from tiller.turn.journal import Listener
from tiller.turn.lifecycle import Feature, LentSlot, run_turn
from tiller.turn.loop import AgentLoop
from tiller.turn.prompts import attached, check_prompt, command_name, refuse_masked_resend
from tiller.turn.provider import RouteSource, SessionSpec
from tiller.turn.services import Services
from tiller.turn.sessions import Sessions
from tiller.turn.terminal_turns import TerminalTurns
from tiller.turn.titles import short_title
from tiller.workspace.project import workspace_at

RESUMED = "Go on, now that background work has ended or a wake-up is due."
BUSY_SECONDS = 1.0


class TurnService:
    def __init__(
        self,
        settings: SettingsFile,
        stores: Stores,
        hold: Hold,
        routes: RouteCatalog[RouteSource],
        policy: PolicyInForce,
        selectors: SelectorSource,
        features: Sequence[Feature],
        processes: ProcessService,
        *,
        attended: bool,
        stays_open: bool,
        wait_for_selector: bool,
    ) -> None:
        self._settings, self._tasks, self._receipts = settings, stores.tasks, stores.receipts
        self._routes, self._hold = routes, hold
        self.decisions = DecisionService(
            policy.current,
            lambda mode: selectors.get(mode, settings.last_good),
            self._record,
            wait_for_selector=wait_for_selector,
            stand_in=lambda: selectors.local(settings.last_good),
        )
        self._selectors = selectors
        self._upkeep = Maintenance()
        self._listeners: list[Listener] = []
        self._task_listeners: list[Callable[[Task], None]] = []
        self._features = features
        self._running: dict[str, TurnContext] = {}
        self._released: dict[str, asyncio.Event] = {}  # set once the task is free again
        self._services = Services(
            settings,
            stores.tasks,
            stores.receipts,
            stores.grants,
            stores.memos,
            ProjectChecks(stores.memos),
            routes,
            self.decisions,
            Sessions(),
            hold,
            self._publish,
            attended,
            stays_open,
        )
        self._processes, self._is_closed = processes, False
        self._resuming: set[asyncio.Task[None]] = set()
        self._services.sessions.on_resumed = self._resume_soon

    @property
    def services(self) -> Services:
        """For the host's other services."""
        return self._services

    def subscribe(self, listener: Listener) -> None:
        """Hear the events of the turns that this host runs, in batches, once they are stored."""
        self._listeners.append(listener)

    def subscribe_to_new_tasks(self, listener: Callable[[Task], None]) -> None:
        """Hear of each task that `send` creates, before its first event."""
        self._task_listeners.append(listener)

    async def send(
        self,
        to: str | NewTask,
        message: Message | str,
        *,
        budget: BudgetSettings | None = None,
        for_an_agent: bool = False,
    ) -> Result:
        """Run a turn of a new or an existing task. Raises only before the turn starts.

        `budget` stands in for the setting. A turn `for_an_agent` is never queued, because that
        agent may hold the last slot while it waits.
        """
        message = Message(message) if isinstance(message, str) else message
        id = to.id if isinstance(to, NewTask) else to
        if isinstance(to, NewTask):
            task = await self.create_task(to, message)
            for listener in self._task_listeners:
                listener(task)
        elif message.replaces:
            await self.stop(id)
        with self._hold(id) as task:
            await self._catch_up(task)
            turn = await self._open_turn(task, message, budget)
            return await self._run(turn, LentSlot() if for_an_agent else None)

    async def expect(self, to: str | NewTask, route: str, access: Access) -> None:
        """Start the agent for a message that is not sent yet. Only the sending reports faults."""
        with suppress(TillerError):
            await self._routes.prepare()
            settings = self._settings.current
            if self._is_closed or not settings.agents.start_early:
                return
            access = settings.managed.access(access)
            source, offer = self._routes.find(route, access)
            read_only, resume = access == "read-only", None
            if isinstance(to, NewTask):
                id, workspace = to.id, workspace_at(to.workspace)
                project, is_wanted = workspace, not to.worktree
            else:
                task = self._tasks.get(id := to)
                workspace, project = workspace_at(task.workspace), Path(task.project)
                resume = session_for(task, offer.route)
                has_one = self._services.sessions.is_waiting(id, offer.route.provider, read_only)
                is_wanted = not (has_one or task.contract)
            if id in self._running:
                return
            if offer.problem or not is_wanted:
                self._services.early.drop(id)
                return
            log = ProviderLog(self._tasks.database, id)
            spec = SessionSpec(offer.route, workspace, project, read_only, settings, resume, log)
            self._services.early.begin(source, spec)

    async def create_task(self, new: NewTask, message: Message) -> Task:
        """Refuses, with nothing stored, a task whose first turn could not be sent."""
        settings = self._settings.current
        settings.managed.refuse(message.mode, message.access)
        access = message.access or settings.permissions.access
        workspace = workspace_at(new.workspace)
        task = Task(
            id=new.id,
            title=new.title or short_title(message.text),
            workspace=str(workspace),
            created=now(),
            updated=now(),
            access=access,
            mode=settings.selector.mode,
        )
        self._request(
            task,
            Prompt(message.text, now(), collaborative=message.collaborative, plan=message.plan),
            message.route,
        )
        await self._pin(workspace, message.route, "read-only" if message.plan else access)
        if new.worktree:
            await self._make_worktree(task, self._tasks.add)
        else:
            self._tasks.add(task)
        return task

    def check_prompt(self, id: str, text: str) -> None:
        """Raises UsageError for a prompt that the task would refuse."""
        self._request(self._tasks.get(id), Prompt(text, now()), None)

    def lend_servers(self, id: str, servers: dict[str, McpSettings]) -> None:
        """MCP servers for this task's turns in this process, beside those of the settings."""
        self._services.lent_servers[id] = servers

    async def rest(self, id: str) -> None:
        """Stop the task's turn, and end its provider."""
        await self.stop(id)
        await self._end_agent(id)

    @property
    def running(self) -> frozenset[str]:
        return frozenset(self._running)

    def is_running(self, id: str) -> bool:
        """In this process, that is."""
        return id in self._running

    def interrupt(self, id: str) -> None:
        """Begin to stop the task's turn, or that one lane."""
        if turn := self._running.get(id) or self._services.children.get(id):
            turn.stop()

    async def stop(self, id: str, why: str = "") -> None:
        """Returns once the task is free for another turn."""
        if why and id in self._running and not self._running[id].is_stopping:
            self._running[id].emit(Notice(why))
        self.interrupt(id)
        await self.ended(id)

    async def ended(self, id: str) -> None:
        if released := self._released.get(id):
            await released.wait()

    async def steer(self, id: str, text: str, attachments: Sequence[Attachment] = ()) -> bool:
        """Say something into the running turn. False where its provider does not take it."""
        self.check_prompt(id, text)
        if id not in self._running or command_name(text):
            return False
        turn = self._running[id]
        return await turn.steer(Steer(text, attached(turn.task, text, attachments)))

    def tell(self, id: str, event: Event) -> None:
        """Add an event to a task, whether or not a turn of it is running."""
        if id in self._running:
            self._running[id].emit(event)
        elif self._tasks.among([id]):  # it may have been deleted meanwhile
            self._tasks.append(id, [without_secrets(event)])

    def reset_of(self, id: str) -> datetime:
        """When a task that stopped at a usage limit can go on. That may be now."""
        task = self._tasks.get(id)
        if id not in self._tasks.at_a_usage_limit():
            raise UsageError(f"Task {id} did not stop at a usage limit. Send it a message instead.")
        route, limits = Route.parse(task.route or ""), self._routes.limits.current()
        ends = [end for limited, end in limits.items() if limited.covers(route)]
        return max(ends, default=datetime.now(UTC))

    def reply(self, id: str, request: str, reply: Reply) -> None:
        """Answer a task's `Permission`, `Question` or pending `ProposedPlan`."""
        is_taken = id in self._running and self._running[id].inbox.reply(request, reply)
        if is_taken and reply.allowed and reply.edits and self._running[id].access == "ask":
            self.set_access(id, "edit")

    def set_access(self, id: str, access: Access) -> None:
        """Holds at once, for the task's lanes and its waiting requests too."""
        self._settings.last_good.managed.refuse(access=access)
        if not (turn := self._running.get(id)):
            self._tasks.update(self._tasks.get(id), access=access)
        elif access != turn.task.access:
            lanes = [each for each in self._services.children.values() if each.task.parent == id]
            for each in (turn, *(lane for lane in lanes if not lane.began_read_only)):
                each.set_access(access)
            later = f"This turn began read-only and stays so. From the next, access is {access}."
            if not turn.is_stopping:
                turn.emit(Notice(later if turn.began_read_only else f"Access is now {access}."))

    def set_mode(self, id: str, mode: Mode) -> None:
        """The task's next decision follows, in mid-turn too."""
        self._settings.last_good.managed.refuse(mode)
        task = self._running[id].task if id in self._running else self._tasks.get(id)
        lanes = [turn.task for turn in self._services.children.values() if turn.task.parent == id]
        for each in (task, *lanes):
            self._tasks.update(each, mode=mode)

    def default_mode(self) -> Mode:
        """As the settings file has it at this moment."""
        return self._settings.current.selector.mode

    def choose_mode(self, mode: Mode, id: str | None) -> None:
        """Save the mode in the settings, and switch this task to it."""
        self._settings.update({("selector", "mode"): mode})
        if id:
            self.set_mode(id, mode)

    async def overrule(
        self, id: str, route: str, access: Access | None = None, mode: Mode | None = None
    ) -> Result:
        """Stop the task's route, and put its last prompt to this one instead."""
        if mode:
            self.set_mode(id, mode)
        self._routes.runnable(route, access or self._tasks.get(id).access)
        if id in self._running:
            last = self._running[id].prompt
        else:
            last = self._prompts(id)[-1]
            refuse_masked_resend(last.text, last.text)
        await self.stop(id)
        with self._hold(id):
            for receipt in self._receipts.placements(id)[:1]:
                self._receipts.conclude(receipt.id, Outcome(outcome="overruled", verdict="failed"))
        message = Message(
            last.text,
            route,
            access,
            last.attachments,
            collaborative=last.collaborative,
            plan=last.plan,
        )
        return await self.send(id, message)

    async def end_idle_session(self, id: str) -> None:
        if not self.is_running(id):
            await self._end_agent(id)

    def processes(self, id: str) -> list[BackgroundProcess]:
        """What the task's agent keeps running in the background, in a turn or between turns."""
        return self._services.sessions.processes(id)

    def process_output(self, id: str, process: str) -> str | None:
        return self._services.sessions.process_output(id, process)

    async def stop_process(self, id: str, process: str) -> None:
        await self._services.sessions.stop_process(id, process)

    async def close(self) -> None:
        """Stop every turn, and end every process that was started."""
        for resuming in self._resuming:
            resuming.cancel()
        self._is_closed = True
        await asyncio.gather(*self._resuming, return_exceptions=True)
        for child in self._services.children.values():
            if child.task.parent not in self._running:  # a review between turns
                child.stop()
        await asyncio.gather(*map(self.stop, list(self._running)))
        while self._services.children:
            await asyncio.sleep(0.01)
        sessions, early = self._services.sessions, self._services.early
        await asyncio.gather(sessions.close(), early.close(), self._close_selectors())
        await self._processes.close()
        self._upkeep.close()

    def _resume_soon(self, id: str) -> None:
        if not self._is_closed:
            self._resuming.add(resuming := asyncio.create_task(self._resume(id)))
            resuming.add_done_callback(self._resuming.discard)

    async def _resume(self, id: str) -> None:
        """Give a turn to the work that the task's agent has begun by itself."""
        sessions = self._services.sessions
        while id in self._released:
            await self.ended(id)
        try:
            if sessions.has_resumed(id):
                with self._hold(id) as task:
                    task.turns += 1
                    is_planning = self._prompts(id)[-1].plan  # no approval has come since
                    prompt = Prompt(RESUMED, now(), plan=is_planning, by_agent=True)
                    turn = TurnContext(self._services, task, prompt, request=RESUMED)
                    result = await self._run(turn, None)
                if result.status != "done" and sessions.has_resumed(id):
                    await sessions.end(id)  # or a turn that cannot start would be tried for ever
        except TaskBusy:  # with an undo, say, or in another Tiller
            await asyncio.sleep(BUSY_SECONDS)
            self._resume_soon(id)
        except TillerError:
            await sessions.end(id)  # it must not work on with no record

    async def _end_agent(self, id: str) -> None:
        await asyncio.gather(self._services.sessions.end(id), self._services.early.end(id))

    async def _close_selectors(self) -> None:
        await self.decisions.observer.close()
        await self._selectors.close()

    async def _catch_up(self, task: Task) -> None:
        """The agent's own terminal may have had the task's session since its last turn."""
        turns = TerminalTurns(self._tasks, task)
        try:
            if await turns.has_moved(self._routes, settings := self._settings.current) is not False:
                await turns.catch_up(turns.keeper(self._routes, settings))
        except TillerError as error:
            text = f"Anything that was done in the agent's own terminal is not shown here. {error}"
            self._tasks.append(task.id, [Notice(text, "warning")])

    async def _open_turn(
        self, task: Task, message: Message, budget: BudgetSettings | None
    ) -> TurnContext:
        prompt, route, replaces = message.text, message.route, message.replaces
        opening = Prompt(prompt, now(), [], replaces, message.collaborative, message.plan)
        request = self._request(task, opening, route)
        (managed := self._settings.current.managed).refuse(message.mode, message.access)
        access = message.access or managed.access(task.access)
        if task.has_worktree and not Path(task.workspace).exists():  # it was archived
            await self._services.sessions.end(task.id)
            await self._make_worktree(task)
        pin = await self._pin(Path(task.workspace), route, "read-only" if message.plan else access)
        if task.archived:
            self._tasks.update(task, archived=False)
        opening.attachments = attached(task, request, message.attachments)
        if replaces is not None:
            check_turn(replaces, task.turns)
            refuse_masked_resend(prompt, self._prompts(task.id)[replaces - 1].text)
            await self._services.sessions.end(task.id)
            self._tasks.update(task, session=None)
        task.turns += 1  # the turn stores these with its prompt
        task.access, task.mode = access, message.mode or managed.mode(task.mode)
        if message.verify is not None:
            task.verify = message.verify.strip() or None
        turn = TurnContext(self._services, task, opening, request=request, pin=pin, budget=budget)
        turn.shown_route = message.shown
        return turn

    async def _run(self, turn: TurnContext, lent: LentSlot | None) -> Result:
        features = () if turn.prompt.by_agent else self._features
        claims = (feature.work_for(turn) for feature in features)
        work = next(filter(None, claims), None) or AgentLoop(turn, turn.request)
        if turn.settings.second_opinion and not (turn.task.is_trial or turn.task.contract):
            from tiller.turn.opinion.review import Reviewed

            work = Reviewed(turn, work)
        id = turn.task.id
        self._running[id], self._released[id] = turn, asyncio.Event()
        try:
            with staying_awake():
                return await run_turn(turn, work, lent)
        finally:
            del self._running[id]
            self._services.early.drop(id)  # a team, say, had no use for it
            self._released.pop(id).set()
            self._upkeep.soon(self._settings.last_good)

    def _prompts(self, id: str) -> list[Prompt]:
        return [e for _, e in self._tasks.events_of_type(id, "prompt") if isinstance(e, Prompt)]

    def _request(self, task: Task, prompt: Prompt, pin: str | None) -> str:
        """The user's own words. Raises UsageError for a prompt that cannot be sent."""
        check_prompt(prompt.text)
        for feature in self._features:
            prompt = replace(prompt, text=feature.accept(task, prompt, pin))
        return prompt.text

    async def _pin(self, workspace: Path, route: str | None, access: Access) -> str | None:
        """Returns the route's id as Tiller spells it."""
        workspace_at(workspace)
        await self._routes.prepare()
        return self._routes.permitted(route, access).id if route else None

    async def _make_worktree(
        self, task: Task, store: Callable[[Task], None] = lambda _: None
    ) -> None:
        from tiller.changes.worktrees.creation import make

        def move_in(workspace: str) -> None:
            task.workspace = workspace
            store(task)

        await make(Worktrees(self._tasks.database), task, move_in)

    def _record(self, receipt: Receipt, state: dict[str, Any] | None) -> None:
        if state is not None and receipt.task:
            self._tasks.keep_state(receipt.id, receipt.task, state)
        self._receipts.add(receipt)

    def _publish(self, task: str, position: int, events: list[Event]) -> None:
        if any(isinstance(event, BackgroundProcess | Result) for event in events):
            self._processes.post(self._services.sessions)
        for listener in self._listeners:
            listener(task, position, events)
