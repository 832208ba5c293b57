"""Runs one lane in its own worktree, shows it in the parent's chat, and merges its changes."""

import asyncio
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tiller.base.formatting import clipped, first_few
from tiller.base.ids import new_id
from tiller.changes.worktrees import creation
from tiller.changes.worktrees.cleanup import WouldLoseWork, clean_up
from tiller.changes.worktrees.merge import plan_merge
from tiller.errors import TillerError, UsageError
from tiller.model.events import (
    Event,
    Lane,
    Notice,
    Permission,
    ProposedPlan,
    Question,
    Request,
    Result,
    Started,
    Text,
    ToolCall,
)
from tiller.model.lanes import FINISHED
from tiller.model.task import ACTIVE, Task
from tiller.permissions.verdicts import Ruling
from tiller.store.projects import Worktree, Worktrees
from tiller.teams.member import Member, Parent
from tiller.teams.staffing import Seat
from tiller.turn.context import TurnContext
from tiller.turn.handover import clip
from tiller.turn.inbox import Inbox
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.plans import Plan
from tiller.workspace.rewrites import apply


async def allows_set_up(parent: Parent) -> bool:
    """Whether to run the set-up command.

    It is unconfined, and might run a script that the agent wrote.
    """
    tasks, turn = parent.services.tasks, parent.turn
    command = Worktrees(tasks.database).setup_command(parent.task.project)
    ended = (event for _, event in tasks.events_of_type(parent.task.id, "result"))
    has_changed = any(isinstance(result, Result) and result.changed_files for result in ended)
    if not (command and has_changed) or turn.access == "full":
        return True
    ruling = Ruling("ask", "The set-up command would run outside the sandbox, on an agent's work.")
    text = f"This task has changed the files. Run `{command}` in each lane, outside the sandbox?"
    if await turn.approvals.consent("execute", ruling, text, "Run the set-up", "Go on without it"):
        return True
    turn.emit(Notice("The lanes start without the set-up command, which needs a yes.", "warning"))
    return False


class LaneFolder:
    def __init__(self, parent: Parent, task: Task) -> None:
        self._parent = parent
        self._task = task
        self._tasks = parent.services.tasks
        self._worktrees = Worktrees(self._tasks.database)
        self._worktree: Worktree | None = None
        self.warning: str | None = None  # about its merge, for its card and its leader

    async def make(self, *, may_set_up: bool) -> None:
        """Make the lane's worktree from the parent's files as they are now."""
        origin = replace(self._task, project=self._parent.task.workspace)

        def move_in(workspace: str) -> None:
            self._tasks.update(self._task, workspace=workspace)

        try:
            self._worktree = await creation.make(self._worktrees, origin, move_in)
        except UsageError:  # no repository holds the folder
            self._worktree = await creation.make_copy(self._worktrees, origin, move_in)
        if not may_set_up:
            self._worktrees.put(replace(self._worktree, may_run_setup=False))

    async def merge(self, title: str) -> Plan:
        """Merge all or nothing.

        It counts as a call of the parent turn, whose undo takes it back.
        """
        worktree, turn = self._worktree, self._parent.turn
        assert worktree
        worktree = self._worktrees.at(worktree.workspace) or worktree  # its set-up changed it
        merge = await plan_merge(worktree)
        if (plan := merge.plan).conflicts:
            return plan
        if merge.dropped:
            self.warning = (
                f"It dropped uncommitted work in {first_few(merge.dropped, 10)}. "
                "That was not merged, so the work stays."
            )

        def record(rewrite: tuple[str, str]) -> None:
            self._worktrees.put(replace(worktree, base=merge.latest, applied=rewrite))

        if plan.writes:
            paths = [str(plan.folder / step.path) for step in plan.writes]
            call = ToolCall(new_id("m"), title, "edit", "in_progress", paths=paths)
            await turn.changes.before_call()
            turn.emit(call)
            applying = asyncio.create_task(apply(plan, self._parent.task.id, record))
            try:
                await asyncio.shield(applying)
            finally:
                await asyncio.wait([applying])  # after a Stop too, or the turn's diff would miss it
                turn.emit(replace(call, status="failed" if applying.exception() else "completed"))
        return plan

    async def tidy(self) -> str | None:
        """Remove the worktree. If that would lose work, keep it and return the reason."""
        assert self._worktree
        try:
            await clean_up(self._tasks, self._task)
            # They hold a whole copy of the project, and the parent's hold the work.
            await Checkpoints(Path(self._worktree.workspace), self._task.id).release()
        except WouldLoseWork as error:
            return f"Not merged, and only in {self._worktree.root}:\n{error.listing}"
        except TillerError as error:
            return f"Its worktree stays. {error}"
        return None


