"""The one MCP server that an outside agent is given: the hub's tools, each call ruled on first."""

import asyncio
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from tiller.base.ids import new_id
from tiller.model.events import Notice
from tiller.turn.provider import Answered, StartHost, TurnHost
from tiller_providers.mcp.hub import Hub, failure
from tiller_providers.rpc.connection import METHOD_NOT_FOUND, Connection, RpcError
from tiller_providers.rpc.fields import Json, table_at, text_at
from tiller_providers.rpc.framing import Framer, FramingError

if TYPE_CHECKING:
    from tiller_providers.mcp.http_relay import HttpRelay

NAME = "tiller"
PROGRESS_SECONDS = 10.0
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")

TimerPause = Callable[[], AbstractContextManager[None]]


class Gate:
    def __init__(self, workspace: Path) -> None:
        self.hub = Hub(workspace)
        self._workspace = workspace
        self.is_listed = False  # the agent has listed the tools, or the user knows that it has not
        self.folder: Path | None = None  # holds the socket, and only this user can enter it
        self._temporary: TemporaryDirectory[str] | None = None
        self._listening: asyncio.Server | None = None
        self._relay: HttpRelay | None = None
        self._told = ""
        self._callers: dict[Caller, asyncio.StreamWriter] = {}
        self._host: TurnHost | None = None
        self.opened_for: StartHost | None = None
        self._ruled: list[tuple[str, Json, Answered]] = []
        self._pause_timer: TimerPause = nullcontext

    async def leave_out_own(self, agent: str, env: Mapping[str, str], host: StartHost) -> None:
        """The agent starts the servers of its own settings itself, and would list them twice."""
        servers = {name: entry for name, entry in host.settings.mcp.items() if entry.enabled}
        if not servers or host.access == "read-only":
            return
        from tiller_providers.mcp.agent_servers import SOURCES, is_same, servers_of

        found = await asyncio.to_thread(servers_of, agent, env, self._workspace)
        own = [each for each in found if each.entry and each.entry.enabled]
        self.hub.left_out = {
            name
            for name, entry in servers.items()
            if any(is_same(name, entry, each) for each in own)
        }
        if names := ", ".join(sorted(self.hub.left_out)):
            own_copy = f"{SOURCES[agent].name} has {names} in its own MCP settings"
            host.emit(Notice(f"{own_copy}, so those calls do not pass through Tiller."))

    async def open(self, host: StartHost) -> list[Json]:
        """The `mcpServers` of the agent's session."""
        await self.hub.begin_turn(host)
        self.opened_for = host
        if not self.hub.has_servers:
            return []
        try:
            self._temporary = TemporaryDirectory(prefix="tiller-", ignore_cleanup_errors=True)
            self.folder = Path(self._temporary.name)
            self._listening = await asyncio.start_unix_server(self._serve, self.folder / "mcp")
        except OSError as error:
            host.emit(Notice(f"MCP servers are off: no socket can be made ({error}).", "warning"))
            return []
        relay = ["-I", "-S", str(Path(__file__).with_name("relay.py")), str(self.folder / "mcp")]
        return [{"name": NAME, "command": sys.executable, "args": relay, "env": []}]

    async def over_http(self) -> list[Json]:
        """In place of what `open` returned."""
        assert self.folder
        await asyncio.to_thread(import_module, "tiller_providers.mcp.http_relay")
        from tiller_providers.mcp.http_relay import HttpRelay

        self._relay = self._relay or HttpRelay(self.folder / "mcp")
        secret = {"name": "Authorization", "value": self._relay.authorization}
        return [{"type": "http", "name": NAME, "url": self._relay.url, "headers": [secret]}]

    async def begin_turn(self, host: TurnHost, pause_timer: TimerPause) -> None:
        """`pause_timer` keeps a wait at the gate from counting as the agent's silence."""
        if self.folder and host is not self.opened_for:
            with self._announcing_changes():
                await self.hub.begin_turn(host)
        self._host, self._pause_timer = host, pause_timer

    async def end_turn(self) -> None:
        self._host, self._ruled = None, []
        await asyncio.gather(*(caller.connection.withdraw_requests() for caller in self._callers))

    def untold_instructions(self) -> str:
        """To end a prompt with, for an agent that drops what `initialize` says."""
        told, self._told = self._told, self.hub.instructions
        return f"\n\n{self._told}" if self._told not in ("", told) else ""

    def note_if_unused(self, agent: str, host: TurnHost) -> None:
        if self.folder and self.hub.tools and not self.is_listed:
            self.is_listed = True
            cure = "If it has a folder trust of its own, trust this folder there."
            host.emit(Notice(f"{agent} did not load your MCP servers. {cure}", "warning"))

    async def rule_early(self, name: str, arguments: Json) -> None:
        """While the agent waits. The answer holds for one call with just these arguments."""
        if self._host and (tool := self.hub.tools.get(name)):
            answer = await self._host.permit(tool.describe(new_id("c"), arguments))
            self._ruled.append((name, arguments, answer))

    async def call(self, name: str, arguments: Json) -> Json:
        if not (host := self._host):
            return failure("No turn is running.")
        if not (tool := self.hub.tools.get(name)):
            return failure(f"There is no tool {name[:80]!r}.")
        with self._pause_timer(), self._announcing_changes():
            early = self._early_answer(name, arguments)
            answer = early or await host.permit(tool.describe(new_id("c"), arguments))
            if not answer.allowed:
                return failure(f"Not allowed. {answer.reason}")
            await self.hub.refresh(tool.server, host)
            if self.hub.tools.get(name) != tool:
                return failure("Not run: this tool's definition has changed.")
            result = await self.hub.call(tool, arguments, host)
            await self.hub.refresh(tool.server, host)
            return result

    async def close(self) -> None:
        await self.end_turn()
        if self._listening:
            self._listening.close()
        for writer in self._callers.values():
            writer.close()
        if self._relay:
            await self._relay.close()
        if self._temporary:
            self._temporary.cleanup()
        await self.hub.close()

    def _early_answer(self, name: str, arguments: Json) -> Answered | None:
        for place, ruled in enumerate(self._ruled):
            if ruled[:2] == (name, arguments):
                return self._ruled.pop(place)[2]
        return None

    @contextmanager
    def _announcing_changes(self) -> Iterator[None]:
        before = self.hub.tools
        yield
        if self.hub.tools is not before:
            for caller in self._callers:
                caller.connection.notify("notifications/tools/list_changed", {})

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._callers[caller := Caller(self, writer)] = writer
        try:
            with suppress(FramingError, OSError):
                await caller.connection.read(reader, Framer())
            await caller.connection.withdraw_requests()
        finally:
            del self._callers[caller]
            writer.close()


