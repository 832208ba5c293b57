"""Renaming and archiving. Neither moves a task in the list."""

import re

from tiller import redaction
from tiller.errors import UsageError
from tiller.phrases import clipped
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller.tasks.ownership import owning

TITLE_LENGTH = 80
_LANE_COUNT = re.compile(r"\A/multitask\s+\d+\s+", re.IGNORECASE)


def title_of(text: str) -> str:
    text = redaction.mask_secrets(text, typed=True)
    line = _LANE_COUNT.sub("", text.strip()).partition("\n")[0]
    if line.rstrip().endswith(":"):  # "Fix these:" says nothing without its list
        from tiller.teams.prompt_parts import parts_named

        line += " " + "; ".join(parts_named(text))
    line = " ".join(line.split())
    line = line.encode(errors="replace").decode()
    return clipped(line, TITLE_LENGTH)


def rename(tasks: TaskStore, id: str, title: str) -> None:
    if not title.strip():
        raise UsageError("The title is empty. Give the task a name.")
    task = tasks.get(id)
    tasks.update(task, title=title_of(title), updated=task.updated)


async def archive(tasks: TaskStore, receipts: ReceiptStore, id: str) -> str:
    """Its worktree goes only if nothing goes with it. Returns a remark for the user, or none."""
    with owning(tasks, receipts, id) as task:
        tasks.update(task, archived=True, updated=task.updated)
        if not task.has_worktree:
            return ""
        from tiller.worktrees.cleanup import WouldLoseWork, clean_up

        try:
            return await clean_up(tasks, task)
        except WouldLoseWork as loss:
            return f"Its worktree stays, since your folder lacks this work:\n{loss.listing}"


def unarchive(tasks: TaskStore, id: str) -> None:
    task = tasks.get(id)
    tasks.update(task, archived=False, updated=task.updated)
