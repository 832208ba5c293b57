"""The messages between the host and a task's process, and the error that ends a run."""

from typing import Any, Literal

from msgspec import Struct

from tiller.contracts.api import Budget, Evidence, StopStatus
from tiller.errors import TillerError
from tiller.model.enums import TurnStatus
from tiller.model.selector import ReaderName, Reading


class Halt(TillerError):
    """Ends a run that is not done. `reason` is a short name for scripts."""

    def __init__(self, status: TurnStatus, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.reason = status, reason


class Load(Struct, tag=True):
    file: str
    inputs: str | None = None  # JSON to check


class Begin(Struct, tag=True):
    goal: str
    inputs: str  # JSON
    folder: str
    state: bytes | None  # JSON, on resume
    evidence: list[Evidence]


class Observe(Struct, tag=True):
    """Verify, observe, and list what could be done."""


class ListOptions(Struct, tag=True):
    """List the candidates of a tool's next parameter."""

    tool: str
    picked: list[str]


class Recheck(Struct, tag=True):
    """Check that the observation is unchanged, and that these picks are still offered."""

    tool: str
    picked: list[str]


class Act(Struct, tag=True):
    tool: str
    picked: list[str]


class Close(Struct, tag=True):
    pass


class Generated(Struct, tag=True):
    lines: list[str]


class Readings(Struct, tag=True):
    readings: list[Reading] | None
    reason: str = ""  # why there are none


class ToolOutline(Struct):
    name: str
    description: str
    effect: bool
    parameters: list[str]


class Outline(Struct, tag=True):
    description: str
    tools: list[ToolOutline]
    inputs: dict[str, Any]  # a JSON schema
    budget: Budget
    example_goal: str


class Option(Struct):
    key: str  # its value, as JSON
    text: str
    hint: float | None


class Options(Struct, tag=True):
    options: list[Option]


class Assessment(Struct, tag=True):
    """The verdict, the observation, and the tools that can run now."""

    passed: bool
    verdict: str
    cites: list[str]
    summary: str = ""
    wanted: list[str] = []
    fingerprint: str = ""  # of the whole observation
    tools: dict[str, list[Option]] = {}  # those that can run, with their first candidates
    empty: list[str] = []  # parameters with no candidate, as `tool.parameter`


class Acted(Struct, tag=True):
    summary: str
    state: bytes


class Ok(Struct, tag=True):
    pass


class Stopped(Struct, tag=True):
    status: StopStatus
    reason: str
    detail: str


class Kept(Struct, tag=True):
    """Sent in mid-call, so that a hang or a crash afterwards loses nothing."""

    evidence: Evidence


class Generate(Struct, tag=True):
    generator: str
    prompt: str


class Read(Struct, tag=True):
    reader: ReaderName
    pairs: list[tuple[str, str]]


Errand = Kept | Generate | Read  # what the host does for a task in mid-call
Request = Load | Begin | Observe | ListOptions | Recheck | Act | Close | Generated | Readings
Reply = Outline | Options | Assessment | Acted | Ok | Stopped | Errand
Finding = Literal["happened", "did-not-happen"]  # the user's answer about an effect
