"""Checkpoints in a repository of 100,000 files, beside `git status`."""

import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest.mock import patch

from measure import Row

from tiller.permissions import sandbox
from tiller.workspace.checkpoints import Checkpoints

FILES = 100_000
ROUNDS = 9
SETTLE_SECONDS = 2.5  # both sides read a file again while its time is this close to their index's


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        with patch.dict(os.environ, TILLER_HOME=str(folder / "data"), GIT_CONFIG_GLOBAL=os.devnull):
            yield from _rows(generated_repository(folder / "project", FILES), folder)


def _rows(workspace: Path, folder: Path) -> Iterator[Row]:
    def take() -> None:
        asyncio.run(Checkpoints(workspace).take())

    yield Row("the first checkpoint, 100,000 files", "none", f"{_seconds(take):.1f} s", None)
    cases = {"nothing changed": 0, "three files edited": 3, "three files edited and staged": 3}
    for what, edits in cases.items():
        ours, theirs = [], []
        for number in range(ROUNDS):
            for edited in range(edits):
                (workspace / f"{edited}/0/{edited * 1000}.py").write_text(what * (number + 1))
            if what.endswith("staged"):
                _git(workspace, "add", "--update")
            theirs.append(_seconds(lambda: _git(workspace, "status")))
            ours.append(_seconds(take))
        mine, status = statistics.median(ours), statistics.median(theirs)
        yield Row(
            f"a warm checkpoint, 100,000 files, {what}",
            "at most 1.5 times git status",
            f"{mine * 1000:.0f} ms against {status * 1000:.0f} ms ({mine / status:.2f} times)",
            mine <= 1.5 * status,
        )
    if sandbox.problem() is None:
        (scratch := folder / "scratch").mkdir()

        def confined() -> None:
            argv = sandbox.confine_shell(
                ["true"], workspace=workspace, scratch=scratch, write_workspace=True, network=False
            )
            subprocess.run(argv, check=True)

        first, *later = (_seconds(confined) * 1000 for _ in range(ROUNDS))
        measured = f"{statistics.median(later):.0f} ms; the first {first:.0f} ms"
        yield Row("an empty command in the sandbox, 100,000 files", "none", measured, None)


def generated_repository(workspace: Path, files: int) -> Path:
    for number in range(files):
        folder = workspace / f"{number // 1000}/{number // 25 % 40}"
        if number % 25 == 0:
            folder.mkdir(parents=True)
        (folder / f"{number}.py").write_text(f"value = {number}\n" * 20)
    time.sleep(SETTLE_SECONDS)
    _git(workspace, "init")
    _git(workspace, "add", ".")
    author = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
    _git(
        workspace, *author, "-c", "gc.auto=0", "-c", "maintenance.auto=0", "commit", "-qm", "Start"
    )
    return workspace


def _git(workspace: Path, *arguments: str) -> None:
    subprocess.run(["git", *arguments], cwd=workspace, check=True, capture_output=True)


def _seconds(work: Callable[[], None]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
