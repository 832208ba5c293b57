"""The built-in agent in the real host, against a model on loopback."""

import asyncio
import json
from contextlib import asynccontextmanager

from model_server import ScriptedModel
from support.builtin_server import RawModel
from tiller.contracts.feature import AuthoredTasks
from tiller.host.host import Host, Plugins
from tiller.model.events import Notice, Permission, Question, Text, ToolCall, Usage
from tiller.model.receipt import Receipt
from tiller.model.selector import Answer
from tiller.model.task import Message, NewTask
from tiller.teams.feature import Teams
from tiller_providers.builtin.source import BuiltinSource


def configure(home, url, *, api="openai", model="scripted", entry="", rest="", mode="normal"):
    base = url if api == "anthropic" else f"{url}/v1"
    (home / "config.toml").write_text(
        f'[selector]\nmode = "{mode}"\n'
        f'[models.m]\napi = "{api}"\nbase_url = "{base}"\nmodel = "{model}"\n{entry}\n{rest}\n'
    )


class Picks:
    """A selector that is sure of each focus in its list, and then abstains."""

    backend = "scripted"
    max_candidates = 4

    def __init__(self, *focuses):
        self.remaining = list(focuses)

    def get(self, mode, settings):
        return self

    async def choose(self, query):
        if query.family != "focus":
            return Answer(None, {c.id: 1 / len(query.candidates) for c in query.candidates}, "none")
        wanted = self.remaining.pop(0) if self.remaining else None
        ids = {c.facts["focus"]: c.id for c in query.candidates}
        if wanted not in ids:
            return Answer(None, dict.fromkeys(ids.values(), 1 / len(ids)), "scripted")
        return Answer(ids[wanted], {id: float(f == wanted) for f, id in ids.items()}, "scripted")

    async def close(self):
        pass


class Rig:
    def __init__(self, workspace, selector, answer):
        self.host = Host(
            Plugins(
                lambda memos: [BuiltinSource()],
                lambda: selector,
                lambda: [AuthoredTasks(), Teams()],
            ),
            attended=answer is not None,
            wait_for_selector=False,
        )
        self.host.turns.subscribe(self._hear)
        self.workspace, self._answer = workspace, answer
        self.task = None
        self.events = []

    async def send(self, prompt="go", access="full"):
        if self.task is None:
            self.task = (
                await self.host.turns.create_task(
                    NewTask(self.workspace), Message(prompt, access=access)
                )
            ).id
        return await self.host.turns.send(
            self.task, Message(prompt, route="builtin/m", access=access)
        )

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.01)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def calls(self):
        return list({call.id: call for call in self.of(ToolCall)}.values())

    @property
    def outputs(self):
        return [call.output for call in self.calls]

    @property
    def text(self):
        return "".join(event.text for event in self.of(Text))

    @property
    def notices(self):
        return [event.text for event in self.of(Notice)]

    @property
    def usage(self):
        return self.of(Usage)[-1]

    @property
    def asked(self):
        return [event for event in self.of(Permission) if event.state == "pending"]

    @property
    def focus_receipts(self):
        ids = dict.fromkeys(r.id for r in self.of(Receipt) if r.family == "focus")
        return [self.host.stores.receipts.get(id) for id in ids]

    def _hear(self, task, position, events):
        self.events += events
        for event in events:
            if isinstance(event, Permission | Question) and event.state == "pending":
                asyncio.get_running_loop().call_soon(
                    lambda event=event: self.host.turns.reply(task, event.id, self._answer(event))
                )


@asynccontextmanager
async def running(workspace, *, selector=None, answer=None):
    """`answer` plays the user: it turns a permission request or a question into a reply."""
    rig = Rig(workspace, selector or Picks(), answer)
    try:
        yield rig
    finally:
        await rig.host.close()


def results(request):
    """The tool results in a chat request."""
    return [m["content"] for m in request.body["messages"] if m["role"] == "tool"]


def assert_every_call_is_answered(request):
    waiting = []
    for message in request.body["messages"]:
        if message["role"] == "tool":
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting, json.dumps(request.body["messages"])
            waiting = [call["id"] for call in message.get("tool_calls", [])]
    assert not waiting


async def play(home, workspace, steps, *, access="full", answer=None, **settings):
    """One turn of a script. The rig gains its `result` and the model's `requests`."""
    with ScriptedModel(steps) as model:
        configure(home, model.url, **settings)
        async with running(workspace, answer=answer) as rig:
            rig.result, rig.requests = await rig.send(access=access), model.requests
    return rig


async def play_raw(home, workspace, *responses, **settings):
    with RawModel(*responses) as model:
        configure(home, model.url, **settings)
        async with running(workspace) as rig:
            rig.result, rig.requests = await rig.send(), model.requests
    return rig
