"""Puts a member's requests to the user in its parent's chat, and carries the answers back."""

import asyncio

from msgspec.structs import replace

from tiller.events import Permission, Question
from tiller.turns.context import TurnContext
from tiller.turns.desk.inbox import Inbox


class Relay:
    def __init__(self, turn: TurnContext, lane: str, name: str) -> None:
        self._turn = turn
        self._lane, self._name = lane, name
        self._waits: dict[str, asyncio.Task[None]] = {}

    def pass_on(self, request: Permission | Question, inbox: Inbox, workspace: str) -> None:
        if isinstance(request, Question):
            shown: Permission | Question = replace(request, text=f"{self._name}: {request.text}")
        elif request.state == "allowed" and request.by == "host":
            return
        else:
            call = replace(request.call, id=f"{self._lane}-{request.call.id}")
            call.title = f"{self._name}: {call.title}"
            reason = f"{self._name}: {request.reason}"
            shown = replace(request, call=call, reason=reason, workspace=workspace)
        # Past the turn, which would take the call for one that writes in the parent's folder.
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
