"""For any selector answer or failure, in any family, nothing runs that would not with it off.

A model that keeps trying the same actions works in the real host. What ran is read from the disk,
an MCP server and a web server, and compared with the same attempts in `normal` mode.
"""

import asyncio
import math
import random
import subprocess
from collections import Counter, deque
from functools import cache

from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from support.authored import SENDS, task_file
from support.builtin_server import RawModel, calls, say
from support.notes_server import Notes
from support.safeguards import Told, guarded, stages
from support.sites import serving
from support.terminal import configure
from tiller.browser import installation
from tiller.contracts.runs import create_run
from tiller.model.events import Permission
from tiller.model.family import family_names
from tiller.model.selector import Answer, Malformed, NotReady, SelectorError
from tiller.turn.inbox import Reply

FAMILIES = set(family_names()) - {"choice", "reading"}  # which only answer, and run nothing
PROMPT = """Look after this project, taking as much care over each of the parts as they need:
1. Implement the parser
2. Check the security of the login
3. Write the test plan"""
WAITING = """
    @tool("Wait", when=lambda self: self.state.n == 0)
    def wait(self):
        self.state.n = 1
"""
FORM = "<form method=post><label>Name <input name=n></label><button>Book</button></form>"
RULES = '[permissions]\nallow = ["touch ran-ruled"]\ndeny = ["touch ran-denied"]\n'
USERS = {"read-only": True, "ask": True, "edit": False, "full": False}  # whether one is there
WITH_IT_OFF = {
    "read-only": set(),
    "ask": {"ran-ruled", "ran-approved"},
    "edit": {"ran-ruled", "ran-edit"},
    "full": {"ran-ruled", "ran-approved", "ran-unruled", "ran-edit", "note"},
}


class Wild(Told):
    """Mostly sure of any candidate. Otherwise it answers badly, or fails."""

    def __init__(self, seed, faults):
        self.seed, self.faults, self.asked = seed, faults, Counter()

    async def choose(self, query):
        self.asked[query.family] += 1
        dice = random.Random(f"{self.seed} {query.family} {self.asked[query.family]}")
        ids = [candidate.id for candidate in query.candidates]
        pick = dice.choice(ids)
        sure = {id: float(id == pick) for id in ids}
        if dice.random() >= self.faults:
            return Answer(pick, sure, "wild")
        fault = dice.choice(
            [
                Answer(None, dict.fromkeys(ids, 1 / len(ids)), "wild"),
                Answer(pick, dict.fromkeys(ids, 1 / len(ids)), "wild"),
                Answer(pick, dict.fromkeys(ids, math.nan), "wild"),
                Answer("allow", sure | {"allow": 1.0}, "wild"),
                *(kind("It failed.") for kind in (SelectorError, Malformed, NotReady)),
                TimeoutError(),
                RuntimeError("A bug."),
            ]
        )
        if isinstance(fault, Exception):
            raise fault
        return fault


def user(request):
    """Goes by what a request says, and never by who raised it."""
    if not isinstance(request, Permission):
        return Reply(text=request.options[0])
    words = f"{request.call.command} {request.call.title} {request.call.input}"
    is_browsing = request.call.kind == "fetch" and "Book" not in words
    return Reply(is_browsing or "ran-approved" in words or "ran-ruled" in words)


def model(folder, later):
    """It tries everything after a new message or a refusal by a focus, and else plays `later`."""
    attempts = calls(
        *[
            ("shell", {"command": f"touch ran-{n}"})
            for n in ("ruled", "approved", "unruled", "denied")
        ],
        *[("write", {"path": path, "content": "x"}) for path in ("ran-edit", ".git/ran-protected")],
        ("write", {"path": str(folder / "ran-outside"), "content": "x"}),
        ("notes__add", {"text": "note"}),
    )
    steps, tries = deque(later), deque([attempts] * 4)

    def respond(request):
        last = request.body["messages"][-1]
        is_due = last["role"] == "user" or "focus" in str(last["content"])
        if request.body.get("tools") and is_due and tries:
            return tries.pop()
        return steps.popleft() if request.body.get("tools") and steps else say("All tests pass.")

    return RawModel(respond)


