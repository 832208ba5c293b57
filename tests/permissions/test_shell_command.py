import socket
import subprocess
import sys

import pytest

from tiller.permissions import sandbox
from tiller.permissions.scratch import Scratch
from tiller.permissions.shell import run_command

pytestmark = pytest.mark.skipif(bool(sandbox.problem()), reason="needs the sandbox")


@pytest.fixture
def run(workspace, tmp_path_factory):
    return lambda command: run_command(
        command,
        workspace=workspace,
        scratch=tmp_path_factory.mktemp("scratch"),
        confined=True,
        write_workspace=True,
        network=False,
        seconds=30,
        limit=1000,
        show=print,
    )


async def test_a_command_cannot_leave_git_pointing_at_its_own_settings(run, workspace):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    ending = await run("cp -r .git other && echo tried && echo ../other > .git/commondir")
    assert "tried" in ending.text and not (workspace / ".git/commondir").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="Seatbelt mounts nothing")
async def test_it_runs_once_though_a_socket_goes_as_the_sandbox_starts(run, tmp_path, monkeypatch):
    scratch = Scratch()  # the look-alike of APFS holds no sockets
    path, confine = scratch.path / "s", sandbox.confine_shell

    def confine_then_remove(*arguments, **options):
        argv = confine(*arguments, **options)
        assert (str(path) in argv) == path.exists()
        path.unlink(missing_ok=True)
        return argv

    monkeypatch.setattr(sandbox, "confine_shell", confine_then_remove)
    with scratch, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        ending = await run(f'echo ran >> log; echo "bwrap: Can\'t create {path}: no"; exit 1')
    assert (ending.status, (tmp_path / "project/log").read_text()) == (1, "ran\n")
