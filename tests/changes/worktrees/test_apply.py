"""Applying a worktree, and cleaning up after it."""

import os
import shutil
import subprocess
import sys

import pytest

from support.folders import git, plant
from tiller.changes.worktrees.cleanup import WouldLoseWork
from tiller.errors import TillerError, UsageError
from tiller.model.task import Message, NewTask
from tiller.turn.forks import fork
from tiller.workspace.snapshot import MAX_FILE_BYTES


def edit(folder, old, new):
    (folder / "a.txt").write_text((folder / "a.txt").read_text().replace(f"{old}\n", f"{new}\n"))


async def test_it_merges_with_later_edits_and_can_be_repeated(project, branch_off, apply, host):
    edit(project, "line 5", "before")
    id, copy = await branch_off(project)
    edit(copy, "line 0", "agent")
    (copy / "gone.txt").unlink()
    git(copy, "commit", "-qam", "Committed")
    plant(copy, {"new/b.bin": b"\0\1"})
    edit(project, "line 11", "user")
    index = (project / ".git/index").read_bytes()

    steps = {step.path: step.action for step in (await apply(id)).steps}
    assert steps == {"a.txt": "merge", "gone.txt": "delete", "new/b.bin": "create"}
    assert (project / "a.txt").read_text().split("\n")[::11] == ["agent", "user"]
    assert (project / ".git/index").read_bytes() == index
    assert (await apply(id)).steps == []

    edit(project, "agent", "polished")
    shutil.rmtree(project / "new")
    edit(copy, "before", "second turn")
    assert [step.path for step in (await apply(id)).steps] == ["a.txt"]
    lines = (project / "a.txt").read_text().split("\n")
    assert (lines[0], lines[5], lines[11]) == ("polished", "second turn", "user")

    remark = await host.tasks.delete(id, "discard")
    branch = remark.removesuffix(".").split()[-1]
    assert git(project, "log", "-1", "--format=%s", branch) == b"Committed\n"


async def test_a_conflict_changes_nothing_and_can_be_cured(project, branch_off, apply):
    id, copy = await branch_off(project)
    edit(copy, "line 3", "agent")
    plant(copy, {"b.txt": "b"})
    edit(project, "line 3", "user")
    before = (project / "a.txt").read_bytes()
    assert [step.path for step in (await apply(id)).conflicts] == ["a.txt"]
    assert (project / "a.txt").read_bytes() == before and not (project / "b.txt").exists()
    edit(copy, "agent", "user")
    assert [step.path for step in (await apply(id)).writes] == ["b.txt"]


async def test_conflict_marks_only_on_request(project, branch_off, apply):
    rule = "=" * 20
    edit(project, "line 9", rule)
    id, copy = await branch_off(project)
    for folder, words in ((copy, "agent"), (project, "user")):
        edit(folder, "line 3", words)
        plant(folder, {"both.bin": f"\0{words}"})
    assert len((await apply(id, marks=True)).conflicts) == 2
    (project / "both.bin").unlink()
    assert len((await apply(id, marks=True)).writes) == 2
    lines = (project / "a.txt").read_text().splitlines()
    assert [line[:7] for line in lines[3:8]] == ["<" * 7, "user", "=" * 7, "agent", ">" * 7]
    assert rule in lines and len(lines) == 16


async def test_work_that_the_folder_has_dropped_since_is_a_loss(project, branch_off, host):
    plant(project, {"a.txt": "mine", "draft.txt": "mine", "kept.txt": "mine"})
    id, _ = await branch_off(project)
    git(project, "checkout", "a.txt")
    (project / "draft.txt").unlink()
    plant(project, {"kept.txt": "polished"})
    with pytest.raises(WouldLoseWork) as refusal:
        await host.tasks.delete(id)
    assert [line.split()[0] for line in refusal.value.listing.splitlines()] == [
        "a.txt",
        "draft.txt",
    ]


KILLED = """
import os, signal, sys
from tiller_app.cli.main import main

def kill(event, arguments):
    is_draft = "/.tiller-" in str(arguments)
    if event == {event!r} and {name!r} in str(arguments) and not is_draft:
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill)
main()
"""


