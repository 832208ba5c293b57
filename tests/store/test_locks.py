import os

import pytest

from tiller.base.files import locked


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_between_fork_and_exec_does_not_keep_a_lock(tmp_path):
    reader, writer = os.pipe()
    with locked(tmp_path / "lock"):
        if (child := os.fork()) == 0:
            os.read(reader, 1)
            os._exit(0)
        with pytest.raises(BlockingIOError), locked(tmp_path / "lock", wait=False):
            pass
    try:
        with locked(tmp_path / "lock", wait=False):
            assert os.waitpid(child, os.WNOHANG) == (0, 0)
    finally:
        os.write(writer, b"!")
        os.waitpid(child, 0)