class Caller:
    """One MCP client in the agent."""

    def __init__(self, gate: Gate, writer: asyncio.StreamWriter) -> None:
        self.connection = Connection(writer, self)
        self._gate = gate

    def on_texts(self, texts: list[str]) -> None:
        pass

    def on_notification(self, method: str, params: Json) -> None:
        pass

    async def on_request(self, method: str, params: Json) -> Json:
        match method:
            case "initialize":
                asked = text_at(params, "protocolVersion")
                return {
                    "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[-1],
                    "capabilities": {"tools": {"listChanged": True}},
                    "serverInfo": {"name": NAME, "version": "1"},
                    **({"instructions": said} if (said := self._gate.hub.instructions) else {}),
                }
            case "ping":
                return {}
            case "tools/list":
                self._gate.is_listed = True
                tools = [
                    {"name": tool.name, "description": tool.description, "inputSchema": tool.schema}
                    for tool in self._gate.hub.tools.values()
                ]
                return {"tools": tools}
            case "tools/call":
                return await self._call(params)
        raise RpcError(METHOD_NOT_FOUND, "Method not found")

    async def _call(self, params: Json) -> Json:
        token = table_at(params, "_meta").get("progressToken")
        waiting = asyncio.create_task(self._show_progress(token))
        try:
            return await self._gate.call(text_at(params, "name"), table_at(params, "arguments"))
        finally:
            waiting.cancel()

    async def _show_progress(self, token: object) -> None:
        """So that the agent does not give up while the user decides."""
        progress = 0
        while token is not None:
            await asyncio.sleep(PROGRESS_SECONDS)
            progress += 1
            self.connection.notify(
                "notifications/progress", {"progressToken": token, "progress": progress}
            )
