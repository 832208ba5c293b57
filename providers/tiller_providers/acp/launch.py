"""Where an agent's program is, and the environment that it gets."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from string import Template

from tiller.keys import VARIABLES
from tiller.paths import data_folder
from tiller.provider import ProviderError
from tiller.redaction import remember_environment
from tiller.settings.schema import Settings
from tiller_providers.acp.definition import Adapter, Definition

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


def entry_environment(agent: Definition, user_env: Mapping[str, str]) -> dict[str, str]:
    """A value that is just `$NAME` is taken from the user's environment, so no key is in a file."""
    written = agent.entry.env if agent.entry else {}
    return {
        name: user_env.get(value[1:], "")
        if value[:1] == "$" and value[1:].isidentifier()
        else value
        for name, value in written.items()
    }


def inherited_keys(agent: Definition, settings: Settings, user_env: Mapping[str, str]) -> list[str]:
    """The variables that reach it unasked and may bill an account other than its login."""
    if not settings.agents.inherit_keys:
        return []
    chosen = entry_environment(agent, user_env)
    return [name for name in agent.keys if user_env.get(name) and name not in chosen]


def environment(
    agent: Definition, settings: Settings, user_env: Mapping[str, str]
) -> dict[str, str]:
    tillers = {model.api_key_env for model in settings.models.values()}
    tillers |= {VARIABLES["typesafe"], f"{VARIABLES['typesafe']}_FILE"}
    if settings.selector.hosted.service == "openrouter":
        tillers.add(VARIABLES["openrouter"])
    withheld = {*tillers, *agent.keys} - set(inherited_keys(agent, settings, user_env))
    inherited = {name: value for name, value in user_env.items() if name not in withheld}
    whole = inherited | agent.env | entry_environment(agent, user_env)
    whole[HOSTS_ABOVE] = f"{user_env.get(HOSTS_ABOVE, '')}{host_mark()}"
    remember_environment(whole)
    return whole


def expand(templates: list[str], env: Mapping[str, str]) -> list[Path]:
    """Paths with `~` and variables filled in. One whose variable is not set is left out."""
    values = {name: value for name, value in env.items() if os.path.isabs(value)}
    homed = (path.replace("~", "$HOME", 1) for path in templates)
    expanded = (Template(path).safe_substitute(values) for path in homed)
    return [Path(path) for path in expanded if os.path.isabs(path)]


def command(agent: Definition, user_env: Mapping[str, str]) -> list[str]:
    if not (program := locate(agent, user_env)):
        raise ProviderError(f"{agent.name} is not installed. `tiller doctor` says what to do.")
    return [program, *agent.command[1:]]
