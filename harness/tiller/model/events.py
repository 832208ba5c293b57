"""The typed union of all that can happen in a task.

Events are stored as JSON and replayed, so a released field keeps its name and meaning.
An event with an `id` replaces the earlier one of that id in the same turn.
"""

from typing import Literal

from msgspec import Struct

from tiller.model.enums import Access, Focus, TurnStatus
from tiller.model.receipt import Receipt

ToolKind = Literal[
    "read", "search", "edit", "delete", "move", "execute", "fetch", "think", "switch_mode", "other"
]
ToolStatus = Literal["pending", "in_progress", "completed", "failed", "cancelled"]


class Attachment(Struct):
    name: str
    media_type: str
    path: str  # absolute: a mentioned file, or Tiller's own copy of a pasted or dropped one


class Prompt(Struct, tag="prompt"):
    """What the user asked. It opens a turn."""

    text: str
    time: str
    attachments: list[Attachment] = []
    replaces: int | None = None  # the turn that it edits, which leaves the context with later ones
    collaborative: bool = False  # a team is to answer it
    plan: bool = False  # the turn ends with a plan, and writes nothing
    by_agent: bool = False  # nobody typed it: the agent went back to work by itself


class Steer(Struct, tag="steer"):
    """What the user said into a running turn."""

    text: str
    attachments: list[Attachment] = []


class Started(Struct, tag="started"):
    """Names the route that produces the rest of the turn."""

    route: str
    label: str
    access: Access
    caveat: str | None = None  # what Tiller cannot enforce of that access level on this route


class Text(Struct, tag="text"):
    """The next piece of the reply, in Markdown."""

    text: str


class Thought(Struct, tag="thought"):
    text: str


class PlanEntry(Struct):
    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class Plan(Struct, tag="plan"):
    """The whole plan as it now stands."""

    entries: list[PlanEntry]


class Diff(Struct):
    """An edit as its provider describes it. What really changed is in the `Result`."""

    path: str
    old: str | None
    new: str


class ToolCall(Struct, tag="tool"):
    """The whole state of one call. Paths are absolute."""

    id: str
    title: str
    kind: ToolKind = "other"
    status: ToolStatus = "pending"
    command: str | None = None  # set only where the call is a shell command
    cwd: str | None = None
    paths: list[str] = []
    diffs: list[Diff] = []
    input: str = ""  # the arguments, for a call that the fields above do not describe
    output: str = ""
    focus: Focus | None = None
    receipt: str | None = None  # the focus decision of the step that made this call
    mcp: str | None = None  # SERVER/TOOL, where Tiller itself calls an MCP server
    step: int | None = None  # of an authored task's run; `receipt` is then its last pick
    site: str | None = None  # the origin of the page, where the call acts on one in the browser
    parent: str | None = None  # the call that started the subagent which makes this one


class BackgroundProcess(Struct, tag="process"):
    """A command that outlives the call which started it, and perhaps the turn.

    A stored one may be out of date. `TurnService.processes` says which are running.
    """

    id: str
    command: str
    started: str
    status: Literal["running", "exited", "stopped"] = "running"
    exit_status: int | None = None


class Permission(Struct, tag="permission"):
    """A request to run a call, and later its answer."""

    id: str
    call: ToolCall
    state: Literal["pending", "allowed", "denied", "cancelled"]
    by: Literal["user", "host"] = "host"
    reason: str = ""
    rule: str | None = None  # what "always allow" would keep for this project
    sandbox: str | None = None  # how the call is confined, in a few words
    workspace: str | None = None  # of the lane that asks, in its parent's chat
    comment: str = ""  # what the user typed when denying it
    offers_edits: bool = False  # the access level `edit` would allow it, and may be chosen


FieldValue = str | int | float | bool | list[str]


class Option(Struct):
    value: str
    label: str
    description: str = ""


class Field(Struct):
    """One part of a form."""

    id: str
    title: str
    kind: Literal["text", "number", "integer", "boolean", "several"] = "text"
    description: str = ""
    options: list[Option] = []
    required: bool = False
    default: list[str] = []  # as it would be entered
    least: float | None = None  # of a number, a text's length, or the answers picked
    most: float | None = None
    is_secret: bool = False


class Question(Struct, tag="question"):
    """The agent asks the user something, and later the answer."""

    id: str
    text: str
    options: list[str] = []
    state: Literal["pending", "answered", "cancelled"] = "pending"
    answer: str | None = None
    fields: list[Field] = []  # with these it is a form


class ProposedPlan(Struct, tag="proposal"):
    """A plan that the agent offers to carry out, in Markdown, and later the answer to it.

    The agent waits for a pending one. An open one has ended its turn, and a prompt can build it.
    """

    id: str
    text: str
    state: Literal["open", "pending", "approved", "revised"] = "open"
    by: Literal["user", "host"] = "host"
    answer: str = ""  # what the user wants changed
    is_reply: bool = False  # the agent has just said the same, as text


Request = Permission | Question | ProposedPlan  # what can wait for the user


class Usage(Struct, tag="usage"):
    """This turn's totals so far. None is unknown, never zero."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    context_used: int | None = None
    context_size: int | None = None
    cost: float | None = None
    estimated: bool = False  # Tiller worked the cost out from tokens
    model: str | None = None  # that really answered


class Notice(Struct, tag="notice"):
    """A message from Tiller itself."""

    text: str
    level: Literal["info", "warning"] = "info"
    is_standing: bool = False  # true of every turn on this route, and said in Settings too


class Compacted(Struct, tag="compaction"):
    """A summary has replaced old entries of the context. The task's manifest lists them."""

    id: str
    task: str
    retained: int
    dropped: int


