"""A second `tiller` opens in the window that is running."""

import os
import socket
import subprocess
import sys
from contextlib import chdir, contextmanager

import msgspec
import pytest

from support.host import NORMAL
from support.terminal import TILLER, configure, flood_entry, tiller, wait_for
from tiller.store.tasks import TaskStore
from tiller_app.window.instance import Instance, Request


@contextmanager
def window(home):
    earlier = (home / "window.token").read_bytes() if (home / "window.token").exists() else b""
    with subprocess.Popen([TILLER], stdin=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: token(home) not in (b"", earlier))
            yield process
        finally:
            process.terminate()


def token(home):
    try:
        return (home / "window.token").read_bytes()
    except FileNotFoundError:
        return b""


@pytest.mark.skipif(sys.platform != "linux", reason="A Mac would show a real notification")
def test_it_takes_the_task_also_after_a_window_was_killed(tmp_path, project, monkeypatch):
    home = tmp_path / ("a long name " * 12)  # more than a socket's address holds
    home.mkdir()
    configure(home, NORMAL, flood_entry())
    (notifier := tmp_path / "notify-send").write_text("#!/bin/sh\n")
    notifier.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("TILLER_HOME", str(home))
    with window(home) as killed:
        wait_for((home / "window.sock").exists)
        killed.kill()
    with window(home) as running, TaskStore.briefly() as tasks:
        second = tiller("--prompt", "Say $(x)", "--route", "flood", cwd=project, timeout=40)
        assert second.returncode == 0 and running.poll() is None
        (task,) = wait_for(lambda: [task for task in tasks.all() if task.status == "done"])
        assert (task.title, task.workspace, task.pinned) == ("Say $(x)", str(project), True)
        assert (home / "window.sock").stat().st_mode & 0o077 == 0
    assert not (home / "window.sock").exists()


@pytest.mark.parametrize(
    "message", [b"", b"\xff junk", msgspec.msgpack.encode({"token": b"guess", "request": {}})]
)
def test_a_caller_that_cannot_read_the_data_folder_is_not_heard(home, message):
    with Instance(Request()) as instance, socket.socket(socket.AF_UNIX) as caller:
        with chdir(home):
            caller.connect("window.sock")
        caller.sendall(message)
        caller.shutdown(socket.SHUT_WR)
        assert instance.receive() is None and caller.recv(1) == b""


def test_a_data_folder_that_cannot_hold_a_socket_keeps_no_window_shut(home):
    (home / "window.sock").mkdir()
    with Instance(Request()) as first, Instance(Request()) as second:
        assert first.listener is second.listener is None
