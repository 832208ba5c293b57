"""Checks an agent, installs its adapter, signs it in and chooses its account."""

import asyncio
import re
import shlex
import shutil
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from msgspec import Struct

from tiller.base.files import locked
from tiller.base.paths import data_folder
from tiller.base.redaction import is_secret_name, mask
from tiller.errors import TillerError, UsageError
from tiller.model.route import Route
from tiller.settings.file import SettingsFile
from tiller.settings.schema import Account, Settings
from tiller.store.database import KeyValues
from tiller.system.child import spawn
from tiller.system.environment import find_program, user_environment
from tiller.system.terminal import run_here, run_in_new_terminal
from tiller.turn.provider import ProviderError
from tiller_providers.acp import launch
from tiller_providers.acp.definition import Adapter, Definition, definitions, entry_environment
from tiller_providers.acp.failures import SignInNeeded
from tiller_providers.acp.launch import (
    State,
    adapter_folder,
    inherited_keys,
    lookup_environment,
    status_of,
)
from tiller_providers.acp.launch_plan import LaunchPlan
from tiller_providers.acp.memory import Memory
from tiller_providers.acp.session import AgentSession
from tiller_providers.rpc.fields import Json, at, table_at, tables_at, text_at

_NOTHING_TO_START = ("missing", "needs_adapter", "disabled")
_DETAILS = {"ready": "its last handshake succeeded", "unchecked": "installed, not yet started"}
SIGN_IN_SECONDS = 600
#: Agents: The wait for a new agent to name its models, in seconds. Auto takes its default model.
MEET_SECONDS = 60
_QUOTA_SECONDS = 6
_INSTALL_SECONDS = 900
_NPM_FLAGS = ("--ignore-scripts", "--no-audit", "--no-fund", "--save-exact", "--loglevel=http")


class AgentState(Struct, kw_only=True):
    id: str
    name: str
    state: State
    detail: str
    cure: str | None = None
    inherited_keys: list[str] = []
    withheld_keys: list[str] = []
    is_account_chosen: bool = False
    version: str | None = None


