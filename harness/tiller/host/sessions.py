"""Sessions in the agents' own terminals: lists them, makes one a task, and hands a task back."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from tiller.base.files import locked
from tiller.base.ids import new_id, now
from tiller.base.paths import data_folder
from tiller.errors import TillerError, UsageError
from tiller.host.ownership import Ownership
from tiller.host.routes import RouteService
from tiller.model.sessions import OwnSession
from tiller.model.task import Task
from tiller.settings.file import SettingsFile
from tiller.store.sessions import SessionLinks
from tiller.store.stores import Stores
from tiller.system import terminal
from tiller.turn.provider import OwnSessions, TerminalCommand
from tiller.turn.terminal_turns import TerminalTurns, own_sessions
from tiller.turn.titles import short_title
from tiller.workspace.project import workspace_at

if TYPE_CHECKING:
    from tiller.host.turns import TurnService

#: Agents: The least time before the sidebar asks an agent for its sessions again, in seconds.
RELIST_SECONDS = 120
_PREFIX = "sessions/"


class Listed(Struct):
    """What one agent last said of one folder."""

    agent: str
    sessions: list[OwnSession] = []
    stamp: float = 0
    time: float = 0


class Found(Struct):
    sessions: list[OwnSession]  # the latest first
    problems: list[str]  # of the agents that could not be asked


class SessionService:
    def __init__(
        self,
        stores: Stores,
        ownership: Ownership,
        settings: SettingsFile,
        routes: RouteService,
        turns: "TurnService",
    ) -> None:
        self._tasks, self._memos = stores.tasks, stores.memos
        self._links = SessionLinks(stores.tasks.database)
        self._hold, self._settings = ownership.hold, settings
        self._routes, self._turns = routes.catalog, turns
        self._refreshing = asyncio.Lock()

    def known(self) -> list[OwnSession]:
        """Those of earlier listings that were never a task, the latest first. Starts no agent."""
        listings = self._memos.under(_PREFIX, Listed)
        linked = {agent: self._links.tasks(agent) for agent in {each.agent for each in listings}}
        found = (session for listed in listings for session in listed.sessions)
        return _latest_first([each for each in found if each.session not in linked[each.agent]])

    async def listed(self, folder: Path | str, agent: str | None = None) -> Found:
        """Asks every agent that can run, or that one."""
        folder, keepers = workspace_at(folder), await self._keepers(agent)
        asked = (self._ask(id, keeper, folder) for id, keeper in keepers.items())
        found = Found([], [])
        for answer in await asyncio.gather(*asked):
            found.sessions += answer.sessions
            found.problems += answer.problems
        return replace(found, sessions=_latest_first(found.sessions))

    async def refresh(self, folder: str, task: str | None = None) -> None:
        """Asks only the agents whose files have changed, about the folder and the task in view."""
        if self._refreshing.locked():
            return
        async with self._refreshing:
            with suppress(TillerError):  # nobody asked for this, so nobody is told
                await self._look_at(task) if task else None
            with suppress(TillerError):
                path = workspace_at(folder)
                for id, keeper in (await self._keepers()).items():
                    last = self._memos.get(_key(id, path), Listed) or Listed(id)
                    is_due = abs(time.time() - last.time) > RELIST_SECONDS
                    if is_due and await self._stamp(id, keeper, path) != last.stamp:
                        await self._ask(id, keeper, path)

    async def adopt(self, session: str, folder: Path | str, agent: str | None = None) -> Task:
        """Makes the session a task. If it is one already, the task gets what is new in it."""
        own = await self._find(session, workspace_at(folder), agent)
        keeper = (await self._keepers(own.agent))[own.agent]
        replay = await keeper.replay(own.session, Path(own.cwd))
        with locked(data_folder("locks") / "import"):  # or two imports could each make a task
            if id := self._links.tasks(own.agent).get(own.session):
                with self._hold(id) as task:
                    if task.session == own.session:  # else it has since moved to another agent
                        TerminalTurns(self._tasks, task).take(keeper, replay)
            elif replay.turns:
                with self._tasks.database.transaction():  # a kill must not leave an empty task
                    task = self._add_task(own, replay.route, replay.turns[0].prompt)
                    TerminalTurns(self._tasks, task).take(keeper, replay)
            else:
                raise TillerError(f"{keeper.label} has no messages in that session.")
        return self._tasks.get(task.id)

    async def hand_back(self, id: str) -> TerminalCommand:
        """Frees the task's session, and returns the command that continues it in a terminal."""
        await self._routes.prepare()
        with self._hold(id) as task:
            turns = TerminalTurns(self._tasks, task)
            keeper = turns.keeper(self._routes, self._settings.current)
            command = keeper.terminal(turns.session, workspace_at(task.workspace))
            await self._turns.end_idle_session(id)
            await turns.catch_up(keeper)
        return command

    async def open_in_new_terminal(self, id: str) -> None:
        """Returns when the user leaves the agent there, and the task has what they did."""
        command = await self.hand_back(id)
        await terminal.run_in_new_terminal(command.argv, command.public_env, None, command.folder)
        await self.take_back(id)

    async def take_back(self, id: str) -> int:
        """Adds what was done in the terminal to the transcript. Returns the number of turns."""
        await self._routes.prepare()
        before = self._tasks.get(id)
        turns = TerminalTurns(self._tasks, before)
        keeper = turns.keeper(self._routes, self._settings.current)
        # Read without holding the task, so that a message sent meanwhile is not refused.
        replay = await keeper.replay(turns.session, Path(before.workspace))
        if self._tasks.get(id).turns != before.turns or self._turns.is_running(id):
            return 0  # that message has caught up by itself
        with self._hold(id) as task:
            return TerminalTurns(self._tasks, task).take(keeper, replay)

    async def _look_at(self, id: str) -> None:
        turns = TerminalTurns(self._tasks, self._tasks.get(id))
        if await turns.has_moved(self._routes, self._settings.current):
            await self.take_back(id)

    async def _keepers(self, agent: str | None = None) -> dict[str, OwnSessions]:
        await self._routes.prepare()
        routes = [self._routes.runnable(agent, "ask")[1].route] if agent else self._routes.known()
        settings = self._settings.current
        found = {r.provider: own_sessions(self._routes, r.id, settings) for r in routes}
        return {id: keeper for id, keeper in found.items() if keeper}

    async def _stamp(self, agent: str, keeper: OwnSessions, folder: Path) -> float:
        return await asyncio.to_thread(keeper.stamp, folder, ignored=self._links.tasks(agent))

    async def _ask(self, agent: str, keeper: OwnSessions, folder: Path) -> Found:
        try:
            found = Found(await keeper.listed(folder), [])
        except TillerError as error:
            found = Found([], [str(error)])
        stamp = await self._stamp(agent, keeper, folder)  # afterwards: a start touches some files
        self._memos.put(_key(agent, folder), Listed(agent, found.sessions, stamp, time.time()))
        tasks = self._links.tasks(agent)
        found.sessions = [replace(each, task=tasks.get(each.session)) for each in found.sessions]
        return found

    async def _find(self, session: str, folder: Path, agent: str | None) -> OwnSession:
        earlier = (self._memos.get(_key(id, folder), Listed) for id in await self._keepers(agent))
        known = [
            e for listed in filter(None, earlier) for e in listed.sessions if e.session == session
        ]
        if len(known) == 1:
            return known[0]
        found = await self.listed(folder, agent)
        alike = [each for each in found.sessions if session and each.session.startswith(session)]
        alike = [each for each in alike if each.session == session] or alike
        if len(alike) > 1:
            raise UsageError(
                f"{len(alike)} sessions fit {session!r}. Give the whole id, and --route if need be."
            )
        if not alike:
            cure = "`tiller tasks import` lists them, and --cwd names another project."
            raise UsageError(
                "\n".join(
                    [f"No agent has a session {session!r} in {folder}. {cure}", *found.problems]
                )
            )
        return alike[0]

    def _add_task(self, own: OwnSession, route: str, first_prompt: str) -> Task:
        settings = self._settings.current
        task = Task(
            id=new_id("t"),
            title=own.title or short_title(first_prompt),
            workspace=own.cwd,
            created=now(),
            updated=now(),
            route=route,
            pinned=True,  # the user chose this agent, and has agreed to no other
            access=settings.permissions.access,
            mode=settings.selector.mode,
            session=own.session,
        )
        self._tasks.add(task)
        return task


def _key(agent: str, folder: Path) -> str:
    return f"{_PREFIX}{agent}/{folder}"


def _latest_first(sessions: list[OwnSession]) -> list[OwnSession]:
    return sorted(sessions, key=lambda each: each.updated, reverse=True)
