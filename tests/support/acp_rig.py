"""An ACP provider with a small real host around it, and agents to point it at."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec

from tiller.model.events import Text
from tiller.model.route import Route
from tiller.settings.schema import Settings
from tiller.store.database import KeyValues
from tiller.store.tasks import ProviderLog, TaskStore
from tiller.turn.budget import Meter
from tiller.turn.provider import Answered, SessionSpec
from tiller_providers.acp.setup import AgentSetup
from tiller_providers.acp.source import AcpSource

FLOOD = Path(__file__).parents[1] / "kit/flood_agent.py"
SCRIPT_AGENT = Path(__file__).with_name("acp_script_agent.py")
END = {"result": {"stopReason": "end_turn"}}
ANSWERED = {"await": "response"}
KINDS = ("allow_always", "allow_once", "reject_always", "reject_once")


def update(kind, /, **fields):
    params = {"sessionId": "s", "update": {"sessionUpdate": kind, **fields}}
    return {"method": "session/update", "params": params}


def say(text):
    return update("agent_message_chunk", content={"type": "text", "text": text})


def request(method, id="r", **params):
    return {"id": id, "method": method, "params": {"sessionId": "s", **params}}


def ask(id="r", kinds=KINDS, **call):
    options = [{"optionId": f"id-{kind}", "name": kind, "kind": kind} for kind in kinds]
    call = {"toolCallId": "c", **call}
    return request("session/request_permission", id, toolCall=call, options=options)


def select(category, current, *values):
    options = [v if isinstance(v, dict) else {"value": v, "name": v.title()} for v in values]
    return {
        "id": f"the-{category}",
        "category": category,
        "currentValue": current,
        "options": options,
    }


class Rig:
    """Also the provider's TurnHost. `allow` is None for a user who never answers."""

    def __init__(self, folder, workspace):
        self.folder, self.workspace, self.project = folder, workspace, workspace
        self.store = TaskStore()
        self.memos = KeyValues(self.store.database)
        self.source, self.setup = AcpSource(self.memos), AgentSetup(self.memos)
        self.settings, self.access, self.allow = Settings(), "ask", True
        self.events, self.asked, self.withdrawn = [], [], []
        self.thinking_seconds = 0
        self.questions, self.trusting = [], False
        self.id = "mine"
        self.attachments = []
        self.meter = Meter(self.settings.budget)
        self.is_planning = False

    def configure(self, **settings):
        self.settings = msgspec.convert(msgspec.to_builtins(self.settings) | settings, Settings)

    def flood(self, *options):
        command = [sys.executable, str(FLOOD), "-n", "30", *map(str, options)]
        self.configure(providers={self.id: {"command": command}})

    def script(self, *turns, id="mine", can=None, session=None, entry=None, **methods):
        """Each turn is a list of steps. `session_load=[...]` gives the steps for that method."""
        hello = {"protocolVersion": 1, "agentCapabilities": can or {}}
        hello["agentInfo"] = {"name": "scripted", "version": "1.2"}
        script = {
            "initialize": [[{"result": hello}]],
            "session/new": [[{"result": {"sessionId": "s", **(session or {})}}]],
            "session/prompt": list(turns) or [[END]],
            **{
                f"session/set_{what}": [[{"result": {}}]]
                for what in ("mode", "model", "config_option")
            },
            **{name.replace("_", "/", 1): [steps] for name, steps in methods.items()},
        }
        (self.folder / "script.json").write_text(json.dumps(script))
        command = [sys.executable, "-S", str(SCRIPT_AGENT), str(self.folder)]
        self.id = id
        self.configure(providers={id: {"command": command, **(entry or {})}})

    @asynccontextmanager
    async def opened(self, route=None, resume=None):
        log = ProviderLog(self.store.database, "t")
        route, read_only = Route.parse(route or self.id), self.access == "read-only"
        provider = self.source.create(
            SessionSpec(route, self.workspace, self.project, read_only, self.settings, resume, log)
        )
        try:
            self.session = await provider.open(self)
            yield provider
        finally:
            await provider.close()

    async def turn(self, route=None, resume=None):
        async with self.opened(route, resume) as provider:
            await provider.run("go", self)

    async def offer(self, route=None):
        await self.source.prepare(self.settings)
        return self.source.offer(Route.parse(route or self.id), self.settings, self.access)

    def emit(self, event):
        msgspec.json.encode(event)
        self.events.append(event)

    async def permit(self, call, *, sandbox=None):
        self.asked.append(call)
        try:
            await asyncio.sleep(999 if self.allow is None else self.thinking_seconds)
        except asyncio.CancelledError:
            self.withdrawn.append(call)
            raise
        return Answered(self.allow, "" if self.allow else "Not that.")

    async def ask(self, text, options):
        self.questions.append(text)
        return options[0] if self.trusting else None

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def text(self):
        return "".join(event.text for event in self.of(Text))

    @property
    def received(self):
        log = self.folder / "received.jsonl"
        return [json.loads(line) for line in log.read_bytes().splitlines()] if log.exists() else []

    @property
    def environment(self):
        return json.loads((self.folder / "environment.json").read_text())

    def sent(self, method):
        return [message["params"] for message in self.received if message.get("method") == method]

    @property
    def answers(self):
        return [m.get("result", m.get("error")) for m in self.received if "method" not in m]


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.01)
