"""Sends a task's queued messages: when a turn ends well, at a reset, or when the user says so."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import datetime
from typing import Any

from tiller.base.redaction import MASK, mask_secrets
from tiller.errors import StoreError, TaskBusy, TillerError
from tiller.host.turns import TurnService
from tiller.host.updates import Failure
from tiller.model.enums import GO_ON
from tiller.model.events import Event, Prompt, Result
from tiller.model.task import Message
from tiller.store.stores import Stores
from tiller.system.machine import sleep_until
from tiller.turn.attachments import adopt, check_limits


class FollowUps:
    """A message leaves the queue only once the transcript has it."""

    def __init__(
        self, stores: Stores, turns: TurnService, report: Callable[[Failure], None]
    ) -> None:
        self._tasks, self._unsent = stores.tasks, stores.unsent
        self._turns, self._report = turns, report
        self._in_flight: dict[str, str] = {}  # the message that each task is being sent
        self._as_typed: dict[str, str] = {}  # by id, since the stored queue has keys masked
        self._held: set[str] = set()  # messages on their way into a running turn
        self._hurrying: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._jobs: set[asyncio.Task[None]] = set()
        self._is_closed = False
        turns.subscribe(self._heard)

    def queue(self, task: str) -> dict[str, Message]:
        """By id, in the order of sending, with keys masked."""
        return self._unsent.queue(task)

    def drafts(self) -> dict[str, Message]:
        """By task. The draft of the next new task is under ""."""
        return self._unsent.drafts()

    def keep_draft(self, task: str, draft: Message) -> None:
        self._unsent.keep_draft(task, draft)

    def add(self, task: str, message: Message) -> str:
        self._turns.check_prompt(task, message.text)
        check_limits(message.attachments)
        message.attachments = adopt(task, message.attachments)
        if message.access == self._tasks.get(task).access:
            message.access = None  # or it would undo a change of access that is made meanwhile
        id = self._unsent.enqueue(task, message)
        if MASK in mask_secrets(message.text, typed=True):
            self._as_typed[id] = message.text
        self._go_on(task)  # the turn may have ended this very moment
        return id

    def go_on_at_reset(self, task: str) -> None:
        """Queue a message for the end of the usage limit at which the task stopped."""
        reset = self._turns.reset_of(task)
        self._drop_timed(task)
        *_, (_, last) = self._tasks.events_of_type(task, "prompt")
        is_planning = isinstance(last, Prompt) and last.plan
        id = self._unsent.enqueue(task, Message(GO_ON, not_before=reset, plan=is_planning))
        self._start(self._send_at(reset, task, id))

    def await_resets(self) -> None:
        """Take up the waits for a reset that an earlier process left."""
        for task in self._tasks.at_a_usage_limit():
            for id, message in self._unsent.queue(task).items():
                if message.not_before:
                    self._start(self._send_at(message.not_before, task, id))

    def take(self, task: str, id: str) -> Message | None:
        """Removes a message from the queue. Returns None if it has gone to the agent."""
        if message := self._waiting(task).get(id):
            self._unsent.remove(id)
        return message

    async def send_now(self, task: str, id: str) -> None:
        """Steers the running turn with a message, or else stops the turn and sends it."""
        async with self._hurrying[task]:
            if not (message := self._waiting(task).get(id)):
                return
            self._check_is_whole(id, message)
            self._held.add(id)
            try:
                if await self._steer_or_stop(task, message):
                    self._unsent.remove(id)
                    return
            finally:
                self._held.discard(id)
        await self._send(task, id, message)

    async def close(self) -> None:
        self._is_closed = True
        for job in self._jobs:
            job.cancel()
        await asyncio.gather(*self._jobs, return_exceptions=True)

    def _waiting(self, task: str) -> dict[str, Message]:
        leaving = {*self._held, self._in_flight.get(task)}
        return {id: each for id, each in self._queue(task).items() if id not in leaving}

    def _queue(self, task: str) -> dict[str, Message]:
        queue = self._unsent.queue(task)
        for id in queue.keys() & self._as_typed.keys():
            queue[id].text = self._as_typed[id]
        return queue

    async def _steer_or_stop(self, task: str, message: Message) -> bool:
        now = self._tasks.get(task)
        if message.route not in (None, now.route) or message.access not in (None, now.access):
            why = "A turn keeps its route and its access"
        elif message.plan:
            why = "A plan needs a turn of its own"
        elif message.collaborative:
            why = "A team needs a turn of its own"
        elif await self._turns.steer(task, message.text, message.attachments):
            return True
        else:
            why = "The turn cannot take a message just now"
        await self._turns.stop(task, f"{why}, so Tiller stops this turn and sends your message.")
        return False

    def _heard(self, task: str, _position: int, events: list[Event]) -> None:
        if isinstance(events[0], Prompt):
            with suppress(StoreError):  # the turn reports a store that fails
                if id := self._in_flight.pop(task, None):
                    self._unsent.remove(id)
                self._drop_timed(task)
        if isinstance(events[-1], Result):
            self._go_on(task)

    def _drop_timed(self, task: str) -> None:
        for id, message in self._unsent.queue(task).items():
            if message.not_before:
                self._unsent.remove(id)

    def _go_on(self, task: str) -> None:
        if not self._is_closed:
            self._start(self._send_next(task))

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._jobs.add(job := asyncio.create_task(work))
        job.add_done_callback(self._jobs.discard)

    async def _send_at(self, reset: datetime, task: str, id: str) -> None:
        await sleep_until(reset)
        try:
            if task not in self._tasks.at_a_usage_limit():  # another process has gone on with it
                self._unsent.remove(id)
            elif message := self._waiting(task).get(id):
                await self._send(task, id, message)
        except TillerError as error:
            self._report(Failure(f"The task did not go on at the reset. {error}"))

    async def _send_next(self, task: str) -> None:
        try:
            if not self._unsent.queue(task) or self._tasks.get(task).status != "done":
                return
            await self._turns.ended(task)
            async with self._hurrying[task]:
                queue = self._queue(task)
            if queue and task not in self._in_flight:
                await self._send(task, *next(iter(queue.items())))
        except TaskBusy:
            pass  # another turn came first, and this one follows it
        except TillerError as error:
            self._report(Failure(f"The queued message was not sent. {error}"))

    def _check_is_whole(self, id: str, message: Message) -> None:
        if MASK in message.text and id not in self._as_typed:  # it was queued before a restart
            raise TillerError(f"Tiller did not store its key. Put the key in place of {MASK}.")

    async def _send(self, task: str, id: str, message: Message) -> None:
        self._check_is_whole(id, message)
        if self._in_flight.setdefault(task, id) != id:
            return  # it stays in the queue
        try:
            await self._turns.send(task, message)
        finally:
            if self._in_flight.get(task) == id:
                del self._in_flight[task]
