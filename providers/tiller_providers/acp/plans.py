"""Finds the plan in an agent's request to go on, and ends its prompt unless that is approved."""

import asyncio
import re
from collections.abc import Callable
from pathlib import Path

from tiller.errors import TillerError
from tiller.model.events import Notice, ToolCall
from tiller.model.plans import BUILD
from tiller.turn.provider import TurnHost
from tiller.workspace.text_files import read_text
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.updates import Updates
from tiller_providers.rpc.fields import Json, text_at

_NO_TEXT = "The agent asks to start on its plan, and has not sent the text of it."


class Plans:
    def __init__(self, agent: Definition, host: TurnHost, updates: Updates) -> None:
        self.is_held_back = False  # the agent may not go on in this prompt
        self.on_held_back: Callable[[], object] = lambda: None
        self.on_approved: Callable[[], object] = lambda: None
        self._is_late = False
        self._agent = agent
        self._host = host
        self._updates = updates

    def is_offered(self, piece: Json, call: ToolCall) -> bool:
        if self._agent.plans.exit_call:
            return self._agent.plans.is_exit(piece)
        # The protocol's own example has the plan as the content of such a call.
        is_about_a_plan = re.search("plan|implement", call.title, re.IGNORECASE) and call.output
        return call.kind == "switch_mode" and bool(
            text_at(piece, "rawInput.plan") or is_about_a_plan
        )

    async def approves_call(self, piece: Json, call: ToolCall) -> bool:
        if text := await self._text(piece, call):
            return await self.approves(text)
        # The call's input can come only after its answer, and nobody should approve it unseen.
        self._is_late = True
        self._hold_back()
        return False

    async def offer_late_plan(self) -> None:
        """After the prompt has ended."""
        if self._is_late and await self._host.propose(self._updates.plan or _NO_TEXT):
            self._host.prompt_next(BUILD)

    async def approves(self, plan: str) -> bool:
        if is_approved := await self._host.propose(plan):
            self.on_approved()
        else:
            self._hold_back()
        return is_approved

    def _hold_back(self) -> None:
        self.is_held_back = True
        self.on_held_back()

    async def _text(self, piece: Json, call: ToolCall) -> str:
        if prefix := self._agent.plans.file_after:
            return await self._read(Path(call.title.removeprefix(prefix)).resolve())
        return text_at(piece, "rawInput.plan") or call.output

    async def _read(self, file: Path) -> str:
        """The agent names the file, so only Markdown is read."""
        if file.suffix != ".md":
            return ""
        try:
            return await asyncio.to_thread(read_text, file)
        except TillerError as error:
            self._host.emit(Notice(str(error), "warning"))
            return ""
