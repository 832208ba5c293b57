import os
import shutil
import signal
import sys
import urllib.request
from unittest.mock import patch

import pytest

from support.processes import is_running, write_program
from support.terminal import wait_for
from tiller.base import redaction
from tiller.permissions.sandbox import shell_environment
from tiller.system import environment
from tiller.system.environment import user_environment

BARE = "/usr/bin:/bin:/usr/sbin:/sbin"
PATH = os.environ["PATH"]


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """A login shell that runs these lines first, for a Tiller opened from Finder."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", BARE)
    monkeypatch.delenv("XDG_CURRENT_DESKTOP", raising=False)

    def set_up(rc):
        body = f'echo "$1 $2" >> "$HOME/starts"\n{rc}\neval "$4"'
        monkeypatch.setenv("SHELL", str(write_program(tmp_path / "zsh", body)))

    return set_up


async def test_the_shells_path_comes_first_and_is_asked_for_once(shell, tmp_path):
    shell(r"printf 'Welcome /x\n\033]7;/y\a\377'; read answer; PATH='/my node/bin':.:/usr/bin:/bin")
    for _ in range(2):
        assert (await user_environment())["PATH"] == f"/my node/bin:{BARE}"
    assert (tmp_path / "starts").read_text() == "-l -i\n"
    assert os.environ["PATH"] == BARE


async def test_a_key_from_the_rc_file_is_masked_and_kept_out_of_the_sandbox(shell, tmp_path):
    shell("export SOME_API_KEY=from-the-rc-file JAVA_HOME=/jdk")
    taken = await user_environment()
    assert taken["SOME_API_KEY"] == "from-the-rc-file"
    assert redaction.mask("from-the-rc-file") == redaction.MASK
    in_sandbox = shell_environment(taken, tmp_path, tmp_path, confined=True)
    assert in_sandbox["JAVA_HOME"] == "/jdk" and "SOME_API_KEY" not in in_sandbox


def test_adopting_changes_this_process_but_not_tillers_own_settings(shell, home):
    shell("export HTTPS_PROXY=http://127.0.0.1:9 TILLER_HOME=/elsewhere; cd /usr")
    with patch.dict(os.environ, PWD="/"):
        assert environment.adopt_login_environment() is None
        assert urllib.request.getproxies()["https"] == "http://127.0.0.1:9"
        assert (os.environ["TILLER_HOME"], os.environ["PWD"]) == (str(home), "/")


def test_the_shells_jobs_end_and_its_daemons_stay(shell, tmp_path):
    daemon = "import subprocess; print(subprocess.Popen(['sleep', '600'], start_new_session=1).pid)"
    shell(f'sleep 600 & echo $! > "$HOME/job"; {sys.executable} -c "{daemon}" > "$HOME/daemon"')
    assert environment.ask_login_shell().result().problem is None
    wait_for(lambda: not is_running((tmp_path / "job").read_text()))
    pid = int((tmp_path / "daemon").read_text())
    assert is_running(pid)
    os.kill(pid, signal.SIGKILL)


async def test_a_terminals_path_needs_no_shell_unless_it_lacks_a_named_program(
    shell, tmp_path, monkeypatch
):
    shell("PATH=/from/rc:$PATH")
    monkeypatch.setenv("PATH", f"/opt/homebrew/bin:{BARE}")
    assert (await user_environment(["sh", "/no/such"]))["PATH"] == os.environ["PATH"]
    assert not (tmp_path / "starts").exists()
    assert (await user_environment(["my-agent"]))["PATH"] == f"{os.environ['PATH']}:/from/rc"


@pytest.mark.parametrize("rc", ["exit 1", "sleep 600", "yes", "kill -STOP $$"])
async def test_a_broken_rc_file_leaves_the_path_as_it_is(shell, rc, tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "SHELL_SECONDS", 0.5)
    shell(f'echo $$ > "$HOME/pid"; {rc}')
    assert (await user_environment())["PATH"] == BARE
    assert not is_running((tmp_path / "pid").read_text())
    assert "Your login shell" in environment.ask_login_shell().result().problem


@pytest.fixture
def real_shell(shell, tmp_path, monkeypatch):
    def set_up(name, files):
        monkeypatch.setenv("SHELL", shutil.which(name, path=PATH) or pytest.skip(f"no {name}"))
        for variable in ("ZDOTDIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
            monkeypatch.delenv(variable, raising=False)
        for file, text in files.items():
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).write_text(text + "\n")

    return set_up


@pytest.mark.parametrize(
    ("name", "rc"),
    [
        ("bash", ".bashrc"),
        ("bash", ".bash_profile"),
        ("zsh", ".zshrc"),
        ("zsh", ".zprofile"),
        ("fish", ".config/fish/config.fish"),
    ],
)
async def test_real_shells(real_shell, name, rc, tmp_path):
    odd, large = 'a=b\n"c" $d é', "x" * 100_000
    exports = f"export PATH=\"$HOME/node/bin:$PATH\" ODD='{odd}' LARGE={large}"
    real_shell(name, {rc: f"echo hello; yes NOISE=1 &\n{exports}"})
    taken = await user_environment()
    assert f"{tmp_path}/node/bin" in taken["PATH"].split(":")
    assert (taken["ODD"], taken["LARGE"]) == (odd, large) and "NOISE" not in taken


@pytest.mark.parametrize("rc", ["exec true", "sleep 600"])
async def test_where_zshrc_never_returns_zprofile_still_counts(real_shell, rc, monkeypatch):
    monkeypatch.setattr(environment, "SHELL_SECONDS", 2)
    real_shell("zsh", {".zshrc": rc, ".zprofile": "export PATH=/opt/homebrew/bin:$PATH"})
    assert (await user_environment())["PATH"].startswith("/opt/homebrew/bin:")


async def test_a_project_that_the_rc_file_enters_leaves_no_variables(real_shell):
    """The hook is of direnv's kind."""
    hook = "chpwd() { if [ -f .envrc ]; then . ./.envrc; else unset OF_PROJECT; fi }"
    files = {".zshrc": f"{hook}\nexport MINE=1; cd ~/code", "code/.envrc": "export OF_PROJECT=1"}
    real_shell("zsh", files)
    taken = await user_environment()
    assert "MINE" in taken and "OF_PROJECT" not in taken
