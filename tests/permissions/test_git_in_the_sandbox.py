"""What git does for an agent, where files are hidden or out of reach."""

import os
import random
import shutil
import subprocess

import pytest

from support.folders import GIT_IDENTITY, git, plant, repository
from tiller.permissions import sandbox
from tiller.permissions.sandbox import guard_variables
from tiller.permissions.scratch import Scratch

pytestmark = pytest.mark.skipif(bool(sandbox.problem()), reason=str(sandbox.problem()))
KEY = "planted-key"
TRACKED = [".env.development", ".aws/task-definition.json", "odd [é] dir/secrets.yaml"]


@pytest.fixture
def run(workspace):
    with Scratch() as scratch:

        def run(command, folder=workspace, *, write=True, fails=False):
            how = {"scratch": scratch, "write_workspace": write, "network": False}
            argv = sandbox.confine_shell(["/bin/bash", "-ec", command], workspace=folder, **how)
            env = os.environ | GIT_IDENTITY
            env = sandbox.shell_environment(env, scratch, folder, confined=True)
            done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
            said = done.stdout + done.stderr
            assert fails is None or bool(done.returncode) == fails, said
            assert KEY not in said
            return said

        yield run


def status(folder):
    return git(folder, "status", "--porcelain", "--no-renames").decode().splitlines()


def stashes(folder):
    return git(folder, "stash", "list", "--format=%H").split()


def objects(folder):
    return git(folder, "cat-file", "--batch-all-objects", "--batch")


@pytest.fixture
def project(workspace):
    """Tracked secrets, one of them edited, and an untracked one that is not ignored."""
    repository(workspace, dict.fromkeys(TRACKED, f"{KEY}\n") | {"a": "1\n"})
    plant(workspace, {".env": f"new-{KEY}", ".env.development": f"new-{KEY}", "a": "2\n"})
    return workspace


def assert_secrets_are_as_they_were(project):
    assert f"new-{KEY}".encode() not in objects(project)
    assert {" M .env.development", "?? .env"} <= set(status(project))
    assert git(project, "ls-files", "-t", *TRACKED).count(b"H ") == len(TRACKED)
    assert (project / ".env").read_text() == (project / TRACKED[0]).read_text() == f"new-{KEY}"
    assert not git(project, "diff", "--name-only", "main@{99 years ago}", "HEAD", "--", *TRACKED)


@pytest.mark.parametrize("commit", ["git add -A && git commit -m x", "git commit -am x"])
def test_a_commit_takes_the_work_and_leaves_the_hidden_files(run, project, commit):
    assert "+2" in run("git diff", write=False)
    assert run("git status --short", write=False).splitlines()[0] == " M a"
    run(commit)
    assert git(project, "show", "--name-status", "--format=") == b"M\ta\n"
    assert len(status(project)) == 2
    assert_secrets_are_as_they_were(project)


def test_git_by_its_full_path_does_not_commit_a_deletion_either(run, workspace):
    repository(workspace, {".aws/task-definition.json": KEY, "a": "1"})
    real = shutil.which("git")
    run(f"echo 2 > a; {real} commit -am x || :; {real} add -A || :; {real} commit -m y", fails=None)
    assert git(workspace, "ls-files", ".aws") and git(workspace, "ls-tree", "HEAD", ".aws")


def test_any_sequence_of_git_commands_leaves_the_hidden_files(run, project):
    commands = [
        *("git stash", "git stash -u; git stash pop", "git checkout -- .", "git restore ."),
        *(
            "git reset --hard",
            "git clean -fd",
            "git add . && git reset",
            "git log -p",
            "git grep .",
        ),
        *("git checkout -b b$RANDOM", "git commit --allow-empty -am x", "git -C . diff HEAD"),
        *("git -c alias.save='add -A' save", "git switch main", "git rebase main"),
    ]
    random.Random(1).shuffle(commands)
    for number, command in enumerate(commands):
        edit = "" if "main" in command else f"echo {number} >> a; touch n{number}; "
        run((edit or "git commit --allow-empty -qam y; ") + command)
    assert_secrets_are_as_they_were(project)


def test_history_does_not_print_a_secret(run, project):
    git(project, "rm", "-qf", ".env.development")
    git(project, "commit", "-m", "Remove")
    run("git log -p; git show HEAD~")
    assert "is protected" in run("git show HEAD:.aws/task-definition.json", fails=True)


def test_the_users_own_index_bits_and_ignore_file_hold(run, project, tmp_path):
    plant(tmp_path, {"ignore": "*.log"})
    git(project, "config", "core.excludesFile", tmp_path / "ignore")
    git(project, "update-index", "--skip-worktree", TRACKED[2])
    run("touch x.log; git add -A")
    assert git(project, "ls-files", "-t", "x.log", TRACKED[2]).startswith(b"S ")
    assert "x.log" not in str(status(project))


def test_head_stays_where_a_hidden_file_could_not_follow(run, workspace):
    repository(workspace, {".env.development": "1", "a": "1"})
    git(workspace, "checkout", "-b", "other")
    plant(workspace, {".env.development": "2", "a": "2"})
    git(workspace, "commit", "-am", "Other")
    assert ".env.development" in run("git checkout main", fails=True)
    assert not status(workspace) and (workspace / "a").read_text() == "2"


