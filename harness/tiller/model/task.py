"""A task, a message for one, and its transcript split into turns."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from tiller.base.ids import TRIAL, new_id
from tiller.errors import UsageError
from tiller.model.enums import Access, Mode, TurnStatus
from tiller.model.events import Attachment, Event, Prompt

TaskStatus = Literal["new", "queued", "running", "waiting"] | TurnStatus  # waiting: for the user
Unapplied = Literal["refuse", "keep", "discard"]  # what to do with work that only a worktree holds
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
    check_owed: bool = False  # a turn broke the check, and it still fails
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
        """Whether the task is a run of a comparison or of the lab."""
        return self.id.startswith(TRIAL)


# Takes a task by id, so that no other process runs or deletes it meanwhile.
Hold = Callable[[str], AbstractContextManager[Task]]


class Message(Struct):
    text: str = ""
    route: str | None = None  # None is Auto, or the route that the task has
    access: Access | None = None  # None is the task's, or the one in the settings
    attachments: list[Attachment] = []
    replaces: int | None = None  # the turn whose prompt it edits
    shelved: "Message | None" = None  # what was being written when that edit began
    collaborative: bool = False  # a team answers it
    mode: Mode | None = None  # None is the task's
    verify: str | None = None  # becomes the task's own check; an empty one removes it
    plan: bool = False  # its turn ends with a plan, and writes nothing
    not_before: datetime | None = None  # a queued one waits for this reset of a usage limit
    shown: str | None = None  # the route that the user saw as Auto's pick. It runs, unpinned


class NewTask(Struct):
    """Where the task that a message starts is to work."""

    workspace: Path
    worktree: bool = False
    id: str = field(default_factory=lambda: new_id("t"))
    title: str | None = None  # None takes it from the message


class Glance(Struct):
    """What a list of tasks says of one, beside its status."""

    began: str = ""  # its latest turn
    request: str = ""  # the tag of what waits for the user
    check: str = ""  # the command of the latest check, unless files have changed since
    has_passed: bool = False
    lines: tuple[int, int] | None = None  # added and removed, if one turn has changed files
    files: int = 0  # changed, if several turns have


class Hit(Struct):
    """A task that a search found."""

    task: Task
    snippet: str  # empty where only the title matches


def by_turn(events: Iterable[Event]) -> list[list[Event]]:
    turns: list[list[Event]] = []
    for event in events:
        if isinstance(event, Prompt) or not turns:
            turns.append([])
        turns[-1].append(event)
    return turns


def in_context(events: Iterable[Event]) -> list[Event]:
    """The events that still count: an edited prompt drops the turn it replaces, and later ones."""
    turns, kept = by_turn(events), []
    number = len(turns)
    while number > 0:
        kept.append(turn := turns[number - 1])
        replaced = turn[0].replaces if isinstance(turn[0], Prompt) else None
        number = min(replaced or number, number) - 1
    return [event for turn in reversed(kept) for event in turn]


def check_turn(number: int, count: int) -> None:
    if not 1 <= number <= count:
        raise UsageError(f"There is no turn {number}: the task has {count}.")


Fate = Literal["retained", "dropped", "restoring"]  # restoring: it returns at the next step
FateChooser = Literal["selector", "rule", "pin", "room", "user"]


class ContextEntry(Struct, kw_only=True):
    """A message in the built-in agent's context, or a tool call together with its result."""

    number: int = 0  # within the task, from 1
    compaction: str = ""  # the first one that met it
    kind: str  # "user", "agent" or a tool's name
    subject: str  # a message's start, or a call's path, pattern or command
    size: int = 0  # characters
    fate: Fate = "dropped"
    chooser: FateChooser = "room"
    receipt: str | None = None
    call: str = ""
    text: str = ""  # the message, or the result

    @property
    def title(self) -> str:
        speaker = {"user": "You:", "agent": "The agent:"}.get(self.kind, self.kind)
        return f"{speaker} {self.subject}".strip()
