"""What is stored for each project: permission rules, worktrees and the set-up command."""

from typing import Literal

import msgspec
from msgspec import Struct

from tiller.store.database import Database, KeyValues

Unapplied = Literal["refuse", "keep", "discard"]  # what to do with work that only a worktree holds


class Worktree(Struct, kw_only=True):
    workspace: str  # the project's place in it
    root: str
    source: str  # the top of the user's repository
    branch: str
    commit: str  # that the branch began at; empty for a lane's copy of a plain folder
    base: str = ""  # the checkpoint up to which the user's folder has had its work
    made: list[tuple[int, int]] = []  # when files came from the copy or the set-up, and no agent
    applied: tuple[str, str] | None = None  # the checkpoints of the last rewrite of that folder
    remarks: list[str] = []  # for its first turn to pass on
    is_set_up: bool = False


class Worktrees:
    def __init__(self, database: Database) -> None:
        self._memos = KeyValues(database)
        self._database = database

    def at(self, workspace: str) -> Worktree | None:
        row = self._database.row("SELECT body FROM worktrees WHERE workspace = ?", [workspace])
        return msgspec.json.decode(row["body"], type=Worktree) if row else None

    def put(self, worktree: Worktree) -> None:
        values = [worktree.workspace, msgspec.json.encode(worktree).decode()]
        self._database.execute("INSERT OR REPLACE INTO worktrees VALUES (?, ?)", values)

    def forget(self, worktree: Worktree) -> None:
        self._database.execute("DELETE FROM worktrees WHERE workspace = ?", [worktree.workspace])

    def has_applied(self, checkpoints: tuple[str, str]) -> bool:
        sql = "SELECT 1 FROM worktrees WHERE json_extract(body, '$.applied[1]') = ?"
        return self._database.row(sql, [checkpoints[1]]) is not None

    def setup_command(self, project: str) -> str:
        """As the user typed it. Nothing in a repository can set one."""
        return self._memos.get(f"setup:{project}", str) or ""

    def set_setup_command(self, project: str, command: str) -> None:
        self._memos.put(f"setup:{project}", command.strip())


class Grants:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[tuple[str, str]]:
        """Each workspace with a rule."""
        rows = self._database.rows("SELECT workspace, rule FROM grants ORDER BY workspace, rule")
        return [(workspace, rule) for workspace, rule in rows]

    def of(self, workspace: str) -> list[str]:
        return [rule for project, rule in self.all() if project == workspace]

    def add(self, workspace: str, rule: str) -> None:
        self._database.execute("INSERT OR IGNORE INTO grants VALUES (?, ?)", [workspace, rule])

    def revoke(self, workspace: str, rule: str) -> None:
        sql = "DELETE FROM grants WHERE workspace = ? AND rule = ?"
        self._database.execute(sql, [workspace, rule])
