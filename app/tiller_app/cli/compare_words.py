"""A comparison in the terminal: its plan, its progress and its report."""

from collections.abc import Callable

from tiller.base.formatting import local_time, money
from tiller.permissions import sandbox
from tiller.settings.schema import Settings
from tiller_app.cli.output import say, say_table, tell
from tiller_app.compare.ledger import Ledger, Run
from tiller_app.compare.report import Arm, Difference, Report, Scores
from tiller_app.compare.suite import Suite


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
        f"{money(spent['dollars'])} of {money(budget['dollars'])} as far as routes reported a cost."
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
    return shown(summary.median) + f" ({summary.unknown} unknown)" * bool(summary.unknown)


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
    spent = "at least " * is_partial + money(ledger.spent_dollars)
    if is_partial and not ledger.spent_dollars:
        spent = "an unknown cost"
    return f"{ledger.spent_minutes:.1f} minutes and {spent}"


def _line(text: str) -> str:
    return text.replace("\n", " ⏎ ")
