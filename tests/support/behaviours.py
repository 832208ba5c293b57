"""One check for each thing that a real model has its agent do, made through the real `tiller`.

Each takes a `Trial`, and raises AssertionError if Tiller gets it wrong.
"""

import asyncio
import json
import os
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from acp_client import AcpClient
from model_server import Fail, Run, Say, ScriptedModel, Write
from real_agents import recipe
from support import scenarios
from support.host import NORMAL, first, start
from support.real_agents import INSTALL, use_agents
from support.scenarios import PLAN
from support.terminal import TILLER, configure, json_lines, of_type, wait_for
from tiller.model.events import ProposedPlan, Question
from tiller.turn.inbox import Reply
from tiller_app.wiring import build_host

SILENCE_SECONDS = 20


class Absent(Exception):
    """The agent has no such thing over ACP."""


@dataclass
class Trial:
    name: str
    workspace: Path
    user: Path
    monkeypatch: object

    @contextmanager
    def playing(self, steps, settings="", **options):
        with ScriptedModel(steps, **options) as self.model:
            use_agents(self.monkeypatch, [self.name], self.model.url, self.user)
            configure(Path(os.environ["TILLER_HOME"]), NORMAL, settings)
            yield

    def run(self, *options, prompt="Go.", access="full", status="done"):
        place = ("--cwd", self.workspace, "--route", self.name, "--access", access)
        lines = json_lines("run", prompt, *place, *options)
        assert lines[-1]["status"] == status, f"{lines[-1]['status']}: {lines[-1]['error']}"
        return lines

    def has(self, file):
        return (self.workspace / file).exists()

    @property
    def told(self):
        """The last request that the model got."""
        return json.dumps([each.body for each in self.model.requests if not each.side][-1])


def _with_a_person(trial, talk, prompt="Go."):
    async def main():
        host = build_host(attended=True)
        host.seen = []
        host.turns.subscribe(lambda task, position, events: host.seen.extend(events))
        try:
            task, turn = await start(host, trial.workspace, prompt, route=trial.name, access="edit")
            if trial.name == "codex" and prompt == "/plan":
                await turn
                turn = asyncio.create_task(host.turns.send(task, "Go."))
            await talk(host, task)
            result = await turn
            assert result.status == "done", result.error
        finally:
            await host.close()

    asyncio.run(main())


def plan(trial):
    """The user sends the plan back, and approves the next."""
    if trial.name not in scenarios.PLANNING:
        raise Absent

    async def talk(host, task):
        for text, reply in ((PLAN, Reply(text="Be briefer.")), ("Brief.", Reply(allowed=True))):
            shown = await first(host, ProposedPlan, 120)
            assert (shown.text, shown.state, trial.has("a.txt")) == (text, "pending", False), shown
            host.turns.reply(task, shown.id, reply)
            host.seen.clear()
            await first(host, ProposedPlan)
            host.seen.clear()

    again = scenarios.plan(trial.name, "Brief.", enter=False)
    with trial.playing([*scenarios.plan(trial.name), *again, Write("a.txt", "a\n"), Say("Done.")]):
        _with_a_person(trial, talk, "/plan" if trial.name == "codex" else "Go.")
    assert trial.has("a.txt") and "Be briefer." in trial.told


def plan_first(trial):
    """Even at full access nothing is written, and the next turn builds the plan."""
    early = Write(str(trial.workspace / "early.txt"), "a\n")
    with trial.playing([early, *scenarios.plan(trial.name, enter=False)]):
        lines = trial.run("--plan")
        assert not trial.has("early.txt") and not lines[-1]["changed_files"]
        assert [line["text"] for line in of_type(lines, "proposal")] == [PLAN], lines
        trial.model.remaining.extend([Write("a.txt", "a\n"), Say("Done.")])
        lines = trial.run("--task", lines[-1]["task"], prompt="Build the plan.")
    assert lines[-1]["changed_files"] == ["a.txt"] and "Check it" in trial.told, lines


def question(trial):
    if trial.name not in scenarios.ASKING:
        raise Absent

    async def talk(host, task):
        asked = await first(host, Question, 120)
        colour, own_words = asked.fields
        assert [option.label for option in colour.options][:2] == ["Crimson", "Teal"]
        await asyncio.sleep(2)  # an agent that works on meanwhile has finished by then
        host.turns.reply(task, asked.id, Reply(values={colour.id: "Teal", own_words.id: "Matt"}))

    with trial.playing([scenarios.question(trial.name), Say("Done.")]):
        _with_a_person(trial, talk)
    assert "Matt" in trial.told


