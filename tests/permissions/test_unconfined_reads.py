"""Commands that only read, where no sandbox confines them."""

import os
import subprocess

import pytest

from support.folders import plant
from tiller.model.events import ToolCall
from tiller.permissions.access import rule_on


def git(folder, *arguments):
    who = ["-c", "user.name=T", "-c", "user.email=t@example.test"]
    return subprocess.check_output(["git", *who, *arguments], cwd=folder, text=True).strip()


def commit_all(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")


@pytest.fixture
def project(workspace):
    plant(workspace, {"src/a.py": "total = 1\n", ".env": "WORD=planted\n", "p.json": "{}"})
    commit_all(workspace)
    plant(workspace, {"src/a.py": "total = 2\n"})
    return workspace


def ruling(folder, command, **more):
    call = ToolCall("1", "Run", "execute", command=command)
    return rule_on(call, access="ask", workspace=folder, allow=[], deny=[], sandboxed=False, **more)


def allowed(folder, commands, **more):
    return [each for each in commands if ruling(folder, each, **more).verdict == "allow"]


def test_everyday_reads_are_not_asked(project):
    commands = ["git status --short && git diff", "git log --oneline -n 5", "git branch -a"]
    commands += ["ls -la", "grep -rn -A 2 total . | head", "cd src && sed -n 1,5p a.py"]
    commands += ["git show HEAD:src/a.py", "git diff --stat HEAD -- src", "jq -r .a.env p.json"]
    assert allowed(project, commands) == commands


def test_a_read_that_could_show_a_secret_or_leave_the_workspace_is_asked(project):
    plant(project, {".env": "WORD=-l\n"})
    (project / "src/out").symlink_to(project.parent)
    blob = git(project, "rev-parse", "HEAD:.env")
    commands = ["grep -r WORD .", "rg --hidden WORD", "grep -r -e -l .", "grep -r -- -l ."]
    commands += ["grep -rel .", "rg -uu --passthru x", "rg -uu --json WORD", "cat < .env"]
    commands += ["git diff", "git diff --stat -U1", "git status -vv", "git show", "git log -p"]
    commands += [f"git show {blob}", f"git cat-file -p {blob}", "git log -L1,1:.env"]
    commands += ["git grep WORD", "git show :0:.env", "git log -S --stat --cc", "cat .git/config"]
    commands += ["echo $ANY_KEY", "jq -n env", "jq -n '$ENV.X'", "diff -rN src odd", "ls src/out/"]
    commands += ["shasum -c p.json", "git diff --no-index src p.json", "find . | xargs cat"]
    assert not allowed(project, commands)


def test_a_read_that_writes_or_starts_a_program_is_asked(project):
    commands = ["git -c core.pager=x log", "git -p log", "GIT_PAGER=x git log", "git log --help"]
    commands += ["git diff --output=x", "git show --textconv HEAD:p.json", "git log --format=%GK"]
    commands += ["find . -exec touch {} +", "rg --pre x y", "sort -o x p.json", "ls > x"]
    commands += ["git branch new", "git grep -O total", "git log --show-signature"]
    assert not allowed(project, commands)
    plant(project, {"bin/ls": ""})
    (project / "bin/ls").chmod(0o755)
    assert not allowed(project, ["ls"], search_path=f"{project}/bin:{os.defpath}")


@pytest.mark.parametrize(
    "key", ["core.fsmonitor", "core.pager", "diff.x.textconv", "filter.x.clean", "diff.external"]
)
@pytest.mark.parametrize("folder", [".", "inner"])
def test_a_repositorys_own_settings_run_nothing(project, tmp_path, key, folder):
    plant(project, {"inner/b": "1", "inner/.gitattributes": "* diff=x filter=x"})
    plant(project, {".gitattributes": "* diff=x filter=x"})
    commit_all(project / "inner")
    git(project, "-c", "advice.addEmbeddedRepo=false", "add", "--no-warn-embedded-repo", "inner")
    assert allowed(project, ["git status"])
    git(project / folder, "config", key, f"touch {tmp_path}/ran; cat")
    plant(project, {"inner/b": "2"})
    assert not allowed(project, ["git status", "git diff", "A=1 git diff | head"])
    assert not (tmp_path / "ran").exists()


def test_a_hook_and_a_repository_above_the_workspace_are_noticed(project):
    assert allowed(project / "src", ["git status", "git diff"]) == ["git status"]
    git(project, "config", "core.hooksPath", "hooks")
    assert allowed(project, ["git status"])
    plant(project, {"hooks/post-index-change": ""})
    assert not allowed(project, ["git status"])


def test_always_allow_keeps_the_variables_and_passes_over_the_reads_after_it(project):
    kept = ruling(project, "PYTHONPATH=src A='b c' pytest -q tests 2>&1 | tail -5").rule
    assert kept == "PYTHONPATH=src A='b c' pytest"
    kept = ruling(project, "PYTHONPATH=src pytest").rule
    same = ["PYTHONPATH=src pytest -x a.py | tail", "env PYTHONPATH=src pytest && git status"]
    other = ["PYTHONPATH=/tmp pytest", "PYTHONPATH=src A=1 pytest", "PYTHONPATH=src python a.py"]
    assert allowed(project, same + other, grants=[kept]) == same
    for head in ("PATH=.", "LD_PRELOAD=x.so", "DB_PASSWORD=word", "A=$B", "sudo A=1", "ls |"):
        assert ruling(project, f"{head} pytest").rule is None
