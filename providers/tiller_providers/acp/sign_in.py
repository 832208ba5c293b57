"""Starts an agent's own sign-in. Tiller never sees the credentials."""

from collections.abc import Mapping

from tiller.processes.terminal import run_here, run_in_new_terminal
from tiller.provider import ProviderError
from tiller.redaction import is_secret_name
from tiller.settings.schema import Settings
from tiller_providers.acp import launch
from tiller_providers.acp.definition import Definition, entry_environment
from tiller_providers.acp.fields import Json, at, table_at, tables_at, text_at
from tiller_providers.acp.probe import probe

SIGN_IN_SECONDS = 600


async def sign_in(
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
    async with probe(agent, settings, user_env) as session:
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
