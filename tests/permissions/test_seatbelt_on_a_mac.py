"""Runs sandbox-exec itself. test_sandbox.py skips where no sandbox starts; on a Mac these fail."""

import os
import subprocess
import sys
from itertools import product

import pytest

from support.folders import plant, repository
from tiller.permissions import sandbox
from tiller.permissions.scratch import Scratch

pytestmark = pytest.mark.skipif(sys.platform != "darwin", reason="Seatbelt is macOS's")
KEY = "planted-key"


def run(argv):
    return subprocess.run(argv, capture_output=True, text=True, timeout=60)


@pytest.fixture
def command(workspace, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()

    def command(*argv, **how):
        how = {"scratch": scratch, "write_workspace": True, "network": False} | how
        return run(sandbox.confine_shell(list(map(str, argv)), workspace=workspace, **how))

    return command


@pytest.fixture
def agent(workspace):
    return lambda *argv, write=True: run(
        sandbox.confine_agent(argv, workspace=workspace, write_workspace=write, state=[])
    )


def test_every_kind_of_profile_compiles_and_runs(command, agent, workspace):
    assert sandbox.problem() is None
    repository(workspace, {'odd") ;=é/.env': KEY} | {f"app{n}/.env": KEY for n in range(200)})
    for write, network, loopback in product([False, True], repeat=3):
        done = command("echo", "hi", write_workspace=write, network=network, loopback=loopback)
        assert (done.stdout, done.stderr) == ("hi\n", "")
        assert agent("echo", "hi", write=write).stdout == "hi\n"


def test_another_letter_case_opens_nothing(command, workspace):
    repository(workspace, {".env": KEY})
    assert KEY not in command("cat", workspace / ".ENV").stdout
    assert command("touch", workspace / ".GIT/Hooks/pre-commit").returncode != 0


def test_a_clone_or_a_link_opens_nothing(command, workspace, tmp_path):
    plant(tmp_path, {"project/.env": KEY, "project/a": "open", "outside": "kept"})
    script = f"cd {workspace}; cp -c a b; cp -c .env c; ln ../outside d && echo x > d; cat b c"
    assert command("/bin/sh", "-c", script).stdout == "open"
    assert (tmp_path / "outside").read_text() == "kept"


def test_the_environment_of_the_tests_other_process_stays_unread(command):
    sleeping = [sys.executable, "-c", "print(flush=True); input()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(sleeping, env=os.environ | {"PLANTED": KEY}, **pipes) as other:
        other.stdout.readline()
        reading = f"import psutil; print('ran'); print(psutil.Process({other.pid}).environ())"
        outside = run([sys.executable, "-c", reading])
        inside = command(sys.executable, "-c", reading)
        other.communicate(b"\n")
    assert KEY in outside.stdout
    assert inside.stdout.startswith("ran") and KEY not in inside.stdout


def test_the_tests_own_keychain_opens_for_an_agent_and_for_no_command(command, agent, tmp_path):
    security, file = "/usr/bin/security", str(tmp_path / "own.keychain-db")
    item = ["-s", "tiller-test", "-a", "test"]
    subprocess.run([security, "create-keychain", "-p", "made-up", file], check=True)
    try:
        subprocess.run([security, "add-generic-password", *item, "-w", KEY, file], check=True)
        finding = [security, "find-generic-password", *item, "-w", file]
        assert agent(*finding).stdout == f"{KEY}\n"
        assert KEY not in command(*finding, network=True).stdout
    finally:
        subprocess.run([security, "delete-keychain", file], check=True)


@pytest.mark.parametrize(
    "script",
    [
        'echo a > "$(mktemp)" && mktemp -d && mktemp -t name',
        "cd /; cat <<END\na\nEND",
        "xcrun --no-cache --find git && /usr/bin/git --version && /usr/bin/make --version",
        f"{sys.executable} -c 'import multiprocessing; multiprocessing.Manager().dict()'",
        "swift package init --name Sample --type library && swift build",
    ],
)
def test_apples_tools_work(workspace, script):
    with Scratch() as scratch:
        how = {"scratch": scratch, "write_workspace": True, "network": False}
        argv = sandbox.confine_shell(["/bin/bash", "-c", script], workspace=workspace, **how)
        env = sandbox.shell_environment(os.environ, scratch, workspace, confined=True)
        done = subprocess.run(argv, cwd=workspace, env=env, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr
