from pathlib import Path

import pytest

from support.folders import repository
from support.host import NORMAL
from support.terminal import configure, flood_entry
from tiller.changes.worktrees.apply import Options
from tiller.model.task import Message, NewTask

LINES = "".join(f"line {n}\n" for n in range(12))


@pytest.fixture
def project(workspace):
    return repository(workspace, {"a.txt": LINES, "gone.txt": "x", ".gitignore": ".env\nout/\n"})


@pytest.fixture
def agent(home):
    configure(home, NORMAL, flood_entry())


@pytest.fixture
def branch_off(host, agent):
    """Makes a task in a worktree. Returns its id and its folder."""

    async def make(folder):
        task = await host.turns.create_task(NewTask(folder, worktree=True), Message("Fix it"))
        return task.id, Path(task.workspace)

    return make


@pytest.fixture
def apply(host):
    async def run(id, **options):
        return (await host.review.apply(id, Options(**options))).plan

    return run
