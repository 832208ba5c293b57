"""Checkpoints at their real limits, in a turn under a cap on memory and CPU time."""

import json
import os

import pytest

from support.acp_rig import END
from support.capped import capped, slow
from support.editor import script
from support.folders import repository
from support.review import tool
from support.terminal import TILLER


@pytest.fixture
def turn(home, workspace):
    """Runs one in which the agent runs a command. Returns its result, and all that was said."""
    repository(workspace, {".gitignore": "*.log\nignored/\n", "a.txt": "a\n"})

    def turn(command):
        script(home, [tool("c"), {"run": command}, tool("c", "completed"), END])
        status, said = capped(TILLER, "run", "Go", "--access", "full", "--cwd", workspace, "--json")
        assert status == 0 and len(said) < 100_000, said[-2000:]
        return json.loads(said.splitlines()[-1]), said

    return turn


def fill(folder, count, size=0, ending=""):
    """With sparse files, no two of which are alike."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        with open(f"{folder}/{number}{ending}", "wb", buffering=0) as file:
            if size:
                file.write(os.urandom(8))
                file.truncate(size)


@slow
def test_large_files_crowded_ignored_folders_and_a_long_new_file(turn, workspace):
    fill(workspace / "large", 1, (16 << 20) + 1)
    fill(workspace / "ignored/crowded", 2001)
    fill(workspace / "ignored/heavy", 9, 15 << 20)
    result, _ = turn("echo >> large/0; seq 900000 > long.txt")
    assert result["changed_files"] == ["large/0", "long.txt"]


@slow
def test_more_new_content_than_one_checkpoint_takes(turn, workspace):
    fill(workspace / "data", 70, 16 << 20)
    assert turn("echo b > a.txt")[0]["changed_files"] == ["a.txt"]


@slow
def test_more_new_files_than_one_checkpoint_takes(turn, workspace):
    for number in range(301):
        fill(workspace / str(number), 1000)
    assert "more than 300,000 files" in turn("echo b > a.txt")[1]


@slow
def test_ignored_files_and_folders_by_the_hundred_thousand(turn, workspace):
    fill(workspace, 100_000, ending=".log")
    for number in range(60):
        fill(workspace / f"ignored/{number}", 1000)
    assert turn("echo b > a.txt")[0]["changed_files"] == ["a.txt"]
