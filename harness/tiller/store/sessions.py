"""Which of the agents' own sessions belong to a task, and how much of each the task has seen."""

import msgspec
from msgspec import Struct

from tiller.model.sessions import Mark
from tiller.store.database import Database


class Link(Struct):
    marks: list[Mark] = []
    is_away: bool = False  # the agent's terminal may have it
    stamp: float = 0  # of the agent's files, when it was last read


class SessionLinks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, agent: str, session: str) -> Link | None:
        sql = "SELECT body FROM session_links WHERE agent = ? AND session = ? AND task NOT NULL"
        row = self._database.row(sql, [agent, session])
        return msgspec.json.decode(row["body"], type=Link) if row else None

    def put(self, agent: str, session: str, task: str, link: Link) -> None:
        sql = "INSERT OR REPLACE INTO session_links SELECT ?, ?, id, ? FROM tasks WHERE id = ?"
        self._database.execute(sql, [agent, session, msgspec.json.encode(link).decode(), task])

    def note_sent(self, agent: str, session: str, task: str, prompt: str) -> None:
        marks = (self.get(agent, session) or Link()).marks
        self.put(agent, session, task, Link([*marks, Mark.of(prompt)]))

    def tasks(self, agent: str) -> dict[str, str | None]:
        """By session. None where the task has been deleted."""
        sql = """
            SELECT session, task FROM session_links WHERE agent = ?1 UNION ALL
            SELECT session, id FROM tasks WHERE session NOT NULL
            AND (route = ?1 OR substr(route, 1, length(?1) + 1) IN (?1 || '/', ?1 || '#'))"""
        return {row["session"]: row["task"] for row in self._database.rows(sql, [agent])}
