"""The process that runs a task's code and checks what it returns. A hang or crash stays here."""

import asyncio
import hashlib
import inspect
from collections.abc import Iterable
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, get_args

import msgspec

from tiller.base.formatting import clipped
from tiller.base.redaction import mask, whole_characters
from tiller.contracts import messages
from tiller.contracts.api import (
    Choice,
    Evidence,
    Link,
    NoReader,
    Observation,
    Stop,
    StopStatus,
    Verdict,
)
from tiller.contracts.loader import Contract, arguments_of, describe_error, load
from tiller.decide.state import MAX_TEXT
from tiller.errors import TillerError
from tiller.model.selector import ReaderName, Reading
from tiller.system.channel import Channel

#: Authored: Candidates for one parameter.
MAX_CANDIDATES = 10_000
#: Authored: A run's state, in bytes.
MAX_STATE = 16_000_000
MAX_SUMMARY = 2000  # characters of a summary
MAX_LABEL = 300
MAX_WANTED = 32
MAX_VERDICT = 200_000
T = TypeVar("T")

_arguments_of = cache(arguments_of)


class TaskInstance:
    """Calls one task's code, and checks what it returns against the protocol."""

    def __init__(self, contract: Contract, begin: messages.Begin, link: Link) -> None:
        self._contract = contract
        self._link = link
        self._fingerprint = ""
        self._values: dict[tuple[str, ...], dict[str, Any]] = {}  # by tool and picks, then key
        inputs = contract.read_inputs(begin.inputs)
        self._task = task = contract.task()
        task.goal, task.inputs, task._link = begin.goal, inputs, link
        task.workspace, task.folder = Path.cwd(), Path(begin.folder)
        try:
            task.state = msgspec.json.decode(begin.state or b"{}", type=contract.state)
        except msgspec.ValidationError as error:
            detail = f"The stored state does not fit its type: {error}"
            raise Stop("stale", "state_changed", detail) from error

    async def open(self) -> messages.Ok:
        await self._call("open", self._task.open)
        return messages.Ok()

    async def close(self) -> messages.Ok:
        await self._call("close", self._task.close)
        return messages.Ok()

    async def observe(self) -> messages.Assessment:
        verdict = _checked(await self._call("verify", self._task.verify), Verdict, "verify")
        if unknown := set(verdict.cites) - {item.id for item in self._link.evidence}:
            raise _broken_contract(
                f"`verify` cites {min(unknown)}, which is no evidence of this run."
            )
        answer = clipped(verdict.summary, MAX_VERDICT)
        assessment = messages.Assessment(verdict.passed, answer, list(dict.fromkeys(verdict.cites)))
        if verdict.passed:
            return assessment
        seen, self._fingerprint = await self._observe()
        assessment.summary, assessment.fingerprint = (
            clipped(seen.summary, MAX_SUMMARY),
            self._fingerprint,
        )
        assessment.wanted = [clipped(phrase, MAX_LABEL) for phrase in seen.wanted[:MAX_WANTED]]
        self._values.clear()
        for name, (tool, _) in self._contract.tools.items():
            if await self._is_allowed(name):
                options = await self.options(name, []) if tool.parameters else []
                if options or not tool.parameters:
                    assessment.tools[name] = options
                else:
                    assessment.empty.append(f"{name}.{next(iter(tool.parameters))}")
        return assessment

    async def options(self, name: str, picked: list[str]) -> list[messages.Option]:
        parameters = self._contract.tools[name][0].parameters
        parameter, source = list(parameters.items())[len(picked)]
        earlier, where = self._arguments(name, picked), f"{name}.{parameter}"

        async def listed() -> list[Any]:
            given = source(self._task, **{key: earlier[key] for key in _arguments_of(source)})
            given = await given if inspect.isawaitable(given) else given
            if not isinstance(given, Iterable):
                raise _broken_contract(f"The candidates of `{where}` must be a list of Choice.")
            return list(islice(given, MAX_CANDIDATES + 1))

        choices = await self._call(where, listed)
        if len(choices) > MAX_CANDIDATES:
            detail = f"`{where}` has over {MAX_CANDIDATES:,} candidates."
            raise Stop("budget_exceeded", "too_many_candidates", detail)
        values: dict[str, Any] = {}
        options = []
        for choice in choices:
            option = _option(choice, where)
            if option.key not in values:
                values[option.key] = choice.value
                options.append(option)
        self._values[name, *picked] = values
        return options

    async def recheck(self, name: str, picked: list[str]) -> messages.Ok:
        is_same = (await self._observe())[1] == self._fingerprint and await self._is_allowed(name)
        for length, key in enumerate(picked):
            is_same = is_same and key in {o.key for o in await self.options(name, picked[:length])}
        if not is_same:
            detail = f"Things changed after `{name}` was picked, so it did not run."
            raise Stop("stale", "observation_changed", detail)
        return messages.Ok()

    async def act(self, name: str, picked: list[str]) -> messages.Acted:
        method, arguments = self._contract.tools[name][1], self._arguments(name, picked)
        summary = await self._call(name, lambda: method(self._task, **arguments), "tool_raised")
        if not isinstance(summary, str | None):
            raise _broken_contract(
                f"`{name}` must return a summary or None, not {type(summary).__name__}."
            )
        state = _as_json(self._task.state, "The state")
        if len(state) > MAX_STATE:
            detail = f"The state is over {MAX_STATE:,} bytes."
            raise Stop("budget_exceeded", "state_limit", detail)
        try:  # now, and not only when the run has to resume
            msgspec.json.decode(state, type=self._contract.state)
        except msgspec.ValidationError as error:
            raise _broken_contract(
                f"`{name}` left a state that does not fit its type: {error}"
            ) from error
        return messages.Acted(clipped(summary or "", MAX_SUMMARY), state)

    def _arguments(self, name: str, picked: list[str]) -> dict[str, Any]:
        names = list(self._contract.tools[name][0].parameters)
        return {names[n]: self._values[name, *picked[:n]][key] for n, key in enumerate(picked)}

    async def _is_allowed(self, name: str) -> bool:
        when = self._contract.tools[name][0].when
        return when is None or bool(await self._call(f"{name}.when", lambda: when(self._task)))

    async def _observe(self) -> tuple[Observation, str]:
        seen = _checked(await self._call("observe", self._task.observe), Observation, "observe")
        return seen, hashlib.sha256(_as_json(seen, "The observation")).hexdigest()

    async def _call(self, name: str, function: Any, reason: str = "task_raised") -> Any:
        try:
            given = function()
            return await given if inspect.isawaitable(given) else given
        except Stop:
            raise
        except TillerError as error:
            raise Stop("failed", reason, str(error)) from error
        except (Exception, SystemExit) as error:
            detail = f"`{name}` raised {describe_error(error, self._contract.file)}"
            raise Stop("failed", reason, detail) from error


