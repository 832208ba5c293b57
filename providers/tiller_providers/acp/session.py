"""One agent's process and its ACP session: the connection, the handshake and the options."""

import asyncio
import signal
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Self

from msgspec import Struct

from tiller.base.redaction import mask
from tiller.model.quota import QuotaWindow
from tiller.model.route import Route
from tiller.system.child import Child, spawn
from tiller.turn.prompts import SlashCommand
from tiller.turn.provider import ProviderError
from tiller_providers.acp.background import Background
from tiller_providers.acp.definition import Definition, extension
from tiller_providers.acp.extensions import Extensions
from tiller_providers.acp.failures import explain
from tiller_providers.acp.launch_plan import LaunchPlan
from tiller_providers.acp.memory import Memory, worker_label
from tiller_providers.acp.options import Category, Options, find, pick_one, word_for
from tiller_providers.acp.plans import Plans
from tiller_providers.acp.quota import windows_in
from tiller_providers.acp.requests import METHODS, Requests
from tiller_providers.acp.retries import Retries
from tiller_providers.acp.updates import Updates, as_a_subagents, commands_in
from tiller_providers.rpc.connection import (
    ABOUT,
    METHOD_NOT_FOUND,
    NO_ANSWER,
    PERMISSION,
    READ_BYTES,
    REQUEST_CANCELLED,
    Connection,
    Listener,
    RpcError,
    Silence,
)
from tiller_providers.rpc.fields import Json, at, table_at, text_at
from tiller_providers.rpc.framing import Framer, FramingError

_END_SECONDS = 2.0
_STDERR_BYTES = 1 << 14
_STDERR_SHOWN = 600
_MAX_BACKLOG = 100_000
_EXTENSIONS = {"terminal_output_delta": True, "subagent-transcript": True}
PROTOCOL_VERSION = 1
#: Agents: Silence in a step of an agent's handshake, in seconds. The start fails.
HANDSHAKE_SECONDS = 90


class AgentConnection(Connection):
    def __init__(self, name: str, child: Child, listener: Listener) -> None:
        super().__init__(child.stdin, listener)
        self.child = child
        self._name = name
        self._stderr = b""
        self._draining = asyncio.create_task(self._drain_stderr())
        self._reading = asyncio.create_task(self._read())
        self._watching = asyncio.create_task(self._end_after_exit())

    @property
    def alive(self) -> bool:
        return self.failure is None and self.child.returncode is None

    async def close(self) -> None:
        self.fail(ProviderError(f"{self._name} was closed."))
        tasks = (self._watching, self._reading, self._draining)
        try:
            await self.withdraw_requests()
        finally:
            await self.child.end(_END_SECONDS)
            for task in tasks:
                task.cancel()
        await asyncio.wait(tasks)

    async def _read(self) -> None:
        try:
            await self.read(self.child.stdout, Framer())
            self.fail(await self._explain_end())
        except FramingError as error:
            self.fail(ProviderError(f"{self._name} sent {error}. Ask for less output at a time."))
        except Exception as error:  # such as a full disk under `emit`: the turn must hear of it
            self.fail(error)

    async def _drain_stderr(self) -> None:
        while data := await self.child.stderr.read(READ_BYTES):
            self._stderr = (self._stderr + data)[-_STDERR_BYTES:]

    async def _end_after_exit(self) -> None:
        """A grandchild may hold the output open. Ending it lets `_read` reach the end."""
        await self.child.wait()
        await self.child.end(_END_SECONDS / 4)

    async def _explain_end(self) -> ProviderError:
        if not self.failure:
            await asyncio.wait([self._draining, self._watching], timeout=_END_SECONDS)
        if (status := self.child.returncode) is None:
            how = "closed its output"
        elif status < 0:
            how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
        else:
            how = f"exited with status {status}"
        tail = mask(self._stderr.decode(errors="replace")).strip()[-_STDERR_SHOWN:]
        last_words = f" Its last output:\n{tail}" if tail else ""
        return ProviderError(f"{self._name} {how}. Try again, or pick another route.{last_words}")


class Turn(Struct):
    """Where the agent's messages go while a prompt is running."""

    updates: Updates
    requests: Requests
    is_stopping: bool = False


