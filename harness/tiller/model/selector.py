"""What the host asks of a selector: one id from a menu."""

from typing import Any, Literal, Protocol, runtime_checkable

from msgspec import Struct

from tiller.model.menu import Candidate


class Query(Struct):
    family: str
    instructions: str
    state: dict[str, Any]  # redacted, bounded and untrusted
    candidates: list[Candidate]  # with opaque ids
    head: str | None = None  # the hash of the family's trained head; else the shipped one


ReaderName = Literal["ranker", "entailment", "answerer"]


class Reading(Struct, frozen=True):
    """What a reader made of one passage."""

    score: float  # from 0 to 1: it is relevant, the claim follows from it, or it has the answer
    against: float = 0  # of entailment: it contradicts the claim
    answer: str = ""  # of the answerer: its likeliest words, however low the score


class Answer(Struct):
    """Untrusted until it has passed the gate."""

    choice: str | None  # None abstains
    probabilities: dict[str, float]  # by candidate id; an abstention's share is under ABSTAIN
    model: str
    cost: float | None = None  # as the provider reported it
    request_id: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    readings: dict[str, Reading] = {}  # by candidate id, from a reader


ABSTAIN = "none"


class SelectorError(Exception):
    """No answer. The message enters a receipt, so it quotes no server and names no path."""


class NotReady(SelectorError):
    """Nothing was tried, as when the model is still downloading. It is not a failure."""


class Transient(SelectorError):
    """A failure that is worth another try within the deadline."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Malformed(SelectorError):
    """The reply could not be read as an answer."""


class SelectorStatus(Struct):
    state: Literal["missing", "downloading", "loading", "ready", "failed"]
    detail: str = ""  # for the user: the cause and the cure
    done_bytes: int = 0
    total_bytes: int = 0


class Selector(Protocol):
    backend: str  # names it in receipts, and its thresholds in the policy
    max_candidates: int

    async def prepare(self) -> None:
        """Download, load or connect. Quick when already done. Raises SelectorError."""

    async def choose(self, query: Query) -> Answer:
        """Answer once. The host sets the deadline, by cancelling. Raises SelectorError."""

    async def close(self) -> None: ...


@runtime_checkable
class ReadsAhead(Protocol):
    """A selector that is faster when it is given many questions in advance."""

    async def read_ahead(self, queries: list[Query]) -> None: ...


@runtime_checkable
class HasReaders(Protocol):
    def reader(self, name: ReaderName) -> Selector: ...


@runtime_checkable
class Loadable(Protocol):
    """A selector whose model runs on this machine."""

    @property
    def readiness(self) -> Literal["absent", "on_disk", "loaded"]: ...
