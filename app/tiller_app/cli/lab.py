"""`tiller lab`."""

import asyncio
from contextlib import aclosing

from tiller.decide import receipt_text
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_app.cli.selector import DownloadBar
from tiller_app.lab.experiments import Experiment, experiments
from tiller_app.lab.rig import Trial
from tiller_selectors.registry import Selectors

SCRIPTED = (
    "The host, the selector, the built-in agent and its tools are real. The agent's model is "
    "scripted, so this proves plumbing only. `tiller compare` measures quality."
)


def lab(*, json: JsonFlag = False) -> int:
    """Four experiments on the real decision path, in a throwaway repository and data folder."""
    (tell if json else say)(SCRIPTED)
    done: list[Experiment] = []

    async def run() -> None:
        async with aclosing(experiments(Selectors(DownloadBar().show))) as each:
            async for experiment in each:
                done.append(experiment)
                if json:
                    say_json([experiment])
                else:
                    _show(len(done), experiment)

    asyncio.run(run())
    held = sum(experiment.holds for experiment in done)
    (tell if json else say)(f"\n{held} of {len(done)} experiments hold. The worker was scripted.")
    return int(held < len(done))


def _show(number: int, experiment: Experiment) -> None:
    say(f"\n{number}. {experiment.title}: {'holds' if experiment.holds else 'DOES NOT HOLD'}")
    for trial in experiment.trials:
        _show_trial(trial)
    say()
    for mode, reason in experiment.unavailable.items():
        say(f"  {mode} mode is not available. {reason}")
    for check in experiment.checks:
        say(f"  {'✓' if check.passed else '✗'} {check.text}")


def _show_trial(trial: Trial) -> None:
    times = f"{trial.seconds or 0:.2f} s, of which the selector took {trial.selector_ms:.0f} ms"
    say(f"\n{trial.mode} mode: {trial.status} in {times}")
    rows = [
        [
            r.id,
            r.family,
            r.status,
            receipt_text.action(r),
            receipt_text.latency(r),
            receipt_text.outcome(r),
            r.reason,
        ]
        for r in trial.receipts
    ]
    say_table(["receipt", "family", "status", "applied", "time", "outcome", "reason"], rows)
    if trial.error:
        say(trial.error)