class Limited(Struct, tag="limit"):
    """A route has met its usage limit, and is off the menu until that resets."""

    route: str
    label: str
    reset: str | None  # if the provider said when
    offer: str | None = None  # another route that could go on
    offer_label: str | None = None
    offer_catch: str | None = None  # what the user agrees to by taking the offer
    overloaded: bool = False  # its vendor is too busy, and the user has used nothing up
    moving: bool = False  # the task is routed again without waiting for the user to take the offer


class CheckRun(Struct, tag="check"):
    """The host runs the task's check."""

    id: str
    command: str
    status: Literal["running", "passed", "failed", "failed_before", "cannot_run", "cancelled"] = (
        "running"
    )
    baseline: bool = False  # on the files as they were before the turn
    output: str = ""
    changed_tests: list[str] = []  # tests that this turn changed
    seconds: float | None = None
    obstacle: str | None = None  # what the sandbox did not allow, where that stopped it


class FailedAttempt(Struct, tag="attempt"):
    """An attempt has left the check failing, and the next one starts from the best state so far."""

    number: int  # within its turn, from 1
    label: str  # of its route
    checkpoint: str  # the files as it left them
    is_kept: bool = False  # it got further, so the next attempt builds on it
    paths: list[str] = []  # that were taken back
    left: list[str] = []  # not taken back, since they may hold the user's work
    undo: tuple[str, str] | None = None  # checkpoints of `paths` only: before and after


class Finding(Struct):
    number: int  # within its review, from 1
    path: str  # relative to the workspace
    line: int
    last_line: int
    text: str

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}" + f"-{self.last_line}" * (self.last_line > self.line)


class Opinion(Struct, tag="opinion"):
    """Another agent's review of the task's diff, in a turn or between two."""

    id: str  # of the child task that reviews
    route: str
    label: str
    status: Literal["running", "done", "failed", "cancelled"] = "running"
    findings: list[Finding] = []
    answer: str = ""  # where it has no findings
    error: str | None = None


Chooser = Literal["selector", "chat", "keywords"]
LaneStatus = Literal["queued", "running", "waiting", "merged", "conflict", "hung"] | TurnStatus


class Lane(Struct, tag="lane"):
    """The whole state of one member's work, in its parent's turn."""

    id: str  # of the child task
    number: int
    role: str
    part: str  # of the request, if it has one of its own
    chooser: Chooser  # of its role
    receipt: str
    status: LaneStatus = "queued"
    route: str = ""  # the label, once it has started
    doing: str = ""  # set only where nothing else has changed
    answer: str = ""
    error: str | None = None
    files: list[str] = []  # that it changed; in a conflict, those that clash
    has_worktree: bool = False

    @property
    def title(self) -> str:
        return f"Lane {self.number} ({self.role})"

    @property
    def is_active(self) -> bool:
        return self.status in ("queued", "running", "waiting")


class Evidence(Struct, tag="evidence"):
    """What an authored task captured, as plain text."""

    id: str
    source: str
    text: str


class FileChange(Struct):
    path: str  # relative to the workspace
    change: Literal["added", "modified", "deleted"]
    added: int | None = None  # lines; None for a binary or skipped file
    removed: int | None = None


class OutsideChange(Struct):
    """Files that changed in mid-turn and perhaps not by the agent: by the user, or another task."""

    checkpoints: tuple[str, str]  # just before and after
    paths: list[str]
    task: str | None = None  # that was writing there too; with none, no tool call was running
    moved_head: bool = False


class Suggestion(Struct):
    """A desktop action, which only the user's click runs."""

    receipt: str
    path: str | None = None  # the file to reveal, from the workspace; with none it opens the diff


class Result(Struct, tag="result"):
    """Ends a turn. Whatever is still pending or running in it ends with it."""

    task: str | None
    status: TurnStatus
    route: str | None
    workspace: str
    changed_files: list[str] = []
    error: str | None = None
    changes: list[FileChange] = []
    checkpoints: tuple[str, str] | None = None  # before and after, for the diff
    outside: list[OutsideChange] = []
    seconds: float | None = None
    limited: bool = False  # it ended at a usage limit
    # Of an authored task's run.
    reason: str | None = None  # the stop's name
    steps: int | None = None
    cites: list[str] = []  # the evidence that the verifier rests on
    artifacts: list[str] = []
    offers_fix: bool = False
    suggestion: Suggestion | None = None


class Undone(Struct, tag="undo"):
    """Between turns, the user took back a turn, some files or a hunk, or an earlier undo."""

    id: str
    time: str
    action: Literal["undo", "revert", "redo"]
    paths: list[str]  # that were written
    checkpoints: tuple[str, str]  # of those paths only: before and after
    kept: list[str] = []  # left alone
    turn: int | None = None  # that was undone or brought back, counted from 1
    of: str | None = None  # the id of what a redo takes back
    check_was_owed: bool = False
    git_note: str = ""  # what became of the branch and the commits


Event = (
    Prompt
    | Steer
    | Started
    | Receipt
    | Text
    | Thought
    | Plan
    | ToolCall
    | BackgroundProcess
    | Permission
    | Question
    | ProposedPlan
    | Usage
    | Notice
    | Compacted
    | Limited
    | CheckRun
    | FailedAttempt
    | Opinion
    | Evidence
    | Lane
    | Result
    | Undone
)
