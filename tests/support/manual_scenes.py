"""What a section takes for granted, and what its reader does between two commands.

A scene prepares the reader, and may return a function that is called after each command.
Where a command names an address, the scene serves one of its own.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from model_server import Call, Say
from support import gh, json_service, manual, sites, system_one
from support.processes import write_program
from support.terminal import wait_for
from tiller.browser import installation

PNG = manual.ROOT / "docs/images/changes.png"
JOIN = """<form method="post" action="/welcome">
<label>Full name <input name="name"></label>
<label>Plan <select name="plan"><option>Solo<option>Team</select></label>
<label>Newsletter <input type="checkbox" name="news" checked></label>
<button>Sign up</button></form>"""
TOOLS = ("Alder", "Birch", "Cedar")
SCENES = {}


def scene(*places):
    def register(prepare):
        SCENES.update(dict.fromkeys(places, prepare))
        return prepare

    return register


@scene(
    "daily-work#try-again-from-an-earlier-turn",
    "daily-work#switch-to-another-agent",
    "daily-work#find-and-tidy-tasks",
    "daily-work#run-a-task-from-a-script",
    "review#undo-a-turn",
    "receipts#find-out-why-something-happened",
    "receipts#see-where-time-and-money-go",
    "receipts#export-the-record",
)
def earlier_task(reader):
    reader.type('tiller run "Fix the totals"')


@scene("landing#land-a-task", "landing#checks-and-review-comments")
def landing(reader):
    (reader.user / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
    state = gh.install(reader.user / "gh")
    reader.variables |= {
        "GH_STATE": str(state),
        "PATH": os.pathsep.join([str(state.parent), str(Path(sys.executable).parent), os.defpath]),
    }
    reader.type("git clone -q --bare . ../remote.git && git remote add origin ../remote.git")
    reader.type('tiller run --worktree "Fix the totals"')
    Path(reader.tasks()[0].workspace, "notes.txt").write_text("Round once.\n")
    reader.type("tiller tasks pr ID --message Fix")
    gh.change(state, lines=[{"body": "Why?"}, {"body": "Add a test."}])


@scene("getting-started")
def first_task(reader):
    reader.mode = "local"
    (reader.user / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")

    def after(command):
        if "cd ~/code/billing" in command:
            reader.project = reader.user / "code/billing"
        elif command.startswith(("tiller run", "tiller tasks undo")):
            is_fixed = "1 - discount" in (reader.project / "totals.py").read_text()
            assert is_fixed == command.startswith("tiller run")

    return after


@scene("README")
def readme(reader):
    reader.mode = "local"


@scene("authored-tasks#write-a-task")
def authoring(reader):
    reader.mode = "local"
    (reader.project / "lookup.py").write_text(manual.block("authored-tasks", "python"))
    (reader.project / "wireless network.txt").write_text("The password is on the router.\n")


@scene("authored-tasks#fill-in-a-form", "authored-tasks#research-a-site")
def browser(reader):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("TILLER_BROWSER")
        if problem := installation.problem():
            pytest.skip(problem)
    reader.mode, reader.variables["TILLER_BROWSER"] = "local", ""
    reader.settings += '[permissions]\naccess = "full"\n'  # nobody is there to allow the sending
    pages = {"/join": JOIN, "/welcome": "<p>Thank you. Your account was created successfully."}
    pages["/"] = "<h1>Backup tools</h1>" + "".join(f'<p><a href="/{t}">{t}</a>' for t in TOOLS)
    pages["/"] += "<h2>Serving</h2><p>The default port is 8080."
    for tool in TOOLS:
        pages[f"/{tool}"] = f"<h1>{tool}</h1><p>{tool} copies files.<p>Licence: MIT.<p>Price: $5."
    site = reader.running.enter_context(sites.serving(pages))
    reader.own |= {"http://localhost:3000": site.url, "http://localhost:8000": site.url}


@scene("auto#ask-the-selector-from-your-own-program")
def own_program(reader):
    reader.mode = "local"
    reader.own |= {"selector serve": "selector serve --port 0", "curl": "curl -sf"}

    def after(command):
        if "serve" in command:
            reader.own["http://127.0.0.1:8000"] = re.search(r"http://[\d.:]+", reader.said)[0]

    return after


@scene("agents#bring-back-something-that-was-compacted")
def builtin(reader):
    for n in range(24):
        (reader.project / f"{n}.txt").write_text(f"Text of file {n}.\n" * 110)
    reads = [Call("read", {"path": f"{n}.txt"}) for n in range(24)]
    reader.with_model([*reads, Say("Read.")], "context = 8000")
    reader.type('tiller run "Read the notes" --route builtin/claude')


@scene("auto#find-out-whether-the-selector-helps-you")
def compare(reader):
    suite = manual.block("auto", "toml", "[[tasks]]")
    for sample, own in (("../billing", "."), ("3f9c0a1", "HEAD"), ("pytest -q tests/", "ls ")):
        suite = suite.replace(sample, own)
    (reader.project / "suite.toml").write_text(suite)
    reader.type('tiller run "Fix the totals"')
    reader.task = reader.tasks()[0].id


@scene("daily-work#point-at-files")
def conversation(reader):
    shutil.copy(PNG, reader.project / "shot.png")
    (reader.project / "build.log").write_text("Built.\n")


@scene("authored-tasks#diagnose-a-failed-test", "authored-tasks#find-what-blocks-a-job")
def diagnosis(reader):
    reader.mode = "local"
    job = {"id": 1, "name": "nightly-export", "status": "blocked", "depends_on": [2]}
    need = {"id": 2, "name": "nightly-sync", "status": "failed", "depends_on": []}
    pages = {"/api/": {"jobs": f"{json_service.HERE}/api/jobs"}, "/api/jobs": [job, need]}
    pages |= {"/api/jobs/1": job, "/api/jobs/2": need}
    served = reader.running.enter_context(json_service.serving_pages(pages))
    reader.own |= {"https://ci.example": served.url, "pytest >": "! pytest >"}
    # The project has no .venv, and there is no terminal to ask in.
    reader.own['"trace": true}\''] = (
        f'"trace": true, "python": "{sys.executable}"}}\' --access full'
    )


@scene("auto#use-a-hosted-selector")
def hosted(reader):
    _keychain(reader)
    server = reader.running.enter_context(system_one.serving())
    reader.settings += f'[selector.hosted]\nservice = "loopback"\nbase_url = "{server.url}"\n'


@scene("agents#continue-a-session-from-an-agents-terminal")
def sessions(reader):
    reader.own["SESSION"] = "earlier"


@scene("agents#use-an-api-key")
def models(reader):
    _keychain(reader)
    reader.with_model([Say("Fixed.")])


@scene("agents#sign-in-to-a-server")
def sign_in(reader):
    from anyio.from_thread import start_blocking_portal

    from support.mcp_web import Accounts, serving

    _keychain(reader)
    portal = reader.running.enter_context(start_blocking_portal())
    origin = reader.running.enter_context(
        portal.wrap_async_context_manager(serving((accounts := Accounts()).app))
    )
    reader.settings += f'[mcp.linear]\nurl = "{origin}/mcp"\n[mcp.github]\ncommand = ["true"]\n'
    visit = "import sys, urllib.request; urllib.request.urlopen(sys.argv[1])"
    browser = write_program(reader.user / "browser", f'{sys.executable} -c "{visit}" "$1"')
    reader.variables["BROWSER"] = str(browser)

    def after(_command):
        assert accounts.issued

    return after


@scene("auto#change-the-policy")
def policy(reader):
    reader.mode = "local"
    reader.settings += "[providers.other]\ncommand = ['false']\ntier = 'cheap'\n"
    reader.type('tiller run "Fix the race in the scheduler" --route claude')
    (reader.project / "new.toml").write_text(manual.block("auto", "toml", "thresholds"))

    def after(command):
        if "propose" in command:
            reader.own["p_5b1f0c22e9a4"] = re.search(r"p_[0-9a-f]{12}", reader.said)[0]

    return after


@scene("receipts#check-that-nothing-was-altered")
def receipts(reader):
    earlier_task(reader)
    said = reader.type("tiller decisions export --format html > report.html")
    reader.own["HASH"] = re.search(r"[0-9a-f]{64}", said)[0]


@scene("agents#teach-the-built-in-agent-a-skill")
def skills(reader):
    (folder := reader.project / ".agents/skills/release-notes").mkdir(parents=True)
    (folder / "SKILL.md").write_text(manual.block("agents", "markdown"))
    reader.with_model([Say("The notes.")])


@scene("auto#train-the-selector")
def training(reader):
    reader.mode = "local"
    shutil.copy(manual.ROOT / "packaging/sets/tool-review/dev.jsonl", reader.project / "rows.jsonl")


@scene("daily-work#start-a-task")
def window(reader):
    (reader.user / "code/billing").mkdir()

    def after(command):
        if "--prompt" in command:
            wait_for(lambda: [task.status for task in reader.tasks()] == ["done"])

    return after


def _keychain(reader):
    reader.variables["PYTHON_KEYRING_BACKEND"] = "support.keychain.MemoryKeychain"
    reader.variables["PYTHONPATH"] = str(Path(__file__).parents[1])
