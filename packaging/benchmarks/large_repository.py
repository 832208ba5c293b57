"""A first turn and a worktree in 50,000 files, through `tiller run`.

Set TILLER_LARGE_REPOSITORY to measure a clone of a repository of your own.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from checkpoint import SETTLE_SECONDS, generated_repository
from measure import KIT, TILLER, Row, three_routes

FILES, ROUNDS = 50_000, 3


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        source = os.environ.get("TILLER_LARGE_REPOSITORY")
        source = source or generated_repository(folder / "source", FILES)
        project = folder / "project"
        subprocess.run(["git", "clone", "-q", "--no-local", source, project], check=True)
        time.sleep(SETTLE_SECONDS)
        count = subprocess.check_output(["git", "ls-files"], cwd=project).count(b"\n")
        subprocess.check_output(["git", "status"], cwd=project)
        rounds = [_round(project, folder / f"data{number}") for number in range(ROUNDS)]
        first, later, after, worktree, gits = map(median, zip(*rounds, strict=True))
    for what, ours in (("the first turn", first), ("a turn after a task is deleted", after)):
        measured = f"{ours:.2f} s against {later:.2f} s ({ours / later:.2f} times)"
        yield Row(f"{what}, {count:,} files", "twice a later one", measured, ours <= 2 * later)
    added = worktree - later
    yield Row(
        f"what a worktree adds to a turn, {count:,} files",
        "1.3 times `git worktree add`",
        f"{added:.2f} s against {gits:.2f} s ({added / gits:.2f} times)",
        added <= 1.3 * gits,
    )


def _round(project: Path, home: Path) -> tuple[float, ...]:
    home.mkdir()
    agent = [sys.executable, str(KIT / "flood_agent.py"), "-n", "1"]
    (home / "config.toml").write_text(three_routes(agent))
    env = os.environ | {"TILLER_HOME": str(home)}

    def timed(*command: str | Path) -> tuple[float, bytes]:
        os.sync()
        started = time.perf_counter()
        output = subprocess.check_output(command, cwd=project, env=env, input=b"")
        return time.perf_counter() - started, output

    turn = (TILLER, "run", "Fix the parser", "--route", "flood", "--access", "edit", "--json")
    timed(TILLER, "tasks", "list")  # the databases are not made in the first turn's time
    first, _ = timed(*turn)
    later, output = timed(*turn)
    timed(TILLER, "tasks", "delete", json.loads(output.splitlines()[-1])["task"])
    after, _ = timed(*turn)
    worktree, _ = timed(*turn, "--worktree")
    gits, _ = timed("git", "worktree", "add", "-q", "--detach", home / "by-git")
    return first, later, after, worktree, gits
