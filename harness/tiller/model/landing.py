"""How far a task's work has come on the way to its base branch."""

from typing import Literal

from msgspec import Struct

CheckState = Literal["failed", "pending", "passed", "skipped"]


class Check(Struct):
    name: str
    state: CheckState
    url: str = ""
    detail: str = ""


class ReviewComment(Struct):
    author: str
    text: str
    url: str = ""
    place: str = ""  # a file and its lines, or a review's verdict
    hunk: str = ""  # the part of the diff that it is about


class PullRequest(Struct):
    number: int
    url: str
    state: Literal["open", "merged", "closed"] = "open"
    title: str = ""
    head: str = ""  # its last commit
    has_conflicts: bool = False
    checks: CheckState | None = None  # the worst of them

    @property
    def summary(self) -> str:
        if self.state != "open":
            return f"#{self.number} {self.state}"
        words = {"failed": "checks fail", "pending": "checks running", "passed": "checks pass"}
        state = "conflicts" if self.has_conflicts else words.get(self.checks or "", "open")
        return f"#{self.number} · {state}"


class Feedback(Struct):
    pull: PullRequest
    checks: list[Check] = []
    comments: list[ReviewComment] = []
    problem: str = ""  # why some comments are missing


class Landing(Struct):
    base: str = ""  # the branch, once it has been chosen or used
    branch: str = ""  # made for the pull request of a task that has no worktree
    committed: dict[str, int] = {}  # of such a task: how many turns and undos each branch has
    vetted: str = ""  # a commit whose history is known to hold none of the user's edits
    commit: str = ""  # the last that Tiller made of the task's work
    turn: int = 0  # the last one that this commit holds
    pushed: str = ""
    pull: PullRequest | None = None
    is_merged: bool = False

    @property
    def summary(self) -> str:
        if self.is_merged and not (self.pull and self.pull.state == "merged"):
            return f"Merged into {self.base}"
        return self.pull.summary if self.pull else ""


class Base(Struct):
    branch: str  # empty where the repository has none
    fork: str  # the commit that the task's work is counted from
    choices: list[str]
    remote: str  # that a pull request is pushed to, if there is one
