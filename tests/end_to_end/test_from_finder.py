"""The real command, with the bare environment that Finder gives it."""

import json
import subprocess

import pytest

from support.mac import git_stub
from support.terminal import TILLER, configure, flood_entry, json_lines, tiller, wait_for
from tiller import paths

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
    with subprocess.Popen(command, cwd="/", env=mac.finder) as window:
        try:
            wait_for((folder / "window.sock").exists, 90)
            assert "window that is running" in tiller(workspace, env=mac.terminal).stderr
            wait_for(lambda: len(json_lines("tasks", "list", env=mac.terminal)) == 2, 90)
        finally:
            window.terminate()
    assert window.returncode == 0 and not (usual / "tasks.db").exists()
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
