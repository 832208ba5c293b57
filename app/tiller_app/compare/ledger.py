"""A comparison on disk: what it holds fixed, and every run so far."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import msgspec
from msgspec import Struct

from tiller.base.files import locked, write_atomically
from tiller.base.ids import digest_of
from tiller.base.paths import data_folder
from tiller.errors import StoreError, TillerError
from tiller.model.enums import Access, Mode
from tiller_app.compare.suite import SHIPPED


class Slot(NamedTuple):
    task: str
    repeat: int
    mode: Mode


class Figures(Struct, kw_only=True):
    """Of one run. None is unknown."""

    passed: bool = False
    total_seconds: float | None = None
    selector_seconds: float = 0
    worker_seconds: float | None = None
    retries: int = 0
    approvals: int = 0
    review_seconds: float | None = None
    selector_calls: int = 0
    tool_calls: int = 0
    tokens: int | None = None
    cost: float | None = None


class Run(Struct, kw_only=True):
    id: str  # of its task in Tiller
    task: str  # in the suite
    repeat: int
    mode: Mode
    status: str = "running"
    cost_estimated: bool = False
    is_scored: bool = False  # else it was cut short through no fault of its own, and is run again
    oddities: list[str] = []
    routes: list[str] = []
    unproven: list[str] = []  # routes whose model may be a script
    figures: Figures = msgspec.field(default_factory=Figures)
    decisions: dict[str, dict[str, int]] = {}  # by family and status
    applied_picks: int = 0
    spent_dollars: float = 0  # as far as reported
    spent_seconds: float = 0

    @property
    def slot(self) -> Slot:
        return Slot(self.task, self.repeat, self.mode)


class Ledger(Struct, kw_only=True):
    suite: str
    started: str
    mode: Mode  # with the selector on
    access: Access = "edit"
    repeats: int = 3
    dollars: float = 20
    minutes: float = 120
    conditions: dict[str, str] = {}
    held_out: dict[str, bool] = {}  # by task, in the suite's order
    runs: list[Run] = []

    @classmethod
    def latest(cls, suite: Path) -> Self | None:
        if not (file := max(_folder(suite).glob("*.json"), default=None)):
            return None
        try:
            return msgspec.json.decode(file.read_bytes(), type=cls)
        except (OSError, msgspec.DecodeError) as error:
            raise StoreError(f"Cannot read {file}: {error}. Start anew with --fresh.") from error

    def save(self) -> None:
        file = _folder(Path(self.suite)) / f"{self.started.replace(':', '')}.json"
        try:
            write_atomically(file, msgspec.json.encode(self))
        except OSError as error:
            raise StoreError(f"Cannot save {file}: {error.strerror}.") from error

    @property
    def modes(self) -> tuple[Mode, Mode]:
        return "normal", self.mode

    @property
    def schedule(self) -> list[Slot]:
        """Which mode goes first alternates from task to task, and from one repeat to the next."""
        return [
            Slot(task, repeat, mode)
            for repeat in range(1, self.repeats + 1)
            for place, task in enumerate(self.held_out)
            for mode in self.modes[:: 1 if (place + repeat) % 2 else -1]
        ]

    @property
    def pending(self) -> list[Slot]:
        done = {run.slot for run in self.runs if run.is_scored}
        return [slot for slot in self.schedule if slot not in done]

    @property
    def spent_dollars(self) -> float:
        return sum(run.spent_dollars for run in self.runs)

    @property
    def spent_minutes(self) -> float:
        return sum(run.spent_seconds for run in self.runs) / 60


@contextmanager
def holding(suite: Path) -> Iterator[None]:
    """Be the one process that writes this suite's ledger."""
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(_folder(suite) / "lock", wait=False))
        except BlockingIOError:
            raise TillerError("This suite is running already. --report shows it so far.") from None
        yield


def _folder(suite: Path) -> Path:
    return data_folder(
        "comparisons", digest_of(suite.stem if suite.parent == SHIPPED else str(suite))
    )
