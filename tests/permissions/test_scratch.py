import socket
import subprocess
import sys
from pathlib import Path

from support.terminal import wait_for
from tiller.permissions.scratch import Scratch


def test_a_socket_fits_and_a_read_only_cache_goes_too():
    with Scratch() as folder, socket.socket(socket.AF_UNIX) as listener:
        (inner := folder / "pymp-12345678").mkdir()
        address = str(inner / "listener-12345678")
        assert len(f"/private{address}") <= 103
        listener.bind(address)
        inner.chmod(0o500)
    assert not folder.exists()


def test_it_does_not_outlive_a_kill():
    code = "from tiller.permissions.scratch import Scratch as S; s = S(); print(s.path); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as owner:
        folder = Path(owner.stdout.readline().strip())
        (folder / "left").write_text("behind")
        owner.kill()
    wait_for(lambda: not folder.exists())
