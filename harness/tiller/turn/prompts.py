"""Reads a prompt: its slash command, its attachments and its `@path` mentions."""

import re
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from tiller.base.redaction import MASK
from tiller.errors import UsageError
from tiller.model.events import Attachment
from tiller.model.task import Task
from tiller.store.database import KeyValues
from tiller.turn.attachments import adopt, check_limits, link, relinked
from tiller.workspace.spelling import as_on_disk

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
            from tiller.turn.skills import find_skills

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
        import asyncio  # the window's first screen does without

        name = command_name(prompt) if provider != "builtin" else None
        for _ in range(20 if name else 0):
            if any(command.name == name for command in self.of(provider, workspace)):
                return True
            await asyncio.sleep(LISTING_SECONDS / 20)
        return False


#: Prompts: A prompt, in characters.
MAX_PROMPT = 1_000_000
SHORTEN = "Save the long part in a file and name that file."

#: Prompts: `@` mentions in one prompt. The rest stay plain text.
MAX_MENTIONS = 100
_MENTION = re.compile(r'(?<![^\s(\[])@(?:"([^"\n]{1,1024})"|(\S{1,1024}))')
_PUNCTUATION = ".,;:!?)]}'\"`"


def check_prompt(prompt: str) -> None:
    if not prompt.strip():
        raise UsageError("The prompt is empty. Say what the agent should do.")
    if len(prompt) > MAX_PROMPT:
        raise UsageError(f"The prompt is longer than {MAX_PROMPT:,} characters. {SHORTEN}")


def refuse_masked_resend(prompt: str, stored: str) -> None:
    """A prompt is stored with its keys masked, and an agent would take a mask for the key."""
    if MASK in prompt and MASK in stored:
        raise UsageError(
            f"Tiller did not store the key in that prompt. Send it with the key in place of {MASK}."
        )


def attached(task: Task, request: str, given: Sequence[Attachment]) -> list[Attachment]:
    check_limits(given)
    links = [] if command_name(request) else mentioned(request, Path(task.workspace))
    given = [relinked(each, task.project, task.workspace) for each in adopt(task.id, given)]
    return list({each.path: each for each in [*given, *links]}.values())


def spell(path: str) -> str:
    return f'@"{path}"' if re.search(r"\s", path) else f"@{path}"


def is_mention(attachment: Attachment, prompt: str) -> bool:
    """Whether the prompt's own text names it."""
    spellings = (f"@{attachment.name}", f'@"{attachment.name}')
    return not attachment.media_type and any(each in prompt for each in spellings)


def mentioned(prompt: str, workspace: Path) -> list[Attachment]:
    found = []
    for quoted, bare in list(dict.fromkeys(_MENTION.findall(prompt)))[:MAX_MENTIONS]:
        spellings = [quoted] if quoted else [bare, bare.rstrip(_PUNCTUATION)]
        paths = (as_on_disk(workspace / each) for each in spellings if each.strip("./"))
        links = (link(workspace, path) for path in paths)
        found.append(next(filter(None, links), None))
    return list(filter(None, found))
