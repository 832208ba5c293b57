"""Where an agent's program is, and the environment that it gets."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from tiller.keys import VARIABLES
from tiller.paths import data_folder
from tiller.provider import ProviderError
from tiller.redaction import remember_environment
from tiller.settings.schema import Settings
from tiller_providers.acp.accounts import inherited_keys
from tiller_providers.acp.definition import Adapter, Definition, entry_environment

HOSTS_ABOVE = "TILLER_HOSTS_ABOVE"  # by which `tiller acp` sees that Tiller would route to itself


def host_mark() -> str:
    return f"[{data_folder().resolve()}]"


def adapter_folder(agent: Definition, adapter: Adapter) -> Path:
    return data_folder() / "adapters" / f"{agent.id}-{adapter.version}"


def which(program: str, user_env: Mapping[str, str]) -> str | None:
    # A relative folder on PATH would let a repository supply the program.
    folders = [
        folder for folder in user_env.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)
    ]
    found = shutil.which(os.path.expanduser(program), path=os.pathsep.join(folders))
    return os.path.abspath(found) if found else None


def locate(agent: Definition, user_env: Mapping[str, str]) -> str | None:
    """Tiller's pinned adapter if it is installed, else the program on the agent's own PATH."""
    if not agent.command:
        return None
    program = agent.command[0]
    if agent.adapter:
        pinned = adapter_folder(agent, agent.adapter) / "node_modules/.bin" / program
        if pinned.exists():
            return str(pinned)
    return which(program, entry_environment(agent, user_env)) or which(program, user_env)


def environment(
    agent: Definition, settings: Settings, user_env: Mapping[str, str]
) -> dict[str, str]:
    tillers = {model.api_key_env for model in settings.models.values()}
    tillers |= {VARIABLES["typesafe"], f"{VARIABLES['typesafe']}_FILE"}
    if settings.selector.hosted.service == "openrouter":
        tillers.add(VARIABLES["openrouter"])
    keys = inherited_keys(agent, settings, user_env)
    withheld = {*tillers, *agent.keys, *keys.withheld} - set(keys.passed)
    inherited = {name: value for name, value in user_env.items() if name not in withheld}
    whole = inherited | agent.env | entry_environment(agent, user_env)
    whole[HOSTS_ABOVE] = f"{user_env.get(HOSTS_ABOVE, '')}{host_mark()}"
    remember_environment(whole)
    return whole


def command(agent: Definition, user_env: Mapping[str, str]) -> list[str]:
    if not (program := locate(agent, user_env)):
        raise ProviderError(f"{agent.name} is not installed. `tiller doctor` says what to do.")
    return [program, *agent.command[1:]]