@pytest.fixture
def subfolder(workspace):
    """The branch `near` differs only in the subfolder, and `far` beside it too."""
    repository(workspace, {"app/a": "1", "lib/b": "1", ".env.production": KEY})
    for branch, files in {"near": {"app/a": "2"}, "far": {"app/a": "3", "lib/c": "3"}}.items():
        git(workspace, "checkout", "-b", branch, "main")
        plant(workspace, files)
        git(workspace, "add", "-A")
        git(workspace, "commit", "-m", branch)
    git(workspace, "checkout", "main")
    return workspace / "app"


def test_in_a_subfolder_head_moves_only_if_every_file_can(run, workspace, subfolder):
    head = git(workspace, "rev-parse", "HEAD")
    for command in ["checkout", "switch", "checkout -b x", "merge", "rebase", "reset --hard"]:
        assert "lib/c" in run(f"git {command} far", subfolder, fails=True), command
    for command in ["cherry-pick far", "pull . far"]:
        assert "lib/c" in run(f"git {command}", subfolder, fails=True), command
    assert not status(workspace) and git(workspace, "rev-parse", "HEAD") == head
    run("git checkout near; git checkout -; git merge near; git checkout far -- a", subfolder)
    assert status(workspace) == ["M  app/a"]


def test_in_a_subfolder_a_stash_takes_only_its_own_edits(run, workspace, subfolder):
    plant(workspace, {"app/a": "mine", "app/new": "", "lib/b": "theirs", "lib/new": ""})
    before = status(workspace)
    run("git stash -u", subfolder)
    assert status(workspace) == [" M lib/b", "?? lib/new"]
    run("git stash pop", subfolder)
    assert status(workspace) == before and not stashes(workspace)
    git(workspace, "add", "lib/b")
    assert "lib/b" in run("git stash", subfolder, fails=True)


def test_a_secret_beside_the_subfolder_is_hidden(run, workspace, subfolder):
    plant(workspace, {".env.production": f"new-{KEY}", "lib/.env": f"new-{KEY}", "app/a": "2"})
    run("git diff; git diff HEAD -- ..; git add -A; git commit -m x", subfolder)
    run("cat ../.env.production ../lib/.env", subfolder, fails=True)
    assert f"new-{KEY}".encode() not in objects(workspace)


@pytest.fixture(params=["folder", "worktree"])
def stashed(request, workspace, tmp_path):
    """Where the agent works, in a repository that holds a stash of the user's."""
    repository(workspace, {"a": "1", "b": "1"})
    plant(workspace, {"a": "the user's"})
    git(workspace, "stash")
    if request.param == "folder":
        return workspace
    git(workspace, "worktree", "add", tmp_path / "tree")
    return tmp_path / "tree"


def test_the_users_stash_is_neither_popped_nor_dropped(run, workspace, stashed):
    users = stashes(workspace)
    for command in ("stash; git stash pop", "stash pop 0", "stash drop", "stash clear"):
        run(f"git {command}", stashed, fails=True)
    assert not status(stashed) and stashes(workspace) == users
    run("echo agent > b; git stash", stashed)
    plant(workspace, {"a": "meanwhile"})
    git(workspace, "stash")
    run("git stash pop", stashed)
    assert status(stashed) == [" M b"] and stashes(workspace)[1:] == users
    assert not list((workspace / ".git").rglob("tiller-*"))


def test_an_unconfined_agent_spares_the_users_stash_too(workspace, stashed):
    users, env = stashes(workspace), os.environ | GIT_IDENTITY
    env |= guard_variables(env, stashed, "task")
    subprocess.run(["sh", "-c", "git stash; git stash pop"], cwd=stashed, env=env)
    assert stashes(workspace) == users and not status(stashed)


def test_a_worktree_cannot_move_the_head_of_the_users_folder(run, workspace, tmp_path):
    repository(workspace, {"a": "1"})
    git(workspace, "worktree", "add", tree := tmp_path / "tree")
    run("echo 2 > a; git commit -am x; git branch side", tree)
    for command in ("update-ref refs/heads/main HEAD", f"-C {workspace} checkout side"):
        run(f"git {command}", tree, fails=True)
    assert not status(workspace) and git(workspace, "branch", "--show-current") == b"main\n"


def test_the_history_does_not_give_a_secret_away(run, workspace):
    repository(workspace, {".env.production": f"A={KEY}\n", "old.tfvars": KEY, "a": "open\n"})
    git(workspace, "rm", "old.tfvars")
    git(workspace, "commit", "-m", "Remove it")
    blob = git(workspace, "rev-parse", "HEAD:.env.production").decode()[:7]
    for command in (
        "log -p --text",
        "show -a",
        "grep -na A HEAD",
        "log -p --binary",
        "log -L1,1:.env.production",
        "show HEAD~:old.tfvars",
        f"show {blob}",
        f"cat-file -p {blob}",
    ):
        assert "sandbox stopped" in run(f"git {command}", fails=True)
    assert "open" in run("git show HEAD:a $(git rev-parse HEAD); git log -L1,1:a; git log -p")


def test_a_login_shell_is_guarded_too(run, workspace, stashed):
    users = stashes(workspace)
    run("bash -lc 'git stash; git stash pop'", stashed, fails=True)
    assert stashes(workspace) == users
