import subprocess
import sys
from pathlib import Path

import pytest

from support.starter_solutions import SOLUTIONS, solve
from support.suites import commit, entry, fingerprint, git, write_suite
from tiller.errors import UsageError
from tiller_app.compare.report import FEWEST_PAIRS
from tiller_app.compare.suite import locate, read_suite


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"name": "ONE"}, "[tasks #1] has the same name"),
        ({"name": "../up"}, "`name` takes"),
        ({"repository": "nowhere"}, "There is no folder"),
        ({"repository": "."}, "not a git repository"),
        ({"commit": "0123abc"}, "has no commit `0123abc`"),
        ({"commit": "--all"}, "has no commit `--all`"),
        ({"commit": None}, "either `repository` and `commit`"),
        ({"folder": "project"}, "either `repository` and `commit`"),
        ({"heldout": True}, "Did you mean `held_out`?"),
        ({"held_out": "yes"}, "Expected `bool`"),
        ({"prompt": " \n"}, "`prompt` is empty"),
        ({"check": None}, "missing required field `check`"),
        ({"check": "true\0"}, "NUL"),
        ({"patch": "none.patch"}, "Cannot read"),
        ({"patch": "suite.toml"}, "does not apply"),
    ],
)
async def test_a_mistake_is_refused_with_its_place_and_cause(workspace, keys, cause):
    file = write_suite(workspace, entry(), entry(**{"name": "two"} | keys))
    with pytest.raises(UsageError) as refusal:
        await read_suite(file)
    assert all(part in str(refusal.value) for part in (str(file), "[tasks #2]", cause))


async def test_a_missing_or_empty_suite_is_refused(tmp_path):
    with pytest.raises(UsageError, match="There is no suite"):
        await read_suite(tmp_path / "suite.toml")
    (tmp_path / "suite.toml").write_text("# nothing yet\n")
    with pytest.raises(UsageError, match="has no tasks"):
        await read_suite(tmp_path / "suite.toml")


async def test_a_suite_as_people_save_it_is_the_same_suite(workspace):
    file = write_suite(workspace, entry(prompt=None) + 'prompt = """\nFix\nit.\n"""\n')
    clean = await read_suite(file)
    text = file.read_text().replace("[[tasks]]", "# mine\n\n[[Tasks]]").replace("check", "Check")
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert (await read_suite(file)).digest == clean.digest
    commit(workspace, state="moved on")
    assert (await read_suite(file)).digest != clean.digest


async def test_a_workspace_holds_its_commit_alone_and_leaves_the_source_be(workspace, tmp_path):
    commit(workspace, state="older")
    start = commit(workspace, state="broken")
    answer = commit(workspace, state="fixed")
    (workspace / "draft").write_text("mine")
    file, before = write_suite(workspace, entry(commit=start[:8])), fingerprint(workspace)

    (root := tmp_path / "run").mkdir()
    await (await read_suite(file)).tasks[0].start.lay_out(root)

    assert sorted(path.name for path in root.iterdir()) == [".git", "state"]
    assert (root / "state").read_text() == "broken"
    assert (git(root, "log", "--format=%H"), git(root, "status", "-s")) == (start, "")
    assert answer not in git(root, "cat-file", "--batch-all-objects", "--batch-check")
    assert fingerprint(workspace) == before


async def test_each_starter_check_fails_before_its_solution_and_passes_after(tmp_path):
    tasks = (await read_suite(locate(Path("starter")))).tasks
    assert [task.name for task in tasks] == list(SOLUTIONS)
    assert FEWEST_PAIRS <= sum(not task.held_out for task in tasks) < len(tasks)
    for task in tasks:
        (root := tmp_path / task.name).mkdir()
        await task.start.lay_out(root)
        assert subprocess.run(task.check, shell=True, cwd=root, capture_output=True).returncode == 1
        solve(task.name, root)
        after = subprocess.run(task.check, shell=True, cwd=root, capture_output=True, text=True)
        assert after.returncode == 0, after.stderr


def test_the_answer_to_the_starter_question_is_what_its_code_does():
    program = (
        "import time, uploader\npauses = []\ntime.sleep = pauses.append\n"
        "def send(data): raise TimeoutError\n"
        "try: uploader.upload(send, b'')\nexcept TimeoutError: print(sum(pauses))"
    )
    said = subprocess.check_output(
        [sys.executable, "-Bc", program],
        cwd=locate(Path("starter")).with_suffix("") / "config-question",
        env={"APP_PROFILE": "staging", "APP_RETRIES": "4"},
        text=True,
    )
    assert said == SOLUTIONS["config-question"][0][2]


async def test_a_folder_that_changes_during_a_comparison_is_refused(workspace, tmp_path):
    file = write_suite(workspace, entry(repository=None, commit=None, folder="project"))
    (task,) = (await read_suite(file)).tasks
    (workspace / "state").write_text("fixed")
    (root := tmp_path / "run").mkdir()
    with pytest.raises(UsageError, match="has changed"):
        await task.start.lay_out(root)