@pytest.mark.parametrize(
    ("event", "name", "left_to_do"), [("os.rename", "second", 2), ("os.remove", "rewrites/", 0)]
)
async def test_a_kill_leaves_all_or_nothing(event, name, left_to_do, project, branch_off, apply):
    id, copy = await branch_off(project)
    plant(copy, {"first": "1", "second": "2"})
    script = KILLED.format(event=event, name=name)
    assert subprocess.run([sys.executable, "-c", script, "tasks", "apply", id]).returncode < 0
    assert (project / "first").exists()
    assert len((await apply(id)).writes) == left_to_do
    assert (project / "first").exists() and (project / "second").exists()


async def test_a_task_without_one_has_nothing_to_apply(project, host, agent, apply):
    with pytest.raises(UsageError, match="no worktree"):
        await apply((await host.turns.create_task(NewTask(project), Message("go"))).id)


async def test_clean_up_lists_what_would_be_lost(project, branch_off, apply, host):
    plant(project, {".worktreeinclude": ".env", ".env": "K=1"})
    id, copy = await branch_off(project)
    plant(copy, {"a.txt": "edited", "new.txt": "n", ".env": "K=2", "out/results.csv": "1"})
    plant(copy, {"node_modules/x.js": "", "out/cache/CACHEDIR.TAG": "", "out/cache/y": ""})
    with pytest.raises(WouldLoseWork) as refusal:
        await host.tasks.delete(id)
    listed = [line.split()[0] for line in refusal.value.listing.splitlines()]
    assert listed == [".env", "a.txt", "new.txt", "out/results.csv"]
    assert refusal.value.listing in await host.tasks.archive(id)
    assert host.stores.tasks.get(id).archived and (copy / "new.txt").exists()

    await apply(id)
    with pytest.raises(WouldLoseWork, match=r"results\.csv"):
        await host.tasks.delete(id)
    plant(project, {".env": "K=2", "out/results.csv": "1"})
    assert await host.tasks.delete(id) == "" and not copy.parent.exists()


async def test_a_file_too_large_to_merge_is_still_owed(project, branch_off, apply, host):
    id, copy = await branch_off(project)
    plant(copy, {"big": bytes(MAX_FILE_BYTES + 1), "small": ""})
    assert {s.path: s.action for s in (await apply(id)).steps} == {"big": "skip", "small": "create"}
    with pytest.raises(WouldLoseWork, match="big"):
        await host.tasks.delete(id)


@pytest.mark.parametrize("unapplied", ["keep", "discard"])
async def test_the_user_may_keep_or_discard_it(unapplied, project, branch_off, host, home):
    id, copy = await branch_off(project)
    plant(copy, {"new.txt": "n"})
    await host.tasks.delete(id, unapplied)
    assert (copy / "new.txt").exists() == (unapplied == "keep") and host.stores.tasks.all() == []
    assert not any(path.is_dir() for path in (home / "checkpoints").iterdir())


async def test_commits_on_no_branch_get_one(project, branch_off, host):
    id, copy = await branch_off(project)
    git(copy, "checkout", "-q", "--detach")
    git(copy, "commit", "-q", "--allow-empty", "-m", "Loose")
    branch = (await host.tasks.delete(id)).removesuffix(".").split()[-1]
    assert git(project, "log", "-1", "--format=%s", branch) == b"Loose\n"


async def test_the_only_copy_of_a_project_is_not_removed(project, branch_off, apply, host):
    id, copy = await branch_off(project)
    shutil.rmtree(project)
    with pytest.raises(TillerError, match="is gone"):
        await apply(id)
    with pytest.raises(WouldLoseWork, match="is gone"):
        await host.tasks.delete(id)
    await host.tasks.delete(id, "discard")
    assert not copy.exists()


@pytest.mark.parametrize("by_hand", [False, True])
async def test_a_task_whose_worktree_went_gets_a_new_one(by_hand, project, branch_off, host):
    id, copy = await branch_off(project)
    await host.turns.send(id, "go")
    if by_hand:
        shutil.rmtree(copy)
    else:
        assert await host.tasks.archive(id) == ""
    assert not copy.exists()
    plant(project, {"later.txt": ""})
    assert (await host.turns.send(id, "again")).status == "done"
    assert "later.txt" in os.listdir(copy) and not host.stores.tasks.get(id).archived


async def test_a_shared_one_goes_with_its_last_task(project, branch_off, apply, host):
    id, copy = await branch_off(project)
    await host.turns.send(id, "go")
    other = fork(host.stores.tasks, id, None)
    plant(copy, {"new.txt": "n"})
    assert "another task" in await host.tasks.delete(id, "discard")
    await apply(other.id)
    await host.tasks.delete(other.id)
    assert (project / "new.txt").exists() and not copy.exists()
