"""`tiller compare`, and adding a task to a suite."""

import asyncio
import math
import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from msgspec.structs import replace

from tiller.base.ids import now
from tiller.errors import TillerError, UsageError
from tiller.host.host import Host
from tiller.model.enums import Mode
from tiller.model.selector import SelectorError
from tiller.store.database import KeyValues
from tiller_app.cli.asking import agrees, has_terminal
from tiller_app.cli.compare_words import Progress, say_report, tell_plan
from tiller_app.cli.output import JsonFlag, say, say_json, tell
from tiller_app.cli.selector import DownloadBar
from tiller_app.cli.stores import open_stores
from tiller_app.compare import report as reports
from tiller_app.compare.adding import add_task
from tiller_app.compare.conditions import changes, conditions, menu
from tiller_app.compare.ledger import Ledger, holding
from tiller_app.compare.running import Paused, Runner, close
from tiller_app.compare.suite import Suite, locate, read_suite
from tiller_app.wiring import unattended_host
from tiller_selectors.registry import Selectors

#: Suites: Repeats of each task.
MAX_REPEATS = 100


def compare(
    suite: Path,
    /,
    *,
    selector: Literal["local", "hosted"] | None = None,
    repeats: int | None = None,
    dollars: float | None = None,
    minutes: float | None = None,
    access: Literal["edit", "full"] | None = None,
    yes: bool = False,
    fresh: bool = False,
    report: bool = False,
    review: Annotated[list[str] | None, Parameter(negative=())] = None,
    json: JsonFlag = False,
) -> int:
    """Run the same tasks with the selector off and on. The same command resumes.

    Args:
        suite: A TOML file of tasks, or `starter` for Tiller's own.
        selector: The mode to set against normal. By default that of the settings, else local.
        repeats: Runs of each task in each mode. By default 3.
        dollars: The budget of money for all runs. By default 20.
        minutes: The budget of time for all runs. By default 120.
        access: What agents may do in the throwaway workspaces. By default edit.
        yes: Start without asking.
        fresh: Start a new comparison instead of resuming this suite's last one.
        report: Only print the report so far.
        review: RUN=SECONDS enters the time that a run took to review. Implies --report.
    """
    path = locate(suite)
    if report or review:
        _report(path, review or [], json)
        return 0
    if repeats is not None and not 1 <= repeats <= MAX_REPEATS:
        raise UsageError(f"--repeats takes 1 to {MAX_REPEATS}.")
    if not all(0 < limit < math.inf for limit in (dollars, minutes) if limit is not None):
        raise UsageError("--dollars and --minutes take a number above 0.")
    given = {
        "mode": selector,
        "access": access,
        "repeats": repeats,
        "dollars": dollars,
        "minutes": minutes,
    }
    options = {name: value for name, value in given.items() if value is not None}
    tasks = asyncio.run(read_suite(path))
    with holding(path):
        ledger = asyncio.run(_plan(tasks, options, fresh))
        # With no terminal, running the suite is the yes, as it is for `tiller run --verify`.
        if ledger.pending and not yes and has_terminal() and not agrees("Start?"):
            raise TillerError("Nothing was run.")
        status = asyncio.run(_run(tasks, ledger)) if ledger.pending else 0
    if ledger.runs:
        _report(path, [], json)
    return status


def add_to_suite(
    id: str, suite: Path, /, *, check: str | None = None, held_out: bool = False
) -> None:
    """Add a finished task to a suite for `tiller compare`.

    Args:
        id: The task.
        suite: The TOML file. It is made if it is missing.
        check: The command that must pass. By default the task's check, or its project's.
        held_out: Score it apart from the rest.
    """

    async def add() -> str:
        async with unattended_host() as host:
            return await add_task(host, id, suite, check=check, held_out=held_out)

    say(asyncio.run(add()))


async def _plan(suite: Suite, options: dict[str, Any], fresh: bool) -> Ledger:
    """The comparison to run or resume, once it has been put before the user."""
    async with unattended_host() as host:
        mode: Mode = "hosted" if host.settings.current.selector.mode == "hosted" else "local"
        ledger = await _recovered(host, suite.path, fresh)
        ledger = replace(
            ledger or Ledger(suite=str(suite.path), started=now(), mode=mode), **options
        )
        host.settings.current.managed.refuse(ledger.mode, ledger.access)
        standing = await conditions(host, suite, ledger)
        if ledger.runs and (changed := changes(ledger.conditions, standing)):
            raise UsageError(
                f"Changed since this suite's last comparison began: {', '.join(changed)}. Restore "
                "that to go on, or use --fresh for a new comparison. --report prints the old one."
            )
        if ledger.repeats < max((run.repeat for run in ledger.runs), default=0):
            raise UsageError("More repeats than that have been run. Use --fresh to start anew.")
        if not (routes := menu(host, ledger.access)):
            raise UsageError(host.routes.catalog.advice(ledger.access))
        ledger.conditions = standing
        ledger.held_out = {task.name: task.held_out for task in suite.tasks}
        if ledger.pending:
            tell_plan(suite, ledger, routes, host.settings.current)
        else:
            tell("This comparison is complete. --fresh starts a new one.")
        return ledger


async def _recovered(host: Host, path: Path, fresh: bool) -> Ledger | None:
    """The last comparison, with the run that a kill left open closed."""
    try:
        ledger = Ledger.latest(path)
    except TillerError:
        if fresh:
            return None
        raise
    if ledger and ledger.runs and ledger.runs[-1].status == "running":
        await close(host, ledger.runs[-1])
        ledger.save()
    return None if fresh else ledger


async def _run(suite: Suite, ledger: Ledger) -> int:
    selectors, progress = Selectors(DownloadBar().show), Progress(ledger)
    async with unattended_host(selectors) as host:
        try:  # or the runs would set the fallback against itself
            await selectors.get(ledger.mode, host.settings.current).prepare()
        except SelectorError as error:
            raise TillerError(f"The {ledger.mode} selector is not available. {error}") from error
        running = asyncio.create_task(Runner(host, suite, ledger).run(progress.start, progress.end))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: running.cancelling() or running.cancel()
            )
        try:
            await running
        except asyncio.CancelledError:
            tell("Interrupted. The same command, without --fresh, goes on from here.")
            return 130
        except Paused as reason:
            tell(f"Stopped. {reason}")
            return 1
        return 0


def _report(path: Path, reviews: list[str], json: bool) -> None:
    if not (ledger := Ledger.latest(path)):
        raise UsageError(f"{path} has not been run. Leave out --report to run it.")
    memos = KeyValues(open_stores()[0].database)
    for id, seconds in [_review(entry, ledger) for entry in reviews]:
        memos.put(reports.review_memo(id), seconds)
    report = reports.build(ledger, memos)
    if json:
        say_json([report])
    else:
        say_report(report)


def _review(entry: str, ledger: Ledger) -> tuple[str, float]:
    id, _, figure = map(str.strip, entry.partition("="))
    if id not in {run.id for run in ledger.runs}:
        raise UsageError(f"This comparison has no run {id!r}. --report lists them.")
    with suppress(ValueError):
        if 0 <= (seconds := float(figure)) < math.inf:
            return id, seconds
    raise UsageError(f"--review takes a number of seconds, as in {id}=90.")
