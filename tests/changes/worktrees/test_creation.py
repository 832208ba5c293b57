import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from model_server import Run, Say, ScriptedModel, Write
from support import builtin_rig
from support.folders import git, plant, repository
from support.host import NORMAL, first, seen, start
from support.mac import not_utf8
from support.terminal import configure, flood_entry
from tiller.base.paths import worktrees_folder
from tiller.changes.worktrees import copying
from tiller.errors import TillerError, UsageError
from tiller.model.events import Notice, Text, ToolCall
from tiller.model.task import Message, NewTask
from tiller.permissions import sandbox
from tiller.store.projects import Worktrees
from tiller.system.clones import clone


def notices(host):
    return "\n".join(notice.text for notice in seen(host, Notice))


@pytest.mark.mac_disk
async def test_it_starts_as_the_folder_is_and_leaves_the_repository_alone(project, branch_off):
    plant(project, {"a.txt": "stashed"})
    git(project, "stash")
    plant(project, {"staged.txt": "1"})
    git(project, "add", "staged.txt")
    odd = f'new/{not_utf8(project)} "x"\n.txt'
    plant(project, {"staged.txt": "2", "a.txt": b"crlf\r\n", odd: "o", "run": "#", ".env": "K"})
    (project / "run").chmod(0o755)
    (project / "link").symlink_to("a.txt")
    (project / "gone.txt").unlink()
    index, stash = (project / ".git/index").read_bytes(), git(project, "stash", "list")

    _, copy = await branch_off(project)

    assert (project / ".git/index").read_bytes() == index
    assert git(project, "stash", "list") == stash
    assert git(project, "branch", "--show-current") == b"main\n"
    assert [(copy / n).read_bytes() for n in ("a.txt", "staged.txt", odd)] == [
        b"crlf\r\n",
        b"2",
        b"o",
    ]
    assert os.access(copy / "run", os.X_OK) and os.readlink(copy / "link") == "a.txt"
    assert not (copy / "gone.txt").exists() and not (copy / ".env").exists()
    assert git(copy, "diff", "--name-only") == b"a.txt\ngone.txt\n"
    assert git(copy, "branch", "--show-current").startswith(b"tiller-fix-it-")


async def test_included_files_come_along_stay_ignored_and_are_all_from_inside(
    project, branch_off, host, tmp_path
):
    plant(tmp_path, {"secret": "s", "away/secret": "s"})
    rules = "\ufeff.env\r\n\r\nlocal/key\r\n../secret\r\nout/*\r\n" + str(tmp_path / "secret")
    plant(project, {".worktreeinclude": rules, ".env": "K", "local/key": "k", "out/kept": ""})
    plant(project, {"local/.gitignore": "*\n", "local/other": ""})
    (project / ".env").chmod(0o600)
    (project / "out/file").symlink_to(tmp_path / "secret")
    (project / "out/folder").symlink_to(tmp_path / "away")

    id, copy = await branch_off(project)
    await host.turns.send(id, "go")

    assert (copy / ".env").read_text() == "K" and (copy / ".env").stat().st_mode & 0o777 == 0o600
    assert sorted(os.listdir(copy / "local")) == [".gitignore", "key"]
    assert os.listdir(copy / "out") == ["kept"]
    assert sorted(os.listdir(copy.parent)) == [".tiller-origin", ".tiller-support", "project"]
    assert git(copy, "status", "--porcelain") == b"?? .worktreeinclude\n"
    assert "not copied: out/file, out/folder" in notices(host)


def no_commit(folder):
    plant(folder, {"a.txt": "a"})
    git(folder, "init", "-q")
    return folder


def detached(folder):
    git(repository(folder, {"a.txt": "a"}), "checkout", "-q", "--detach")
    return folder


def merging(folder):
    repository(folder, {"a.txt": "a", "b.txt": "b"})
    for branch in ("one", "two"):
        git(folder, "checkout", "-qb", branch, "main")
        plant(folder, {"b.txt": branch})
        git(folder, "commit", "-qam", branch)
    with pytest.raises(subprocess.CalledProcessError):
        git(folder, "merge", "one")
    return folder


def subfolder(folder):
    return repository(folder, {"top.txt": "t", "pkg/api/a.txt": "a"}) / "pkg/api"


def linked(folder):
    git(repository(folder, {"a.txt": "a"}), "worktree", "add", "-q", "../linked")
    return folder.parent / "linked"


def sparse(folder):
    git(repository(folder, {"a.txt": "a", "far/b": "b"}), "sparse-checkout", "set", "near")
    return folder


@pytest.mark.parametrize("lay_out", [no_commit, detached, merging, subfolder, linked, sparse])
async def test_any_state_of_a_repository(lay_out, workspace, branch_off, apply, host):
    project = lay_out(workspace)
    status, branches = git(project, "status", "--porcelain"), git(project, "branch")
    id, copy = await branch_off(project)
    assert host.stores.tasks.get(id).project == str(project) and (copy / "a.txt").read_text() == "a"
    assert git(project, "status", "--porcelain") == status
    assert b"D " not in git(copy, "status", "--porcelain")

    plant(copy, {"a.txt": "changed"})
    assert len((await apply(id)).writes) == 1
    assert (project / "a.txt").read_text() == "changed"
    await host.tasks.delete(id)
    assert not copy.exists() and git(project, "branch") == branches
    assert str(worktrees_folder()).encode() not in git(project, "worktree", "list")


async def test_a_submodule_s_files_go_there_and_back(project, branch_off, apply, tmp_path):
    library = repository(tmp_path / "library", {"lib.txt": "1"})
    git(project, "submodule", "add", library, "vendor")
    git(project, "commit", "-qm", "Add")
    plant(project, {"vendor/lib.txt": "2"})
    id, copy = await branch_off(project)
    assert (copy / "vendor/lib.txt").read_text() == "2"
    assert git(copy, "status", "--porcelain") == b""
    plant(copy, {"vendor/lib.txt": "3"})
    await apply(id)
    assert (project / "vendor/lib.txt").read_text() == "3"