def _checked(value: Any, kind: type[T], method: str) -> T:
    """A Struct does not check its fields, and a `passed` of "no" must not pass."""
    if not isinstance(value, kind):
        raise _broken_contract(
            f"`{method}` must return {kind.__name__}, not {type(value).__name__}."
        )
    try:
        return msgspec.convert(msgspec.structs.asdict(value), kind)  # type: ignore[arg-type]
    except msgspec.ValidationError as error:
        raise _broken_contract(f"The {kind.__name__} of `{method}` is wrong: {error}") from error


def _option(choice: Any, where: str) -> messages.Option:
    if not isinstance(choice, Choice) or not isinstance(choice.text, str):
        raise _broken_contract(f"Each candidate of `{where}` must be a Choice(value, text).")
    hint = choice.hint
    if hint is not None and not (isinstance(hint, int | float) and 0 <= hint <= 1):
        raise _broken_contract(f"A hint is from 0 to 1, and `{where}` gave {hint!r}.")
    key = mask(_as_json(choice.value, f"A candidate of `{where}`").decode())
    text = choice.text or (choice.value if isinstance(choice.value, str) else key)
    label = clipped(" ".join(text.split()), MAX_LABEL)
    return messages.Option(key, label, None if hint is None else float(hint))


def _as_json(value: Any, what: str) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise _broken_contract(f"{what} does not fit in JSON: {error}") from error


