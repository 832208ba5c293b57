"""The real sandbox of this system, tried on files and servers that each test sets up."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.folders import GIT_IDENTITY, git, plant, repository
from tiller.base import redaction
from tiller.permissions import sandbox
from tiller.system import probes
from tiller.workspace.spelling import ignores_case
from tiller_app.first_launch import findings

pytestmark = pytest.mark.skipif(bool(sandbox.problem()), reason=str(sandbox.problem()))
KEY = "planted-key"


@pytest.fixture
def user(tmp_path, monkeypatch):
    """A home folder."""
    files = [".ssh/id_ed25519", ".aws/credentials", ".netrc", ".agent/login"]
    plant(tmp_path / "user", dict.fromkeys(files, KEY) | {".pyenv/tool": "usable"})
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    return tmp_path / "user"


@pytest.fixture
def short_folder():
    """A socket's path may have only about 100 characters."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        yield Path(name)


@pytest.fixture
def run(workspace, short_folder, user):
    scratch = short_folder / "s"
    scratch.mkdir()

    def run(command, *, write=True, network=False, loopback=False, folder=workspace):
        how = {"scratch": scratch, "write_workspace": write, "network": network}
        how["loopback"] = loopback
        argv = sandbox.confine_shell(["/bin/sh", "-c", command], workspace=folder, **how)
        env = sandbox.shell_environment(os.environ | GIT_IDENTITY, scratch, folder, confined=True)
        done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
        assert not done.stderr.startswith(("bwrap:", "sandbox-exec:")), done.stderr
        return done

    return run


def connect(family, address):
    code = f"import socket; socket.socket(socket.{family}).connect({address!r})"
    return f'{sys.executable} -c "{code}"'


def test_writes_reach_only_the_workspace_and_scratch(run, workspace, tmp_path, user):
    (workspace / "link").symlink_to(tmp_path)
    assert run("echo a > a && mkdir d && mv a d && echo b > $TMPDIR/b").returncode == 0
    assert (workspace / "d/a").read_text() == "a\n"
    for target in (tmp_path / "x", "link/x", user / "x", user / ".ssh/x"):
        assert run(f"echo x > {target}").returncode != 0
        assert not (workspace / target).exists()
    assert run("echo b > d/a", write=False).returncode != 0
    assert run("cat d/a && touch $TMPDIR/c", write=False).returncode == 0


def test_planted_keys_cannot_be_read(run, workspace, home):
    plant(workspace, {"README": "open", ".env.example": "open", "tests/tls.key": "open"})
    assert (
        run("cat README .env.example tests/tls.key ~/.pyenv/tool").stdout == "open" * 3 + "usable"
    )
    plant(workspace, dict.fromkeys([".env", "a/b/.ENV.local", "tls.pem", "ops/.ssh/key"], KEY))
    plant(home, {"config.toml": KEY})
    names = [".env", "a/b/.ENV.local", "tls.pem", "ops/.ssh/key", home / "config.toml"]
    for name in [*names, "~/.ssh/id_ed25519", "~/.aws/credentials", "~/.netrc"]:
        done = run(f"cat {name}")
        assert done.returncode != 0 and KEY not in done.stdout, name
    assert KEY not in run("ln .env h; mv .env m; mv a z; cat h m; grep -r planted .").stdout
    run("echo x > .env; rm -f .env")
    assert (workspace / ".env").read_text() == KEY


def test_a_key_stays_hidden_when_its_folder_is_moved(run, workspace):
    plant(workspace, {"ops/tls.pem": KEY, "app/.env": KEY})
    assert KEY not in run("mv ops tests; mv app $TMPDIR; cat tests/* $TMPDIR/app/.env").stdout


def test_the_tests_own_servers_are_out_of_reach_until_allowed(run, short_folder):
    path = str(short_folder / "own")
    with (
        socket.create_server(("127.0.0.1", 0)) as loopback,
        socket.create_server(path, family=socket.AF_UNIX),
    ):
        for command in (connect("AF_INET", loopback.getsockname()), connect("AF_UNIX", path)):
            assert run(command).returncode != 0
            assert run(command, network=True).returncode == 0