class AgentSetup:
    def __init__(self, memos: KeyValues) -> None:
        self._memos = memos

    async def survey(self, settings: Settings) -> list[AgentState]:
        """Quick, and starts no agent."""
        user_env = await lookup_environment(settings)
        return [self._state(agent, settings, user_env) for agent in definitions(settings).values()]

    async def check(self, id: str, settings: Settings) -> AgentState:
        """Shake hands with it in a temporary folder, and remember what it offers."""
        agent, user_env = _find(id, settings), await lookup_environment(settings)
        if (before := self._state(agent, settings, user_env)).state in _NOTHING_TO_START:
            return before
        memory = Memory(self._memos, agent)
        try:
            await _shake_hands(agent, settings, user_env, memory)
        except ProviderError as error:
            memory.update(signed_out=False, failure=mask(str(error)))
        return self._state(agent, settings, user_env)

    async def meet(self, id: str, settings: Settings) -> None:
        """A check that nobody asked for, so a brief fault must not take it off the menu."""
        agent, user_env = _find(id, settings), await lookup_environment(settings)
        with suppress(ProviderError, TimeoutError):
            async with asyncio.timeout(MEET_SECONDS):
                await _shake_hands(agent, settings, user_env, Memory(self._memos, agent))

    async def learn_options(self, route: Route, settings: Settings) -> None:
        """Its options depend on the model. Raises ProviderError."""
        agent, user_env = _find(route.provider, settings), await lookup_environment(settings)
        async with _probe(agent, settings, user_env) as session:
            await session.create(memory := Memory(self._memos, agent))
            await session.follow(route)
            session.remember(memory)

    async def install_adapter(self, id: str, on_line: Callable[[str], None]) -> None:
        """Install the pinned adapter into the data folder. Raises TillerError."""
        await install_adapter(_find(id, Settings()), on_line)

    async def sign_in(self, id: str, settings: Settings, *, in_this_terminal: bool) -> AgentState:
        """Run the agent's own sign-in, wait for it to end, then check. Raises TillerError."""
        agent, user_env = _find(id, settings), await lookup_environment(settings)
        if (state := self._state(agent, settings, user_env)).state in _NOTHING_TO_START:
            raise ProviderError(f"{agent.name} cannot sign in: {state.detail}. {state.cure}")
        await _sign_in(agent, settings, user_env, in_this_terminal=in_this_terminal)
        Memory(self._memos, agent).keep_quota([])
        return await self.check(id, settings)

    def choose_account(self, id: str, account: Account, file: SettingsFile) -> None:
        """Says whether the agent's login pays, or a key in the user's environment."""
        agent = _find(id, file.current)
        if account == "key" and not file.current.agents.inherit_keys:
            raise UsageError(
                "`inherit_keys = false` under [agents] withholds every key. Remove it first."
            )
        file.update({("agents", "account", agent.id): account})
        memory = Memory(self._memos, agent)  # what it holds is true of the other account
        memory.update(signed_out=False, login="")
        memory.keep_quota([])

    def _state(self, agent: Definition, settings: Settings, user_env: dict[str, str]) -> AgentState:
        seen = Memory(self._memos, agent).seen
        now = status_of(agent, seen, user_env)
        state = AgentState(
            id=agent.id,
            name=agent.name,
            state=now.state,
            detail=now.problem or _DETAILS[now.state],
            cure=now.cure,
        )
        if now.state not in _NOTHING_TO_START:
            keys = inherited_keys(agent, settings, user_env)
            state.inherited_keys, state.withheld_keys = keys.passed, keys.withheld
            state.is_account_chosen = keys.is_chosen
            state.version = seen.version
        if now.state == "broken" and seen.failure:
            state.detail = seen.failure
            state.cure = f"Run `{shlex.join(agent.command)}` in a terminal to see what is wrong."
        return state


def _find(id: str, settings: Settings) -> Definition:
    agents = definitions(settings)
    if id.lower() not in agents:
        raise UsageError(f"There is no agent {id!r}. Pick one of: {', '.join(agents)}.")
    return agents[id.lower()]


async def _shake_hands(
    agent: Definition, settings: Settings, user_env: Mapping[str, str], memory: Memory
) -> None:
    try:
        async with _probe(agent, settings, user_env) as session:
            await session.create(memory)
            await session.turn_asking_on()
            memory.update(signed_out=await session.is_signed_out())
            session.on_quota = memory.keep_quota
            await session.read_quota(_QUOTA_SECONDS)
    except SignInNeeded:
        memory.update(signed_out=True, failure=None)


@asynccontextmanager
async def _probe(
    agent: Definition, settings: Settings, user_env: Mapping[str, str]
) -> AsyncIterator[AgentSession]:
    argv, env = launch.command(agent, user_env), launch.environment(agent, settings, user_env)
    with tempfile.TemporaryDirectory(prefix="tiller-check-", ignore_cleanup_errors=True) as folder:
        silence = settings.agents.silence_seconds
        session = await AgentSession.start(
            agent, LaunchPlan(argv, env), Path(folder).resolve(), silence
        )
        try:
            await session.initialize()
            yield session
        finally:
            await session.close()


async def _sign_in(
    agent: Definition, settings: Settings, user_env: Mapping[str, str], *, in_this_terminal: bool
) -> None:
    command, extra = launch.command(agent, user_env), entry_environment(agent, user_env)
    if agent.sign_in_args is not None:
        argv = [command[0], *agent.sign_in_args]
    elif method := await _authenticate(agent, settings, user_env):
        argv = [*command, *map(str, at(method, "args", list) or [])]
        extra |= {name: str(value) for name, value in table_at(method, "env").items()}
    else:
        return
    if in_this_terminal:
        await run_here(argv, launch.environment(agent, settings, user_env) | extra)
    else:
        public = {name: value for name, value in extra.items() if not is_secret_name(name)}
        await run_in_new_terminal(argv, {"PATH": user_env["PATH"], **public}, SIGN_IN_SECONDS)


