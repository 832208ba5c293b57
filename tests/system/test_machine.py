import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from support.mac import git_stub
from support.processes import is_running, write_program
from support.terminal import wait_for
from tiller.system import machine


def test_a_git_stub_runs_once_and_counts_as_missing(tmp_path, monkeypatch):
    dialogs = git_stub(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert {machine.git_problem() for _ in range(3)} == {machine.NO_GIT}
    assert dialogs.read_text() == "dialog\n"


def test_xcode_select_spares_the_dialog_and_tells_when_git_has_come(tmp_path, monkeypatch):
    git, dialogs = shutil.which("git"), git_stub(tmp_path)
    write_program(tmp_path / "xcode-select", "exit 2")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert machine.git_problem() == machine.NO_GIT
    assert dialogs.read_text() == ""
    write_program(tmp_path / "xcode-select", "echo /Library/Developer/CommandLineTools")
    write_program(tmp_path / "git", f'exec {git} "$@"')
    assert machine.git_problem() is None


def test_another_failure_of_git_is_quoted(tmp_path, monkeypatch):
    write_program(tmp_path / "git", "echo 'You have not agreed to the Xcode license.' >&2; exit 69")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert machine.git_problem() == "Git does not run: You have not agreed to the Xcode license."


def test_the_command_raises_a_macs_limit_on_open_files():
    program = """
import os, resource, sys
from tiller_app.cli.main import main
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 2000))
sys.argv = ["tiller", "roles"]
main()
print(len([os.dup(1) for _ in range(1000)]))
"""
    assert subprocess.check_output([sys.executable, "-c", program]).endswith(b"\n1000\n")


def test_the_machine_is_kept_awake_until_the_work_ends(tmp_path, monkeypatch):
    log = tmp_path / "log"
    write_program(tmp_path / "caffeinate", f'echo "$$ $*" > {log}; exec sleep 600')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with pytest.raises(ZeroDivisionError), machine.staying_awake():
        wait_for(lambda: log.exists() and log.read_text())
        pid, *arguments = log.read_text().split()
        assert is_running(pid) and arguments == ["-i", "-w", str(os.getpid())]
        raise ZeroDivisionError
    assert not is_running(pid)


@pytest.mark.parametrize("works", [True, False])
def test_app_nap_is_held_off_on_a_mac_and_a_failure_to_do_so_stops_nothing(works, monkeypatch):
    seen = []

    @contextmanager
    def nope_scope(reason):
        assert works, "Couldn't find Class NSProcessInfo"
        seen.append("begin")
        yield
        seen.append("end")

    monkeypatch.setitem(sys.modules, "appnope", SimpleNamespace(nope_scope=nope_scope))
    monkeypatch.setattr(machine, "sys", SimpleNamespace(platform="darwin"))
    with machine.staying_awake():
        seen.append("work")
    assert seen == (["begin", "work", "end"] if works else ["work"])
