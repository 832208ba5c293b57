"""Undo on real folders and repositories."""

import asyncio
import os
import shutil
import subprocess

import pytest

from support.folders import git, plant, repository
from support.mac import not_utf8
from support.review import Bench, actions, contents, numbered
from tiller.errors import TillerError, UsageError
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.rewrites import apply, plan_merge


@pytest.mark.mac_disk
async def test_only_the_turn_goes_and_the_undo_can_be_undone(bench, workspace):
    repository(workspace, {"a": numbered(), "gone": "x\n", "mine": "1\n"})
    plant(workspace, {"mine": "uncommitted\n"})

    def work():
        plant(workspace, {"a": numbered(_2="agent"), "deep/er/new": "n\n"})
        (workspace / "gone").unlink()

    await bench.turn(work)
    plant(workspace, {"results.csv": "1,2\n", "a": numbered(_2="agent", _20="user")})
    done = contents(workspace)
    proposal = await bench.propose()
    assert actions(proposal) == {"a": "merge", "deep/er/new": "delete", "gone": "create"}
    assert contents(workspace) == done
    await bench.do(proposal)
    assert (workspace / "a").read_text() == numbered(_20="user")
    assert sorted(os.listdir(workspace)) == [".git", "a", "gone", "mine", "results.csv"]
    assert (workspace / "mine").read_text() == "uncommitted\n"
    await bench.redo()
    assert contents(workspace) == done


async def test_a_conflict_is_shown_and_nothing_is_written(bench, workspace):
    plant(workspace, {"a": numbered(), "b": "b\n", "image": b"\0a"})
    await bench.turn({"a": numbered(_2="agent"), "b": "B\n", "new": "n\n", "image": b"\0b"})
    plant(workspace, {"a": numbered(_2="user"), "new": "n\nuser\n", "image": b"\0c"})
    before, proposal = contents(workspace), await bench.propose()
    assert [step.path for step in proposal.plan.conflicts] == ["a", "image", "new"]
    shown = "<<<<<<< on disk\nuser\n=======\nline 2\n>>>>>>> wanted"
    assert proposal.plan.conflicts[0].lines == shown
    with pytest.raises(TillerError, match="Nothing was changed"):
        await bench.do(proposal)
    assert contents(workspace) == before
    event = await bench.undo(keep=["a", "image", "new"])
    assert (event.paths, event.kept) == (["b"], ["a", "image", "new"])


async def test_turns_go_latest_first_or_on_request(bench, workspace):
    plant(workspace, {"a": numbered()})
    await bench.turn({"a": numbered(_2="one")})
    await bench.turn({"a": numbered(_2="one", _10="two")})
    await bench.turn({"a": numbered(_2="one", _10="two", _20="three")})
    await bench.turn({})
    await bench.undo(2)
    assert (workspace / "a").read_text() == numbered(_2="one", _20="three")
    assert [(await bench.undo()).turn for _ in range(2)] == [3, 1]
    with pytest.raises(TillerError, match="--redo"):
        await bench.undo()
    with pytest.raises(UsageError, match="1, 2, 3"):
        await bench.undo(4)
    await bench.redo(2)
    assert (workspace / "a").read_text() == numbered(_10="two")


async def test_a_file_that_changes_after_the_listing_stops_it_all(bench, workspace):
    await bench.turn({"a": "a\n", "y": "y\n", "z": "z\n"})
    proposal = await bench.propose()
    plant(workspace, {"y": "user\n"})
    (workspace / "z").unlink()
    with pytest.raises(TillerError, match="y has just changed"):
        await bench.do(proposal)
    assert sorted(os.listdir(workspace)) == ["a", "y"] and not bench.history.in_force


async def test_the_users_edits_in_mid_turn_are_marked_and_stay(bench, workspace):
    plant(workspace, {"both": numbered(), "line": "old\n", "dropped": "x\n"})
    async with bench.running():
        plant(workspace, {"notes": "user\n", "both": numbered(_2="early")})
        (workspace / "dropped").unlink()
        await bench.call({"both": numbered(_2="early", _10="agent"), "line": "agent\n"})
        plant(workspace, {"both": numbered(_2="early", _10="agent", _20="late"), "line": "user\n"})
    proposal = await bench.propose()
    assert set(proposal.marked) == {"both", "dropped", "line", "notes"}
    await bench.do(proposal)
    assert {name: content for name, (_, content) in contents(workspace).items()} == {
        "both": numbered(_2="early", _20="late").encode(),
        "line": b"user\n",
        "notes": b"user\n",
    }
    await bench.undo(1, include=["notes", "line", "both"])
    assert (workspace / "both").read_text() == numbered()
    assert sorted(os.listdir(workspace)) == ["both", "line"]


async def test_a_large_file_is_named_and_left_alone(bench, workspace, home):
    def work():
        plant(workspace, {"small": "s\n", "made.bin": ""})
        os.truncate(workspace / "made.bin", 2 << 30)
        os.truncate(workspace / "grown", 2 << 30)

    plant(workspace, {"grown": "g\n"})
    await bench.turn(work)
    event = await bench.undo()
    assert (event.paths, event.kept) == (["small"], ["grown", "made.bin"])
    assert [(workspace / name).stat().st_size for name in event.kept] == [2 << 30] * 2
    assert sum(file.stat().st_size for file in (home / "checkpoints").rglob("*")) < 1 << 20


def _no_commit(workspace):
    git(workspace, "init", "-q")
    git(workspace, "add", "a")


def _detached(workspace):
    git(repository(workspace, {}), "checkout", "-q", "--detach")


