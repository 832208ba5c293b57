"""A task: a conversation in one workspace."""

from typing import Literal

from msgspec import Struct

from tiller.ids import TRIAL
from tiller.terms import Access, Mode, TurnStatus

TaskStatus = Literal["new", "queued", "running", "waiting"] | TurnStatus  # waiting: for the user
ACTIVE = ("queued", "running", "waiting")


class Task(Struct, kw_only=True):
    id: str
    title: str
    workspace: str
    created: str
    updated: str
    status: TaskStatus = "new"
    turns: int = 0
    route: str | None = None
    pinned: bool = False
    access: Access
    mode: Mode
    session: str | None = None  # the provider's own id for the conversation
    project: str = ""  # the folder that the user opened: the workspace, unless that is a worktree
    verify: str | None = None  # the task's own goal, in place of the project's check
    check_owed: bool = False  # a turn broke the check, and none has mended it yet
    archived: bool = False
    contract: str | None = None  # an authored task's file, which then does each turn
    parent: str | None = None  # the task in which it is a lane

    def __post_init__(self) -> None:
        self.project = self.project or self.workspace

    @property
    def has_worktree(self) -> bool:
        return self.workspace != self.project

    @property
    def is_trial(self) -> bool:
        """A run of a comparison or of the lab."""
        return self.id.startswith(TRIAL)
