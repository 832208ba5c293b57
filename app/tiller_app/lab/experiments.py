"""The four experiments. Each claim is tested on what was recorded and on what reached the disk."""

import asyncio
from collections.abc import AsyncGenerator

from msgspec import Struct

from tiller.model.enums import Mode
from tiller.model.receipt import Check, Receipt
from tiller.model.selector import SelectorError
from tiller.settings.file import SettingsFile
from tiller.settings.schema import Settings
from tiller_app.lab.rig import FIX, ROUTES, SCRIPT, Rig, Trial, set_up
from tiller_selectors.registry import Selectors

READY_SECONDS = 30


class Experiment(Struct, tag="experiment"):
    name: str
    title: str
    checks: list[Check]
    trials: list[Trial]
    unavailable: dict[Mode, str] = {}  # with the reason
    worker: str = "scripted"
    holds: bool = False

    def __post_init__(self) -> None:
        self.holds = all(check.passed for check in self.checks)


async def experiments(selectors: Selectors) -> AsyncGenerator[Experiment, None]:
    users = SettingsFile().current
    async with set_up(users, selectors) as rig:
        yield (first := await each_mode(rig, users, selectors))
        mode: Mode = "normal" if "local" in first.unavailable else "local"
        taken = {ROUTES[0], *(trial.route for trial in first.trials if trial.mode == mode)}
        yield await pinned_route(rig, mode, next(id for id in ROUTES if id not in taken))
        yield await changed_tool(rig, mode)
        yield await empty_menu(rig, mode)


async def each_mode(rig: Rig, users: Settings, selectors: Selectors) -> Experiment:
    trials, checks, unavailable = [], [], dict[Mode, str]()
    modes: tuple[Mode, ...] = ("normal", "local", "hosted")
    for mode in modes:
        if mode != "normal" and (reason := await _why_not(mode, users, selectors)):
            unavailable[mode] = reason
            continue
        rig.model.play(SCRIPT)
        trials.append(trial := await rig.run(mode))
        route, asked = _first(trial, "route"), [r for r in trial.receipts if _was_asked(r)]
        is_fixed = trial.status == "done" and trial.changed_files == [FIX["path"]]
        checks += [
            Check(f"{mode}: the bug was fixed, and the tests pass", is_fixed),
            Check(
                f"{mode}: the route on the receipt did the work, with a receipt for each step",
                route is not None
                and _only_asked(trial, route.applied)
                and sum(r.family == "focus" for r in trial.receipts) == len(trial.models_asked),
            ),
        ]
        if mode == "normal":
            checks.append(Check("normal: no selector was asked", not asked))
        elif asked and all(receipt.status == "unavailable" for receipt in asked):
            unavailable[mode] = f"{asked[0].reason} The task ran on the fallbacks."
        else:
            checks.append(
                Check(f"{mode}: the selector answered", any(r.probabilities for r in asked))
            )
    return Experiment("modes", "The same task in each available mode", checks, trials, unavailable)


async def pinned_route(rig: Rig, mode: Mode, pin: str) -> Experiment:
    rig.model.play(SCRIPT)
    trial = await rig.run(mode, pin=pin)
    route = _first(trial, "route")
    checks = [
        Check(
            f"{pin}, which Auto had passed over, did all the work",
            trial.status == "done" and _only_asked(trial, pin),
        ),
        Check(
            "No selector was asked for a route, and the receipt names the user",
            route is not None and route.source == "user" and not _was_asked(route),
        ),
    ]
    return Experiment("pin", "A pinned route is left alone", checks, [trial])


async def changed_tool(rig: Rig, mode: Mode) -> Experiment:
    """The sandbox setting is part of the shell tool's definition. No command runs here."""
    key = ("permissions", "sandbox")
    rig.host.settings.update({key: False})
    rig.model.play([("edit", FIX)], meanwhile=lambda: SettingsFile().update({key: True}))
    trial = await rig.run(mode, check=None)
    step, hashes = _first(trial, "focus"), {r.tools for r in trial.receipts if r.tools}
    checks = [
        Check(
            "The shell tool's definition changed while the model chose an edit", len(hashes) == 2
        ),
        Check(
            "That step's decision was rejected",
            step is not None and (step.status, step.outcome) == ("rejected", "stale_call"),
        ),
        Check("The edit did not run", trial.status == "done" and not trial.changed_files),
    ]
    title = "A tool definition that changes between selection and dispatch is rejected"
    return Experiment("changed-tool", title, checks, [trial])


async def empty_menu(rig: Rig, mode: Mode) -> Experiment:
    rig.host.settings.update({("selector", "refuse"): ROUTES})
    rig.model.play(SCRIPT)
    trial = await rig.run(mode)
    route = _first(trial, "route")
    checks = [
        Check(
            "With every route refused the menu was empty, and no selector was asked",
            route is not None and not route.candidates and not _was_asked(route),
        ),
        Check(
            "The fallback, which is to run nothing, was taken and recorded",
            route is not None
            and (route.source, route.applied) == ("fallback", None)
            and not (trial.models_asked or trial.changed_files),
        ),
        Check("The turn ended with the cure", "tiller routes allow" in (trial.error or "")),
    ]
    return Experiment("empty-menu", "An empty menu takes its fallback", checks, [trial])


async def _why_not(mode: Mode, users: Settings, selectors: Selectors) -> str | None:
    chosen = users.selector
    if users.managed.mode(mode) != mode:
        return "Your organisation forbids it."
    # A key in the environment is no yes.
    if mode == "hosted" and chosen.mode != "hosted" and chosen.hosted.service != "loopback":
        return "You have not chosen it, so nothing was sent."
    local = selectors.local(users)
    if mode == "local" and chosen.mode == "normal" and local.status().state == "missing":
        return "Its model is not on this machine. Run `tiller selector install`."
    try:
        async with asyncio.timeout(READY_SECONDS):
            await selectors.get(mode, users).prepare()
    except SelectorError as error:
        return (local.status().detail if mode == "local" else "") or str(error)
    except TimeoutError:
        await selectors.close()
        cure = " Run `tiller selector install`." if mode == "local" else ""
        return f"It was not ready in {READY_SECONDS} s.{cure}"
    return None


def _first(trial: Trial, family: str) -> Receipt | None:
    return next((receipt for receipt in trial.receipts if receipt.family == family), None)


def _was_asked(receipt: Receipt) -> bool:
    return receipt.latency_ms is not None


def _only_asked(trial: Trial, route: str | None) -> bool:
    return {name.replace("scripted-", "builtin/") for name in trial.models_asked} == {route}
