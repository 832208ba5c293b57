"""Asks a task's agent for a commit message, in a session of its own that sees only the diff."""

import asyncio
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from tiller.base.ids import new_id, now
from tiller.base.redaction import mask_secrets, mask_title
from tiller.errors import TillerError
from tiller.host.deletion import delete_task
from tiller.host.turns import TurnService
from tiller.model.task import Hold, Task
from tiller.store.tasks import TaskStore
from tiller.turn.guardrail import FinalAnswer

#: Workspaces: The agent's draft of a commit message, in seconds. The task's title is then used.
MAX_SECONDS = 45
_MAX_DIFF, _MAX_SUBJECT, _MAX_MESSAGE = 24_000, 100, 4_000  # characters
_PROMPT = """\
Write the git commit message for the change below: a subject of at most 72 characters in the \
imperative, a blank line, and a few sentences on why. Use no tool. Answer with nothing but the \
message, between <commit> and </commit>.

The task: {title}

{diff}"""


def plain_message(task: Task) -> str:
    return mask_title(task.title)


async def draft(tasks: TaskStore, turns: TurnService, hold: Hold, task: Task, diff: str) -> str:
    """The plain message, if the agent gives no usable one."""
    if not task.route or task.contract:
        return plain_message(task)
    prompt = _PROMPT.format(title=task.title, diff=mask_secrets(diff[:_MAX_DIFF]))
    answer = FinalAnswer()
    with tempfile.TemporaryDirectory(prefix="tiller-message-") as folder:
        writer = Task(
            id=new_id("t"),
            title="Commit message",
            workspace=str(Path(folder).resolve()),
            created=now(),
            updated=now(),
            route=task.route,
            pinned=True,
            access="read-only",
            mode=task.mode,
            parent=task.id,
        )
        tasks.add(writer)
        turn = asyncio.create_task(turns.send(writer.id, prompt, for_an_agent=True))
        try:
            await asyncio.wait([turn], timeout=MAX_SECONDS)
        finally:
            await turns.rest(writer.id)
            turn.cancel()
            await asyncio.gather(turn, return_exceptions=True)
            for _, event in tasks.events(writer.id):
                answer.note(event)
            with suppress(TillerError):  # it goes with its parent at the latest
                await delete_task(tasks, hold, writer.id)
    return _message_in(answer.text, prompt) or plain_message(task)


def _message_in(answer: str, prompt: str) -> str:
    found = re.findall(r"<commit>(.*?)</commit>", answer.replace(prompt, ""), re.DOTALL)
    message = mask_secrets(found[-1].replace("\0", "").strip()) if found else ""
    is_fit = len(message.partition("\n")[0]) <= _MAX_SUBJECT and len(message) <= _MAX_MESSAGE
    return message if is_fit else ""
