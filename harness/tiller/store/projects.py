"""What is stored for each project: permission rules, worktrees and the set-up command."""

import msgspec
from msgspec import Struct

from tiller.model.landing import Landing
from tiller.store.database import Database, KeyValues


class Worktree(Struct, kw_only=True):
    workspace: str  # the project's place in it
    root: str
    source: str  # the top of the user's repository
    branch: str
    base_branch: str = ""  # that the user was on, which 0.2.0 did not note
    commit: str  # that the task's work is counted from; empty for a lane's copy of a plain folder
    start: str = ""  # a checkpoint of that commit with the user's edits; 0.2.0 noted none
    base: str = ""  # the checkpoint up to which the user's folder has had its work
    made: list[tuple[int, int]] = []  # periods in which the copy or the set-up wrote files
    applied: tuple[str, str] | None = None  # the checkpoints of a lane's merge into that folder
    pushed: str = ""  # `base`, with the files that a remote has had
    rewritten: tuple[str, str] | None = None  # the checkpoints of its last update or landing
    included: list[str] = []  # files whose commits may hold the user's edits, at their word
    unresolved: list[str] = []  # files that Tiller wrote conflict marks into
    remarks: list[str] = []  # for its first turn to pass on
    may_run_setup: bool = True
    is_set_up: bool = False


class Apply(Struct):
    """What it takes to undo one apply, also after the worktree has gone."""

    folder: str
    branch: str  # of the worktree, which may since have been made anew
    base: str  # the worktree's, until then
    checkpoints: tuple[str, str] = ("", "")  # of the written files: before and after


class _Applies(Struct):
    in_force: list[Apply] = []
    last_rewrite: tuple[str, str] | None = None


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

    def applies(self, task: str) -> list[Apply]:
        """Those that have not been taken back, the oldest first."""
        return (self._memos.get(f"applies:{task}", _Applies) or _Applies()).in_force

    def record_apply(
        self,
        task: str,
        applies: list[Apply],
        rewrite: tuple[str, str] | None,
        worktree: Worktree | None,
    ) -> None:
        with self._database.transaction():
            self._memos.put(f"applies:{task}", _Applies(applies, rewrite))
            if worktree:
                self.put(worktree)

    def forget_task(self, task: str) -> None:
        keys = [f"applies:{task}", f"landing:{task}"]
        self._database.execute("DELETE FROM memos WHERE key IN (?, ?)", keys)

    def landing(self, task: str) -> Landing:
        return self._memos.get(f"landing:{task}", Landing) or Landing()

    def landings(self) -> dict[str, Landing]:
        rows = self._database.rows("SELECT key, value FROM memos WHERE key GLOB 'landing:*'")
        return {key.partition(":")[2]: msgspec.json.decode(v, type=Landing) for key, v in rows}

    def put_landing(self, task: str, landing: Landing) -> None:
        if landing != self.landing(task):  # each write wakes every window
            self._memos.put(f"landing:{task}", landing)

    def has_applied(self, checkpoints: tuple[str, str]) -> bool:
        sql = (
            "SELECT 1 FROM worktrees WHERE "
            "? IN (body ->> '$.applied[1]', body ->> '$.rewritten[1]') UNION "
            "SELECT 1 FROM memos WHERE key GLOB 'applies:*' "
            "AND json_extract(value, '$.last_rewrite[1]') = ?"
        )
        return self._database.row(sql, [checkpoints[1]] * 2) is not None

    def setup_command(self, project: str) -> str:
        """The set-up command that the user typed. Nothing in a repository can set one."""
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
