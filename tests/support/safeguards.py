"""The real host with a scripted outside agent, and a selector that picks as it is told."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

from support.acp_rig import END, SCRIPT_AGENT, update
from support.builtin_rig import Rig
from tiller.contracts.feature import AuthoredTasks
from tiller.host.host import Host, Plugins
from tiller.model.receipt import ReceiptFilter
from tiller.model.selector import Answer, SelectorError
from tiller.model.task import Message, NewTask
from tiller.teams.feature import Teams
from tiller_providers.acp.source import AcpSource
from tiller_providers.builtin.source import BuiltinSource


class Told:
    """Each family gets the end of a label, or shares by label. It fails for any other family."""

    backend, max_candidates = "test", 16

    def __init__(self, **picks):
        self.picks = {family.replace("_", "-"): pick for family, pick in picks.items()}
        self.queries = []

    def get(self, *_):
        return self

    local = get

    async def choose(self, query):
        self.queries.append(query)
        pick = self.picks.get(query.family)
        pick = pick() if callable(pick) else pick
        shares = pick if isinstance(pick, dict) else {pick: 1.0} if pick else {}
        odds = {
            each.id: sum(share for end, share in shares.items() if each.label.endswith(end))
            for each in query.candidates
        }
        if not any(odds.values()):
            raise SelectorError("It has no answer.")
        return Answer(max(odds, key=odds.get), odds, "test")

    async def close(self):
        pass


class Guarded(Rig):
    def __init__(self, workspace, selector, answer):
        self.host = Host(
            Plugins(
                lambda memos: [BuiltinSource(), AcpSource(memos)],
                lambda: selector,
                lambda: [AuthoredTasks(), Teams()],
            ),
            attended=answer is not None,
            wait_for_selector=False,
        )
        self.host.turns.subscribe(self._hear)
        self.workspace, self._answer = workspace, answer
        self.task, self.events = None, []

    async def send(self, prompt="go", access="full", **options):
        """Returns once the observed decisions are on record too."""
        if self.task is None:
            self.task = (
                await self.host.turns.create_task(
                    NewTask(self.workspace), Message(prompt, access=access)
                )
            ).id
        result = await self.host.turns.send(self.task, Message(prompt, access=access, **options))
        await self.host.turns.decisions.observer.close()
        await asyncio.sleep(0)
        return result

    def receipts(self, family):
        return list(self.host.stores.receipts.find(ReceiptFilter(task=self.task, family=family)))[
            ::-1
        ]


@asynccontextmanager
async def guarded(workspace, selector=None, answer=None):
    rig = Guarded(workspace, selector or Told(), answer)
    try:
        yield rig
    finally:
        await rig.host.close()


def stages(**by_family):
    lines = [f'{name.replace("_", "-")} = "{stage}"' for name, stage in by_family.items() if stage]
    return "\n".join(["[families]", *lines, ""])


class Agent:
    """An outside agent that plays one list of steps for each prompt."""

    def __init__(self, folder, *turns, id="mine", session=None):
        self.folder = folder / f"agent-{id}"
        self.folder.mkdir()
        script = {
            "initialize": [[{"result": {"protocolVersion": 1, "agentCapabilities": {}}}]],
            "session/new": [[{"result": {"sessionId": "s", **(session or {})}}]],
            "session/prompt": [[*steps, END] for steps in turns or [[]]],
            "session/set_config_option": [[{"result": {}}]],
        }
        (self.folder / "script.json").write_text(json.dumps(script))
        command = [sys.executable, "-IS", str(SCRIPT_AGENT), str(self.folder)]
        self.entry = f"[providers.{id}]\ncommand = {json.dumps(command)}\n"

    @property
    def received(self):
        return list(map(json.loads, (self.folder / "received.jsonl").read_text().splitlines()))

    @property
    def prompts(self):
        sent = [each for each in self.received if each.get("method") == "session/prompt"]
        return [each["params"]["prompt"][0]["text"] for each in sent]


def ran(command, output="", status="completed", id="c"):
    content = [{"type": "content", "content": {"type": "text", "text": output}}]
    call = {"toolCallId": id, "title": command, "kind": "execute", "content": content}
    return update("tool_call", **call, rawInput={"command": command}, status=status)
