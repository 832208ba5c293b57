"""Stores, starts and resumes runs. A run is a task, and each start or resume is a turn."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from tiller.base.paths import data_folder
from tiller.base.redaction import mask, masked
from tiller.base.untrusted import decode_json
from tiller.contracts import catalog
from tiller.contracts.api import Evidence
from tiller.contracts.messages import Finding
from tiller.errors import UsageError
from tiller.host.host import Host
from tiller.model.authored import FIX_FILE, Fix
from tiller.model.enums import GO_ON, Access, Mode
from tiller.model.events import Result
from tiller.model.task import Message, NewTask, Task
from tiller.store.database import Database
from tiller.store.tasks import RunLog

T = TypeVar("T")
RECENT = 3  # admitted results that a decision sees


class Assignment(Struct):
    goal: str
    inputs: str  # a JSON object
    digest: str | None  # of the user's own file
    shares_excerpts: bool = False  # the user asked for the hosted selector for this run


class Move(Struct):
    """A tool with its picked arguments, and the state in which it was picked."""

    tool: str
    picked: list[str]
    title: str
    observation: str  # a fingerprint
    admitted: int  # the count of distinct results and pieces of evidence so far
    summary: str = ""
    is_barred: bool = False  # it took effect with no result stored, so it must not repeat


class Progress(Struct):
    steps: int = 0  # since the budget was granted, as are the calls
    selector_calls: int = 0
    idle_steps: int = 0
    intent: Move | None = None  # an effect that has begun, and whose result is not stored
    finding: Finding | None = None


class RunRecord:
    def __init__(self, database: Database, task: str) -> None:
        self._log = RunLog(database, task)
        self.progress = next(iter(self._read("progress", Progress)), Progress())
        self.evidence = self._read("evidence", Evidence)
        self.generated = dict(self._read("generated", tuple[str, list[str]]))
        self.moves: list[Move] = []
        self.results: list[str] = []
        self.tried: Counter[tuple[str, ...]] = Counter()  # by observation, tool and first picks
        self._summaries: set[str] = set()
        self._situations: set[tuple[object, ...]] = set()
        for move in self._read("move", Move):
            self._note(move)

    @property
    def assignment(self) -> Assignment:
        return self._read("assignment", Assignment)[0]

    @property
    def state(self) -> bytes | None:
        return next(iter(self._log.read("state")), None)

    @property
    def admitted(self) -> int:
        return len(self._summaries) + len(self.evidence)

    def is_repeat(self, move: Move) -> bool:
        return not self._situations.isdisjoint([_situation(move), _action(move)])

    def assign(self, assignment: Assignment) -> None:
        self._write(("assignment", 0, assignment))

    def keep(self, item: Evidence) -> None:
        self._write(("evidence", len(self.evidence), item))
        self.evidence.append(item)

    def keep_generated(self, key: str, lines: list[str]) -> None:
        self._write(("generated", len(self.generated), (key, lines)))
        self.generated[key] = lines

    def save_progress(self) -> None:
        self._write(("progress", 0, self.progress))

    def intend(self, move: Move | None) -> None:
        """Record that an effect is about to run. It is synced, to survive a power cut."""
        self.progress.intent, self.progress.finding = move, None
        self._write(("progress", 0, self.progress), sync=True)

    def complete(self, move: Move, state: bytes | None) -> None:
        progress = msgspec.structs.replace(
            self.progress, intent=None, finding=None, steps=self.progress.steps + 1
        )
        states = [("state", 0, msgspec.Raw(state))] if state else []
        self._write(("move", len(self.moves), move), ("progress", 0, progress), *states)
        self.progress = progress
        self._note(move)

    def _note(self, move: Move) -> None:
        self.moves.append(move)
        self._situations.add(_action(move) if move.is_barred else _situation(move))
        for length in range(len(move.picked) + 1):
            self.tried[move.observation, move.tool, *move.picked[:length]] += 1
        if move.summary:
            self._summaries.add(move.summary)
            self.results = [*self.results, move.summary][-RECENT:]

    def _read(self, kind: str, of: type[T]) -> list[T]:
        return [msgspec.json.decode(body, type=of) for body in self._log.read(kind)]

    def _write(self, *entries: tuple[str, int, object], sync: bool = False) -> None:
        encode = msgspec.json.encode
        self._log.write([(kind, n, encode(masked(body))) for kind, n, body in entries], sync=sync)


def artifacts_folder(task: str) -> Path:
    return data_folder("runs", task)


def fix_of(host: Host, id: str) -> Fix:
    """What the run offers to hand to an agent."""
    task = host.tasks.get(id)
    try:
        return msgspec.json.decode(
            (data_folder("runs") / task.id / FIX_FILE).read_bytes(), type=Fix
        )
    except (OSError, msgspec.DecodeError) as error:
        raise UsageError(f"{id} offers no fix. A finished repository-diagnosis does.") from error


def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def _action(move: Move) -> tuple[object, ...]:
    return move.tool, *move.picked


def _situation(move: Move) -> tuple[object, ...]:
    return move.admitted, move.observation, *_action(move)


#: Authored: A run's `--inputs`, in characters.
MAX_INPUTS = 1_000_000


class BadInputs(UsageError):
    reason = "bad_inputs"


async def create_run(
    host: Host,
    file: Path,
    workspace: Path,
    goal: str,
    inputs: str = "",
    *,
    access: Access | None = None,
    shares_excerpts: bool = False,
) -> Task:
    """`host.turns.send(task.id, goal)` then runs it. `inputs` is a JSON object."""
    inputs = _checked(inputs)
    digest = None if file.parent == catalog.SHIPPED else digest_of(file)
    task = await host.turns.create_task(NewTask(workspace), Message(goal, access=access))
    RunRecord(host.stores.tasks.database, task.id).assign(
        Assignment(goal, inputs, digest, shares_excerpts)
    )
    host.stores.tasks.update(task, contract=catalog.contract_of(file))
    return task


async def resume(
    host: Host,
    id: str,
    *,
    finding: Finding | None = None,
    access: Access | None = None,
    mode: Mode | None = None,
) -> Result:
    """Resume a run. `mode="hosted"` also consents to sending excerpts to that selector."""
    with host.ownership.hold(id) as task:
        if not task.contract:
            raise UsageError(f"{id} is no authored task. Go on with `tiller run --task {id}`.")
        record = RunRecord(host.stores.tasks.database, id)
        if finding and not record.progress.intent:
            raise UsageError(f"No effect of {id} is in doubt. Leave out --effect.")
        record.progress.finding = finding
        record.save_progress()
        if mode == "hosted":
            record.assign(msgspec.structs.replace(record.assignment, shares_excerpts=True))
    return await host.turns.send(id, Message(GO_ON, access=access, mode=mode))


def _checked(inputs: str) -> str:
    inputs = inputs.removeprefix("\ufeff").strip() or "{}"
    if len(inputs) > MAX_INPUTS:
        raise BadInputs(f"The inputs are over {MAX_INPUTS:,} characters. Name a file in them.")
    if mask(inputs) != inputs:
        raise BadInputs("The inputs hold a key, and would be stored. Give its variable's name.")
    try:
        msgspec.convert(decode_json(inputs), dict)
    except ValueError as error:
        raise BadInputs(
            f'The inputs must be a JSON object, such as {{"target": 3}}: {error}.'
        ) from error
    return inputs
