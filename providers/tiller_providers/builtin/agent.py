"""The built-in agent as a provider."""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING

from tiller.base.ids import new_id
from tiller.model.events import Steer
from tiller.turn.provider import Session, SessionSpec, TurnHost

if TYPE_CHECKING:
    from tiller_providers.builtin.conversation import Conversation


class BuiltinAgent:
    def __init__(self, spec: SessionSpec) -> None:
        self._spec = spec
        self._conversation: Conversation | None = None

    @property
    def alive(self) -> bool:
        return self._conversation is not None and self._conversation.alive

    async def open(self, host: TurnHost) -> Session:
        # The model layer takes a second to import, which would hold up every other task.
        await asyncio.to_thread(import_module, "tiller_providers.builtin.conversation")
        from tiller_providers.builtin.conversation import Conversation

        self._conversation = conversation = Conversation(self._spec)
        resumed = await conversation.open(host)
        id = self._spec.resume or new_id("s")
        return Session(id, conversation.worker, resumed, takes=conversation.takes)

    async def run(self, prompt: str, host: TurnHost) -> None:
        assert self._conversation
        await self._conversation.run(prompt, host)

    async def steer(self, message: Steer) -> bool:
        return self._conversation is not None and self._conversation.steer(message)

    async def close(self) -> None:
        conversation, self._conversation = self._conversation, None
        if conversation:
            await conversation.close()
