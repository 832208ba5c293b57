"""Checks a prompt, and finds the files that go with it: attachments and `@path` mentions."""

import re
from collections.abc import Sequence
from pathlib import Path

from tiller.base.redaction import MASK
from tiller.errors import UsageError
from tiller.model.events import Attachment
from tiller.model.task import Task
from tiller.turn.conversation.attachments import adopt, check_limits, link, relinked
from tiller.turn.conversation.slash_commands import command_name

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
        links = (link(workspace, each) for each in spellings if each.strip("./"))
        found.append(next(filter(None, links), None))
    return list(filter(None, found))
