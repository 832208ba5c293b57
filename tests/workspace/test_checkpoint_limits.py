"""Bounds, crashes, sharing and release."""

import asyncio
import os
import shutil
import subprocess
import sys
import time

import pytest

from support.folders import git, plant, repository
from tiller.errors import TillerError
from tiller.model.events import FileChange
from tiller.workspace import snapshot
from tiller.workspace.checkpoints import Checkpoints

TAKE = """
import asyncio, pathlib, sys
from tiller.workspace.checkpoints import Checkpoints
taken = asyncio.run(Checkpoints(pathlib.Path(sys.argv[1])).take())
print(taken.id, *taken.skipped)
"""


def store(home):
    return next(home.glob("checkpoints/*/HEAD")).parent


def contents(home):
    return git(store(home), "--git-dir=.", "cat-file", "--batch-all-objects", "--batch")


def many_files(workspace, count):
    plant(workspace, {f"{number % 20}/{number}": str(number) for number in range(count)})


async def test_a_2_gb_file_is_skipped_named_and_seen_to_change(workspace, home):
    plant(workspace, {"huge": "", "grows": "small"})
    os.truncate(workspace / "huge", 2 << 30)
    checkpoints = Checkpoints(workspace)
    first, second = await checkpoints.take(), await checkpoints.take()
    assert list(first.skipped) == ["huge"]
    assert await checkpoints.changes(first, second) == []
    os.truncate(workspace / "grows", 1 << 30)
    with (workspace / "huge").open("r+b") as file:
        file.write(b"x")
    third = await checkpoints.take()
    assert await checkpoints.changes(second, third) == [
        FileChange("grows", "modified"),
        FileChange("huge", "modified"),
    ]
    (workspace / "huge").unlink()
    last = await checkpoints.take()
    assert await checkpoints.changes(third, last) == [FileChange("huge", "deleted")]
    assert sum(file.stat().st_size for file in home.rglob("*")) < 1 << 20


async def test_past_the_budget_the_largest_files_stay_skipped(workspace, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_NEW_BYTES", 100)
    plant(workspace, {"small": "x" * 30, "medium": "x" * 60, "large": "x" * 90})
    checkpoints = Checkpoints(workspace)
    first, second = await checkpoints.take(), await checkpoints.take()
    assert list(first.skipped) == list(second.skipped) == ["large"]


async def test_too_many_files_and_a_home_folder_are_refused(workspace, monkeypatch):
    monkeypatch.setattr(snapshot, "MAX_FILES", 10)
    many_files(workspace, 11)
    with pytest.raises(TillerError, match=r"more than 10 files.*\.gitignore"):
        await Checkpoints(workspace).take()
    monkeypatch.setenv("HOME", str(workspace))
    with pytest.raises(TillerError, match="home folder"):
        await Checkpoints(workspace).take()


def test_an_unreadable_file_is_skipped(workspace):
    plant(workspace, {"closed": "x", "open": "y", "shut/a": "z"})
    for name in ("closed", "shut"):
        (workspace / name).chmod(0)
    as_user = ["setpriv", "--bounding-set=-all"] if os.getuid() == 0 else []
    if subprocess.run([*as_user, "cat", workspace / "closed"], capture_output=True).stdout:
        pytest.skip("This disk does not enforce permissions.")
    said = subprocess.check_output([*as_user, sys.executable, "-c", TAKE, workspace], text=True)
    (workspace / "shut").chmod(0o700)
    assert said.split()[1:] == ["closed"]


async def test_without_git_the_error_names_the_cure(workspace, monkeypatch):
    monkeypatch.setenv("PATH", str(workspace))
    with pytest.raises(TillerError, match="Git is not installed"):
        await Checkpoints(workspace).take()


async def test_processes_and_tasks_share_a_workspace(workspace):
    many_files(workspace, 400)
    command = [sys.executable, "-c", TAKE, workspace]
    others = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    taken = await asyncio.gather(*(Checkpoints(workspace).take() for _ in range(6)))
    ids = [checkpoint.id for checkpoint in taken] + [p.communicate()[0].strip() for p in others]
    assert len(set(ids)) == 9
    assert len({name.split("-")[0] for name in ids}) == 1


@pytest.mark.parametrize("how", ["kill", "cancel", "damage"])
async def test_an_interrupted_checkpoint_leaves_the_next_one_right(workspace, home, how):
    checkpoints = Checkpoints(workspace)
    before = await checkpoints.take()
    many_files(workspace, 2000)
    if how == "damage":
        await checkpoints.take()
        plant(store(home), {"index": "junk" * 20, "index.lock": ""})
    elif how == "kill":
        with subprocess.Popen([sys.executable, "-c", TAKE, workspace], process_group=0) as other:
            while other.poll() is None and not (store(home) / "index.lock").exists():
                time.sleep(0.001)
            if other.returncode is None:
                os.killpg(other.pid, 9)
    else:
        taking = asyncio.create_task(checkpoints.take())
        while not (taking.done() or (store(home) / "index.lock").exists()):
            await asyncio.sleep(0.001)
        taking.cancel()
    assert len(await checkpoints.changes(before, await checkpoints.take())) == 2000


async def test_only_a_repository_is_read_ahead_of_its_first_turn(workspace, home):
    plant(workspace, {"a": "a\n"})
    await Checkpoints(workspace).warm_up()
    assert not list(home.glob("checkpoints/*/index"))
    await Checkpoints(repository(workspace, {})).warm_up()
    assert list(home.glob("checkpoints/*/index"))


async def test_release_deletes_only_what_no_other_checkpoint_holds(workspace, home):
    checkpoints = Checkpoints(workspace)
    plant(workspace, {"a": "first"})
    first, twin = await checkpoints.take(), await checkpoints.take()
    plant(workspace, {"a": "second"})
    second = await checkpoints.take()
    plant(workspace, {"a": "confidential"})
    many_files(workspace, 300)
    third = await checkpoints.take()
    assert b"confidential" in contents(home)
    await checkpoints.release([twin.id, third.id])
    assert b"confidential" not in contents(home)
    assert "+second" in await checkpoints.patch(first.id, second.id, "a")
    with pytest.raises(TillerError, match="no longer kept"):
        await checkpoints.patch(first.id, third.id, "a")
    fourth = await checkpoints.take()
    assert "+confidential" in await checkpoints.patch(second.id, fourth.id, "a")
    shutil.rmtree(workspace)
    await checkpoints.release([first.id, second.id, fourth.id])
    assert not list(home.glob("checkpoints/*/*"))
