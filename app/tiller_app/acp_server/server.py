"""The methods of an ACP agent, over one host."""

import asyncio
import logging
import os
import re
import signal
from collections.abc import Callable
from pathlib import Path

from tiller.base.ids import new_id
from tiller.base.redaction import mask
from tiller.errors import TillerError, UsageError
from tiller.host.host import Host
from tiller.model.events import Event
from tiller.model.task import Task
from tiller_app.acp_server.session import Session
from tiller_app.acp_server.stdio import Stdio
from tiller_providers.acp.launch import HOSTS_ABOVE, host_mark
from tiller_providers.rpc.connection import (
    ABOUT,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    METHOD_NOT_FOUND,
    PARSE_ERROR,
    Connection,
    RpcError,
)
from tiller_providers.rpc.fields import Json, table_at, tables_at, text_at
from tiller_providers.rpc.framing import Framer

NOT_FOUND = -32002
PAGE = 100
_CURSOR = r"\d{4}-\d\d-\d\dT\S+ \S+"
_LAST_ANSWERS_SECONDS = 2.0
_CAN = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}},
}
_LOOP = (
    "Tiller would route to itself for ever. Remove the entry that runs `tiller acp` from "
    "[providers], or give it a TILLER_HOME of its own."
)


class Server:
    def __init__(self, build_host: Callable[[], Host]) -> None:
        self._gone = asyncio.Event()
        self._stdio = Stdio(self._gone.set)
        self._connection = Connection(self._stdio, self)
        self._build_host = build_host
        self._built: Host | None = None
        self._client: Json = {}
        self._sessions: dict[str, Session] = {}

    async def serve(self) -> None:
        """Until the client leaves. Nothing is left running."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, self._gone.set)
        reading = asyncio.create_task(self._connection.read(self._stdio, Framer(self._complain)))
        reading.add_done_callback(lambda _: self._gone.set())
        try:
            await self._gone.wait()
            reading.cancel()
            await asyncio.gather(*(session.stop() for session in self._sessions.values()))
            await self._connection.withdraw_requests(_LAST_ANSWERS_SECONDS)
        finally:
            if self._built:
                await self._built.close()
            self._stdio.close()

    def on_texts(self, texts: list[str]) -> None:
        pass

    def on_notification(self, method: str, params: Json) -> None:
        session = self._sessions.get(text_at(params, "sessionId"))
        if session and method == "session/cancel":
            session.interrupt()

    async def on_request(self, method: str, params: Json) -> Json:
        try:
            return await self._answer(method, params)
        except RpcError as error:
            raise RpcError(error.code, mask(str(error)), error.data) from None
        except TillerError as error:
            code = INVALID_PARAMS if isinstance(error, UsageError) else INTERNAL_ERROR
            raise RpcError(code, mask(str(error))) from None
        except Exception as error:  # the other sessions go on
            logging.getLogger(__name__).debug("A request failed", exc_info=error)
            fault = f"Tiller itself failed: {type(error).__name__}: {error}"
            raise RpcError(INTERNAL_ERROR, mask(fault)) from None

    @property
    def _host(self) -> Host:
        """Made on first use, so that the client is told what is wrong with the data folder."""
        if not self._built:
            if host_mark() in os.environ.get(HOSTS_ABOVE, ""):
                raise TillerError(_LOOP)
            self._built = self._build_host()
            self._built.turns.subscribe(self._hear)
            self._built.turns.subscribe_to_new_tasks(self._created)
        return self._built

    async def _answer(self, method: str, params: Json) -> Json:
        match method:
            case "initialize":
                self._client = table_at(params, "clientCapabilities")
                return {"protocolVersion": 1, "agentCapabilities": _CAN, "agentInfo": ABOUT}
            case "session/new":
                session = await self._open(new_id("t"), _folder(params), params)
                return {"sessionId": session.id, **session.state()}
            case "session/load" | "session/resume":
                return await self._reopen(params, replay=method == "session/load")
            case "session/list":
                return self._list(params)
            case "session/prompt":
                return await self._session(params).prompt(tables_at(params, "prompt"))
            case "session/set_mode":
                self._session(params).choose("access", params.get("modeId"))
                return {}
            case "session/set_config_option":
                session = self._session(params)
                session.choose(text_at(params, "configId"), params.get("value"))
                return {"configOptions": session.state()["configOptions"]}
            case "session/close":
                await (session := self._session(params)).stop()
                self._sessions.pop(session.id, None)
                await self._host.turns.rest(session.id)
                return {}
        raise RpcError(METHOD_NOT_FOUND, "Method not found")

    async def _open(self, id: str, workspace: Path, params: Json) -> Session:
        await self._host.routes.catalog.prepare()
        if id in self._sessions:
            self._sessions[id].refuse_in_mid_turn()
        session = Session(id, workspace, self._host, self._connection, self._client)
        session.lend(tables_at(params, "mcpServers"))
        self._sessions[id] = session
        session.offer_commands_soon()
        return session

    async def _reopen(self, params: Json, *, replay: bool) -> Json:
        self._host.recover()
        id, folder = text_at(params, "sessionId"), _folder(params)
        try:
            task = self._host.tasks.get(id)
        except UsageError as error:
            if id in self._sessions:  # it has had no prompt yet
                return self._sessions[id].state()
            raise RpcError(NOT_FOUND, str(error)) from None
        if str(folder) not in (task.workspace, task.project):
            raise UsageError(f"Task {id} works in {task.workspace}. Open it from that folder.")
        session = await self._open(id, Path(task.workspace), params)
        session.restore(task, replay=replay)
        return session.state()

    def _list(self, params: Json) -> Json:
        folder = str(_folder(params, may_be_gone=True)) if params.get("cwd") else None
        if (after := text_at(params, "cursor")) and not re.fullmatch(_CURSOR, after):
            raise UsageError("That `cursor` is none of Tiller's. List again without one.")
        tasks = [
            task
            for task in self._host.tasks.listed()
            if folder in (None, task.project, task.workspace)
            and not task.archived
            and (not after or f"{task.updated} {task.id}" < after)
        ]
        tasks.sort(key=lambda task: (task.updated, task.id), reverse=True)
        answer: Json = {
            "sessions": [
                {"sessionId": t.id, "cwd": t.project, "title": t.title, "updatedAt": t.updated}
                for t in tasks[:PAGE]
            ]
        }
        if len(tasks) > PAGE:
            answer["nextCursor"] = f"{tasks[PAGE - 1].updated} {tasks[PAGE - 1].id}"
        return answer

    def _session(self, params: Json) -> Session:
        if session := self._sessions.get(id := text_at(params, "sessionId")):
            return session
        raise RpcError(NOT_FOUND, f"No session {id[:80]!r} is open. Start or load one first.")

    def _hear(self, task: str, _position: int, events: list[Event]) -> None:
        if session := self._sessions.get(task):
            session.show(events)

    def _created(self, task: Task) -> None:
        if session := self._sessions.get(task.id):
            session.created(task)

    def _complain(self, what: str) -> None:
        self._connection.refuse(None, PARSE_ERROR, f"Tiller dropped {what}.")


def _folder(params: Json, *, may_be_gone: bool = False) -> Path:
    name = text_at(params, "cwd")
    if not (os.path.isabs(name) and "\0" not in name and (may_be_gone or os.path.isdir(name))):
        raise UsageError(f"`cwd` must be the absolute path of a folder, not {name[:200]!r}.")
    return Path(name).resolve()