TICK_SECONDS = 0.5  # between reports of what it is doing, each of which is stored
LINE_LENGTH = 160
ANSWER_LENGTH = 12_000


class RunningLane:
    def __init__(self, parent: Parent, number: int, seat: Seat) -> None:
        role, part = seat.role, clipped(" ".join(seat.part.split()), LINE_LENGTH)
        title = ": ".join(filter(None, [role.name, part or parent.task.title]))
        self.seat = seat
        self._parent = parent
        self._member = Member(parent, title, writes=seat.writes, route=role.route)
        self._folder = LaneFolder(parent, self._member.task)
        self.shown = Lane(self._member.task.id, number, role.name, part, seat.chooser, seat.receipt)
        self._relay = Relay(parent.turn, self.shown.id, self.shown.title)
        self._doing = ""
        self._tick: asyncio.TimerHandle | None = None
        self._silence: asyncio.TimerHandle | None = None
        self._commands: set[str] = set()  # that are running
        self._has_hung = False
        if seat.waits:
            self.shown = replace(self.shown, doing="Starts when the lanes above have ended")
        parent.turn.emit(self.shown)

    @property
    def awaits_merge(self) -> bool:
        """Only finished work is merged. Other work stays in its worktree."""
        return self.shown.status == "done" and self.shown.has_worktree

    async def run(self, prompt: str, *, may_set_up: bool) -> None:
        """Run the lane. However it ends, the other lanes go on."""
        task, turn = self._member.task, self._parent.turn
        result = Result(task.id, "cancelled", None, task.workspace)
        try:
            if self.seat.writes:
                await self._folder.make(may_set_up=may_set_up)
                self.shown = replace(self.shown, has_worktree=True)
            result = await self._member.run(
                prompt, turn.prompt.attachments, self._watch, self.seat.named
            )
        except TillerError as error:
            result.status, result.error = "failed", str(error)
        finally:
            self._relay.close()
            self._time_silence(is_due=False)
            if self._member.turn:
                turn.approvals.note_unapproved(self._member.turn.approvals.unapproved)
            else:
                self._parent.services.tasks.update(task, status=result.status)
            await self._end(result)

    def drop(self) -> None:
        """Close a lane that waited for others in vain."""
        self._parent.services.tasks.update(self._member.task, status="cancelled")
        self._show(status="cancelled", error="The lanes that it builds on did not finish.")

    async def merge(self) -> None:
        try:
            plan = await self._folder.merge(f"Merge {self.shown.title}")
        except TillerError as error:
            self._show(status="failed", error=f"Its work could not be merged. {error}")
            return
        if clashes := [step.path for step in plan.conflicts]:
            self._show(status="conflict", files=clashes)
        elif left := [step.path for step in plan.steps if step.action == "skip"]:
            why = f"Too large to merge, so copy by hand: {first_few(left, 10)}."
            self._show(status="failed", error=why)
        else:
            files = [step.path for step in plan.writes]
            status = "merged" if files else "done"
            self._show(status=status, files=files, has_worktree=False, error=self._folder.warning)

    async def tidy(self) -> None:
        """Removes a merged lane's worktree, or names the files that keep it."""
        if self.shown.status in FINISHED and (why := await self._folder.tidy()):
            self._show(error=" ".join(filter(None, [self.shown.error, why])))

    async def _end(self, result: Result) -> None:
        status = "hung" if self._has_hung and result.status == "failed" else result.status
        ending: dict[str, Any] = {"status": status, "error": result.error}
        ending["answer"] = clip(self._member.answer.text, ANSWER_LENGTH)
        try:
            if self.shown.has_worktree:
                ending["files"] = result.changed_files
                if not result.changed_files:
                    ending["has_worktree"] = bool(await self._folder.tidy())
        finally:
            self._show(**ending)

    def _watch(self, events: list[Event]) -> None:
        assert self._member.turn
        for event in events:
            match event:
                case Permission() | Question() | ProposedPlan():
                    self._relay.pass_on(event, self._member.turn.inbox, self._member.task.workspace)
                case Started():
                    self.shown = replace(self.shown, route=event.label)
                    if event.caveat and event.route != self._parent.route:
                        caveat = f"{event.label}. {event.caveat}"
                        self._parent.warn(self.shown.title, caveat, is_standing=True)
                case Notice(level="warning"):
                    self._parent.warn(self.shown.title, event.text, is_standing=event.is_standing)
                case ToolCall():
                    self._doing = event.command or event.title
                    self._commands.discard(event.id)
                    if event.command and event.status == "in_progress":
                        self._commands.add(event.id)
                case Text():
                    said = "".join(self._member.answer.words[-LINE_LENGTH:]).rstrip()
                    self._doing = said.rpartition("\n")[2].lstrip("#*-> `") or self._doing
        status = self._member.task.status
        self._time_silence(is_due=status == "running" and not self._commands)
        if status in ACTIVE and status != self.shown.status and self.shown.route:
            self._show(status=status)
        if self._doing and not self._tick and status in ACTIVE:
            self._tick = asyncio.get_running_loop().call_later(TICK_SECONDS, self._show_doing)

    def _time_silence(self, *, is_due: bool) -> None:
        """A lane that is queued, runs a command or waits for the user is not timed."""
        if self._silence:
            self._silence.cancel()
        if is_due:
            minutes = self._parent.turn.meter.limits.silent_minutes
            self._silence = asyncio.get_running_loop().call_later(
                minutes * 60, self._give_up, minutes
            )

    def _give_up(self, minutes: float) -> None:
        assert self._member.turn
        self._has_hung = True
        self._member.turn.stop("failed", f"It was ended after {minutes:g} minutes of silence.")

    def _show_doing(self) -> None:
        self._tick, doing = None, clipped(" ".join(self._doing.split()), LINE_LENGTH)
        if doing and doing != self.shown.doing:
            self._show(doing=doing)

    def _show(self, doing: str = "", **changes: Any) -> None:
        if self._tick:
            self._tick.cancel()
        self._tick, self.shown = None, replace(self.shown, doing=doing, **changes)
        self._parent.turn.emit(self.shown)