async def _authenticate(
    agent: Definition, settings: Settings, user_env: Mapping[str, str]
) -> Json | None:
    """Sign in over ACP, or return the agent's method if that needs a terminal."""
    async with _probe(agent, settings, user_env) as session:
        methods = tables_at(session.hello, "authMethods")
        preferred = [method for method in methods if method.get("id") == agent.sign_in_method]
        if not (method := next(iter(preferred + methods), None)):
            raise ProviderError(f"{agent.name} offers no sign-in. Use its own command line.")
        if method.get("type") == "terminal":
            return method
        try:
            await session.call("authenticate", {"methodId": text_at(method, "id")}, SIGN_IN_SECONDS)
        finally:
            await session.connection.child.end_alone()
    return None


async def install_adapter(agent: Definition, on_line: Callable[[str], None]) -> None:
    if not (adapter := agent.adapter):
        raise UsageError(f"{agent.name} needs no adapter. Install it with `{agent.install}`.")
    env = await user_environment(["node", "npm"])
    npm = await _find_npm(adapter, env)
    folder = adapter_folder(agent, adapter)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(data_folder("adapters") / f"{agent.id}.lock", wait=False))
            # Only a whole install gets the real name, so an interrupted one is never run.
            draft = folder.with_name(f"{folder.name}.partial")
            shutil.rmtree(draft, ignore_errors=True)
            draft.mkdir()
            stack.callback(shutil.rmtree, draft, ignore_errors=True)
            package = f"{adapter.package}@{adapter.version}"
            on_line(f"Installing {package}")
            await _run([npm, "install", "--prefix", str(draft), *_NPM_FLAGS, package], env, on_line)
            if not (draft / "node_modules/.bin" / agent.command[0]).exists():
                raise TillerError(f"npm installed no `{agent.command[0]}`. Check its registry.")
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
        except BlockingIOError:
            raise TillerError("That adapter is already being installed. Wait for it.") from None
        except OSError as error:
            raise TillerError(f"Cannot install into {folder}: {error.strerror}.") from error


async def _find_npm(adapter: Adapter, env: Mapping[str, str]) -> str:
    cure = f"Install Node.js {adapter.node} or later, for example with `brew install node`."
    node, npm = find_program("node", env), find_program("npm", env)
    if not (node and npm):
        raise TillerError(f"The adapter needs Node.js and npm, which were not found. {cure}")
    lines: list[str] = []
    await _run([node, "--version"], env, lines.append)
    found = re.search(r"v(\d+)\.", " ".join(lines))
    if not found or int(found[1]) < adapter.node:
        raise TillerError(f"Node.js {' '.join(lines)} is too old for the adapter. {cure}")
    return npm


async def _run(argv: list[str], env: Mapping[str, str], on_line: Callable[[str], None]) -> None:
    name = Path(argv[0]).name
    try:
        child = await spawn(argv, cwd=data_folder(), env=env, stdin=False, merge_stderr=True)
    except OSError as error:
        raise TillerError(f"Cannot run {name}: {error.strerror}. Reinstall Node.js.") from error
    tail: deque[str] = deque(maxlen=8)
    try:
        async with asyncio.timeout(_INSTALL_SECONDS):
            async for raw in child.stdout:
                if line := mask(raw.decode(errors="replace")).strip():
                    tail.append(line)
                    on_line(line)
            status = await child.wait()
    except TimeoutError:
        raise TillerError(f"{name} did not finish. Check the network and try again.") from None
    finally:
        await child.end(1)
    if status:
        said = "\n".join(tail)
        raise TillerError(f"{name} failed. Check the network and try again. It said:\n{said}")
