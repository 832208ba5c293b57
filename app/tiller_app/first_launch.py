"""Tests the sandbox, Metal and the keychain at the first launch of each release."""

import sys
from collections.abc import Iterator

from tiller.base.paths import tasks_left_elsewhere
from tiller.permissions import sandbox
from tiller.settings import keys
from tiller.system import metal, probes
from tiller.system.machine import git_problem

FALLBACKS = {
    metal.NAME: "Metal does not work here, so local models run on the CPU.",
    "keychain": "Keys cannot be saved on this machine.",
}


def findings() -> Iterator[str]:
    """One line for each problem to report at launch. Blocks while a probe runs."""
    yield from filter(None, [tasks_left_elsewhere(), git_problem()])
    if problem := sandbox.problem():  # runs the sandbox's probe
        yield f"{problem} Commands need a rule or your yes. `tiller doctor` tries it again."
    for result in run_probes():
        if not result.passed:
            why = " ".join(result.why.split())
            yield f"{FALLBACKS[result.name]} {why} `tiller doctor` tries it again."


def run_probes(*, retry: bool = False) -> Iterator[probes.Result]:
    """Blocks while a probe runs. Skips the keychain on a machine that has none."""
    if sys.platform == "darwin":
        yield probes.run_once(metal.NAME, metal.probe, retry=retry)
    if not keys.keychain_problem():
        yield probes.run_once("keychain", keys.probe, retry=retry)
