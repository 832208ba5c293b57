"""Uses one installed Tiller, with no Python on the PATH. packaging/try-installs runs this."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from model_server import Run, Say, ScriptedModel
from support import broken_project, builtin_rig
from support.builtin_server import RawModel, Response
from support.gguf import smollm2_folder
from support.real_agents import ROOT, use_agents
from support.sites import serving
from support.terminal import FLOOD, configure, reply, wait_for
from tiller.browser import installation

PROGRAMS = Path(os.environ["TILLER_TRIED"])
NORMAL_MODE = '[selector]\nmode = "normal"\n'
# The fallback is the cheap agent, so only the selector can have chosen the strong one.
TWO_AGENTS = 'default_route = "qwen"\n[selector]\nallow = ["codex", "qwen"]'
IMPORT_ALL = """
import importlib, importlib.util, pathlib, sys
for room in "tiller", "tiller_app", "tiller_providers", "tiller_selectors":
    folder = pathlib.Path(importlib.import_module(room).__file__).parent
    for file in folder.rglob("[a-z]*.py"):
        try:
            name = ".".join(file.relative_to(folder.parent).with_suffix("").parts)
            print(importlib.import_module(name).__file__)
        except ModuleNotFoundError as error:
            extras = "laya_mlx", "llama_cpp", "opentelemetry", "playwright"
            assert error.name.startswith(extras), error
import mlx.core, mlx_lm
assert (mlx.core.ones((2, 2)) @ mlx.core.ones((2, 2))).sum().item() == 8
if importlib.util.find_spec("playwright"):
    from playwright.sync_api import sync_playwright
    with sync_playwright() as driver:
        assert driver.chromium.name == "chromium"
"""
with_real_agents = pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
with_extras = pytest.mark.skipif(PROGRAMS.name == "bin", reason="only the bundle has the extras")


@pytest.fixture(scope="session")
def path(tmp_path_factory):
    """The system's programs less its Pythons, and `tiller` as the manual links it."""
    folder = tmp_path_factory.mktemp("bin")
    programs = {file.name: file for place in ("/bin", "/usr/bin") for file in Path(place).iterdir()}
    for name, file in (programs | {"tiller": PROGRAMS / "tiller"}).items():
        if not name.startswith(("python", "pypy")):
            (folder / name).symlink_to(file)
    return str(folder)


@pytest.fixture(autouse=True)
def user(path, home, workspace, tmp_path, monkeypatch):
    """Returns a function that gives the user some real agents."""
    (home / "models").symlink_to(os.environ["TILLER_TRIED_MODELS"])
    broken_project.create(workspace)
    monkeypatch.chdir(workspace)
    monkeypatch.delenv("QT_QPA_PLATFORM")
    display = {name: os.environ[name] for name in ("DISPLAY", "XAUTHORITY") if name in os.environ}

    def has(*agents, url=""):
        folders = [path]
        if agents:
            use_agents(monkeypatch, agents, url, tmp_path / "user")
            folders[:0] = os.environ["PATH"].removesuffix(f":{os.defpath}").split(os.pathsep)
        # A login shell would bring the real PATH back.
        place = {"PATH": os.pathsep.join(folders), "SHELL": "/usr/bin/false"}
        for name, value in (display | place | {"HOME": str(tmp_path / "user")}).items():
            monkeypatch.setenv(name, value)
        assert not shutil.which("python3") and not shutil.which("python")

    (tmp_path / "user").mkdir()
    has()
    return has


