"""What an agent has going on outside a prompt: processes, tasks, wake-ups and work of its own."""

import asyncio
import math
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from tiller.base.formatting import clipped
from tiller.base.ids import new_id, now
from tiller.base.redaction import mask_secrets
from tiller.model.events import BackgroundProcess, Event, ToolCall
from tiller.system.child import Child
from tiller.system.jobs import Job, Jobs
from tiller_providers.acp.definition import BackgroundSigns, Sign
from tiller_providers.rpc.fields import Json, amount_at, at, tables_at, text_at

#: Agents: Background tasks and wake-ups of one agent. More are neither listed nor waited for.
MAX_TASKS = 100
_LATE_SECONDS = 60  # a wake-up that is this late is not coming


@dataclass
class _Task:
    """Something that the agent will go back to work for."""

    shown: BackgroundProcess | None  # a command is listed by its process instead
    due: float | None = None  # of a wake-up; infinite where it recurs
    holds_turn: bool = False


class Background:
    def __init__(self, signs: BackgroundSigns, child: Child) -> None:
        self.is_working = False  # by its own account, in a prompt or not
        self.has_failed = False  # in its latest stretch of work
        self.has_news = False  # a task has ended, and it has not yet gone back to work for it
        self.has_had_tasks = False
        self.began = asyncio.Event()  # set each time that it goes back to work
        self.on_working: Callable[[], object] = lambda: None
        self.on_idle: Callable[[], object] = lambda: None
        self._signs = signs
        self._jobs = Jobs(child, awaits_commands=signs.awaits_commands)
        self._tasks: dict[str, _Task] = {}
        self._announced: list[Job] = []

    def read(self, method: str, params: Json) -> None:
        signs, message = self._signs, {**params, "method": method}
        for sign, id in _found(signs.task_begun, message):
            self._add(sign, id, message)
        for _, id in _found(signs.task_dropped, message):
            self._tasks.pop(id, None)
        for _, id in _found(signs.task_ended, message):
            self.has_news |= self._tasks.pop(id, None) is not None
        if any(_found(signs.failed, message)):
            self.has_failed = True
        if any(_found(signs.idle, message)):
            self.is_working = self.has_news = False
            self.on_idle()
        elif any(_found(signs.working, message)) and not self.is_working:
            self.is_working, self.has_news, self.has_failed = True, False, False
            self._forget_wake_ups(before=time.time() + 1)
            self.began.set()
            self.on_working()

    def processes(self) -> list[BackgroundProcess]:
        self._forget_wake_ups(before=time.time() - _LATE_SECONDS)
        listed = [task.shown for task in self._tasks.values() if task.shown]
        return [job.shown for job in self._jobs.running()] + listed

    def output(self, id: str) -> str | None:
        return next((job.output() for job in self._jobs.running() if job.shown.id == id), None)

    @property
    def holds_turn(self) -> bool:
        return any(task.holds_turn for task in self._tasks.values())

    @property
    def has_only_commands_left(self) -> bool:
        """It has done the work of a prompt, and what that started is still running."""
        is_done = self.began.is_set() and not (self.is_working or self.holds_turn)
        return is_done and bool(self._jobs.running())

    def note_nothing_left(self) -> None:
        self.is_working = self.has_news = False
        self._tasks.clear()

    def is_awaited(self, seconds: float) -> bool:
        """Whether the agent waits for something that may come in that time. A server never does."""
        self._forget_wake_ups(before=time.time() - _LATE_SECONDS)
        soon = [t for t in self._tasks.values() if (t.due or 0) <= time.time() + seconds]
        if not soon or any(task.shown for task in soon):
            return bool(soon)
        jobs = self._jobs.running()
        servers = sum(job.is_a_server() for job in jobs)
        return servers < len(soon) or servers < len(jobs)

    async def stop(self, id: str) -> bool:
        """False for what only the end of the agent can stop."""
        await self._jobs.stop(id)
        return not any(task.shown and task.shown.id == id for task in self._tasks.values())

    def begin_turn(self) -> None:
        self._jobs.note_own()

    def look(self, commands: list[ToolCall]) -> Iterator[Event]:
        """What these calls have left running, and what has ended since the last look."""
        running = self._jobs.running() if self._announced else []
        for job in [job for job in self._announced if job not in running]:
            self._announced.remove(job)
            yield (
                job.shown if job.shown.status == "stopped" else replace(job.shown, status="exited")
            )
        if not commands:
            return
        for index, job in self._jobs.find([call.command or "" for call in commands]):
            self._announced.append(job)
            if commands[index].status in ("pending", "in_progress"):  # some agents leave it open
                yield replace(commands[index], status="completed")
            yield job.shown

    def _add(self, sign: Sign, id: str, message: Json) -> None:
        task, name, self.has_had_tasks = _Task(None, holds_turn=sign.holds_turn), sign.label, True
        if sign.due_at:
            if not (milliseconds := amount_at(message, sign.due_at)):
                return
            task.due = min(milliseconds / 1000, time.time() + 1e8)
            name += time.strftime(" at %H:%M", time.localtime(task.due))
        elif sign.recurs:
            task.due = math.inf
        if name:
            name = ": ".join(filter(None, [name, text_at(message, sign.about_at)]))
            task.shown = BackgroundProcess(new_id("p"), clipped(mask_secrets(name), 200), now())
        if len(self._tasks) < MAX_TASKS:
            self._tasks[id] = task

    def _forget_wake_ups(self, before: float) -> None:
        self._tasks = {id: t for id, t in self._tasks.items() if t.due is None or t.due > before}


def _found(signs: list[Sign], message: Json) -> Iterator[tuple[Sign, str]]:
    """Each sign that the message shows, with the id that it names."""
    for sign in signs:
        if all(at(message, place, type(value)) == value for place, value in sign.when.items()):
            if sign.id_pattern:
                texts = (text_at(c, "content.text") for c in tables_at(message, "update.content"))
                if found := re.match(sign.id_pattern, next(texts, "")):
                    yield sign, found[1]
            elif not sign.id_at or text_at(message, sign.id_at):
                yield sign, text_at(message, sign.id_at)