class Relay:
    """Shows a lane's requests in the parent's chat, and carries the answers back."""

    def __init__(self, turn: TurnContext, lane: str, name: str) -> None:
        self._turn = turn
        self._lane, self._name = lane, name
        self._waits: dict[str, asyncio.Task[None]] = {}

    def pass_on(self, request: Request, inbox: Inbox, workspace: str) -> None:
        if isinstance(request, Question):
            shown: Request = replace(request, text=f"{self._name}: {request.text}")
        elif isinstance(request, ProposedPlan):
            shown = replace(request, text=f"{self._name}:\n\n{request.text}", is_reply=False)
        elif request.state == "allowed" and request.by == "host" and request.id not in self._waits:
            return
        else:
            call = replace(request.call, id=f"{self._lane}-{request.call.id}")
            call.title = f"{self._name}: {call.title}"
            reason = f"{self._name}: {request.reason}"
            shown = replace(request, call=call, reason=reason, workspace=workspace)
        # Bypass the turn, which would count this call as a write in the parent's folder.
        self._turn.journal.emit(shown)
        if request.state == "pending":
            self._waits[request.id] = asyncio.create_task(self._wait(request.id, inbox))
        elif wait := self._waits.pop(request.id, None):
            wait.cancel()

    def close(self) -> None:
        for wait in self._waits.values():
            wait.cancel()

    async def _wait(self, id: str, inbox: Inbox) -> None:
        inbox.reply(id, await self._turn.inbox.wait(id))
