"""Turns whose edits the test makes itself, through the host's real record of a turn."""

import asyncio
import json
import os
import subprocess
import sys
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path

from support.folders import GIT_IDENTITY, plant
from support.host import NORMAL
from support.terminal import configure
from tiller.base.ids import new_id, now
from tiller.changes.past_turns import History
from tiller.changes.scopes import review
from tiller.changes.undo import propose_redo, propose_undo
from tiller.model.events import Permission, Prompt, Result, ToolCall
from tiller.model.task import Task
from tiller.turn.changes import TurnChanges
from tiller_app.wiring import build_host

_calls = count()


def numbered(lines=30, **changed):
    """`numbered(_3="x")` has x as its third line."""
    return "".join(f"{changed.get(f'_{n}', f'line {n}')}\n" for n in range(1, lines + 1))


def contents(folder):
    """Every file and link outside .git, with its mode."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (os.path.join(parent, name) for name in [*files, *folders]):
            if os.path.islink(path):
                found[os.path.relpath(path, folder)] = os.readlink(path)
            elif os.path.isfile(path):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, folder)] = (os.stat(path).st_mode, file.read())
    return found


def shell(folder, command, check=True):
    """Work for a call."""
    options = {"cwd": folder, "env": os.environ | GIT_IDENTITY, "capture_output": True}
    return lambda: subprocess.run(["sh", "-ec", command], check=check, **options)


class Bench:
    def __init__(self, workspace, id=None):
        """On a new task, or on the one with this id."""
        self.workspace = workspace
        self.host = build_host()
        self.tasks, self.receipts = self.host.stores.tasks, self.host.stores.receipts
        if id:
            self.task = self.tasks.get(id)
            return
        self.task = Task(
            id=new_id("t"),
            title="Edit",
            workspace=str(workspace),
            created=now(),
            updated=now(),
            access="edit",
            mode="normal",
        )
        self.tasks.add(self.task)

    @asynccontextmanager
    async def running(self):
        task = self.task
        self.tasks.update(task, turns=task.turns + 1, status="running")
        self.tasks.append(task.id, [Prompt("Edit", now())])
        self.changes = TurnChanges(task, lambda event: self.tasks.append(task.id, [event]))
        self.changes.begin()
        await self.changes.ready()
        yield self.changes.activity
        self.result = Result(task.id, "done", None, task.workspace)
        await self.changes.report(self.result)
        self.tasks.update(task, status="done")
        self.tasks.append(task.id, [self.result])

    async def call(self, work, kind="execute"):
        """An approved tool call, with the checkpoints that a pause on either side would bring."""
        paths = [str(self.workspace / name) for name in work] if kind == "edit" else []
        call = ToolCall(f"call-{next(_calls)}", "Run", kind, paths=paths)
        await self.changes.so_far()
        self.changes.activity.note(Permission(call.id, call, "allowed"))
        plant(self.workspace, work) if isinstance(work, dict) else work()
        self.changes.activity.note(ToolCall(call.id, "Run", kind, "completed", paths=paths))
        await self.changes.so_far()
        await asyncio.sleep(0.012)  # a tick of the clock that files are stamped by

    async def turn(self, work):
        async with self.running():
            await self.call(work)
        return self.result

    @property
    def history(self):
        return History(self.tasks, self.task.id)

    async def propose(self, turn=None, **options):
        return await propose_undo(self.task, self.history, turn, **options)

    async def do(self, proposal):
        return await self.host.review.carry_out(self.task.id, proposal)

    async def undo(self, turn=None, **options):
        return await self.do(await self.propose(turn, **options))

    async def redo(self, turn=None):
        return await self.do(await propose_redo(self.task, self.history, turn))

    async def review(self, scope):
        return await review(self.task, self.history, scope)


def actions(proposal):
    return {step.path: step.action for step in proposal.plan.steps}


def tool(id, status="in_progress"):
    update = {"sessionUpdate": "tool_call", "toolCallId": id, "kind": "execute", "status": status}
    return {"method": "session/update", "params": {"sessionId": "s", "update": update}}


def scripted(home, *turns):
    """Sets up an agent that plays these steps in the workspace. Returns the folder of its log."""
    folder = home.with_name(f"{home.name}-agent")
    configure(home, NORMAL, scripted_entry(folder, "scripted", *turns))
    return folder


def scripted_entry(folder, name, *turns):
    folder.mkdir()
    script = {
        "initialize": [[{"result": {"protocolVersion": 1, "agentCapabilities": {}}}]],
        "session/new": [[{"result": {"sessionId": "s"}}]],
        "session/prompt": [[*steps, {"result": {"stopReason": "end_turn"}}] for steps in turns],
    }
    (folder / "script.json").write_text(json.dumps(script))
    command = [sys.executable, str(Path(__file__).with_name("acp_script_agent.py")), str(folder)]
    return f"[providers.{name}]\ncommand = {json.dumps(command)}"
