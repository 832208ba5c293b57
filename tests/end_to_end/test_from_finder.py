"""The real command, with the bare environment that Finder gives it."""

import json
import subprocess
import sys
from pathlib import Path

import keyring
import pytest
from PySide6.QtCore import QSocketNotifier

from support import window
from support.builtin_server import RawModel, calls, say
from support.keychain import LockedKeychain
from support.mac import git_stub
from support.processes import is_running
from support.terminal import TILLER, configure, flood_entry, json_lines, tiller, wait_for
from tiller.base import paths
from tiller.system import probes
from tiller_app.window import launch
from tiller_app.window.instance import Instance, Request

SETTINGS = (flood_entry(), '[selector]\nmode = "normal"')
TERMINAL = {"PATH": "/usr/local/bin:/usr/bin:/bin", "TILLER_LOCAL_SERVERS": ""}


@pytest.fixture
def usual(mac, monkeypatch):
    """This user's usual data folder, not yet made."""
    monkeypatch.setenv("HOME", str(mac.home))
    return paths._usual_folder()


def earlier_tasks(folder, workspace, *prompts):
    folder.mkdir(parents=True)
    configure(folder, *SETTINGS)
    for prompt in prompts:
        tiller("run", prompt, cwd=workspace, env=TERMINAL | {"TILLER_HOME": str(folder)})


def opened(mac, *arguments):
    done = mac.open(TILLER, *arguments, "--json")
    assert "Traceback" not in done.stderr, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def titles(tasks):
    return sorted(task["title"] for task in tasks)


@pytest.mark.parametrize("variable", ["XDG_DATA_HOME", "TILLER_HOME"])
def test_the_window_works_in_the_terminals_data_folder(mac, usual, workspace, variable):
    folder = mac.home / "data/Tiller"
    earlier_tasks(folder, workspace, "Earlier")
    mac.export(**{variable: folder if variable == "TILLER_HOME" else folder.parent})
    command = [TILLER, workspace, "--prompt", "From Finder"]
    with subprocess.Popen(command, cwd="/", env=mac.finder) as app:
        try:
            wait_for((folder / "window.sock").exists, 90)
            assert "window that is running" in tiller(workspace, env=mac.terminal).stderr
            wait_for(lambda: len(json_lines("tasks", "list", env=mac.terminal)) == 2, 90)
        finally:
            app.terminate()
    assert app.returncode == 0 and not (usual / "tasks.db").exists()
    (mac.home / ".zshrc").write_text("exit 1")
    assert titles(opened(mac, "tasks", "list")) == ["Earlier", "From Finder"]


def test_a_new_user_has_one_folder_whatever_xdg_says(mac, usual):
    tiller("tasks", "list", env=mac.terminal | {"XDG_DATA_HOME": str(mac.home / "data")})
    assert (usual / "tasks.db").exists() and not (mac.home / "data").exists()


def test_of_two_folders_the_fuller_is_used_and_the_other_is_named(mac, usual, workspace):
    earlier_tasks(usual, workspace, "In the app")
    earlier_tasks(folder := mac.home / "data/Tiller", workspace, "One", "Two")
    (folder / "config.toml").unlink()
    mac.export(XDG_DATA_HOME=folder.parent)
    listing = tiller("tasks", "list", env=mac.terminal)
    assert "Two" in listing.stdout and f"still in {usual}" in listing.stderr
    assert titles(opened(mac, "tasks", "list")) == ["One", "Two"]
    assert (folder / "config.toml").read_text() == (usual / "config.toml").read_text()
    other = json_lines("tasks", "list", env=mac.terminal | {"TILLER_HOME": str(usual)})
    assert titles(other) == ["In the app"]


def test_a_start_up_file_may_run_tiller(mac):
    (mac.home / ".zshrc").write_text(f"echo >> ~/starts; {TILLER} roles")
    assert opened(mac, "roles")
    assert (mac.home / "starts").read_text() == "\n"


