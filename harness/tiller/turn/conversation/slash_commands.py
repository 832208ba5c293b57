"""An agent's own slash commands, as it last listed them."""

import asyncio
import re
from pathlib import Path

from msgspec import Struct

from tiller.store.database import KeyValues

LISTING_SECONDS = 1.0  # an agent lists them just after it has opened a session


class SlashCommand(Struct):
    name: str
    description: str = ""
    hint: str = ""  # what may follow it


def command_name(prompt: str) -> str | None:
    """The name after a prompt's opening slash, if it has the form of a command."""
    return match[1] if (match := re.match(r"/([^\s/]+)(\s|$)", prompt)) else None


class SlashCommands:
    def __init__(self, memos: KeyValues) -> None:
        self._memos = memos

    def of(self, provider: str, workspace: str) -> list[SlashCommand]:
        """The agent's commands in this workspace, or its latest list if it has not run here."""
        if provider == "builtin":
            from tiller.turn.skills.catalog import find_skills

            skills = find_skills(Path(workspace)).skills.values()
            return [SlashCommand(skill.name, skill.description) for skill in skills]
        kind = list[SlashCommand]
        here = self._memos.get(f"commands:{provider}:{workspace}", kind)
        return here or self._memos.get(f"commands:{provider}", kind) or []

    def keep(self, provider: str, workspace: str, commands: list[SlashCommand]) -> None:
        for key in (f"commands:{provider}:{workspace}", f"commands:{provider}"):
            if self._memos.get(key, list[SlashCommand]) != commands:
                self._memos.put(key, commands)

    async def is_one(self, provider: str, workspace: str, prompt: str) -> bool:
        """Whether the prompt is a command of an outside agent. Waits briefly for its list."""
        name = command_name(prompt) if provider != "builtin" else None
        for _ in range(20 if name else 0):
            if any(command.name == name for command in self.of(provider, workspace)):
                return True
            await asyncio.sleep(LISTING_SECONDS / 20)
        return False