async def test_without_a_repository_of_its_own_nothing_is_made(workspace, branch_off, host):
    with pytest.raises(UsageError, match="git init"):
        await branch_off(workspace)
    repository(workspace, {".gitignore": "out/\n"})
    plant(workspace, {"out/x": ""})
    with pytest.raises(UsageError, match="ignores it"):
        await branch_off(workspace / "out")
    assert host.stores.tasks.all() == []


async def test_one_that_fails_half_way_leaves_nothing(project, branch_off, host, home):
    (home / "checkpoints").write_text("in the way")
    with pytest.raises(TillerError):
        await branch_off(project)
    assert os.listdir(worktrees_folder()) == [".gitignore"] and host.stores.tasks.all() == []
    assert git(project, "branch") == b"* main\n"


async def test_only_the_user_s_own_command_runs_and_only_once(project, branch_off, host, tmp_path):
    mark = f"touch {tmp_path}/ran"
    for hook in ("post-checkout", "reference-transaction", "post-index-change"):
        plant(project, {f".git/hooks/{hook}": f"#!/bin/sh\n{mark}"})
        (project / ".git/hooks" / hook).chmod(0o755)
    plant(project, {".gitattributes": "* filter=x\n"})
    for key in ("filter.x.smudge", "filter.x.clean", "core.fsmonitor"):
        git(project, "config", key, mark)
    id, _ = await branch_off(project)
    await host.turns.send(id, "go")
    await host.tasks.delete(id)
    assert not (tmp_path / "ran").exists() and not seen(host, ToolCall)

    command = 'mkdir -p out; echo "$TILLER_PROJECT" >> out/log; echo oops; exit 3'
    Worktrees(host.stores.tasks.database).set_setup_command(str(project), command)
    id, copy = await branch_off(project)
    results = [await host.turns.send(id, "go"), await host.turns.send(id, "again")]
    assert [result.status for result in results] == ["done", "done"]
    assert (copy / "out/log").read_text() == f"{project}\n"
    assert "set-up command failed" in notices(host) and "oops" in notices(host)
    await host.tasks.delete(id)  # what the set-up made is nobody's work


async def test_a_stopped_set_up_runs_again(project, branch_off, host):
    command = "test -e out || { mkdir out; echo begun; sleep 60; }; touch out/done"
    Worktrees(host.stores.tasks.database).set_setup_command(str(project), command)
    id, copy = await branch_off(project)
    turn = asyncio.create_task(host.turns.send(id, "go"))
    async with asyncio.timeout(30):
        while not any(call.output for call in seen(host, ToolCall)):
            await asyncio.sleep(0.02)
    await host.turns.stop(id)
    assert (await turn).status == "cancelled" and not seen(host, Text)
    assert (await host.turns.send(id, "go")).status == "done" and (copy / "out/done").exists()


async def test_the_built_in_agent_edits_and_commits_there_in_its_sandbox(home, workspace):
    if problem := sandbox.problem():
        pytest.skip(problem)
    project = subfolder(workspace)
    commit = "git add . && git -c user.name=A -c user.email=a@example.com commit -qm Work"
    steps = [Write("b.txt", "b"), Run(commit), Run(f"touch {project}/leak; ls {home}"), Say("Done")]
    with ScriptedModel(steps) as model:
        builtin_rig.configure(home, model.url)
        async with builtin_rig.running(project) as rig:
            rig.task = (
                await rig.host.turns.create_task(NewTask(project, worktree=True), Message("go"))
            ).id
            result = await rig.send()
    assert (result.status, result.changed_files) == ("done", ["b.txt"])
    assert git(Path(result.workspace), "log", "-1", "--format=%s") == b"Work\n"
    assert os.listdir(project) == ["a.txt"] and "tasks.db" not in rig.outputs[-1]


async def test_a_second_writer_in_a_folder_is_told(project, host, home):
    configure(home, NORMAL, flood_entry("slow", "--hang"), flood_entry())
    await start(host, project, "First", route="slow")
    await first(host, Text)
    task = await host.turns.create_task(NewTask(project, worktree=True), Message("go"))
    await host.turns.send(task.id, Message("go", route="flood"))
    assert "also writing" not in notices(host)
    await (await start(host, project, route="flood"))[1]
    assert "“First”" in notices(host) and "--worktree" in notices(host)


@pytest.mark.parametrize("can_clone", [True, False])
async def test_packages_come_along_where_the_disk_can_clone(
    project, branch_off, monkeypatch, can_clone
):
    monkeypatch.setattr(copying, "clone", lambda *paths: can_clone and shutil.copy(*paths))
    plant(project, {".gitignore": "node_modules/\ndata/\n", "data/rows": "", "web/own/a.js": ""})
    plant(project, {"web/node_modules/left/index.js": "left"})
    (project / "web/node_modules/own").symlink_to("../own")
    _, copy = await branch_off(project)
    assert not (copy / "data").exists()
    assert (copy / "web/node_modules/left/index.js").exists() == can_clone
    assert ((copy / "web/node_modules/own").resolve() == copy / "web/own") == can_clone


def test_a_clone_is_whole_or_not_there(tmp_path):
    plant(tmp_path, {"a": "content"})
    (tmp_path / "a").chmod(0o750)
    made = clone(str(tmp_path / "a"), str(tmp_path / "b"))
    found = [(f.read_text(), f.stat().st_mode & 0o777) for f in tmp_path.glob("b")]
    assert found == [("content", 0o750)] * made
