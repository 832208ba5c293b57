"""A turn whose work is an authored task's run, in place of an agent's."""

from pathlib import Path
from typing import Protocol, runtime_checkable

from msgspec.structs import replace

from tiller.base.formatting import clipped
from tiller.contracts import catalog, messages
from tiller.contracts.messages import Halt
from tiller.contracts.process import started
from tiller.contracts.runner import Runner, uncertainty
from tiller.contracts.runs import RunRecord, artifacts_folder, digest_of
from tiller.decide.routes.catalog import RouteCatalog
from tiller.decide.state import redact_text
from tiller.errors import TillerError
from tiller.model.authored import FIX_FILE
from tiller.model.events import Evidence, Notice, Result, Started, Text, Usage
from tiller.model.route import Route
from tiller.store.database import Database
from tiller.turn.context import TurnContext
from tiller.turn.provider import RouteSource, TurnHost

DEFAULT = "model"
MAX_PROMPTS = 200
MAX_LINES = 20
MAX_LINE = 500  # characters


@runtime_checkable
class Writer(Protocol):
    """A source of routes whose models can write text, with no tools."""

    async def write(self, route: Route, prompt: str, host: TurnHost) -> str: ...


class Generators:
    def __init__(
        self, routes: RouteCatalog[RouteSource], turn: TurnContext, record: RunRecord
    ) -> None:
        self._routes = routes
        self._turn = turn
        self._record = record
        self._has_warned = False

    async def lines(self, generator: str, prompt: str) -> list[str]:
        """Each prompt is answered once in a run, so its candidates stay the same."""
        if (key := f"{generator}\n{prompt}") in self._record.generated:
            return self._record.generated[key]
        if len(self._record.generated) >= MAX_PROMPTS:
            detail = f"The task asked for over {MAX_PROMPTS} generated texts."
            raise Halt("budget_exceeded", "generations", detail)
        if not (id := self._route(generator)):
            return []
        try:
            source, offer = self._routes.runnable(id, self._turn.access)
            assert isinstance(source, Writer)
            self._turn.meter.next_prompt()
            reply = await source.write(offer.route, redact_text(prompt), self._turn)
        except TillerError as error:
            raise Halt("failed", "generator_failed", str(error)) from error
        self._record.keep_generated(key, lines := plain_lines(reply))
        return lines

    def _route(self, generator: str) -> str | None:
        if generator != DEFAULT:
            return f"builtin/{generator}"
        for listing in self._routes.listings(self._turn.access):
            if listing.offer.route.provider == "builtin" and not listing.reason:
                return listing.offer.route.id
        if not self._has_warned:
            self._has_warned = True
            self._turn.emit(Notice("No built-in model is set up, so no text is generated."))
        return None


def plain_lines(reply: str) -> list[str]:
    lines = dict.fromkeys(line.strip() for line in reply.splitlines())
    fit = (s for s in lines if 0 < len(s) <= MAX_LINE and s.isprintable() and s[:3] != "```")
    return list(fit)[:MAX_LINES]


SHOWN_INPUTS = 500  # characters
MAX_ARTIFACTS = 100  # that a result lists
UNCONFINED = (
    "Its code runs as you, outside the sandbox. Access governs the tools marked as effects."
)
_ALREADY_WARNED = ("effect_unknown", "task_changed")  # their errors name the uncertain effect


class AuthoredWork:
    _runner: Runner

    def __init__(self, turn: TurnContext) -> None:
        services, task = turn.services, turn.task
        assert task.contract
        self._file = catalog.file_of(task.contract)
        self._task = task
        self._turn = turn
        self._record = RunRecord(services.tasks.database, task.id)
        self._folder = artifacts_folder(task.id)
        self._generators = Generators(services.routes, turn, self._record)
        self._halt: Halt | None = None
        self._cites: list[str] = []

    async def run(self) -> None:
        """Raises TillerError unless the verifier has passed it."""
        name = catalog.name_of(self._file)
        caveat = None if self._file.parent == catalog.SHIPPED else UNCONFINED
        self._turn.emit(
            Started(f"task/{name}", f"Authored task · {name}", self._turn.access, caveat)
        )
        if self._task.turns == 1 and (inputs := self._record.assignment.inputs) != "{}":
            self._turn.emit(Notice(f"Inputs: {clipped(inputs, SHOWN_INPUTS)}"))
        try:
            self._check_file()
            assessment = await self._run()
        except Halt as halt:
            self._halt = halt
            raise
        self._cites = assessment.cites
        self._turn.emit(Text(assessment.verdict))

    async def finish(self, result: Result) -> None:
        """Add the run's own status, reason, steps and artifacts to the result."""
        halt, progress = self._halt, self._record.progress
        if halt and result.status != "cancelled":
            result.status, result.reason, result.error = halt.status, halt.reason, str(halt)
        elif result.status == "budget_exceeded":
            result.reason = "dollars"
        # Any other status would suggest a new run, which could repeat the effect.
        if progress.intent and result.status != "done" and result.reason not in _ALREADY_WARNED:
            result.status, result.reason = "execution_uncertain", result.reason or result.status
            result.error = f"{result.error or ''}\n{uncertainty(progress.intent)}".strip()
        result.steps, result.cites = len(self._record.moves), self._cites
        result.artifacts = [*map(str, sorted(self._folder.glob("[!.]*"))[:MAX_ARTIFACTS])]
        result.offers_fix = (self._folder / FIX_FILE).exists() and result.status != "stale"
        if result.status == "budget_exceeded":  # resuming grants the budget again
            self._record.progress.steps = self._record.progress.selector_calls = 0
        self._record.save_progress()

    async def _run(self) -> messages.Assessment:
        turn = self._turn
        if self._record.assignment.shares_excerpts:
            turn.share_excerpts("task-step")
        async with started(self._file, Path(self._task.workspace), self._serve) as process:
            budget, limits = process.outline.budget, turn.meter.limits
            # The runner counts steps and time itself, to stop between calls.
            turn.meter.limit_to(
                replace(
                    limits,
                    steps=budget.steps,
                    minutes=budget.seconds / 60 + 60,
                    dollars=min(budget.dollars, limits.dollars),
                )
            )
            turn.emit(Usage(cost=0))
            self._runner = Runner(process, self._record, turn)
            return await self._runner.run(str(self._folder))

    def _check_file(self) -> None:
        digest = self._record.assignment.digest
        if not self._file.is_file() or (digest and digest != digest_of(self._file)):
            detail = f"{self._file} has changed or gone since this run began. Start a new run."
            if move := self._record.progress.intent:
                detail += f" Check first: {uncertainty(move)}"
            raise Halt("stale", "task_changed", detail)

    async def _serve(self, message: messages.Errand) -> messages.Request | None:
        if isinstance(message, messages.Read):
            return await self._runner.read(message)
        if isinstance(message, messages.Generate):
            return messages.Generated(
                await self._generators.lines(message.generator, message.prompt)
            )
        self._record.keep(item := message.evidence)
        self._turn.emit(Evidence(item.id, item.source, item.text))
        return None


def amend_interrupted(result: Result, database: Database, task: str) -> None:
    """Complete the result of a run that was under way when Tiller died."""
    record = RunRecord(database, task)
    result.reason, result.steps = "interrupted", len(record.moves)
    result.error = "Tiller ended in mid-run. Resume it to go on from the last stored step."
    if move := record.progress.intent:
        result.status = "execution_uncertain"
        result.error = f"Tiller ended in mid-run. {uncertainty(move)}"
