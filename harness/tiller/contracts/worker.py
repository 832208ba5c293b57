"""The process in which a task's code runs, so that its hang or crash is a named stop."""

import asyncio
from pathlib import Path
from typing import get_args

from tiller.contracts import wire
from tiller.contracts.api import Evidence, Stop, StopStatus
from tiller.contracts.loading import Contract, described, load
from tiller.contracts.performing import Performer
from tiller.processes.channel import Channel
from tiller.redaction import whole_characters


class Server:
    """Answers the host's requests, and is the task's `Link` to the host."""

    contract: Contract
    performer: Performer

    def __init__(self) -> None:
        self.evidence: list[Evidence] = []
        self._kept: dict[tuple[str, str], Evidence] = {}
        self._evidence_bytes = 0
        self._overrun: Stop | None = None  # it holds even if the task catches it
        self._file = Path()
        self._channel = Channel[wire.Request](wire.Request)

    def serve(self) -> None:
        with asyncio.Runner() as runner:
            while request := self._channel.receive():
                self._channel.send(self._reply(runner, request))

    def keep(self, source: str, text: str) -> Evidence:
        source, text = whole_characters(source), whole_characters(text)
        if (source, text) not in self._kept:
            item = Evidence(f"e{len(self.evidence) + 1}", source, text)
            limit = self.contract.outline.budget.evidence_bytes
            if self._evidence_bytes + _size(item) > limit:
                detail = f"The evidence would pass its budget of {limit:,} bytes."
                self._overrun = Stop("budget_exceeded", "evidence_limit", detail)
                raise self._overrun
            self._note(item)
            self._channel.send(wire.Kept(item))
        return self._kept[source, text]

    def generate(self, generator: str, prompt: str) -> list[str]:
        self._channel.send(wire.Generate(str(generator), str(prompt)))
        if not isinstance(reply := self._channel.receive(), wire.Generated):
            raise SystemExit
        return reply.lines

    def _note(self, item: Evidence) -> None:
        self.evidence.append(item)
        self._kept[item.source, item.text] = item
        self._evidence_bytes += _size(item)

    def _reply(self, runner: asyncio.Runner, request: wire.Request) -> wire.Reply:
        try:
            if isinstance(request, wire.Load):  # outside the loop, which a file may start itself
                self._file = Path(request.file)
                self.contract = load(self._file)
                if request.inputs:
                    self.contract.read_inputs(request.inputs)
                return self.contract.outline
            reply = runner.get_loop().run_until_complete(self._answer(request))
            if self._overrun:
                raise self._overrun
            return reply
        except Stop as stop:
            if stop.status not in get_args(StopStatus):
                detail = f"A Stop's status is one of: {', '.join(get_args(StopStatus))}."
                return wire.Stopped("failed", "broken_contract", detail)
            return wire.Stopped(stop.status, str(stop.reason)[:100], str(stop.detail)[:4000])
        except Exception as error:
            return wire.Stopped("failed", "task_raised", described(error, self._file))

    async def _answer(self, request: wire.Request) -> wire.Reply:
        match request:
            case wire.Begin():
                for item in request.evidence:
                    self._note(item)
                self.performer = Performer(self.contract, request, self)
                return await self.performer.open()
            case wire.Look():
                return await self.performer.look()
            case wire.Narrow(tool, picked):
                return wire.Options(await self.performer.options(tool, picked))
            case wire.Recheck(tool, picked):
                return await self.performer.recheck(tool, picked)
            case wire.Act(tool, picked):
                return await self.performer.act(tool, picked)
        return await self.performer.close()


def _size(item: Evidence) -> int:
    return len(item.source.encode()) + len(item.text.encode())


if __name__ == "__main__":
    Server().serve()
