"""Runs what a comparison still lacks, one run at a time, within its budget."""

import asyncio
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from tiller import __version__
from tiller.base.ids import TRIAL, digest_of, new_id
from tiller.base.paths import worktrees_folder
from tiller.errors import StoreError, TillerError, UsageError
from tiller.host.host import Host
from tiller.model.task import Message, NewTask
from tiller.settings.schema import BudgetSettings
from tiller_app.compare.ledger import Ledger, Run, Slot
from tiller_app.compare.measurement import CANNOT_RUN, measure
from tiller_app.compare.starts import make_writable
from tiller_app.compare.suite import Suite, SuiteTask

BEAT_SECONDS = 2  # the most time that a kill can keep off the books
OUT_OF_TIME = "The budget of time is spent. Raise --minutes to go on."
OUT_OF_MONEY = "The budget of money will not cover another run. Raise --dollars to go on."
MENU = "the route menu"
_WITHOUT_BEARING = ("theme", "terminal", "approver", "retention_days", "otel_endpoint")


class Paused(TillerError):
    """The comparison cannot go on as things stand."""


class Runner:
    def __init__(self, host: Host, suite: Suite, ledger: Ledger) -> None:
        self._host = host
        self._suite = suite
        self._ledger = ledger

    async def run(self, starting: Callable[[Run], None], ended: Callable[[Run], None]) -> None:
        """Raises Paused. When cancelled, it records the run under way first."""
        tasks = {task.name: task for task in self._suite.tasks}
        for slot in self._ledger.pending:
            self._keep_to_budget()
            if changed := await self._changed():
                raise Paused(f"Changed meanwhile: {', '.join(changed)}. Restore that to go on.")
            run = Run(id=new_id(TRIAL), task=slot.task, repeat=slot.repeat, mode=slot.mode)
            starting(run)
            await self._one(run, tasks[slot.task])
            ended(run)
            self._require_a_check(slot)
        if self._ledger.pending:  # the last run did not count
            self._keep_to_budget()
            raise Paused("The last run did not count. Run the same command to go on.")

    async def _one(self, run: Run, task: SuiteTask) -> None:
        host, ledger = self._host, self._ledger
        budget, changed = self._budget(), list[str]()
        ledger.runs.append(run)
        ledger.save()
        beating = asyncio.create_task(self._beat(run))
        try:
            workspace = await task.start.lay_out(_make_root(run))
            title = f"{task.name} · {run.mode} · run {run.repeat}"
            message = Message(task.prompt, access=ledger.access, mode=run.mode, verify=task.check)
            await host.turns.send(
                NewTask(workspace, id=run.id, title=title), message, budget=budget
            )
            # A route that left the menu did so through this run, at a limit or a crash.
            changed = [name for name in await self._changed() if name != MENU]
        finally:
            beating.cancel()
            await asyncio.wait([beating])
            await close(host, run)
            if changed:
                run.is_scored, run.oddities = False, [f"{changed[0]} changed meanwhile"]
            elif run.status == "budget_exceeded" and self._is_spent():
                run.is_scored, run.oddities = False, ["stopped by the comparison's budget"]
            ledger.save()

    async def _beat(self, run: Run) -> None:
        started = time.monotonic()
        while True:
            try:
                await asyncio.sleep(BEAT_SECONDS)
            finally:
                run.spent_seconds = round(time.monotonic() - started, 3)
            with suppress(StoreError):  # the save at the run's end will say so
                self._ledger.save()

    def _budget(self) -> BudgetSettings:
        """A turn's usual limits, or what is left if that is less."""
        ledger, usual = self._ledger, self._host.settings.current.budget
        return replace(
            usual,
            dollars=min(usual.dollars, ledger.dollars - ledger.spent_dollars),
            minutes=min(usual.minutes, ledger.minutes - ledger.spent_minutes),
        )

    def _is_spent(self) -> bool:
        ledger = self._ledger
        return ledger.spent_minutes >= ledger.minutes or ledger.spent_dollars >= ledger.dollars

    def _keep_to_budget(self) -> None:
        ledger = self._ledger
        if ledger.spent_minutes >= ledger.minutes:
            raise Paused(OUT_OF_TIME)
        # Some agents report a cost only when they are done, too late to stop them.
        dearest = max((run.spent_dollars for run in ledger.runs), default=0)
        if round(ledger.spent_dollars + dearest, 9) > ledger.dollars:
            raise Paused(OUT_OF_MONEY)

    def _require_a_check(self, slot: Slot) -> None:
        """A check that runs in neither mode would waste the rest of the budget."""
        pair = [run for run in self._ledger.runs if run.is_scored and run.slot[:2] == slot[:2]]
        if slot.repeat == 1 and sum(CANNOT_RUN in run.oddities for run in pair) == 2:
            raise Paused(
                f"The check of `{slot.task}` ran in neither mode: see `tiller tasks show "
                f"{pair[-1].id}`. Correct it and use --fresh, or run this again to go on."
            )

    async def _changed(self) -> list[str]:
        now = await conditions(self._host, self._suite, self._ledger)
        return changes(self._ledger.conditions, now)


async def close(host: Host, run: Run) -> None:
    """Measure a run and clear up after it. Its workspace goes, or a later run could read it."""
    await host.turns.rest(run.id)
    measure(host, run)
    with suppress(UsageError):  # it was never made, or has been deleted
        host.tasks.hide(run.id)
    await asyncio.to_thread(_remove, _folder(run))


def _folder(run: Run) -> Path:
    return worktrees_folder() / run.id


def _make_root(run: Run) -> Path:
    root = _folder(run) / run.task
    try:
        worktrees_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        root.mkdir(parents=True)
    except OSError as error:
        raise StoreError(f"Cannot make the workspace {root}: {error.strerror}.") from error
    return root


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # some tools leave read-only folders
        make_writable(folder)
        shutil.rmtree(folder)


async def conditions(host: Host, suite: Suite, ledger: Ledger) -> dict[str, str]:
    """What must stay the same for runs to be compared: a fingerprint of each, by its name."""
    await host.routes.prepare()
    settings = msgspec.to_builtins(host.settings.current)
    return {
        "the suite": suite.digest,
        "the policy": host.policy.current().version,
        "Tiller's version": __version__,
        "the selector's mode": ledger.mode,
        "the access level": ledger.access,
        MENU: ", ".join(host.routes.menu(ledger.access)),
        **{
            f"the setting `{key}`": digest_of(value)
            for key, value in settings.items()
            if key not in _WITHOUT_BEARING
        },
    }


def changes(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [name for name in before | now if before.get(name) != now.get(name)]
