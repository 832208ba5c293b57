"""Lists and reads the sessions that an agent keeps, and continues one in its terminal."""

import asyncio
import glob
import hashlib
import json
import os
import re
import tempfile
from collections.abc import AsyncIterator, Container, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from tiller.base.redaction import is_secret_name
from tiller.errors import UsageError
from tiller.model.route import Route
from tiller.model.sessions import OwnSession, Replay
from tiller.settings.schema import Settings
from tiller.turn.provider import ProviderError, TerminalCommand
from tiller.turn.titles import title_of
from tiller_providers.acp import launch
from tiller_providers.acp.agent_settings import merged, settings_variables, untrusted_folders
from tiller_providers.acp.definition import Definition, Distrust, entry_environment, expand
from tiller_providers.acp.launch_plan import LaunchPlan
from tiller_providers.acp.memory import Memory
from tiller_providers.acp.replay import Reader
from tiller_providers.rpc.fields import Json, at, tables_at, text_at

#: Agents: An agent's own sessions in one project. Older ones are not listed.
MAX_SESSIONS = 500
_MAX_PAGES = 100
_READ_BYTES = 1 << 18
_ID = re.compile(r"\w[\w.:/@+=-]{0,199}", re.ASCII)  # it goes on a command line


class AgentSessions:
    def __init__(
        self, agent: Definition, settings: Settings, user_env: Mapping[str, str], memory: Memory
    ) -> None:
        self.label = agent.name
        self._agent, self._settings, self._user_env = agent, settings, user_env
        self._memory = memory

    async def listed(self, folder: Path) -> list[OwnSession]:
        if self._agent.terminal.file_pattern:
            items = await asyncio.to_thread(self._read_files, folder)
        else:
            items = await self._ask(folder)
        found = {
            id: OwnSession(
                session=id,
                agent=self._agent.id,
                label=self.label,
                title=title_of(text_at(item, "title")),
                updated=_in_utc(text_at(item, "updatedAt")),
                cwd=str(folder),
            )
            for item in reversed(items[:MAX_SESSIONS])
            if _ID.fullmatch(id := text_at(item, "sessionId")) and _is_in(item, folder)
        }
        return list(found.values())

    async def replay(self, session: str, folder: Path) -> Replay:
        async with self._reader(folder) as reader:
            turns = await reader.load(session, folder)
            model, default = reader.options.get("model"), self._memory.seen.default_model
        chosen = model.current if model and default and model.current != default else None
        return Replay(turns, Route(self._agent.id, chosen).id)

    def stamp(self, folder: Path, session: str = "", ignored: Container[str] = ()) -> float:
        files = self._files(folder)
        own = {file: time for file, time in files.items() if session and session in file}
        times = (time for file, time in (own or files).items() if _id_in(file) not in ignored)
        return max(times, default=0)

    def terminal(self, session: str, folder: Path) -> TerminalCommand:
        agent = self._agent
        if not (agent.terminal.resume and _ID.fullmatch(session)):
            raise UsageError(f"Tiller knows no command that opens {self.label} on a session.")
        program = launch.command(agent, self._user_env)[0]
        argv = [program, *(word.replace("{session}", session) for word in agent.terminal.resume)]
        env = launch.environment(agent, self._settings, self._user_env, in_terminal=True)
        own = entry_environment(agent, self._user_env)
        public = {name: value for name, value in own.items() if not is_secret_name(name)}
        return TerminalCommand(argv, folder, env, {"PATH": env.get("PATH", ""), **public})

    def forget_cost(self, session: str) -> None:
        self._memory.keep_running_cost(session, None)

    async def _ask(self, folder: Path) -> list[Json]:
        items: list[Json] = []
        async with self._reader(folder) as reader:
            if at(reader.hello, "agentCapabilities.sessionCapabilities.list", dict) is None:
                return []
            params = {"cwd": str(folder)}
            for _ in range(_MAX_PAGES):
                page = await reader.call("session/list", params)
                items += (item for item in tables_at(page, "sessions") if _is_in(item, folder))
                cursor = text_at(page, "nextCursor")
                if not cursor or cursor == params.get("cursor") or len(items) >= MAX_SESSIONS:
                    break
                params = params | {"cursor": cursor}
        return items

    def _read_files(self, folder: Path) -> list[Json]:
        """For an agent that can load a session but not list them."""
        digest = hashlib.sha256(os.fsencode(folder)).hexdigest()
        pattern = re.compile(self._agent.terminal.file_pattern.replace("{hash}", digest), re.DOTALL)
        items, files = [], self._files(folder)
        for file in sorted(files, key=files.__getitem__, reverse=True)[:MAX_SESSIONS]:
            with suppress(OSError, ValueError), open(file, "rb") as opened:
                if found := pattern.match(opened.read(_READ_BYTES).decode(errors="replace")):
                    time = datetime.fromtimestamp(files[file], UTC).isoformat()
                    title = json.loads(found["title"])
                    items.append({"sessionId": found["id"], "title": title, "updatedAt": time})
        return items

    def _files(self, folder: Path) -> dict[str, float]:
        """When each of the files that hold its sessions last changed."""
        env = {**self._user_env, **entry_environment(self._agent, self._user_env)}
        env = {name: glob.escape(value) for name, value in env.items()}
        slug, times = re.sub(r"[^A-Za-z0-9]", "-", str(folder)), {}
        slug = slug if len(slug) <= 200 else f"{slug[:200]}*"  # a hash stands for the rest
        for pattern in expand(self._agent.terminal.files, env)[:1]:
            for file in glob.iglob(str(pattern).replace("{slug}", slug)):
                with suppress(OSError):
                    times[file] = os.stat(file).st_mtime
        return times

    @asynccontextmanager
    async def _reader(self, folder: Path) -> AsyncIterator[Reader]:
        """The agent, without the project's own settings, which could run commands."""
        agent, distrust = self._agent, self._agent.distrust or Distrust([])
        env = launch.environment(agent, self._settings, self._user_env) | distrust.env
        values = distrust.settings
        if distrust.marks_folders:
            values = merged(values, untrusted_folders(folder))
        with tempfile.TemporaryDirectory(prefix="tiller-", ignore_cleanup_errors=True) as scratch:
            env |= settings_variables(agent.settings, values, env, Path(scratch))
            plan = LaunchPlan(launch.command(agent, self._user_env), env)
            plan.session_meta = {} if agent.settings.variable else values
            reader = await Reader.start(agent, plan, folder, self._settings.agents.silence_seconds)
            try:
                await reader.initialize()
                yield reader
            except OSError as error:
                raise ProviderError(f"{self.label} could not be read: {error.strerror}.") from error
            finally:
                await reader.close()


def _is_in(item: Json, folder: Path) -> bool:
    """Not every agent keeps to the folder that it is asked about."""
    try:
        return folder.samefile(text_at(item, "cwd") or folder)
    except (OSError, ValueError):
        return False


def _id_in(file: str) -> str:
    """A UUID that ends the file's name, or else is its folder's."""
    path = Path(file)
    return path.stem[-36:] if len(path.stem) >= 36 else path.parent.name


def _in_utc(stamp: str) -> str:
    try:
        return datetime.fromisoformat(stamp).astimezone(UTC).isoformat(timespec="seconds")
    except (ValueError, OverflowError):
        return ""