def _merging(workspace):
    repository(workspace, {"clash": "base\n"})
    for branch, start in (("other", "main"), ("third", "main")):
        git(workspace, "checkout", "-qb", branch, start)
        plant(workspace, {"clash": f"{branch}\n"})
        git(workspace, "commit", "-qam", branch)
    with pytest.raises(subprocess.CalledProcessError):
        git(workspace, "merge", "other")


def _submodule(workspace):
    library = repository(workspace.with_name("library"), {"clash": "library\n"})
    git(repository(workspace, {}), "submodule", "add", "-q", library, "inner")


@pytest.mark.parametrize("prepare", [_no_commit, _detached, _merging, _submodule])
async def test_any_state_of_the_repository_stays_as_it_is(bench, workspace, prepare):
    plant(workspace, {"a": "a\n"})
    prepare(workspace)
    before, internals = contents(workspace), contents(workspace / ".git")
    await bench.turn({"a": "A\n", "clash": "settled\n", "inner/clash": "x\n", "inner/new": "n\n"})
    assert {"a", "clash"} <= {file.path for file in (await bench.review("uncommitted")).files}
    await bench.undo()
    assert contents(workspace) == before and contents(workspace / ".git") == internals


@pytest.mark.mac_disk
async def test_odd_names_modes_links_and_kinds_come_back(bench, workspace):
    names = ['q"uo\\te', "new\nline", "-dash", ":(glob)*", "ü 名", not_utf8(workspace), "a\tb"]
    plant(workspace, dict.fromkeys([*names, "run", "secret", "file", "folder/in", "own"], "x\r\n"))
    for name, mode in {"run": 0o755, "secret": 0o600, "own": 0o640}.items():
        (workspace / name).chmod(mode)
    (workspace / "link").symlink_to("run")
    before = contents(workspace)

    def work():
        for name in ("secret", "file", "link", *names[::2]):
            (workspace / name).unlink()
        shutil.rmtree(workspace / "folder")
        plant(workspace, dict.fromkeys([*names[1::2], "file/in", "folder", "link", "own"], "y"))
        plant(workspace, {f"{name}2": "new" for name in names})
        (workspace / "run").chmod(0o644)
        (workspace / "other").symlink_to("nowhere")

    await bench.turn(work)
    after = contents(workspace)
    await bench.undo()
    assert contents(workspace) == before
    await bench.redo()
    assert contents(workspace) == after


async def test_nothing_is_written_through_a_link(bench, workspace, tmp_path):
    plant(workspace, {"folder/gone": "g\n", "folder/edited": "e\n", "file": "f\n"})
    plant(outside := tmp_path / "outside", {"edited": "E\n", "new": "n\n", "file": "F\n"})

    def work():
        (workspace / "folder/gone").unlink()
        plant(workspace, {"folder/edited": "E\n", "folder/new": "n\n", "file": "F\n"})

    await bench.turn(work)
    shutil.rmtree(workspace / "folder")
    (workspace / "folder").symlink_to(outside)
    (workspace / "file").unlink()
    (workspace / "file").symlink_to(outside / "file")
    assert actions(await bench.propose()) == {
        "file": "conflict",
        "folder/edited": "keep",
        "folder/gone": "conflict",
    }


@pytest.mark.parametrize("how", ["unignored", "forced"])
async def test_a_file_that_the_turn_only_brought_into_view_stays(bench, workspace, how):
    repository(workspace, {".gitignore": ".env*\n"})
    plant(workspace, {".env": "KEY=1\n", ".env.local": "KEY=2\n"})
    await asyncio.sleep(0.02)

    def work():
        plant(workspace, {".env.local": "KEY=2\nMORE=3\n", "new": "n\n"})
        if how == "forced":
            git(workspace, "add", "-f", ".env", ".env.local")
        else:
            plant(workspace, {".gitignore": ""})

    await bench.turn(work)
    assert (await bench.undo()).kept == []
    assert (workspace / ".env.local").read_text() == "KEY=2\n"
    assert sorted(os.listdir(workspace)) == [".env", ".env.local", ".git", ".gitignore"]


async def test_it_waits_for_a_task_that_writes_there(bench, workspace):
    await bench.turn({"inner/a": "a\n"})
    other = Bench(workspace / "inner")
    with other.host.ownership.hold(other.task.id):
        async with other.running():
            with pytest.raises(TillerError, match=f"{other.task.id} .* is working"):
                await bench.undo()
    assert (await bench.undo()).paths == ["inner/a"]


async def test_a_failed_write_puts_the_others_back(bench, workspace):
    plant(workspace, {"a": "a\n", "locked/z": "z\n"})
    await bench.turn({"a": "A\n", "new": "n\n", "locked/z": "Z\n"})
    (workspace / "locked/.tiller-rewrite.tmp").mkdir()  # this stops even root from writing there
    before = contents(workspace)
    with pytest.raises(TillerError, match="Cannot write locked/z"):
        await bench.undo()
    assert contents(workspace) == before


async def test_changes_merge_into_another_folder_or_are_taken_back(workspace, tmp_path):
    plant(workspace, {"a": numbered()})
    plant(target := tmp_path / "target", {"a": numbered(_20="there")})
    base = await Checkpoints(workspace).take()
    plant(workspace, {"a": numbered(_2="here"), "new/b": "b\n"})
    wanted = await Checkpoints(workspace).take()
    plan, before = await plan_merge(workspace, base.id, wanted.id, target), contents(target)

    def fail(checkpoints):
        raise TillerError("The disk is full.")

    with pytest.raises(TillerError, match="full"):
        await apply(plan, "task", fail)
    assert contents(target) == before
    await apply(plan, "task")
    assert (target / "a").read_text() == numbered(_2="here", _20="there")
    assert (target / "new/b").read_text() == "b\n"
