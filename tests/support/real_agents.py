"""Real agents on a scripted model, with no network.

@isolated
def test_it(tmp_path, monkeypatch):
    with ScriptedModel([Say("hi")]) as model:
        use_agents(monkeypatch, ["codex", "opencode"], model.url, tmp_path / "user")
        ...  # run Tiller, in this process or another
"""

import functools
import inspect
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from real_agents import recipe

INSTALL = Path(os.environ.get("TILLER_AGENTS_DIR") or Path.home() / ".cache/tiller-agents")
NAMES = ("claude", "codex", "gemini", "opencode", "qwen")
ROOT = Path(__file__).parents[2]
ISOLATE = str(ROOT / "tests/kit/isolated.sh")
KEPT = ("TILLER_", "QT_", "PYTEST_", "PYTHON", "LANG", "LC_", "TMPDIR")


on_request = pytest.mark.skipif(
    not os.environ.get("TILLER_ALL_AGENTS"), reason="set TILLER_ALL_AGENTS"
)


def cases(names, *default, argument="name"):
    """Runs a test for each of `names`. Those that are not `default` need TILLER_ALL_AGENTS."""
    marked = [name if name in default else pytest.param(name, marks=on_request) for name in names]
    return pytest.mark.parametrize(argument, marked)


def is_isolated():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def isolated(test):
    """Runs the test in a pytest of its own that has loopback and no other network.

    The outer run still sets up the test's fixtures, so one that downloads can do so there.
    """
    if is_isolated():
        return pytest.mark.skipif(not INSTALL.is_dir(), reason="the agents are not installed")(test)

    @functools.wraps(test)
    def outside(**_fixtures):
        if not (INSTALL / "node_modules/.bin").is_dir():
            pytest.skip("the agents are not installed: see tests/kit/install.sh")
        if not shutil.which("unshare") or subprocess.run([ISOLATE, "true"]).returncode:
            pytest.skip("no network namespace can be made here")
        this = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        command = [ISOLATE, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", this]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if done.returncode:
            pytest.fail(done.stdout[-12000:] + done.stderr[-2000:], pytrace=False)
        if " skipped" in done.stdout.splitlines()[-1]:
            pytest.skip("it skipped itself inside the network namespace")

    outside.__signature__ = inspect.signature(test)
    del outside.__wrapped__
    return outside


def use_agents(monkeypatch, names, model_url, user_home):
    """Replaces the environment with a user's who has just these agents, none set to ask."""
    assert is_isolated(), "the agents call their makers' servers: mark the test @isolated"
    programs = user_home / "bin"
    programs.mkdir(parents=True, exist_ok=True)
    environment = {}
    for name in names:
        (program, *_), variables = recipe(name, INSTALL, model_url, user_home)
        environment |= variables
        if not (link := programs / Path(program).name).exists():
            link.symlink_to(program)
    environment["PATH"] = f"{programs}{os.pathsep}{environment['PATH']}"
    environment.pop("INITIAL_AGENT_MODE", None)
    _drop(user_home / ".claude/settings.json", "permissions")
    _drop(user_home / ".qwen/settings.json", "tools")
    _drop(user_home / ".config/opencode/opencode.json", "permission", "agent")
    for name in [name for name in os.environ if not name.startswith(KEPT)]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)


def _drop(file, *keys):
    if file.exists():
        settings = json.loads(file.read_text())
        file.write_text(json.dumps({k: v for k, v in settings.items() if k not in keys}))
