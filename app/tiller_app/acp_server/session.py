"""One ACP session: a task, which is stored only once it has a prompt."""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec

from tiller.errors import TillerError, UsageError
from tiller.host.host import Host
from tiller.model.events import Event, Result
from tiller.model.task import Message, NewTask, Task
from tiller.turn.attachments import discard
from tiller.turn.inbox import Reply
from tiller_app.acp_server.asking import Asking
from tiller_app.acp_server.content import read_prompt, read_servers
from tiller_app.acp_server.options import Options, commands_for
from tiller_app.acp_server.updates import Updates
from tiller_providers.rpc.connection import INTERNAL_ERROR, Connection, RpcError
from tiller_providers.rpc.fields import Json, at


class Session:
    def __init__(
        self, id: str, workspace: Path, host: Host, connection: Connection, client: Json
    ) -> None:
        """`client` is what the client says that it can do."""
        settings = host.settings.current
        self.id = id
        self.is_prompting = False
        self._workspace = workspace
        self._host = host
        self._connection = connection
        self._options = Options(settings.permissions.access, settings.selector.mode)
        self._updates = Updates(takes_notices=at(client, "session.notices", dict) is not None)
        self._asking = Asking(
            id,
            connection,
            self._updates,
            self._reply,
            takes_forms=at(client, "elicitation.form", dict) is not None,
        )
        self._is_stored = False
        self._complaints: list[str] = []
        self._commands: list[Json] = []
        self._last_route: str | None = None
        self._turn: asyncio.Task[Result] | None = None

    def restore(self, task: Task, *, replay: bool) -> None:
        self._is_stored, self._last_route = True, task.route
        pin = task.route if task.pinned else None
        managed = self._host.settings.current.managed
        access, mode = managed.access(task.access), managed.mode(task.mode)
        self._options = Options(access, mode, pin, task.pinned)
        for _, event in self._host.tasks.events(task.id):
            for update in self._updates.of(event, replaying=True):
                if replay:
                    self._send(update)

    def lend(self, listed: list[Json]) -> None:
        servers, self._complaints = read_servers(listed)
        self._host.turns.lend_servers(self.id, servers)

    def offer_commands_soon(self) -> None:
        """Just after the answer that opens the session, before which a client knows no such id."""
        if answering := asyncio.current_task():
            answering.add_done_callback(lambda _: self._offer_commands())

    def state(self) -> Json:
        options = self._options
        return {
            "modes": options.modes(),
            "configOptions": options.listed(self._host.routes.catalog),
        }

    def choose(self, id: str, value: object) -> None:
        host, options, access = self._host, self._options, self._options.access
        options.choose(id, value, host.routes.catalog, host.settings.current.managed)
        if self._is_stored and id == "selector":
            host.turns.set_mode(self.id, options.mode)
        if options.access != access:
            if self._is_stored:
                host.turns.set_access(self.id, options.access)
            self._send({"sessionUpdate": "current_mode_update", "currentModeId": options.access})
            self._send_options()
        self._offer_commands()

    def _reply(self, request: str, reply: Reply) -> None:
        self._host.turns.reply(self.id, request, reply)
        if reply.edits:  # the editor's mode follows
            self.choose("access", self._host.tasks.get(self.id).access)

    def created(self, task: Task) -> None:
        """The first prompt has made the session's task."""
        self._is_stored = True
        self._send({"sessionUpdate": "session_info_update", "title": task.title})
        self._begin_turn()

    def show(self, events: list[Event]) -> None:
        for event in events:
            for update in self._updates.of(event):
                self._send(update)
            self._asking.note(event)

    def refuse_in_mid_turn(self) -> None:
        if self.is_prompting:
            raise UsageError("This session is in mid-turn. Cancel that, or wait for its end.")

    async def prompt(self, blocks: list[Json]) -> Json:
        self.refuse_in_mid_turn()
        self.is_prompting = True
        self._turn = turn = asyncio.create_task(self._run(blocks))
        try:
            await asyncio.wait([turn])
        finally:
            await self.stop()
            self.is_prompting = False
        return {"stopReason": "cancelled"} if turn.cancelled() else self._answer(turn.result())

    def interrupt(self) -> None:
        if self._host.turns.is_running(self.id):
            self._host.turns.interrupt(self.id)
        elif self._turn:  # it has not reached the host yet
            self._turn.cancel()

    async def stop(self) -> None:
        self.interrupt()
        if self._turn:
            await asyncio.wait([self._turn])

    async def _run(self, blocks: list[Json]) -> Result:
        options = self._options
        text, attachments = read_prompt(blocks, self._workspace)
        message = Message(text, options.route, options.access, attachments, mode=options.mode)
        message.plan, options.plans = options.plans, False
        try:
            if self._is_stored:
                self._begin_turn()
                return await self._host.turns.send(self.id, message)
            return await self._host.turns.send(NewTask(self._workspace, id=self.id), message)
        finally:
            for attachment in attachments:  # those that no turn took
                discard(attachment)

    def _begin_turn(self) -> None:
        while self._complaints:
            self._send(self._updates.notice(self._complaints.pop(0), "warning"))
        self._options.is_pinned |= self._options.route is not None

    def _answer(self, result: Result) -> Json:
        self._send_options()  # a turn teaches Tiller an agent's models, and its limits
        self._last_route = result.route or self._last_route
        self._offer_commands()
        facts = {
            "status": result.status,
            "route": result.route,
            "files": result.changed_files,
            "usage": msgspec.structs.asdict(self._updates.usage),
        }
        if result.status not in ("done", "cancelled"):
            raise RpcError(INTERNAL_ERROR, result.error or result.status, {"tiller": facts})
        reason = "end_turn" if result.status == "done" else "cancelled"
        return {"stopReason": reason, "_meta": {"tiller": facts}}

    def _offer_commands(self) -> None:
        route, access = self._options.route or self._last_route, self._options.access
        with suppress(TillerError):  # the next prompt will say what is broken
            commands = commands_for(self._host, self._workspace, route, access)
            if commands != self._commands:
                self._commands = commands
                kind = "available_commands_update"
                self._send({"sessionUpdate": kind, "availableCommands": commands})

    def _send_options(self) -> None:
        try:
            listed = self._options.listed(self._host.routes.catalog)
        except UsageError:  # config.toml is broken, which the next prompt will say
            return
        self._send({"sessionUpdate": "config_option_update", "configOptions": listed})

    def _send(self, update: Json) -> None:
        self._connection.notify("session/update", {"sessionId": self.id, "update": update})
