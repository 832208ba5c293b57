import signal
import subprocess
import sys

import pytest

from support import gh
from support.editing_agent import editing_agent
from support.folders import git, plant
from support.host import NORMAL
from support.terminal import configure, json_lines, tiller
from tiller.changes import user_tools
from tiller.errors import TillerError
from tiller.host.landing import Conflicts

DRAFT = "a draft that only the user has seen, and that must never be pushed\n"


def edit(folder, old, new, name="a.txt"):
    text = (folder / name).read_bytes().decode()
    assert old in text
    plant(folder, {name: text.replace(old, new, 1)})


def said(folder, *arguments):
    return git(folder, *arguments).decode().rstrip()


def history(folder, *refs):
    return said(folder, "log", "-p", "-m", *refs)


def hook(project, name, script):
    plant(project, {f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
    (project / ".git/hooks" / name).chmod(0o755)


@pytest.fixture
def project(project):
    git(project, "config", "user.name", "Ada")
    git(project, "config", "user.email", "ada@example.com")
    return project


@pytest.fixture
def remote(project, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", project, "remote.git")
    git(project, "remote", "add", "origin", tmp_path / "remote.git")
    return tmp_path / "remote.git"


@pytest.fixture
def github(tmp_path, monkeypatch):
    return gh.install(tmp_path / "gh", monkeypatch)


@pytest.fixture
async def task(project, branch_off):
    """Begun while the user had edits of their own. It has changed the same file."""
    edit(project, "line 0\n", "USER\n")
    plant(project, {"notes.md": DRAFT})
    id, tree = await branch_off(project)
    edit(tree, "line 6", "TASK")
    plant(tree, {"new ü.txt": "new\n"})
    (tree / "gone.txt").unlink()
    return id, tree


def advance(project, old, new):
    """Commits one line on main, and leaves the user's edits uncommitted."""
    git(project, "stash", "-q")
    edit(project, old, new)
    git(project, "commit", "-qam", "Upstream")
    git(project, "stash", "pop", "-q")


async def test_only_the_tasks_work_lands_even_if_the_agent_committed_everything(
    host, project, task
):
    id, tree = task
    git(tree, "add", "-A")
    git(tree, "commit", "-qm", "By the agent")
    edit(tree, "line 8", "MORE")
    advance(project, "line 3", "BASE")
    edit(project, "line 11", "STAGED")
    git(project, "add", "a.txt")
    await host.landing.carry_out(id, "land", "Finish")
    assert said(project, "log", "--format=%s") == "Finish\nBy the agent\nUpstream\nStart"
    assert "USER" not in history(project, "main")
    assert "notes.md" not in history(project, "main")
    assert said(project, "status", "-s") == "M  a.txt\n?? notes.md"
    assert said(project, "diff", "--cached", "--numstat") == "2\t2\ta.txt"
    assert all(w in (project / "a.txt").read_text() for w in ("USER", "BASE", "TASK", "STAGED"))
    assert host.tasks.landings()[id].summary == "Merged into main"
    assert "already has" in (await host.landing.carry_out(id, "land", "Again")).summary
    edit(tree, "TASK", "LATER")
    await host.landing.carry_out(id, "land", "Later")
    assert said(project, "show", "--numstat", "--format=%s") == "Later\n\n1\t1\ta.txt"
    await host.tasks.archive(id)
    assert not tree.exists()


@pytest.mark.parametrize("how", ["edits", "renames", "copies"])
async def test_work_that_holds_the_users_edits_lands_only_at_their_word(host, project, task, how):
    id, tree = task
    if how == "edits":
        edit(tree, "USER", "USER, finished")
    else:
        plant(tree, {"docs.md": DRAFT})
    if how == "renames":
        (tree / "notes.md").unlink()
    with pytest.raises(TillerError, match="builds on edits that you have not committed"):
        await host.landing.carry_out(id, "land", "Fix")
    assert said(project, "log", "--format=%s") == "Start"
    await host.landing.carry_out(id, "land", "Fix", include_edits=True)
    assert ("USER" in history(project, "main")) == (how == "edits")
    assert (DRAFT in history(project, "main")) == (how != "edits")


async def test_edits_that_the_agent_wiped_and_the_user_committed_stay(
    host, project, branch_off, apply
):
    edit(project, "line 0", "USER")
    id, tree = await branch_off(project)
    git(tree, "checkout", ".")
    edit(tree, "line 6", "TASK")
    await apply(id)
    git(project, "commit", "-qam", "Mine")
    edit(tree, "line 9", "MORE")
    await host.landing.carry_out(id, "land", "Fix")
    assert said(project, "show", "--numstat", "--format=") == "1\t1\ta.txt"
    assert not said(project, "status", "-s")


async def test_a_conflict_goes_to_the_worktree_and_its_marks_never_leave_it(
    host, project, task, apply
):
    id, tree = task
    advance(project, "line 6", "BASE")
    before = (tree / "a.txt").read_text()
    with pytest.raises(Conflicts, match=r"main in a\.txt"):
        await host.landing.carry_out(id, "land", "Fix")
    assert (tree / "a.txt").read_text() == before
    assert "- a.txt" in (await host.landing.resolve(id, "land")).prompt
    for attempt in (host.landing.carry_out(id, "land", "Fix"), apply(id)):
        with pytest.raises(TillerError, match="still has conflict marks"):
            await attempt
    edit(tree, "<<<<<<< this task\nTASK\n=======\nBASE\n>>>>>>> main\n", "BOTH\n")
    await host.landing.carry_out(id, "land", "Fix")
    assert "-BASE\n+BOTH" in said(project, "show")
    assert said(project, "diff", "--numstat") == "1\t1\ta.txt"


async def test_a_clash_with_uncommitted_edits_is_resolved_by_way_of_apply(
    host, project, task, apply
):
    id, tree = task
    edit(project, "line 6", "MINE")
    with pytest.raises(TillerError, match=r"uncommitted edits in a\.txt"):
        await host.landing.carry_out(id, "land", "Fix")
    assert "- a.txt" in await host.review.resolve_apply(id)
    edit(tree, "<<<<<<< the user's folder\nMINE\n=======\nTASK\n>>>>>>> this task\n", "BOTH\n")
    assert not (await apply(id)).conflicts
    assert (project / "a.txt").read_text() == (tree / "a.txt").read_text()


async def test_another_base_gets_none_of_the_first_ones_commits(host, project, branch_off):
    git(project, "branch", "release")
    plant(project, {".gitattributes": "*.txt eol=crlf\n"})
    git(project, "add", ".")
    git(project, "commit", "-qm", "Only for main")
    id, tree = await branch_off(project)
    plant(tree, {"b.txt": "b\r\n"})
    await host.landing.carry_out(id, "commit", "Fix")
    assert said(tree, "show", "HEAD:b.txt") == "b"
    (tree / "b.txt").write_text("c\n")
    await host.landing.choose_base(id, "release")
    await host.landing.carry_out(id, "land", "More")
    assert said(project, "log", "--format=%s", "release") == "More\nFix\nStart"
    assert not said(project, "status", "-s")


async def test_each_failure_names_its_cause_and_the_retries_open_one_pull_request(
    host, project, task, remote, github, monkeypatch
):
    id, tree = task

    async def fails(cause):
        with pytest.raises(TillerError, match=cause):
            await host.landing.carry_out(id, "pr", "Fix it\n\nBecause.")
        assert "TASK" in (tree / "a.txt").read_text()

    with monkeypatch.context() as patch:
        find = user_tools.find_program
        patch.setattr(user_tools, "find_program", lambda p, env: p != "gh" and find(p, env))
        await fails("`gh` is not installed")
    gh.change(github, signed_out=True)
    await fails("not signed in")
    gh.change(github, signed_out=False, loses_answer=True)
    git(project, "config", "user.name", "")
    await fails("no identity")
    git(project, "config", "user.name", "Ada")
    hook(project, "pre-commit", "echo lint says no; exit 1")
    await fails("(?s)pre-commit hook failed.*lint says no")
    hook(project, "pre-commit", "git add a.txt")
    hook(project, "signer", "read secret </dev/tty")
    git(project, "config", "gpg.program", project / ".git/hooks/signer")
    git(project, "config", "commit.gpgSign", "true")
    await fails("could not sign")
    git(project, "config", "commit.gpgSign", "false")
    plant(remote, {"hooks/pre-receive": "#!/bin/sh\necho protected; exit 1\n"})
    (remote / "hooks/pre-receive").chmod(0o755)
    await fails("(?s)refused the push.*protected")
    (remote / "hooks/pre-receive").unlink()
    await fails("connection reset")
    done = await host.landing.carry_out(id, "pr", "Fix it")
    (pull,) = gh.pulls(github)
    assert (done.pull.url, pull["title"], pull["body"]) == (pull["url"], "Fix it", "Because.")
    assert said(remote, "log", "--format=%s", pull["head"]) == "Fix it\nStart"
    assert "USER" not in history(remote, "--all")


async def test_a_program_that_waits_is_stopped(tmp_path):
    with pytest.raises(TillerError, match="`sleep 60` was stopped"):
        await user_tools.run_tool("sleep", ["60"], tmp_path, seconds=0.05)


async def test_a_pull_request_is_updated_without_force_and_a_squash_counts_as_merged(
    host, project, task, remote, github, tmp_path
):
    id, tree = task
    await host.landing.carry_out(id, "pr", "Fix")
    git(tmp_path, "clone", "-q", remote, other := tmp_path / "other")
    edit(other, "line 6", "BASE")
    git(other, "commit", "-qam", "Upstream")
    git(other, "push", "-q")
    with pytest.raises(Conflicts):
        await host.landing.update(id)
    await host.landing.resolve(id, "update")
    edit(tree, "<<<<<<< this task\nTASK\n=======\nBASE\n>>>>>>> main\n", "BOTH\n")
    await host.landing.carry_out(id, "pr", "Resolve")
    assert "USER" not in history(remote, "--all")
    assert not (await host.landing.refresh(id)).is_merged
    git(other, "fetch", "-q")
    git(other, "switch", "-q", gh.pulls(github)[0]["head"])
    edit(other, "line 9", "SUGGESTED")
    git(other, "commit", "-qam", "Suggestion")
    git(other, "push", "-q")
    edit(tree, "line 3", "MORE")
    with pytest.raises(TillerError, match="has commits that this branch lacks"):
        await host.landing.carry_out(id, "pr", "More")
    await host.landing.update(id)
    await host.landing.carry_out(id, "pr", "More")
    assert "SUGGESTED" in (tree / "a.txt").read_text()
    git(other, "switch", "-q", "main")
    git(other, "fetch", "-q")
    git(other, "merge", "-q", "--squash", f"origin/{gh.pulls(github)[0]['head']}")
    git(other, "commit", "-qm", "Squashed")
    git(other, "push", "-q")
    git(project, "fetch", "-q")
    assert (await host.landing.refresh(id)).is_merged
    gh.change(github, {"state": "MERGED"})
    assert (await host.landing.refresh(id)).summary == "#212 merged"
    assert "nothing new" in (await host.landing.carry_out(id, "pr", "Again")).summary
    assert len(gh.pulls(github)) == 1
    assert "Its commits stay" in await host.tasks.archive(id)


KILLED = """
import asyncio, os, signal, sys
from tiller.workspace import rewrites
from tiller_app.wiring import build_host
rewrites.move_head = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
asyncio.run(build_host().landing.carry_out(sys.argv[1], "land", "Fix"))
"""


async def test_a_kill_between_the_files_and_the_branch_loses_nothing(host, project, task):
    id, _ = task
    before = said(project, "diff")
    assert subprocess.run([sys.executable, "-c", KILLED, id]).returncode == -signal.SIGKILL
    host.recover()
    assert said(project, "diff") == before
    await host.landing.carry_out(id, "land", "Fix")
    assert said(project, "log", "--format=%s") == "Fix\nStart"
    assert said(project, "status", "-s") == " M a.txt\n?? notes.md"


def test_a_task_in_the_users_folder_gets_a_branch_and_the_agents_message(
    home, project, remote, github, tmp_path
):
    configure(home, NORMAL, editing_agent("s/line 6/TASK/"))
    edit(project, "line 0\n", "USER\n")
    id = json_lines("run", "Fix it", "--cwd", project, "--access", "full")[-1]["task"]
    edit(project, "line 11\n", "USER too\n")
    before = said(project, "diff")
    done = tiller("tasks", "pr", id)
    (pull,) = gh.pulls(github)
    assert (done.stdout.strip(), pull["title"]) == (pull["url"], "Round once")
    assert "+TASK" in history(remote, pull["head"])
    assert "USER" not in history(remote, "--all")
    assert (said(project, "branch", "--show-current"), said(project, "diff")) == ("main", before)
    assert tiller("tasks", "land", id, "--message", "- Fix").returncode == 0
    assert said(project, "diff", "--numstat") == "2\t2\ta.txt"