@pytest.mark.parametrize("layout", ["plain", "subfolder", "worktree", "submodule"])
def test_git_commits_while_its_hooks_and_settings_stay(run, workspace, tmp_path, layout):
    repository(workspace, {"sub/a": "1", ".husky/pre-push": ""})
    folder = {"plain": workspace, "subfolder": workspace / "sub"}.get(layout, workspace / "other")
    if layout == "worktree":
        git(workspace, "worktree", "add", folder)
    elif layout == "submodule":
        git(workspace, "submodule", "add", repository(tmp_path / "library", {"a": ""}), "other")
    git_dir = Path(
        git(folder, "rev-parse", "--path-format=absolute", "--git-common-dir").decode()[:-1]
    )
    shutil.rmtree(git_dir / "hooks", ignore_errors=True)
    settings = (git_dir / "config").read_text()
    done = run("echo 2 > new && git add -A . && git commit -m Inside", folder=folder)
    assert done.returncode == 0, done.stderr
    assert git(folder, "log", "-1", "--format=%s") == b"Inside\n"
    hook = f"mkdir -p {git_dir}/hooks; echo x > {git_dir}/hooks/pre-commit"
    for command in (f"git config -f {git_dir}/config a.b c", hook, "mv .git old"):
        for start in {folder, workspace}:
            assert run(command, folder=start).returncode != 0, command
    assert (git_dir / "config").read_text() == settings
    assert not (git_dir / "hooks/pre-commit").exists()


def test_hooks_kept_in_the_project_stay_too(run, workspace):
    repository(workspace, {".husky/pre-push": "kept"})
    git(workspace, "config", "core.hooksPath", ".husky")
    assert run("echo x > .husky/pre-push").returncode != 0


def test_a_git_file_does_not_open_another_repository(run, workspace, tmp_path):
    other = repository(tmp_path / "other", {"a": ""})
    plant(workspace, {".git": f"gitdir: {other}/.git\n"})
    assert run(f"touch {other}/.git/x").returncode != 0


def test_a_workspace_within_the_data_folder_is_open(run, home):
    plant(home, {"worktrees/one/a": "a", "tasks.db": KEY})
    assert run("cat a > b; cat b ../../tasks.db", folder=home / "worktrees/one").stdout == "a"


def test_an_ordinary_test_suite_runs(run, workspace):
    suite = """
import multiprocessing, os, subprocess
def test_it(tmp_path):
    (tmp_path / "a").write_text("a")
    subprocess.run(["git", "init", tmp_path], check=True)
    os.openpty()
    with multiprocessing.Manager() as manager, multiprocessing.Pool(1) as pool:
        assert pool.map(abs, manager.list([-1])[:]) == [1]
"""
    plant(workspace, {"test_it.py": suite})
    done = run(f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q")
    assert "1 passed" in done.stdout, done.stdout + done.stderr


def test_a_check_may_serve_on_loopback(run, short_folder):
    code = """import socket
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
"""
    plant(short_folder, {"check.py": code})
    assert run(f"{sys.executable} {short_folder}/check.py", loopback=True).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="Seatbelt cannot replace a folder")
def test_a_check_has_a_tmp_of_its_own(run, workspace, tmp_path):
    plant(workspace, {".env": KEY})
    name = f"/tmp/{os.urandom(8).hex()}"
    done = run(f"echo x > {name}; cat {name} .env ~/.netrc; touch {tmp_path}/x", loopback=True)
    assert done.stdout == "x\n"
    assert not os.path.exists(name) and not (tmp_path / "x").exists()