def tiller(*arguments):
    done = subprocess.run(["tiller", *arguments], input="", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr
    return done.stdout


def lines(*arguments):
    return [json.loads(line) for line in tiller(*arguments, "--json").splitlines()]


def flood(tmp_path, name, tier, *options):
    command = [str(PROGRAMS / "python"), str(shutil.copy(FLOOD, tmp_path)), "-n", "5", *options]
    return f'[providers.{name}]\ncommand = {json.dumps(command)}\ntier = "{tier}"\n'


def test_every_module_imports_from_the_install_and_mlx_computes():
    done = subprocess.run([PROGRAMS / "python", "-Pc", IMPORT_ALL], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(done.stdout.splitlines()) > 300 and str(ROOT) not in done.stdout


def test_it_has_the_pinned_python_and_a_current_sqlite():
    report = {line["id"]: line["detail"] for line in lines("doctor", "--report")}
    python, sqlite = report["python"].split(", SQLite ")
    assert python.startswith((ROOT / ".python-version").read_text().strip())
    assert tuple(map(int, sqlite.split("."))) >= (3, 50)


@with_real_agents
def test_the_local_selector_picks_a_real_agent_which_fixes_the_test(user, home, workspace):
    configure(home, TWO_AGENTS)
    with ScriptedModel(broken_project.SCRIPT) as model:
        user("codex", "qwen", url=model.url)
        result = lines("run", broken_project.PROMPT, "--access", "full")[-1]
    assert (result["route"].partition("#")[0], result["changed_files"]) == ("codex", ["totals.py"])
    assert broken_project.passes(workspace)
    (receipt,) = lines("decisions", "list", "--family", "route")
    assert (receipt["status"], receipt["mode"]) == ("selected", "local")
    assert "codex-acp" in receipt["worker"]
    tiller("decisions", "verify")


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_the_built_in_agent_fixes_the_test_in_its_sandbox(api, home, workspace, tmp_path):
    steps = [Run(f"touch {tmp_path}/outside"), *broken_project.SCRIPT]
    with ScriptedModel(steps) as model:
        builtin_rig.configure(home, model.url, api=api)
        lines("run", broken_project.PROMPT, "--access", "full")
    assert broken_project.passes(workspace) and not (tmp_path / "outside").exists()


def test_a_model_answers_through_mlx_lm(home):
    configure(home, NORMAL_MODE, f'[models.smol]\napi = "mlx"\nmodel = "{smollm2_folder()}"')
    events = lines("run", "What is the capital of France?")
    assert (events[-1]["status"], events[-1]["route"]) == ("done", "builtin/smol")
    assert reply(events)


@with_extras
def test_a_form_is_sent_and_its_record_reaches_a_collector(home, monkeypatch):
    monkeypatch.delenv("TILLER_BROWSER")
    if problem := installation.problem():
        pytest.skip(problem)
    form = "<form method=post action=/join><label>Name <input name=n></label><button>Join</button>"
    with serving({"/": form, "/join": "<p>Thanks, your account is created.</p>"}) as site:
        inputs = json.dumps({"url": site.url, "values": {"Name": "Mira"}})
        lines("task", "run", "form", "--goal", "Sign up", "--inputs", inputs, "--access", "full")
    assert site.posts == ["n=Mira"]
    with RawModel(Response("")) as collector:
        configure(home, f'otel_endpoint = "{collector.url}"')
        tiller("decisions", "send")
    assert b"tiller.receipt" in collector.requests[0].raw


def test_an_authored_task_runs():
    tiller("task", "init", "mine.py")
    assert lines("task", "run", "mine.py", "--goal", "Count up")[-1]["status"] == "done"


@with_real_agents
def test_a_real_agent_reaches_an_mcp_server_through_the_gate(user, home):
    configure(home, NORMAL_MODE)
    tiller("task", "share", "counter")
    with ScriptedModel([Say("Hello.")]) as model:
        user("opencode", url=model.url)
        lines("run", "Say hello", "--route", "opencode")
    assert any("counter" in tool for request in model.requests for tool in request.tools)


def test_the_guard_ends_what_a_killed_tiller_left(home, tmp_path):
    file = tmp_path / "pid"
    configure(home, flood(tmp_path, "one", "strong", "--hang", "--orphan", str(file)), NORMAL_MODE)
    with subprocess.Popen(["tiller", "run", "go"], stdin=subprocess.DEVNULL) as run:
        try:
            orphan = psutil.Process(int(wait_for(lambda: file.exists() and file.read_text(), 90)))
        finally:
            run.kill()
    wait_for(lambda: not orphan.is_running() or orphan.status() == psutil.STATUS_ZOMBIE)


def test_the_window_opens_on_the_real_display_and_runs_a_task(home, workspace, tmp_path):
    configure(home, flood(tmp_path, "small", "cheap"), flood(tmp_path, "large", "strong"))
    command = ["tiller", workspace, "--prompt", broken_project.PROMPT]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as window:
        try:
            is_done = lambda: [task["status"] for task in lines("tasks", "list")] == ["done"]  # noqa: E731
            wait_for(lambda: window.poll() is not None or is_done(), 120)
        finally:
            window.terminate()
        said = window.stderr.read()
    assert window.returncode == 0 and "Traceback" not in said, said
    assert is_done() and "geometry" in (home / "window.ini").read_text()
