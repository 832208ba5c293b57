"""Drafts, review comments and queued follow-ups. They outlast a restart, and go with their task."""

from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiller.base import redaction
from tiller.base.ids import new_id
from tiller.model.task import Message
from tiller.store.database import Database

T = TypeVar("T")


class Drafts:
    """Unsent messages by task. The task "" holds the draft of the next new task."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def drafts(self) -> dict[str, Message]:
        rows = self._database.rows("SELECT task, body FROM unsent WHERE id LIKE 'draft:%'")
        return {task or "": msgspec.json.decode(body, type=Message) for task, body in rows}

    def keep_draft(self, task: str, draft: Message) -> None:
        if draft.text or draft.attachments or draft.shelved:
            self._put(f"draft:{task}", task, draft, is_queued=False)
        else:
            self.remove(f"draft:{task}")

    def comments(self, task: str, kind: type[T]) -> T | None:
        row = self._database.row("SELECT body FROM unsent WHERE id = ?", [f"comments:{task}"])
        return msgspec.json.decode(row["body"], type=kind) if row else None

    def keep_comments(self, task: str, comments: Struct) -> None:
        self._put(f"comments:{task}", task, comments, is_queued=False)

    def queue(self, task: str) -> dict[str, Message]:
        """By id, in the order of sending."""
        sql = "SELECT id, body FROM unsent WHERE queued AND task = ? ORDER BY seq"
        rows = self._database.rows(sql, [task])
        return {id: msgspec.json.decode(body, type=Message) for id, body in rows}

    def enqueue(self, task: str, message: Message) -> str:
        self._put(id := new_id("m"), task, message, is_queued=True)
        return id

    def remove(self, id: str) -> None:
        self._database.execute("DELETE FROM unsent WHERE id = ?", [id])

    def _put(self, id: str, task: str, message: Struct, *, is_queued: bool) -> None:
        """Nothing is kept for a task that has been deleted."""
        self._database.execute(
            "INSERT OR REPLACE INTO unsent (id, task, queued, body) SELECT ?1, ?2, ?3, ?4 "
            "WHERE ?2 IS NULL OR ?2 IN (SELECT id FROM tasks)",
            [id, task or None, is_queued, msgspec.json.encode(_masked(message)).decode()],
        )


def _masked(message: Struct) -> Struct:
    if isinstance(message, Message):
        text = redaction.mask_secrets(message.text, typed=True)
        message = replace(message, text=text, shelved=message.shelved and _masked(message.shelved))
    return redaction.masked(message)
