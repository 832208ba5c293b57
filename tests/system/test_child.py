import asyncio
import os
import signal
import subprocess
import sys

import psutil
import pytest

from support.processes import is_running
from support.terminal import wait_for
from tiller.system.child import spawn
from tiller.system.lineage import Lineage

# Prints the pid of a sleeper in a session of its own, then waits for a line.
DETACH = """
import subprocess, sys, time
time.sleep({pause})
print(subprocess.Popen(["/bin/sleep", "600"], start_new_session=True, env={env}).pid, flush=True)
sys.stdin.readline()
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="macOS keeps no such mark")


def detaching(env=None, pause=0.0):
    return [sys.executable, "-S", "-c", DETACH.format(env=env, pause=pause)]


async def start(argv, tmp_path, **options):
    child = await spawn(argv, cwd=tmp_path, env=os.environ, **options)
    return child, int(await child.stdout.readline())


async def test_streams_folder_environment_and_status(tmp_path):
    script = 'read line; echo "$line $NAME $(pwd -P)"; echo oops >&2; exit 7'
    child = await spawn(["/bin/sh", "-c", script], cwd=tmp_path, env={"NAME": "x"})
    child.stdin.write(b"hello\n")
    assert await child.wait() == child.returncode == 7
    await child.end(1)
    assert await child.stdout.read() == f"hello x {tmp_path.resolve()}\n".encode()
    assert await child.stderr.read() == b"oops\n"


async def test_a_missing_program_raises(tmp_path):
    with pytest.raises(FileNotFoundError):
        await spawn([str(tmp_path / "none")], cwd=tmp_path, env={})


async def test_wait_returns_while_a_grandchild_holds_the_pipes(tmp_path):
    child, sleeper = await start(["/bin/sh", "-c", "sleep 600 & echo $!"], tmp_path, stdin=False)
    assert await child.wait() == 0
    assert is_running(sleeper)
    await child.end(1)
    assert not is_running(sleeper)
    assert await child.stdout.read() == b""


@pytest.mark.parametrize("env", [None, {}], ids=["same environment", "cleared environment"])
@pytest.mark.parametrize("orphaned", [False, pytest.param(True, marks=on_linux)])
async def test_end_reaches_a_detached_child(tmp_path, env, orphaned):
    child, sleeper = await start(detaching(env, pause=0.2), tmp_path)
    if orphaned:
        child.stdin.close()
        await child.wait()
    await child.end(1)
    assert not is_running(sleeper) and not is_running(child.pid)


async def test_without_marks_an_orphan_is_known_from_the_tree(tmp_path, monkeypatch):
    """macOS hides the environment of its own programs."""
    monkeypatch.setattr(Lineage, "_has_mark", lambda self, pid: False)
    child, sleeper = await start(detaching({}, pause=0.6), tmp_path)
    await asyncio.sleep(0.8)
    child.stdin.close()
    await child.wait()
    await child.end(1)
    assert not is_running(sleeper)


def test_a_process_is_still_known_after_the_clock_is_set(monkeypatch):
    with subprocess.Popen(["sleep", "600"]) as sleeper:
        (lineage := Lineage()).adopt(sleeper.pid)
        shown = psutil.Process(sleeper.pid).create_time()
        later = psutil.boot_time() + 3600
        monkeypatch.setattr(psutil._psplatform, "boot_time", lambda: later)
        has_shifted = psutil.Process(sleeper.pid).create_time() != shown
        living = lineage.living()
        sleeper.kill()
    assert has_shifted and living == [sleeper.pid]


@pytest.mark.parametrize("is_cancelled", [False, True])
async def test_what_ignores_the_signal_is_killed(tmp_path, is_cancelled):
    script = "trap '' TERM; sleep 600 & echo $!; while :; do sleep 0.05; done"
    child, sleeper = await start(["/bin/sh", "-c", script], tmp_path, stdin=False)
    ending = asyncio.create_task(child.end(600 if is_cancelled else 0.2))
    if is_cancelled:
        await asyncio.sleep(0.1)
        ending.cancel()
    await asyncio.wait([ending])
    assert await child.wait() == -signal.SIGKILL
    await child.end(0)
    assert not is_running(sleeper)


async def test_a_child_gets_time_to_tidy_up(tmp_path):
    script = "trap 'echo > saved; exit' TERM; echo 0; while :; do sleep 0.05; done"
    child, _ = await start(["/bin/sh", "-c", script], tmp_path, stdin=False)
    await child.end(30)
    assert (tmp_path / "saved").exists()


async def test_others_are_left_alone(tmp_path):
    first, _ = await start(detaching(), tmp_path)
    second, its_sleeper = await start(detaching(), tmp_path)
    with subprocess.Popen(["sleep", "600"]) as stranger:
        await first.end(0)
        survivors = [is_running(pid) for pid in (second.pid, its_sleeper, stranger.pid)]
        stranger.kill()
    await second.end(0)
    assert survivors == [True, True, True]


async def test_end_alone_spares_the_browser(tmp_path):
    child, browser = await start(detaching(), tmp_path)
    await child.end_alone()
    await child.end(0)
    assert is_running(browser) and not is_running(child.pid)
    os.kill(browser, signal.SIGKILL)


HOST = """
import asyncio, os, sys
from tiller.system.child import spawn
async def main():
    child = await spawn(sys.argv[1:], cwd="/", env=os.environ)
    print(int(await child.stdout.readline()), flush=True)
    input()
asyncio.run(main())
"""


@pytest.mark.parametrize("how", ["kill -9", "kill -9 of its group", "exit"])
def test_nothing_outlives_its_host(how):
    command = [sys.executable, "-c", HOST, *detaching()]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True) as host:
        sleeper = int(host.stdout.readline())
        family = [process.pid for process in psutil.Process(host.pid).children(recursive=True)]
        if how == "exit":
            host.communicate(b"\n")
        else:
            (os.kill if how == "kill -9" else os.killpg)(host.pid, signal.SIGKILL)
    assert sleeper in family and len(family) == 3  # with the child and the guard
    wait_for(lambda: not any(map(is_running, family)))
