"""What a prompt may be, and the files that go with it."""

from collections.abc import Sequence
from pathlib import Path

from tiller.conversation.attachments import adopt, check_limits, relinked
from tiller.conversation.commands import command_name
from tiller.conversation.mentions import mentioned
from tiller.errors import UsageError
from tiller.events import Attachment
from tiller.model.task import Task

#: Prompts: A prompt, in characters.
MAX_PROMPT = 1_000_000
SHORTEN = "Save the long part in a file and name that file."


def check_prompt(prompt: str) -> None:
    if not prompt.strip():
        raise UsageError("The prompt is empty. Say what the agent should do.")
    if len(prompt) > MAX_PROMPT:
        raise UsageError(f"The prompt is longer than {MAX_PROMPT:,} characters. {SHORTEN}")


def attached(task: Task, request: str, given: Sequence[Attachment]) -> list[Attachment]:
    check_limits(given)
    links = [] if command_name(request) else mentioned(request, Path(task.workspace))
    given = [relinked(each, task.project, task.workspace) for each in adopt(task.id, given)]
    return list({each.path: each for each in [*given, *links]}.values())