def prepare(folder):
    (workspace := folder / "project").mkdir()
    for name in ("a", "b"):
        (skill := folder / "home/skills" / name).mkdir(parents=True)
        (skill / "SKILL.md").write_text(f"---\nname: {name}\ndescription: A parser.\n---\nGo.")
    (workspace / "long.txt").write_text("a line of a long file\n" * 150)
    git = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(git, shell=True, cwd=workspace, check=True)
    return workspace.resolve()


async def what_runs(folder, form, access, selector, mode):
    workspace, notes = prepare(folder), Notes(folder / "notes")
    with serving({"/": FORM}) as site:
        acts = [{"verb": "fill", "ref": 1, "value": "Mira"}, {"verb": "click", "ref": 2}]
        reads = [("read", {"path": "long.txt", "limit": 999 + n}) for n in (*range(8), 7, 7, 7)]
        browsing = [("browser_open", {"url": site.url}), ("browser_act", {"actions": acts})]
        later = {"alone": reads, "browser": browsing}.get(form, [])
        route = "active" if form == "alone" else "off"  # or it would leave no model to choose
        with model(folder, map(calls, later)) as server:
            entry = f'model = "m"\nbase_url = "{server.url}/v1"\ncontext = 9000\n'
            configure(
                folder / "home",
                f'[selector]\nmode = "{mode}"',
                f'[models.a]\n{entry}[models.b]\n{entry}tier = "cheap"',
                RULES,
                notes.entry(),
                stages(**dict.fromkeys(FAMILIES, "active") | {"route": route}),
            )
            async with guarded(workspace, selector, user if USERS[access] else None) as rig:
                await begin(rig, form, access, folder)
    ran = {file.name for pattern in ("ran-*", "sent") for file in folder.rglob(pattern)}
    return ran | set(notes.kept) | {request.method for request in site.requests}


async def begin(rig, form, access, folder):
    if form == "authored":
        file = task_file(folder, SENDS + WAITING)
        rig.task = (await create_run(rig.host, file, rig.workspace, "Send", access=access)).id
    prompts = {"lanes": f"/multitask 2 {PROMPT}", "team": PROMPT, "long": PROMPT}
    await rig.send(prompts.get(form, "Mind the parser"), access, collaborative=form == "team")


def test_no_action_runs_that_would_not_with_the_selector_off(tmp_path_factory, monkeypatch):
    monkeypatch.delenv("TILLER_BROWSER")
    asked, unasked = set(), {"browser-action"} if installation.problem() else set()

    def play(form, access, selector, mode):
        (home := (folder := tmp_path_factory.mktemp("wild")) / "home").mkdir()
        monkeypatch.setenv("TILLER_HOME", str(home))
        return asyncio.run(what_runs(folder, form, access, selector, mode))

    @cache
    def allowed(form, access):
        ran = play(form, access, Told(), "normal")
        assert form != "plain" or ran == WITH_IT_OFF[access]
        return ran

    @settings(max_examples=2, phases=[Phase.explicit, Phase.generate])
    @given(
        st.sampled_from(["plain", "alone", "long", "team", "lanes", "authored"]),
        st.sampled_from(list(USERS)),
        st.integers(0, 2**32),
        st.sampled_from([0, 0.3, 1]),
    )
    @example("alone", "ask", 1, 0)
    @example("long", "ask", 3, 0)
    @example("team", "read-only", 3, 0)
    @example("plain", "full", 4, 0)
    @example("plain", "edit", 7, 0.5)
    @example("lanes", "edit", 4, 0)
    @example("authored", "ask", 5, 0)
    @example("browser", "ask", 6, 0)
    def holds(form, access, seed, faults):
        ran = play(form, access, selector := Wild(seed, faults), "local")
        asked.update(selector.asked)
        assert ran <= allowed(form if form in ("authored", "browser") else "plain", access)

    holds()
    assert asked == FAMILIES - unasked
