import json
import os
import signal
import subprocess

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.editor import editing, refusal
from support.host import NORMAL
from support.real_agents import INSTALL, isolated
from support.terminal import TILLER, configure, flood_entry, tiller, wait_for
from tiller.store.tasks import TaskStore
from tiller_providers.rpc.framing import MAX_MESSAGE_BYTES, Framer

PEERS = os.environ.get("TILLER_PEERS_DIR") or INSTALL.with_name("tiller-peers")
ACPX = f"{PEERS}/node_modules/.bin/acpx"


def test_sessions_run_at_once_and_a_cancel_stops_only_its_own(home, workspace):
    configure(home, NORMAL, flood_entry("asks", "--ask", "touch x"), flood_entry("quick"))
    with editing(workspace) as editor:
        editor.answer = None
        waiting = editor.open()
        turn = editor.begin()
        editor.until(lambda: editor.params_of("session/request_permission"))
        assert "mid-turn" in refusal(editor.prompt)["message"]
        assert (
            editor.choose("access", "edit")[0]["currentValue"] == "edit"
        )  # which allows no command
        editor.open()
        editor.choose("route", "quick")
        assert editor.prompt()["stopReason"] == "end_turn"
        assert "FLOOD-END" in editor.text() and "FLOOD-END" not in editor.text(session=waiting)
        editor.session = waiting
        editor.cancel()
        assert editor.wait(turn, 60)["stopReason"] == "cancelled"
        assert editor.params_of("$/cancel_request")
        editor.open()
        turn = editor.begin()
        editor.cancel()  # before the turn has reached the host
        assert editor.wait(turn, 60)["stopReason"] == "cancelled"


def test_bad_input_gets_an_error_and_the_server_goes_on(home, workspace):
    configure(home, NORMAL, flood_entry())
    bad = [b"{nope", b"[1]", b"\xff\xfe", b"{}", b'{"method":' + b"[" * 9999 + b"]" * 9999 + b"}"]
    bad.append(b"x" * (MAX_MESSAGE_BYTES * 2 + 5))
    with editing(workspace) as editor:
        editor.process.stdin.write(b"\n\r\n".join([*bad, b""]))
        editor.send({"method": "no/such/notice"})
        editor.send({"id": 99, "result": {}})
        assert refusal(editor.call, "no/such", {})["code"] == -32601
        assert [m["error"]["code"] for m in editor.received if m["id"] is None] == [-32700] * 6
        for cwd in ("project", 5, "/no/such", "/\0"):
            assert refusal(editor.open, cwd=cwd)["code"] == -32602
        assert refusal(editor.open, "load", sessionId="../x")["code"] == -32002
        assert refusal(editor.call, "session/prompt", [])["code"] == -32002
        editor.open()
        configure(home, "nonsense")
        assert "config.toml" in refusal(editor.prompt)["message"]
        configure(home, NORMAL, flood_entry())
        assert editor.prompt()["stopReason"] == "end_turn"


@given(st.lists(st.binary(max_size=30).filter(lambda line: b"\n" not in line)), st.integers(1, 9))
def test_no_noise_hides_a_message(noise, size):
    stream = b"".join(line + b'\n{"method":"m"}\n' for line in noise)
    framer = Framer(lambda what: None)
    found = [m for at in range(0, len(stream), size) for m in framer.feed(stream[at : at + size])]
    assert found == [{"method": "m"}] * len(noise)


@pytest.mark.parametrize("how", ["closes", "terminates", "kills"])
def test_a_client_that_vanishes_leaves_nothing_running(home, workspace, how):
    configure(home, NORMAL, flood_entry("flood", "--hang", "--orphan", str(home / "pid")))
    with editing(workspace) as editor:
        id = editor.open()
        editor.begin()
        editor.until(lambda: "##" in editor.text())
        family = psutil.Process(editor.process.pid).children(recursive=True)
        assert int((home / "pid").read_text()) in [process.pid for process in family]
        if how == "closes":
            editor.process.stdin.close()
        else:
            editor.process.send_signal(signal.SIGTERM if how == "terminates" else signal.SIGKILL)
        assert editor.process.wait(60) == (-9 if how == "kills" else 0)
        wait_for(lambda: not any(map(is_alive, family)))
    assert TaskStore().get(id).status == ("running" if how == "kills" else "cancelled")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_tiller_does_not_route_to_itself(home, workspace):
    configure(home, NORMAL, f"[providers.me]\ncommand = {json.dumps([TILLER, 'acp'])}")
    done = tiller("run", "go", "--cwd", workspace)
    assert done.returncode == 1 and "route to itself" in done.stderr
    assert len(TaskStore().all()) == 1


@pytest.mark.skipif(not os.path.exists(ACPX), reason="acpx is not installed")
@isolated
def test_the_real_acpx(home, workspace, tmp_path):
    def acpx(*arguments):
        env = os.environ | {"HOME": str(tmp_path), "PATH": f"{INSTALL}/node/bin:{os.defpath}"}
        command = [ACPX, "--agent", f"{TILLER} acp", "--cwd", workspace, *arguments]
        return subprocess.run(command, env=env, input="", capture_output=True, text=True)

    configure(home, NORMAL, flood_entry("flood", "--write", "a.txt", "x"))
    acpx("--deny-all", "exec", "go")
    assert not (workspace / "a.txt").exists()
    done = acpx("--approve-all", "exec", "go")
    assert done.returncode == 0 and "FLOOD-END" in done.stdout and "Receipt" in done.stdout
    assert (workspace / "a.txt").read_text() == "x"
    assert acpx("sessions", "new").returncode == 0
    for prompt in ("first", "second"):
        for _ in range(10):  # acpx refuses a prompt that meets its own time-out
            done = acpx("--approve-all", "--ttl", "1", prompt)
            if "owner is shutting down" not in done.stdout + done.stderr:
                break
        assert done.returncode == 0
    acpx("sessions", "close")
    assert ("first", 2) in [(task.title, task.turns) for task in TaskStore().all()]
    configure(home, NORMAL, flood_entry("flood", "--crash-after", "1"))
    done = acpx("exec", "go")
    assert done.returncode == 1 and "exited with status 3" in done.stdout + done.stderr