def _broken_contract(detail: str) -> Stop:
    return Stop("failed", "broken_contract", detail)


class Server:
    """Answers the host's requests, and is the task's `Link` to the host."""

    contract: Contract
    instance: TaskInstance

    def __init__(self) -> None:
        self.evidence: list[Evidence] = []
        self._kept: dict[tuple[str, str], Evidence] = {}
        self._readings: dict[tuple[ReaderName, tuple[str, str]], Reading] = {}
        self._no_reader: dict[ReaderName, str] = {}  # and why
        self._evidence_bytes = 0
        self._overrun: Stop | None = None  # kept, in case the task catches the exception
        self._file = Path()
        self._channel = Channel[messages.Request](messages.Request)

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
            self._channel.send(messages.Kept(item))
        return self._kept[source, text]

    def generate(self, generator: str, prompt: str) -> list[str]:
        self._channel.send(messages.Generate(str(generator), str(prompt)))
        if not isinstance(reply := self._channel.receive(), messages.Generated):
            raise SystemExit
        return reply.lines

    def read(self, reader: ReaderName, pairs: Iterable[tuple[str, str]]) -> list[Reading]:
        """Each pair is read once in a run, since `verify` asks again at every step."""
        cut = [(_readable(asked), _readable(passage)) for asked, passage in pairs]
        new = [pair for pair in dict.fromkeys(cut) if (reader, pair) not in self._readings]
        if new and reader not in self._no_reader:
            self._channel.send(messages.Read(reader, new))
            if not isinstance(reply := self._channel.receive(), messages.Readings):
                raise SystemExit
            if reply.readings is None:
                self._no_reader[reader] = reply.reason
            for pair, reading in zip(new, reply.readings or [], strict=False):
                self._readings[reader, pair] = reading
        if new and reader in self._no_reader:
            raise NoReader(self._no_reader[reader])
        return [self._readings[reader, pair] for pair in cut]

    def _note(self, item: Evidence) -> None:
        self.evidence.append(item)
        self._kept[item.source, item.text] = item
        self._evidence_bytes += _size(item)

    def _reply(self, runner: asyncio.Runner, request: messages.Request) -> messages.Reply:
        try:
            if isinstance(
                request, messages.Load
            ):  # outside the loop, which a file may start itself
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
                return messages.Stopped("failed", "broken_contract", detail)
            return messages.Stopped(stop.status, str(stop.reason)[:100], str(stop.detail)[:4000])
        except Exception as error:
            return messages.Stopped("failed", "task_raised", describe_error(error, self._file))

    async def _answer(self, request: messages.Request) -> messages.Reply:
        match request:
            case messages.Begin():
                for item in request.evidence:
                    self._note(item)
                self.instance = TaskInstance(self.contract, request, self)
                return await self.instance.open()
            case messages.Observe():
                return await self.instance.observe()
            case messages.ListOptions(tool, picked):
                return messages.Options(await self.instance.options(tool, picked))
            case messages.Recheck(tool, picked):
                return await self.instance.recheck(tool, picked)
            case messages.Act(tool, picked):
                return await self.instance.act(tool, picked)
        return await self.instance.close()


def _readable(text: str) -> str:
    return whole_characters(str(text)[: MAX_TEXT * 2])


def _size(item: Evidence) -> int:
    return len(item.source.encode()) + len(item.text.encode())


if __name__ == "__main__":
    Server().serve()
