from pathlib import Path

import pytest

from support.processes import write_program
from tiller.errors import TillerError
from tiller.system.terminal import run_in_new_terminal, terminal_command


def test_a_mac_opens_terminal_app():
    script = Path("/tmp/a b/Tiller.command")
    assert terminal_command(script, "darwin") == ["/usr/bin/open", "-a", "Terminal", str(script)]


@pytest.mark.skipif("sys.platform == 'darwin'")
async def test_words_arrive_as_they_are_and_the_end_is_awaited(tmp_path, monkeypatch):
    write_program(tmp_path / "bin/x-terminal-emulator", '"$2" &')
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:/usr/bin:/bin")
    login = write_program(tmp_path / "log in", f'sleep 0.3; echo "$1|$WHO" > {tmp_path}/said')
    await run_in_new_terminal([str(login), "$(id); 'x'"], {"WHO": "a b"}, 30)
    assert (tmp_path / "said").read_text() == "$(id); 'x'|a b\n"


@pytest.mark.skipif("sys.platform == 'darwin'")
@pytest.mark.parametrize("has_terminal", [False, True])
async def test_with_no_working_terminal_the_command_is_given(tmp_path, monkeypatch, has_terminal):
    if has_terminal:
        write_program(tmp_path / "xterm", "exit 1")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TillerError, match="Run this in a terminal: agent login"):
        await run_in_new_terminal(["agent", "login"], {}, 30)