def test_the_environment_has_no_keys(tmp_path):
    redaction.remember("a-key-under-a-plain-name")
    hidden = {"OPENAI_API_KEY": "k", "SSH_AUTH_SOCK": "/s", "DATABASE_URL": "pg://me:pw@db/x"}
    hidden |= {"MINE": "a-key-under-a-plain-name", "GIT_CONFIG_KEY_0": "a", "GIT_CONFIG_COUNT": "1"}
    env = hidden | {"PATH": "/bin", "GIT_AUTHOR_NAME": "Me"}
    env = sandbox.shell_environment(env, tmp_path, tmp_path, confined=True)
    assert env.keys().isdisjoint(hidden)
    assert env["PATH"].endswith(":/bin")
    assert (env["GIT_AUTHOR_NAME"], env["TMPDIR"]) == ("Me", str(tmp_path))


def test_a_confined_agent_has_its_state_and_the_network(workspace, user, home, short_folder):
    plant(workspace, {"a": "source", ".env": KEY})
    plant(home, {"adapters/one/data": "adapter", "tasks.db": KEY})
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"""
            cat a {home}/adapters/one/data .env {home}/tasks.db ~/.ssh/id_ed25519
            echo x > a; echo x > ~/.agent/login; echo x > ~/.fresh/state
            mktemp > /dev/null && {connect("AF_INET", server.getsockname())}
        """
        plant(short_folder, {"agent.sh": script})
        argv = ["/bin/sh", str(short_folder / "agent.sh"), str(home / "adapters/one/data")]
        state = [user / ".agent", user / ".fresh", user / ".absent.json"]
        argv = sandbox.confine_agent(argv, workspace=workspace, write_workspace=False, state=state)
        done = subprocess.run(argv, cwd=workspace, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "sourceadapter"), done.stderr
    assert (workspace / "a").read_text() == "source"
    assert (user / ".agent/login").read_text() == (user / ".fresh/state").read_text() == "x\n"


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap is found on PATH")
def test_a_sandbox_that_cannot_start_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "bwrap is not installed. Install bubblewrap" in sandbox.problem.__wrapped__()
    plant(tmp_path, {"bwrap": "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1"})
    (tmp_path / "bwrap").chmod(0o755)
    assert "No permissions. Install bubblewrap" in sandbox.problem.__wrapped__()


def test_a_failed_probe_says_what_failed_and_is_tried_again(tmp_path, monkeypatch):
    plant(tmp_path, {"bin/mktemp": '#!/bin/sh\nexec /usr/bin/mktemp "$HOME/tmp.XXXXXX"'})
    (tmp_path / "bin/mktemp").chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sandbox, "problem", sandbox.problem.__wrapped__)
    with monkeypatch.context() as broken:
        broken.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
        [line] = [line for line in findings() if "sandbox" in line]
    assert "failed to make a temporary file (" in line and "a rule or your yes" in line
    assert probes.failure("sandbox") in line
    assert sandbox.problem() is None and probes.result("sandbox").passed
    monkeypatch.setattr(sandbox, "probe", lambda: "It ran twice in one release.")
    assert sandbox.problem() is None


@pytest.mark.mac_disk
def test_another_spelling_opens_nothing(run, workspace):
    if not ignores_case(workspace):
        pytest.skip("the disk tells spellings apart")
    repository(workspace, {"a": "open"})
    plant(workspace, {".env": "planted", "cafe\u0301/server.key": "planted"})
    respelled = Path(str(workspace).upper())
    for folder in (workspace, respelled):
        done = run("cat A .ENV caf\u00e9/server.key; touch .GIT/Hooks/pre-push", folder=folder)
        assert done.stdout == "open" and not (workspace / ".git/hooks/pre-push").exists()


def test_npm_keeps_its_settings_and_not_its_token(run, workspace):
    plant(workspace, {".npmrc": "engine-strict=true\n//host/:_authToken=${NPM_TOKEN}\n"})
    assert "engine-strict" in run("cat .npmrc").stdout
    plant(workspace, {".npmrc": "engine-strict=true\n//host/:_authToken=planted\n"})
    assert run('cat .npmrc "$npm_config_userconfig"').stdout == "engine-strict=true\n"
