"""`tiller compare` with its plan, progress and report, and adding a task to a suite."""

import asyncio
import math
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from msgspec.structs import replace

from tiller.base.formatting import local_time, money
from tiller.base.ids import now
from tiller.errors import TillerError, UsageError
from tiller.host.host import Host
from tiller.model.enums import Mode
from tiller.model.selector import SelectorError
from tiller.permissions import sandbox
from tiller.settings.schema import Settings
from tiller_app.cli.asking import agrees, has_terminal
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_app.cli.selector import DownloadBar
from tiller_app.compare import report as reports
from tiller_app.compare.from_task import add_task
from tiller_app.compare.ledger import Ledger, Run, holding
from tiller_app.compare.report import Arm, Difference, Report, Scores
from tiller_app.compare.runner import Paused, Runner, changes, close, conditions
from tiller_app.compare.suite import Suite, locate, read_suite
from tiller_app.wiring import build_host, unattended_host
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
        if not (routes := host.routes.menu(ledger.access)):
            raise UsageError(host.routes.advice(ledger.access))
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
    review = build_host().review
    for id, seconds in [_review(entry, ledger) for entry in reviews]:
        review.set_seconds_in_view(id, seconds)
    report = reports.build(ledger, review)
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


def _time(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def _count(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{round(number, 2):g}"


_ROWS: dict[str, tuple[str, Callable[[float], str]]] = {
    "passed": ("pass rate", lambda share: f"{share:.0%}"),
    "total_seconds": ("total time", _time),
    "selector_seconds": ("selector time", _time),
    "worker_seconds": ("worker time", _time),
    "retries": ("retries", _count),
    "approvals": ("approvals", _count),
    "review_seconds": ("review time", _time),
    "selector_calls": ("selector calls", _count),
    "tool_calls": ("tool calls", _count),
    "tokens": ("tokens", _count),
    "cost": ("cost", money),
}


def tell_plan(suite: Suite, ledger: Ledger, routes: list[str], settings: Settings) -> None:
    """Each command is shown whole, and on one line, so that none can hide or pose as Tiller."""
    left, planned = len(ledger.pending), len(ledger.schedule)
    tell(
        f"Budget: {money(ledger.dollars)} and {ledger.minutes:g} minutes for {planned} runs: "
        f"each task {ledger.repeats} × with the selector off (normal) and on ({ledger.mode})."
    )
    if ledger.runs:
        tell(f"Resuming: {left} runs are left, and {_spent(ledger)} are spent.")
    tell("A route that reports no cost is held by the time alone.")
    tell(f"Routes: {', '.join(routes)}. The first is the fallback.")
    if len(routes) == 1:
        tell("With one route the selector has none to choose. `tiller routes allow ID` adds one.")
    tell(f"Access: {ledger.access}. Whatever would need your approval is denied, in both modes.")
    if ledger.access != "full" and not settings.permissions.allow:
        tell("That includes tests that an agent runs: add an allow rule, or use --access full.")
    is_confined = settings.permissions.sandbox and not sandbox.problem()
    where = "in the sandbox" if is_confined else "with NO sandbox"
    tell(f"\nThe suite's checks run {where}, and its prompts go to those routes:")
    for task in suite.tasks:
        tell(f"\n{task.name}{' (held out)' * task.held_out}, from {_line(str(task.start))}")
        tell(f"  prompt: {_line(task.prompt)}\n  check:  {_line(task.check)}")
    tell("")


class Progress:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def start(self, run: Run) -> None:
        planned = len(self._ledger.schedule)
        place = f"{planned - len(self._ledger.pending) + 1}/{planned}"
        tell(f"[{place}] {run.task}, {run.mode}, run {run.repeat}: ", end="")

    def end(self, run: Run) -> None:
        tell(f"{_ending(run)} in {_time(run.spent_seconds)} ({_spent(self._ledger)} so far)")


def say_report(report: Report) -> None:
    say(f"\n{report.suite}, begun {local_time(report.started)}")
    spent, budget = report.spent, report.budget
    say(
        f"Spent {spent['minutes']:g} of {budget['minutes']:g} minutes, and "
        f"{money(spent['dollars'])} of {money(budget['dollars'])} as reported or estimated."
    )
    say("\nRuns. Each is an archived task, in the window and for `tiller tasks show`.")
    rows = [
        [r.id, r.task, r.mode, r.repeat, _ending(r), " > ".join(r.routes) or "none"]
        for r in report.runs
    ]
    say_table(["run", "task", "mode", "repeat", "result", "routes"], rows)
    if awkward := [run for run in report.runs if run.oddities]:
        say("\nAwkward runs")
        rows = [
            [r.id, r.task, r.mode, "yes" if r.is_scored else "no", "; ".join(r.oddities)[:200]]
            for r in awkward
        ]
        say_table(["run", "task", "mode", "scored", "what happened"], rows)
    parts = {"Tasks": report.tasks, "Held-out tasks": report.held_out}
    for title, scores in parts.items():
        if scores:
            say(f"\n{title} ({scores.tasks}): the median run, and the mean difference of a task")
            _say_scores(scores)
    say("\nEach interval holds at 95% by itself, so about 1 row in 20 differs by chance.\n")
    for title, scores in parts.items():
        if scores:
            say(f"{title}. {scores.verdict}")
    for caveat in report.caveats:
        say(caveat)


def _say_scores(scores: Scores) -> None:
    arms = scores.modes.values()
    rows = [
        [
            name,
            *(_cell(arm, measure, shown) for arm in arms),
            *_difference(scores.differences[measure], shown),
        ]
        for measure, (name, shown) in _ROWS.items()
    ]
    say_table(["measure", *scores.modes, "difference", "95% interval", "verdict"], rows)
    say()
    kinds = {
        (f, status) for arm in arms for f, counts in arm.decisions.items() for status in counts
    }
    counts = [
        [family, status, *(arm.decisions.get(family, {}).get(status, 0) for arm in arms)]
        for family, status in sorted(kinds)
    ]
    say_table(["decisions", "status", *scores.modes], counts)


def _cell(arm: Arm, measure: str, shown: Callable[[float], str]) -> str:
    if measure == "passed":
        return f"{shown(arm.pass_rate)} ({arm.passed} of {arm.runs})"
    if (summary := arm.measures[measure]).median is None:
        return "unknown"
    median = shown(summary.median)
    return f"{median} ({summary.unknown} unknown)" if summary.unknown else median


def _difference(difference: Difference, shown: Callable[[float], str]) -> list[str]:
    def signed(value: float) -> str:
        return ("+" if value > 0 else "-" if value < 0 else "") + shown(abs(value))

    if difference.mean is None:
        return ["unknown", "", ""]
    bounds = " to ".join(map(signed, difference.interval or ())) or "too few tasks"
    if difference.interval == (0, 0):  # which would claim more than a few tasks can show
        bounds = "tasks tied"
    return [signed(difference.mean), bounds, difference.verdict]


def _ending(run: Run) -> str:
    if run.figures.passed:
        return "passed"
    return "not checked" if run.status == "done" else run.status.replace("_", " ")


def _spent(ledger: Ledger) -> str:
    is_partial = any(run.figures.cost is None for run in ledger.runs)
    spent = money(ledger.spent_dollars, estimated=any(run.cost_estimated for run in ledger.runs))
    spent = f"at least {spent}" if is_partial else spent
    if is_partial and not ledger.spent_dollars:
        spent = "an unknown cost"
    return f"{ledger.spent_minutes:.1f} minutes and {spent}"


def _line(text: str) -> str:
    return text.replace("\n", " ⏎ ")
