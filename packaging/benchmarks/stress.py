"""Kills, full disks and a crowd on one data folder. STRESS_SEED picks other moments."""

import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from unittest.mock import patch

from measure import KIT, ROOT, Row

sys.path += [str(ROOT / "tests"), str(KIT)]

from support import released
from support.kills import phases, window_phases
from support.kills.full_disk import fillings
from support.kills.stage import forking
from support.kills.trials import Kill, rehearsed
from support.mounts import can_mount

SEED = os.environ.get("STRESS_SEED", "0")
KILLS = {
    phases.OutsideAgent: 30,
    phases.LocalSelector: 6,
    phases.BuiltinAgent: 24,
    phases.Team: 28,
    phases.AuthoredTask: 16,
    phases.Undo: 24,
    phases.Migration: 16,
    phases.FirstStart: 8,
    phases.Download: 10,
    phases.Permission: 14,
    phases.PolicyApproval: 14,
    phases.Recovery: 10,
}
WINDOW_KILLS = {
    window_phases.Commit: 18,
    window_phases.Ladder: 34,
    window_phases.Terminal: 34,
    window_phases.Import: 34,
    window_phases.PullRequest: 16,
    window_phases.Landing: 28,
    window_phases.Turn: 24,
    window_phases.BuiltinTurn: 12,
}
FILLINGS = {
    "data": {"OutsideAgent": 5, "BuiltinAgent": 3, "Migration": 3, "PolicyApproval": 2},
    "workspace": {"Write": 1, "BuiltinAgent": 2, "Undo": 3, "Team": 3},
    "both": {"Undo": 3, "Team": 3, "AuthoredTask": 2},
}
RUNS = 16


def run() -> Iterator[Row]:
    if not can_mount():
        yield Row("kills and full disks", "no fault", "needs Linux and mount namespaces", None)
    else:
        yield from kill_rows("the command", KILLS)
        yield from kill_rows("the window", WINDOW_KILLS)
        yield from full_disk_rows()
    yield from crowd_rows()


def kill_rows(what: str, counts: Mapping[type[phases.Phase], int]) -> Iterator[Row]:
    every = []
    with forking() as server:
        for phase, wanted in counts.items():
            with tempfile.TemporaryDirectory() as f, rehearsed(phase, Path(f), server) as trials:
                every += (kills := list(trials.kills(wanted, SEED)))
            yield _row(f"kills inside {phase.name}", wanted, kills)
    yield _row(f"kills of {what} in all", sum(counts.values()), every)
    rooms = Counter(".".join(kill.site.partition(":")[0].split(".")[:2]) for kill in every)
    yield Row(
        "the code that they hit", "", ", ".join(f"{r} {n}" for r, n in rooms.most_common()), None
    )


def full_disk_rows() -> Iterator[Row]:
    for what, counts in FILLINGS.items():
        filled = fillings([(phase, what, count) for phase, count in counts.items()], SEED)
        yield _row(f"the disk fills up under: {what}", sum(counts.values()), filled)


def crowd_rows() -> Iterator[Row]:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PySide6.QtWidgets import QApplication

    from support.crowd import crowd

    _application = QApplication.instance() or QApplication([])
    for state in ("an empty", "a 0.1.0"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name).resolve()
            with patch.dict(os.environ, TILLER_HOME=str(folder / "home")):
                if state == "a 0.1.0":
                    released.unpack("0.1.0", folder)("policy", "show")
                faults = crowd(folder, RUNS)
        for fault in faults:
            print(fault, file=sys.stderr)
        what = f"{RUNS} runs beside a window's own, on {state} data folder"
        yield Row(what, "no fault", f"{len(faults)} faults", not faults)


def _row(what: str, wanted: int, kills: list[Kill]) -> Row:
    faulty = [kill for kill in kills if kill.fault]
    for kill in faulty:
        print(f"{what}, at {kill.site}: {kill.fault}", file=sys.stderr)
    steps = len({kill.site for kill in kills})
    measured = f"{len(kills)} at {steps} kinds of step, {len(faulty)} faults"
    return Row(what, f"{wanted}, no fault", measured, len(kills) == wanted and not faulty)
