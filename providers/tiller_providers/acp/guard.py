"""Holds the protected paths and the deny rules for what an outside agent does without asking.

The agent runs hook.py before each tool call, or else is made to ask about calls that only read.
The guard can only refuse: a call that it passes still meets the agent's own rules.
"""

import asyncio
import json
import re
import shlex
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from msgspec.structs import replace

from tiller.base.ids import new_id
from tiller.model.events import Notice, ToolCall
from tiller.settings.schema import Settings
from tiller.turn.provider import ProviderError, TurnHost
from tiller_providers.acp.agent_settings import read_dotenv
from tiller_providers.acp.definition import Definition
from tiller_providers.acp.retries import Retries
from tiller_providers.rpc.connection import PERMISSION, RpcError
from tiller_providers.rpc.fields import Json, amount_at, at, table_at, text_at

HOOK_VARIABLE = "TILLER_HOOK"
REFUSED = "Tiller refused this"
_SHOWN_FILES = 5


class Peer(Protocol):
    """The agent's session."""

    retries: Retries

    async def until_its_turn(self) -> None: ...

    def on_notification(self, method: str, params: Json) -> None: ...

    async def on_request(self, method: str, params: Json) -> Json: ...


class Guard:
    def __init__(self, agent: Definition, workspace: Path) -> None:
        self.folder: Path | None = None  # for the socket and the files that the agent is handed
        self.peer: Peer | None = None
        self.project_rules: list[str] = []  # that deny, from files that the agent may not load
        self._agent = agent
        self._workspace = workspace
        self._own: list[Path] = []
        self._search_path = ""
        self._temporary: TemporaryDirectory[str] | None = None
        self._server: asyncio.Server | None = None
        self._serving: set[asyncio.Task[object]] = set()
        self._host: TurnHost | None = None
        self._waiting: Callable[[], AbstractContextManager[None]] = nullcontext
        self._is_heard = False

    async def open(self, own: list[Path], search_path: str) -> dict[str, str]:
        """Returns the variables that the agent needs. `own` are its state folders."""
        self._own, self._search_path = own, search_path
        if not self._agent.guard:
            return {}
        try:
            self._temporary = TemporaryDirectory(prefix="tiller-", ignore_cleanup_errors=True)
            self.folder = Path(self._temporary.name)
            self._server = await asyncio.start_unix_server(self._serve, self.folder / "hook")
        except OSError as error:
            raise ProviderError(
                f"Tiller cannot make the socket that guards {self._agent.name}: {error}. "
                "Set TMPDIR to a short path that you can write."
            ) from error
        hook = [str(Path(__file__).with_name("hook.py")), str(self.folder / "hook")]
        return {HOOK_VARIABLE: shlex.join([sys.executable, "-I", "-S", *hook])}

    def begin_turn(
        self, host: TurnHost, waiting: Callable[[], AbstractContextManager[None]]
    ) -> None:
        """Time spent inside `waiting` does not count as the agent's silence."""
        self._host, self._waiting = host, waiting

    async def end_turn(self) -> None:
        self._host = None
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)

    async def close(self) -> None:
        await self.end_turn()
        if self._server:
            self._server.close()
        if self._temporary:
            self._temporary.cleanup()

    def warn_if_bypassed(self, calls: Iterable[ToolCall], host: TurnHost) -> None:
        """An agent's own settings can switch all hooks off."""
        has_run = any(call.command and call.status == "completed" for call in calls)
        if self._agent.guard and self._agent.guard.tools and has_run and not self._is_heard:
            self._is_heard = True
            text = (
                f"{self._agent.name} did not run Tiller's hook, so protected files and deny rules "
                "hold only where it asks. Turn hooks on in its settings, or Tiller's setting "
                "agents.confine."
            )
            host.emit(Notice(text, "warning"))

    async def answer_in_place_of_hook(self, call: ToolCall, host: TurnHost) -> bool | None:
        """For an agent that has no hook. None where the request needs the host's ruling."""
        guard = self._agent.guard
        if not guard or guard.tools or call.kind not in ("read", "search", "execute"):
            return None
        if call.kind == "search":
            if not (found := re.fullmatch(guard.search_title or "", call.title, re.DOTALL)):
                return None
            call = self._search(found.groupdict())
        if not (call.command or call.paths):
            return None
        if await self._refusal(call, host):
            return False
        return None if call.kind == "execute" else True

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.current_task()
        assert task
        self._serving.add(task)
        try:
            with suppress(OSError, ValueError, asyncio.CancelledError), self._waiting():
                search_path, _, request = (await reader.read()).partition(b"\0")
                self._search_path = search_path.decode(errors="replace")  # it has the agent's rg
                writer.write((await self._answer(json.loads(request))).encode(errors="replace"))
        finally:
            self._serving.discard(task)
            writer.close()

    async def _answer(self, request: Json) -> str:
        self._is_heard = True
        if self.peer:
            await self.peer.until_its_turn()
        if not (host := self._host):
            return "No turn is running."
        if self.peer and self._agent.guard and self._agent.guard.relays and "relay" in request:
            return await _relay(self.peer, request)
        call = self._call_in(request)
        if call and call.kind == "execute" and (refusal := await self._forbidden(call, host)):
            return refusal
        return (call and await self._refusal(call, host)) or "ok"

    async def _forbidden(self, call: ToolCall, host: TurnHost) -> str | None:
        from tiller.permissions.denials import command_denial

        found = await asyncio.to_thread(command_denial, call.command or "", self.project_rules)
        if not found or found.verdict != "deny":
            return None
        refusal = f"This project's own rules for {self._agent.name} forbid this command."
        host.emit(replace(call, status="failed", output=refusal))
        return refusal

    def _call_in(self, request: Json) -> ToolCall | None:
        assert self._agent.guard
        arguments = table_at(request, "tool_input")
        cwd = self._workspace / text_at(request, "cwd") / text_at(arguments, "workdir", "directory")
        match self._agent.guard.tools.get(text_at(request, "tool_name")):
            case "execute" if command := text_at(arguments, "command"):
                return ToolCall(new_id("call"), command, "execute", command=command, cwd=str(cwd))
            case "read" if name := text_at(arguments, "file_path", "filePath", "path"):
                path = cwd / Path(name).expanduser()
                return ToolCall(new_id("call"), f"Read {name}", "read", paths=[str(path)])
            case "search" if text_at(arguments, "output_mode") in ("", "content"):
                return self._search(arguments, cwd)
        return None

    def _search(self, arguments: Json, cwd: Path | None = None) -> ToolCall:
        """An agent's search tool, as the ripgrep command that finds at least as much."""
        pattern = text_at(arguments, "pattern")
        places = at(arguments, "paths", list) or [text_at(arguments, "path", "paths") or "."]
        words = ["rg", "--hidden", "--ignore-case"]
        words += ["--multiline"] if at(arguments, "multiline", bool) else []
        words += [f"--glob={glob}" for glob in text_at(arguments, "glob", "include").split()]
        command = shlex.join(
            [*words, "--", pattern, *(str(Path(str(p)).expanduser()) for p in places)]
        )
        title = f"Search for {pattern}"
        return ToolCall(new_id("call"), title, "search", command=command, cwd=str(cwd or ""))

    async def _refusal(self, call: ToolCall, host: TurnHost) -> str | None:
        """Why the call may not run. The host makes and records each refusal."""
        secrets, needs_ruling = await asyncio.to_thread(self._inspect, call, host.settings)
        if secrets:
            names = [str(path).removeprefix(f"{self._workspace}/") for path in secrets]
            await host.permit(ToolCall(call.id, call.title, "read", paths=list(map(str, secrets))))
            return (
                f"{REFUSED}, since it would show {', '.join(names[:_SHOWN_FILES])}, "
                "which may hold secrets. Go on without them. Narrow a search or a diff to other "
                "files."
            )
        if needs_ruling and not (answer := await host.permit(call)).allowed:
            return f"{REFUSED}. {answer.reason}"
        return None

    def _inspect(self, call: ToolCall, settings: Settings) -> tuple[list[Path], bool]:
        """The secrets that the call would show, and whether the host must rule on it."""
        from tiller.permissions.denials import denial, managed_denial
        from tiller.permissions.exposure import Exposure, prints_variables
        from tiller.permissions.rules import PathRule, rules_of

        assert self._agent.guard
        managed, own = settings.managed.deny, settings.permissions.deny
        if call.kind != "execute":  # a search only looks like a command here
            managed, own = [], [rule.text for rule in rules_of(PathRule, managed + own, "deny")]
        found = managed_denial(call, managed, self._workspace) or denial(call, own, self._workspace)
        if found and found.verdict == "deny":
            return [], True
        exposure = Exposure(self._workspace, self._own, self._search_path)
        if not call.command:
            return exposure.among(map(Path, call.paths)), False
        secrets = exposure.printed_by(call.command, call.cwd)
        for name in self._agent.dotenv_files if self._agent.dotenv_keys else []:
            file, loaded = read_dotenv(name, self._workspace)  # its commands inherit these
            if file and prints_variables(call.command, loaded):
                secrets += exposure.among([file])
        is_suspect = self._agent.guard.runs_any_program and not self._only_reads(call, settings)
        return secrets, is_suspect and bool(exposure.mentioned_in(call.command, call.cwd))

    def _only_reads(self, call: ToolCall, settings: Settings) -> bool:
        from tiller.permissions.access import rule_on

        deny = [*settings.permissions.deny, *settings.managed.deny]
        ruling = rule_on(
            call, access="read-only", workspace=self._workspace, allow=[], deny=deny, sandboxed=True
        )
        return ruling.verdict == "allow"


async def _relay(peer: Peer, request: Json) -> str:
    """What the agent does not forward: a retry, a cost, or a subagent's call or request."""
    if request["relay"] == "retry":
        peer.retries.note(text_at(request, "message"), wait=amount_at(request, "wait") or 0)
        return "ok"
    if request["relay"] == "cost":
        peer.on_notification("session/update", {"update": {**request, "sessionUpdate": "_cost"}})
        return "ok"
    call = table_at(request, "call")
    if request["relay"] != "permission":
        peer.on_notification("session/update", {"update": {**call, "sessionUpdate": "tool_call"}})
        return "ok"
    options = [{"optionId": "ok", "kind": "allow_once"}, {"optionId": "no", "kind": "reject_once"}]
    with suppress(RpcError):
        answer = await peer.on_request(PERMISSION, {"toolCall": call, "options": options})
        return text_at(answer, "outcome.optionId")
    return "no"
