"""What the host asks of whatever does a turn, and what it offers in return."""

from collections.abc import Callable, Container
from pathlib import Path
from typing import Protocol, runtime_checkable

from msgspec import Struct

from tiller.decide.family import Family
from tiller.decide.routes.catalog import OfferSource
from tiller.errors import TillerError
from tiller.model.enums import Access, Media, Stage, TurnStatus
from tiller.model.events import (
    Attachment,
    BackgroundProcess,
    Event,
    Field,
    FieldValue,
    Steer,
    ToolCall,
)
from tiller.model.receipt import Outcome, Receipt
from tiller.model.route import Route
from tiller.model.sessions import OwnSession, Replay
from tiller.settings.schema import Settings
from tiller.store.tasks import ProviderLog
from tiller.turn.budget import Meter


class ProviderError(TillerError):
    """The turn cannot go on."""


class UsageLimit(ProviderError):
    """A rate limit or a spent quota. Without `resets`, the host reads that from the message."""

    def __init__(self, message: str, resets: str = "") -> None:
        super().__init__(message)
        self.resets = resets


class Overloaded(UsageLimit):
    """The vendor is too busy for anyone's request. That passes sooner than a quota's end."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "wait 2 minutes")


class Answered(Struct):
    allowed: bool
    reason: str = ""  # for the model: why not, in the host's or the user's words


class StartHost(Protocol):
    """The host, as far as a provider needs it to start."""

    @property
    def access(self) -> Access: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def meter(self) -> Meter: ...

    def emit(self, event: Event) -> None:
        """Store an event, then show it. Never change one after this call."""

    async def ask(self, text: str, options: list[str]) -> str | None:
        """Put a question to the user. None where there is nobody to answer."""


class TurnHost(StartHost, Protocol):
    """The host, as a provider sees it for the length of one turn."""

    @property
    def is_planning(self) -> bool:
        """Whether the user wants a plan, and no work yet. The access is then read-only."""

    @property
    def attachments(self) -> list[Attachment]:
        """The attachments of the prompt that is being run."""

    @property
    def request(self) -> str:
        """The user's own words. A prompt may add replies, diffs and a check's output to them."""

    @property
    def working_seconds(self) -> float: ...

    @property
    def is_stopping(self) -> bool: ...

    @property
    def awaits_background(self) -> bool:
        """Whether the turn stays open for background work that the agent will go on after."""

    def stop(self, status: TurnStatus, error: str) -> None:
        """Ends the turn, with a reason, by cancelling the provider."""

    async def permit(
        self, call: ToolCall, *, sandbox: str | None = None, ask: bool = False
    ) -> Answered:
        """The only way to permission.

        `sandbox` says how the call will be confined, if it is. With `ask`, a person must
        approve even what a rule allows.
        """

    async def fill(self, text: str, fields: list[Field]) -> dict[str, FieldValue] | None:
        """Put a form to the user. None where they decline it, or there is nobody."""

    def prompt_next(self, text: str) -> None:
        """Have this sent as another prompt of the turn, once the running one has ended."""

    async def propose(self, plan: str) -> bool:
        """Show a plan in Markdown. Unless the agent may now carry it out, end the prompt."""

    async def decide(self, family: Family) -> Receipt:
        """In `observe` it returns the fallback at once, and the pick is recorded later."""

    def stage(self, family: str) -> Stage: ...

    def conclude(self, receipt: Receipt, outcome: Outcome) -> None: ...


class SessionSpec(Struct):
    route: Route
    workspace: Path
    project: Path  # what the user opened and may trust: the workspace, unless that is a worktree
    read_only: bool  # fixed for a session, since it sets the sandbox
    settings: Settings
    resume: str | None  # the id of this provider's earlier session in the task
    log: ProviderLog
    attended: bool = False  # whether anybody is there to answer a question
    fork: str | None = None  # a session of another task to start as a copy of, if it can
    is_pinned: bool = True  # if not, Auto may have assumed an effort that the model lacks
    on_title: Callable[[str], None] | None = None  # takes the agent's name for the session


class Session(Struct):
    id: str
    worker: str  # name and version
    resumed: bool  # if not, the host hands over the earlier conversation
    resume_failure: str | None = None  # what it said, if it tried to resume and could not
    takes: list[Media] = []  # which attachments, besides text


class Provider(Protocol):
    @property
    def alive(self) -> bool:
        """Whether it can take another turn. If not, the host closes it and opens a new one."""

    async def open(self, host: TurnHost) -> Session:
        """Raises ProviderError."""

    async def run(self, prompt: str, host: TurnHost) -> None:
        """Do one turn, or raise ProviderError. When cancelled, stop the work, then re-raise."""

    async def close(self) -> None:
        """End everything that it started. Safe at any time, also after a failed `open`."""


class StartsEarly(Provider, Protocol):
    """A provider that can do the slow part of `open` before there is a turn."""

    async def start_early(self, host: StartHost) -> None:
        """Raises ProviderError. It asks no model, and adds to no history."""

    async def adopt(self, spec: SessionSpec, host: TurnHost) -> bool:
        """Takes the turn's spec for `open`, unless what the start read has changed since."""


@runtime_checkable
class EarlySource(Protocol):
    def create_early(self, spec: SessionSpec) -> StartsEarly | None:
        """None for a route whose start may leave a trace."""


@runtime_checkable
class Steerable(Protocol):
    """A provider that can take a message while it runs a turn."""

    async def steer(self, message: Steer) -> bool:
        """Pass the message to the running turn. False if it was not taken."""


@runtime_checkable
class KeepsProcesses(Protocol):
    """A provider whose commands can go on running after a turn. Its `close` ends them."""

    def processes(self) -> list[BackgroundProcess]:
        """Those that are running. While there is one, the provider is not ended for being idle."""

    def process_output(self, id: str) -> str | None:
        """The end of what it has printed, or None where that cannot be read."""

    async def stop_process(self, id: str) -> None:
        """Returns once it has ended. An id that is not running is ignored."""


class TerminalCommand(Struct):
    argv: list[str]
    folder: Path
    env: dict[str, str]
    public_env: dict[str, str]  # what a new terminal would lack. It holds no key


class OwnSessions(Protocol):
    """The sessions that one agent keeps itself."""

    label: str

    async def listed(self, folder: Path) -> list[OwnSession]: ...

    async def replay(self, session: str, folder: Path) -> Replay: ...

    def stamp(self, folder: Path, session: str = "", ignored: Container[str] = ()) -> float:
        """When its files on that folder or session last changed, or 0. It starts nothing."""

    def terminal(self, session: str, folder: Path) -> TerminalCommand:
        """Raises UsageError for an agent with no known terminal."""

    def forget_cost(self, session: str) -> None:
        """The session's running cost now includes work that was not Tiller's."""


@runtime_checkable
class KeepsSessions(Protocol):
    def sessions(self, agent: str, settings: Settings) -> OwnSessions: ...


@runtime_checkable
class ChangesEffort(Protocol):
    """A provider whose running session can take another reasoning level."""

    def use_effort(self, effort: str, *, is_pinned: bool) -> None:
        """It holds from the next prompt on."""


@runtime_checkable
class Resumes(Protocol):
    """A provider that can go back to work between turns. That work waits for a turn to take it."""

    on_resumed: Callable[[], object]

    @property
    def has_resumed(self) -> bool: ...

    async def follow(self, host: TurnHost) -> None:
        """As `run`, for the work that it has begun by itself."""


class RouteSource(OfferSource, Protocol):
    """One kind of provider."""

    def create(self, spec: SessionSpec) -> Provider: ...