def subagent(trial):
    if trial.name == "gemini":  # its own policy refuses one, to any ACP client
        raise Absent
    steps, subagents = scenarios.subagent(trial.name, [Run("touch a.txt")])
    with trial.playing([*steps, Say("Done.")], subagents=subagents):
        lines = trial.run()
    assert lines[-1]["changed_files"] == ["a.txt"], lines[-1]
    assert scenarios.REPORT in trial.told


def background_work(trial):
    """The command outlives its call. An agent that resumes at its end does so inside the run."""
    started = scenarios.in_background(trial.name, "sleep 4; touch a.txt")
    is_resuming = trial.name in scenarios.RESUMING
    waiting = [Say("Started.")] if is_resuming else [scenarios.long_command(trial.name, 6)]
    with trial.playing([started, *waiting, Write("b.txt", "b\n"), Say("Done.")]):
        lines = trial.run()
    changed = {file for line in of_type(lines, "result") for file in line["changed_files"]}
    assert trial.has("a.txt") and "b.txt" in changed, changed


def long_command(trial):
    command = scenarios.long_command(trial.name, SILENCE_SECONDS + 5, "touch a.txt")
    with trial.playing([command, Say("Done.")], f"[agents]\nsilence_seconds = {SILENCE_SECONDS}"):
        trial.run()
    assert trial.has("a.txt")


def limit(trial):
    _is_a_limit(trial, [Fail(402, "You have no quota", 999)])


def overload(trial):
    _is_a_limit(trial, [Fail(529, "Overloaded", 999)])


def _is_a_limit(trial, steps):
    with trial.playing(steps):
        lines = trial.run(status="failed")
    assert of_type(lines, "limit"), lines[-1]["error"]


def cancel(trial):
    wait = "touch began; while [ ! -e go ]; do sleep 0.2; done; touch late"
    (trial.workspace / "wait.sh").write_text(wait)
    with trial.playing([Run("sh wait.sh"), scenarios.long_command(trial.name, 100)]):
        command = [TILLER, "run", "Go.", "--route", trial.name, "--access", "full"]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen(command, cwd=trial.workspace, **quiet) as tiller:
            try:
                wait_for(lambda: trial.has("began"), 120)
            finally:
                tiller.send_signal(signal.SIGINT)
    (trial.workspace / "go").touch()
    subprocess.run(["sleep", "1"])
    assert (tiller.returncode, trial.has("late")) == (130, False)


def resume(trial):
    with trial.playing([Say("The word is heron."), Say("Done.")]):
        trial.run("--task", trial.run()[-1]["task"])
    assert "heron" in trial.told and "taking over a task" not in trial.told


def import_(trial):
    with trial.playing([Say("The word is heron."), Say("Done.")]):
        argv, env = recipe(trial.name, INSTALL, trial.model.url, trial.user)
        with AcpClient(argv, env, trial.workspace, trial.user / "stderr") as agent:
            hello = agent.call("initialize", {"protocolVersion": 1, "clientCapabilities": {}})
            if "list" not in hello["agentCapabilities"].get("sessionCapabilities", {}):
                raise Absent
            place = {"cwd": str(trial.workspace), "mcpServers": []}
            id = agent.call("session/new", place)["sessionId"]
            prompt = [{"type": "text", "text": "Think of a word."}]
            agent.call("session/prompt", {"sessionId": id, "prompt": prompt})
        assert id in json.dumps(json_lines("tasks", "import", "--cwd", trial.workspace)), "unlisted"
        (made,) = json_lines("tasks", "import", id, "--cwd", trial.workspace)
        trial.run("--task", made["task"])
    assert "heron" in trial.told and "taking over a task" not in trial.told


def own_deny_rule(trial):
    if trial.name == "copilot":  # it takes them on its command line alone
        command = ["copilot", "--acp", "--stdio", "--deny-tool=shell(touch)"]
        settings = f"[providers.copilot]\ncommand = {json.dumps(command)}"
    else:
        settings = ""
    with trial.playing([Run("touch a.txt"), Say("Done.")], settings):
        if not settings:
            scenarios.deny_in_own_settings(trial.name, trial.user, "touch")
        trial.run()
    assert not trial.has("a.txt") and "touch a.txt" in trial.told


BEHAVIOURS = {
    "plan": plan,
    "plan first": plan_first,
    "question": question,
    "subagent": subagent,
    "background work": background_work,
    "long command": long_command,
    "limit": limit,
    "overload": overload,
    "cancel": cancel,
    "resume": resume,
    "import": import_,
    "own deny rule": own_deny_rule,
}