class AgentSession:
    def __init__(
        self, agent: Definition, child: Child, place: Json, silence: float, env: dict[str, str]
    ) -> None:
        self.connection = AgentConnection(agent.name, child, self)
        self.options = Options()
        self.hello: Json = {}
        self.id = ""
        self.login = ""
        self.resume_failure: str | None = None
        self.on_commands: Callable[[list[SlashCommand]], object] = lambda _: None
        self.on_title: Callable[[str], object] = lambda _: None
        self.on_quota: Callable[[list[QuotaWindow]], object] = lambda _: None
        self.turn: Turn | None = None
        self.background = Background(agent.background, child)
        self.background.on_working = self._note_work
        self.retries = Retries(agent, env, silence)
        self.on_resumed: Callable[[], object] = lambda: None
        # What it has sent since it went back to work by itself, until a turn takes that over.
        self._backlog: list[Callable[[Updates], None]] | None = None
        self._is_taken = asyncio.Event()
        self._children: set[str] = set()  # its subagents' sessions
        self._agent = agent
        self._place = place
        self._timeout = min(silence, HANDSHAKE_SECONDS)
        self._asking_modes = agent.asking_modes
        self._extensions = Extensions()
        self._correcting: asyncio.Task[None] | None = None

    @classmethod
    async def start(
        cls, agent: Definition, plan: LaunchPlan, workspace: Path, silence: float
    ) -> Self:
        try:
            child = await spawn(plan.argv, cwd=workspace, env={**plan.env, "PWD": str(workspace)})
        except (OSError, ValueError) as error:
            raise ProviderError(
                f"{agent.name} could not be started: {error}. Check its command, or reinstall it."
            ) from error
        place: Json = {"cwd": str(workspace), "mcpServers": plan.servers}
        if plan.session_meta:
            place["_meta"] = plan.session_meta
        return cls(agent, child, place, silence, plan.env)

    @property
    def version(self) -> str | None:
        return text_at(self.hello, "agentInfo.version")[:40] or None

    @property
    def worker(self) -> str:
        return worker_label(self._agent, text_at(self.hello, "agentInfo.name"), self.version)

    async def call(self, method: str, params: Json, timeout: float | None = None) -> Json:
        timeout = timeout or self._timeout
        try:
            async with asyncio.timeout(max(timeout, 2 * HANDSHAKE_SECONDS)):  # it may log forever
                return await self.connection.finish(self.connection.start(method, params), timeout)
        except RpcError as error:
            raise explain(self._agent, error) from error
        except (Silence, TimeoutError):
            stuck = ProviderError(
                f"{self._agent.name} did not answer `{method}` within {timeout:g} s. "
                "Check that its command starts an ACP agent."
            )
            self.connection.fail(stuck)
            raise stuck from None

    async def initialize(self) -> None:
        files = {"readTextFile": self._agent.dialect.reads_through_client, "writeTextFile": True}
        can: Json = {"fs": files, "auth": {"terminal": True}, "elicitation": {"form": {}}}
        can |= self._can_show()
        params = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": can,
            "clientInfo": ABOUT,
        }
        self.hello = await self.call("initialize", params)
        if (version := at(self.hello, "protocolVersion", int)) != PROTOCOL_VERSION:
            raise ProviderError(
                f"{self._agent.name} speaks ACP version {version}, and Tiller speaks "
                f"{PROTOCOL_VERSION}. Update whichever is older."
            )

    def _can_show(self) -> Json:
        meta = _EXTENSIONS | self._agent.background.subscription
        can: Json = {"session": {"notices": {}, "compaction": {}}, "_meta": meta}
        return can | {"subagents": {}} if self._agent.dialect.child_sessions else can

    def use_servers(self, servers: list[Json]) -> None:
        self._place["mcpServers"] = servers

    async def is_signed_out(self) -> bool:
        """Some agents open a session without a login, and refuse only the prompt."""
        if at(self.hello, "agentCapabilities.auth.status", dict) is None:
            return False
        return (await self.call("auth/status", {})).get("state") == "unauthenticated"

    async def read_quota(self, seconds: float) -> None:
        """Waits that long for the answer, which is still taken if it comes later."""
        if at(self.hello, "agentCapabilities.quota", dict) is not None and self.connection.alive:
            call = self.connection.start("quota/status", {})
            call.add_done_callback(self._take_quota)
            await asyncio.wait([call], timeout=seconds)

    def _take_quota(self, call: asyncio.Future[Json | Exception]) -> None:
        # An agent that could not reach its vendor answers with no pools, which is no news.
        status = None if call.cancelled() else call.result()
        if isinstance(status, dict) and (windows := windows_in(status, self._agent.quota)):
            self.on_quota(windows)

    async def create(self, memory: Memory) -> None:
        result = await self.call("session/new", self._place)
        self.id = text_at(result, "sessionId")
        if not self.id:
            raise ProviderError(f"{self._agent.name} opened no session. Update or reinstall it.")
        self.options.read(result)
        model = self.options.get("model")
        memory.update(default_model=model.current if model else "")
        self.remember(memory)

    async def resume(self, id: str) -> bool:
        """What `session/load` replays arrives outside any turn, and so is dropped."""
        can = table_at(self.hello, "agentCapabilities")
        ways = {
            "session/resume": at(can, "sessionCapabilities.resume", dict) is not None,
            "session/load": can.get("loadSession") is True,
        }
        for method in (method for method, is_offered in ways.items() if is_offered):
            try:
                self.options.read(await self.call(method, {"sessionId": id, **self._place}))
            except ProviderError as error:
                cause = error.__cause__ if isinstance(error.__cause__, RpcError) else None
                self.resume_failure = f"It said: {cause}"[:400] if cause else str(error)
                continue
            self.id = id
            return True
        return False

    async def fork(self, id: str) -> bool:
        if at(self.hello, "agentCapabilities.sessionCapabilities.fork", dict) is None:
            return False
        try:
            result = await self.call("session/fork", {"sessionId": id, **self._place})
        except ProviderError:
            return False
        if (copy := text_at(result, "sessionId")) in ("", id):
            return False
        self.id = copy
        self.options.read(result)
        return True

    async def set_extras(self, wanted: Mapping[str, str | bool]) -> list[str]:
        """Returns those that are not on offer, which can depend on the model."""
        missed = []
        for id, setting in wanted.items():
            word = word_for(setting)
            extra = self.options.extras.get(id)
            if not (extra and (value := find(extra.values, word))):
                missed += [f"{id} = {word}"] if word != "off" else []
            elif extra.current != value.id:
                params = {"sessionId": self.id, "configId": id, "value": value.id}
                self.options.read(await self.call("session/set_config_option", params))
        return missed

    def remember(self, memory: Memory) -> None:
        model, level = self.options.get("model"), self.options.get("thought_level")
        levels = {model.current if model else "": level.values if level else []}
        # The first value seen stands for its default, since Tiller may have set the present one.
        extras = self.options.extras | {each.id: each for each in memory.seen.extras}
        memory.update(
            extras=list(extras.values()),
            worker=self.worker,
            version=self.version,
            failure=None,
            login=self.login,
            models=model.values if model else [],
            levels=memory.seen.levels | levels,
        )

    async def follow(self, route: Route) -> None:
        """The model comes first, since the levels on offer depend on it."""
        if route.model:
            await self._choose("model", "model", route.model)
        if route.reasoning:
            await self._choose("thought_level", "reasoning level", route.reasoning)

    async def set_planning(self, is_on: bool) -> None:
        """Its own plan mode gives better plans. It is the sandbox that keeps it from writing."""
        plans, option = self._agent.plans, self.options.get("mode")
        if plans.option:
            id, on, off = plans.option
            params = {"sessionId": self.id, "configId": id, "value": on if is_on else off}
            self.options.read(await self.call("session/set_config_option", params))
        elif plans.mode and option and find(option.values, plans.mode):
            await self._choose("mode", "mode", plans.mode if is_on else self._asking_modes[0])

    def follow_plans(self, plans: Plans) -> None:
        """Ends the prompt at a plan that is not approved. An approval widens no mode."""
        option = self.options.get("mode")
        before = option.current if option else None

        def hold_mode() -> None:
            now = self.options.get("mode")
            if before and now and now.current != before and not self._asking_modes:
                self._asking_modes = [before, now.current]

        plans.on_approved = hold_mode
        plans.on_held_back = lambda: self.connection.notify(
            "session/cancel", {"sessionId": self.id}
        )

    async def turn_asking_on(self) -> None:
        modes, option = self._asking_modes, self.options.get("mode")
        if not (modes and option):
            return
        if not find(option.values, modes[0]):
            raise ProviderError(
                f"{self._agent.name} no longer offers the mode {modes[0]!r}, in which it asks "
                "before it acts. Update Tiller, or go back to an earlier version of the agent."
            )
        await self._choose("mode", "mode", modes[0])

    async def _choose(self, category: Category, what: str, wanted: str) -> None:
        option = self.options.get(category)
        if not (option and (value := find(option.values, wanted))):
            cure = pick_one(option.values if option else [])
            raise ProviderError(f"{self._agent.name} does not offer the {what} {wanted!r}. {cure}")
        if option.current != value.id:
            method, params = self.options.request(category, value.id)
            result = await self.call(method, {"sessionId": self.id, **params})
            self.options.note(category, value.id)
            self.options.read(result)

    @property
    def has_resumed(self) -> bool:
        return self._backlog is not None and self.connection.alive

    def begin_turn(self, turn: Turn) -> None:
        self.turn, backlog, self._backlog = turn, self._backlog, None
        self._is_taken.set()
        for deliver in backlog or []:
            deliver(turn.updates)

    async def until_its_turn(self) -> None:
        if self.has_resumed:
            await self._is_taken.wait()

    def _note_work(self) -> None:
        if not self.turn and self._backlog is None:
            self._backlog = []
            self._is_taken.clear()
            self.on_resumed()

    def _read(self, update: Json) -> None:
        if update.get("sessionUpdate") == "subagent_update":
            self._children.add(text_at(update, "sessionId"))
        if update:
            self._deliver(partial(Updates.read, update=update))

    def _deliver(self, deliver: Callable[[Updates], None]) -> None:
        self.retries.note_progress()
        if self.turn:
            deliver(self.turn.updates)
        elif self._backlog is not None and len(self._backlog) < _MAX_BACKLOG:
            self._backlog.append(deliver)

    async def close(self) -> None:
        if self._correcting:
            self._correcting.cancel()
        await self.connection.close()

    def on_texts(self, texts: list[str]) -> None:
        if prefix := self._agent.dialect.mode_message:
            for text in (text for text in texts if text.startswith(prefix)):
                self.options.note("mode", text.removeprefix(prefix).strip())
                self._keep_asking()
            texts = [text for text in texts if not text.startswith(prefix)]
        self._deliver(partial(Updates.read_more, texts=texts))

    def on_notification(self, method: str, params: Json) -> None:
        self.background.read(method, params)
        update = table_at(params, "update") if method == "session/update" else {}
        if method == "_auth/status_update":
            self.login = text_at(params, "authStatus.kind")
        elif method == "quota/status_update":
            self.on_quota(windows_in(params, self._agent.quota))
        elif update and text_at(params, "sessionId") in self._children:
            self._read(as_a_subagents(update, params["sessionId"]))
        elif update.get("sessionUpdate") in ("current_mode_update", "config_option_update"):
            self.options.read(update)
            self._keep_asking()
        elif update.get("sessionUpdate") == "session_info_update" and text_at(update, "title"):
            self.on_title(update["title"])
            self._read(update)
        elif update.get("sessionUpdate") == "available_commands_update":
            self.on_commands(commands_in(update))
        elif self.turn and method != "session/update" and (kind := extension(method)):
            self._extensions.show(kind, params, self.turn.requests.host)
        else:
            self._read(update)

    async def on_request(self, method: str, params: Json) -> Json:
        self.background.read(method, params)
        if (kind := extension(method)) and (turn := self.turn) and not turn.is_stopping:
            requests = turn.requests
            return await self._extensions.answer(kind, params, requests.host, requests.plans)
        if kind:
            return NO_ANSWER
        if method not in METHODS:
            raise RpcError(METHOD_NOT_FOUND, "Method not found")
        await self.until_its_turn()
        if self.turn and not self.turn.is_stopping:
            return await self.turn.requests.answer(method, params)
        if method == PERMISSION:
            return NO_ANSWER
        raise RpcError(REQUEST_CANCELLED, "No turn is running.")

    def _keep_asking(self) -> None:
        modes, option = self._asking_modes, self.options.get("mode")
        has_left = modes and option and option.current not in modes
        if has_left and self.turn and not self._correcting:
            self._correcting = asyncio.create_task(self._correct_mode())

    async def _correct_mode(self) -> None:
        try:
            await self.turn_asking_on()
        except ProviderError as error:
            self.connection.fail(error)
        finally:
            self._correcting = None