def test_the_window_opens_and_quits_while_the_shell_hangs(mac):
    (mac.home / ".zshrc").write_text("echo $$ > ~/pid; sleep 600")
    program = """
import os, sys
from PySide6.QtCore import QTimer
from tiller_app.cli.main import main
from tiller_app.window import launch

def open_and_quit(*arguments, open_window=launch.open_window, **options):
    def look():
        if os.path.exists(os.path.expanduser("~/pid")):
            print("shown" if window.isVisible() and not window.bridge.settings else "late")
            timer.stop()
            launch.QApplication.exit()
    window = open_window(*arguments, **options)
    (timer := QTimer(window, timeout=look)).start(20)
    return window

launch.open_window = open_and_quit
sys.exit(main())
"""
    done = mac.open(sys.executable, "-c", program)
    assert (done.returncode, done.stdout) == (0, "shown\n") and "Traceback" not in done.stderr
    assert not is_running((mac.home / "pid").read_text())


def test_a_failed_probe_shows_at_one_launch_and_the_doctor_tries_it_again(
    qapp, home, mac, monkeypatch
):
    configure(home, *SETTINGS)
    monkeypatch.setattr(launch, "PROBE_DELAY_MS", 0)
    monkeypatch.setattr(keyring, "get_keyring", LockedKeychain)
    for is_first in (True, False):
        with window.opened() as ui, Instance(Request()) as instance:
            heard = []
            launch._StartUp(ui.window, instance)._probed.connect(heard.append)
            window.wait_for(lambda heard=heard: heard)
            assert ("Keys cannot be saved" in ui.words(ui.window.banner)) == is_first
            ui.window.findChild(QSocketNotifier).setEnabled(False)

    mended = {"PYTHON_KEYRING_BACKEND": "support.keychain.MemoryKeychain"}
    mended |= {"PYTHONPATH": str(Path(__file__).parents[1]), "TILLER_HOME": str(home)}
    findings = json_lines("doctor", env=mac.terminal | mended)
    assert [finding["ok"] for finding in findings if finding["id"] == "keychain"] == [True]
    assert probes.result("keychain").passed


def test_a_models_key_comes_from_the_shell(mac, home, workspace):
    (mac.programs / "mktemp").unlink()  # only Seatbelt opens the folder that it writes to
    mac.export(TILLER_HOME=home, MINE="made-up-from-zshrc")
    with RawModel(calls(("shell", {"command": "env"})), say("It is made-up-from-zshrc.")) as model:
        entry = f'[models.m]\nbase_url = "{model.url}/v1"\nmodel = "m"\napi_key_env = "MINE"'
        configure(home, entry, SETTINGS[1])
        lines = opened(mac, "run", "go", "--cwd", workspace, "--access", "full")
    assert lines[-1]["status"] == "done" and "made-up-from-zshrc" not in str(lines)
    assert "made-up-from-zshrc" in str(model.requests[0].headers)
    said = str(model.requests[-1].body)
    assert str(mac.programs) in said and "MINE=" not in said


def test_a_git_stub_is_named_as_missing_git_and_opens_one_dialog(mac, home, workspace):
    configure(home, *SETTINGS)
    mac.export(TILLER_HOME=home)
    dialogs = git_stub(mac.programs)
    lines = opened(mac, "run", "go", "--cwd", workspace)
    assert "Git is not installed" in str(lines) and lines[-1]["status"] == "done"
    assert dialogs.read_text() == "dialog\n"
    (git,) = [finding for finding in opened(mac, "doctor") if finding["id"] == "git"]
    assert git["state"] == "missing" and "xcode-select --install" in git["cure"]


@pytest.mark.parametrize("is_broken", [False, True])
def test_a_report_holds_no_secret_content_or_name(mac, usual, workspace, is_broken):
    earlier_tasks(usual, workspace, "Plan the merger")
    agent = '[providers.joanna-bot]\ncommand = ["sh", "-c", "echo merger $MY_TOKEN >&2; exit 3"]'
    configure(usual, *SETTINGS, 'refuse = ["merger"]', agent, "merger = 1" if is_broken else "")
    mac.export(MY_TOKEN="made-up-token-1", HTTPS_PROXY="http://joanna:hunter2@127.0.0.1:9")
    (mac.programs / "git").write_text(f"#!/bin/sh\necho {mac.home}/x joanna $MY_TOKEN; exit 9")
    (mac.programs / "git").chmod(0o755)
    done = mac.open(TILLER, "doctor", "--report")
    assert done.returncode == 0, done.stderr
    for wanted in ("SQLite 3.", "HTTPS_PROXY", "Git does not run: ~/x USER"):
        assert wanted in done.stdout
    for private in ("joanna", "merger", "made-up-token", "hunter2", str(workspace)):
        assert private not in done.stdout + done.stderr
