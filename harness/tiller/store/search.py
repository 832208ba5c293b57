"""Full-text search over titles, prompts and replies.

The index catches up when someone searches, so a streaming turn pays nothing for it.
"""

import re
from collections.abc import Iterator

import msgspec

from tiller.base.redaction import mask_secrets
from tiller.errors import UsageError
from tiller.model.events import Prompt, Steer, Text
from tiller.model.task import Hit
from tiller.store.tasks import TaskStore

#: Prompts: Words in a search of tasks.
MAX_WORDS = 30
SHORTEST_INDEXED = 3  # trigrams find a word inside an identifier, or in text without spaces
BEFORE, AFTER = 16, 100  # characters of a snippet around its word
BATCH = 300_000  # characters in one transaction, for which a running turn must wait

_BEHIND = """
    SELECT id, newest, coalesce(p.seq, 0) AS start
    FROM (SELECT id, (SELECT max(seq) FROM events WHERE task = tasks.id) AS newest FROM tasks)
    LEFT JOIN passages AS p ON p.seq = (SELECT max(seq) FROM passages WHERE task = id)
    WHERE newest IS NOT p.through"""
# One statement, since the index writes a segment for each. It goes by way of the event, which
# another process may have deleted meanwhile.
_ADD = """
    INSERT INTO passages SELECT seq, task, json_extract(value, '$[2]'), json_extract(value, '$[3]')
    FROM json_each(?) JOIN events ON seq = json_extract(value, '$[0]')
    WHERE +task = json_extract(value, '$[1]') ORDER BY seq"""


def search(tasks: TaskStore, query: str) -> list[Hit]:
    """The tasks that hold every word, the latest first. No character has a special meaning."""
    text = query.encode(errors="replace").decode().replace("\0", " ")
    words = sorted(dict.fromkeys(text.split()), key=len, reverse=True)
    if not 0 < len(words) <= MAX_WORDS:
        raise UsageError(f"Search for 1 to {MAX_WORDS} words.")
    _catch_up(tasks)
    found = {word: _passages_with(tasks, word) for word in words}
    hits = []
    for task in tasks.listed():
        title = task.title.casefold()
        elsewhere = [word for word in words if word.casefold() not in title]
        if all(task.id in found[word] for word in elsewhere):
            word = elsewhere[0] if elsewhere else None
            hits.append(Hit(task, _snippet(tasks, found[word][task.id], word) if word else ""))
    return hits


def _passages_with(tasks: TaskStore, word: str) -> dict[str, int]:
    """By task, the position of its latest passage that holds the word."""
    with tasks.database.utils() as db:
        if len(word) >= SHORTEST_INDEXED:
            found = db.table("passages").search_sql(columns=["task", "seq"], order_by="NULL")
            word = '"' + word.replace('"', '""') + '"'
        else:
            found = "SELECT task, seq FROM passages WHERE instr(lower(text), lower(:query))"
        sql = f"SELECT task, max(seq) AS seq FROM ({found}) GROUP BY task"
        return {row["task"]: row["seq"] for row in db.query(sql, {"query": word})}


def _snippet(tasks: TaskStore, passage: int, word: str) -> str:
    row = tasks.database.row("SELECT text FROM passages WHERE seq = ?", [passage])
    text = mask_secrets(row["text"], typed=True) if row else ""  # a key may span events
    match = re.search(re.escape(word), text, re.IGNORECASE)
    at = match.start() if match else 0
    start, end = max(0, at - BEFORE), at + len(word) + AFTER
    if start:
        start = text.find(" ", start, at) + 1 or start
    return (
        f"{'…' if start else ''}{' '.join(text[start:end].split())}{'…' if end < len(text) else ''}"
    )


def _catch_up(tasks: TaskStore) -> None:
    """Index new events. A task's last passage may have grown, so it is read again."""
    behind = list(tasks.database.rows(_BEHIND))
    while behind:
        starts, rows, size = list[tuple[str, int]](), list[tuple[int, str, str, int]](), 0
        while behind and size < BATCH:
            task, newest, start = behind.pop()
            starts.append((task, start))
            for seq, text in _passages(tasks, task, start):
                rows.append((seq, task, text, newest))
                size += len(text)
        with tasks.database.transaction() as connection:
            connection.executemany("DELETE FROM passages WHERE task = ? AND seq >= ?", starts)
            connection.execute(_ADD, [msgspec.json.encode(rows).decode()])


def _passages(tasks: TaskStore, task: str, start: int) -> Iterator[tuple[int, str]]:
    """Each prompt, and each whole reply, with the position of its first event."""
    first, chunks = 0, list[str]()
    for seq, event in tasks.events_of_type(task, "prompt", "steer", "text", after=start - 1):
        if isinstance(event, Text):
            first = first if chunks else seq
            chunks.append(event.text)
        elif isinstance(event, Prompt | Steer):
            if chunks:
                yield first, "".join(chunks).replace("\0", " ")
            chunks = []
            yield seq, event.text.replace("\0", " ")
    if chunks:
        yield first, "".join(chunks).replace("\0", " ")
