"""All that a task file imports. `tiller task spec` prints the protocol."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, Protocol, TypeVar

from msgspec import Meta, Struct, json

from tiller.base.files import write_atomically
from tiller.model.authored import FIX_FILE, Fix
from tiller.model.authored import Evidence as Evidence
from tiller.model.authored import Stop as Stop
from tiller.model.authored import StopStatus as StopStatus
from tiller.model.selector import ReaderName
from tiller.model.selector import Reading as Reading

Inputs = TypeVar("Inputs")
State = TypeVar("State")
Method = TypeVar("Method", bound=Callable[..., Any])

Seconds = Annotated[float, Meta(gt=0, le=86_400)]


class Budget(Struct, frozen=True, kw_only=True):
    steps: Annotated[int, Meta(gt=0, le=10_000)] = 40
    seconds: Seconds = 600
    call_seconds: Seconds = 60  # for any one call of the task's code
    selector_calls: Annotated[int, Meta(gt=0, le=100_000)] = 200
    dollars: Annotated[float, Meta(ge=0)] = 0.5
    evidence_bytes: Annotated[int, Meta(ge=0, le=20_000_000)] = 200_000


class Choice(Struct, frozen=True):
    """A candidate for a parameter. The tool gets `value`; the selector reads `text`."""

    value: Any  # anything that msgspec can write as JSON
    text: str = ""  # by default, the value
    hint: float | None = None  # a measure from 0 to 1 of its promise, such as a search score


class Observation(Struct, frozen=True):
    summary: str  # how things stand
    wanted: Sequence[str] = ()  # what is still missing, a short phrase each
    facts: Any = None  # never shown: whatever else tells this state from another


class Verdict(Struct, frozen=True):
    passed: bool
    summary: str  # the answer, or what is still lacking
    cites: Sequence[str] = ()  # ids of evidence


class NoReader(Stop):
    """No reader answered, as in normal mode. Unless the task catches it, the run needs review."""

    def __init__(self, why: str) -> None:
        super().__init__("needs_review", "no_reader", f"The task needs a reader model. {why}")


Candidates = Callable[..., Iterable[Choice] | Awaitable[Iterable[Choice]]]


class Tool(Struct, frozen=True):
    description: str
    when: Callable[[Any], object] | None
    effect: bool
    parameters: dict[str, Candidates]


def tool(
    description: str,
    /,
    *,
    when: Callable[[Any], object] | None = None,
    effect: bool = False,
    **parameters: Candidates,
) -> Callable[[Method], Method]:
    """Make a method a tool. It returns the summary that the next decision may see, or None.

    `when` is its precondition. `effect` says that it changes something outside the run.
    Each parameter names the method that lists its candidates, which may take earlier parameters.
    """

    def mark(method: Method) -> Method:
        method.__dict__["tool"] = Tool(description, when, effect, parameters)
        return method

    return mark


class Link(Protocol):
    """The host, as a task's process sees it."""

    evidence: list[Evidence]

    def keep(self, source: str, text: str) -> Evidence: ...

    def generate(self, generator: str, prompt: str) -> list[str]: ...

    def read(self, reader: ReaderName, pairs: Iterable[tuple[str, str]]) -> list[Reading]: ...


class Readers:
    """Small local models that read English. Each method raises NoReader if its model cannot."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def rank(self, question: str, passages: Iterable[str]) -> list[float]:
        """How well each passage fits the question, from 0 to 1."""
        return [r.score for r in self._link.read("ranker", ((question, p) for p in passages))]

    def check(self, pairs: Iterable[tuple[str, str]]) -> list[Reading]:
        """For each claim and passage: whether the claim follows, or is spoken `against`."""
        return self._link.read("entailment", pairs)

    def answer(self, question: str, passages: Iterable[str]) -> list[Reading]:
        """The words of each passage that answer. Below a score of 0.5, it likely has none."""
        return self._link.read("answerer", ((question, passage) for passage in passages))


class Task(ABC, Generic[Inputs, State]):
    """Inputs and State are dataclasses or Structs, and Inputs may be a pydantic model.

    Any method may be `async`.
    """

    budget: ClassVar[Budget]
    example_goal: ClassVar[str] = ""  # what the window's form starts with
    goal: str
    inputs: Inputs
    state: State  # stored after each step, and restored on resume
    workspace: Path
    folder: Path  # the run's own, for artifacts
    _link: Link

    def open(self) -> Awaitable[None] | None:
        """Make what lives for the run, such as a browser. It is called again on resume."""
        return None

    def close(self) -> Awaitable[None] | None:
        return None

    @abstractmethod
    def observe(self) -> Observation | Awaitable[Observation]:
        """Changes nothing, and gives the same again while nothing has changed."""

    @abstractmethod
    def verify(self) -> Verdict | Awaitable[Verdict]:
        """Checks the outcome itself, before each step. Nothing else makes a run done."""

    @property
    def evidence(self) -> Sequence[Evidence]:
        return tuple(self._link.evidence)

    @property
    def readers(self) -> Readers:
        return Readers(self._link)

    def keep(self, source: str, text: str) -> Evidence:
        """Capture evidence. The same source and text again give the same id."""
        return self._link.keep(source, text)

    def save(self, name: str, text: str) -> Path:
        """Write an artifact in the run's folder, which needs no approval."""
        if (file := self.folder / name).resolve().parent != self.folder.resolve():
            raise ValueError(f"An artifact's name is a plain file name, not {name!r}.")
        write_atomically(file, text.encode())
        return file

    def offer_fix(self, prompt: str, workspace: Path | None = None) -> None:
        """Offer "Fix it" with the result. If the user takes it, an agent gets this prompt."""
        fix = Fix(prompt, str(workspace or self.workspace))
        self.save(FIX_FILE, json.encode(fix).decode())

    def generate(
        self, prompt: str, valid: Callable[[str], object], generator: str = "model"
    ) -> list[Choice]:
        """Free text as candidates: each line of the reply that is `valid`. None with no model."""
        return [Choice(line) for line in self._link.generate(generator, prompt) if valid(line)]
