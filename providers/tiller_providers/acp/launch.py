"""Finds an agent's program, builds its environment, and says whether it can run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiller.base.paths import data_folder
from tiller.base.redaction import remember_environment
from tiller.settings.keys import VARIABLES
from tiller.settings.schema import Settings
from tiller.system.environment import find_program, user_environment
from tiller.turn.provider import ProviderError
from tiller_providers.acp.accounts import inherited_keys
from tiller_providers.acp.definition import Adapter, Definition, entry_environment
from tiller_providers.acp.failures import sign_in_cure
from tiller_providers.acp.memory import Seen

HOSTS_ABOVE = "TILLER_HOSTS_ABOVE"  # by which `tiller acp` sees that Tiller would route to itself


def host_mark() -> str:
    return f"[{data_folder().resolve()}]"


def adapter_folder(agent: Definition, adapter: Adapter) -> Path:
    return data_folder() / "adapters" / f"{agent.id}-{adapter.version}"


async def lookup_environment(settings: Settings) -> dict[str, str]:
    """A program that the user named is worth a look in the login shell's PATH."""
    entries = settings.providers.values()
    return await user_environment([e.command[0] for e in entries if e.command and e.enabled])


def locate(agent: Definition, user_env: Mapping[str, str]) -> str | None:
    """Tiller's pinned adapter if it is installed, else the program on the agent's own PATH."""
    if not agent.command:
        return None
    program = agent.command[0]
    if agent.adapter:
        pinned = adapter_folder(agent, agent.adapter) / "node_modules/.bin" / program
        if pinned.exists():
            return str(pinned)
    return find_program(program, entry_environment(agent, user_env)) or find_program(
        program, user_env
    )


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


State = Literal[
    "missing", "needs_adapter", "needs_sign_in", "unchecked", "ready", "broken", "disabled"
]


class Status(Struct):
    state: State
    problem: str | None = None  # enters receipts
    cure: str | None = None


def status_of(agent: Definition, seen: Seen, user_env: Mapping[str, str]) -> Status:
    entry = f"[providers.{agent.id}] in config.toml"
    if not agent.enabled:
        return Status("disabled", "disabled", f"Set `enabled = true` under {entry}.")
    if not agent.command:
        return Status("missing", "its entry has no command", f"Add `command` to {entry}.")
    if not locate(agent, user_env):
        if agent.adapter and find_program(agent.adapter.cli, user_env):
            cure = f"Run `tiller agents install {agent.id}`."
            return Status("needs_adapter", "its ACP adapter is not installed", cure)
        if agent.install:
            return Status("missing", "not installed", f"Install it with `{agent.install}`.")
        cure = f"Install {agent.command[0]!r}, or correct `command` under {entry}."
        return Status("missing", "not installed", cure)
    if seen.signed_out:
        return Status("needs_sign_in", "not signed in", sign_in_cure(agent))
    if seen.failure:
        cure = "Run `tiller doctor` to see why and to check again."
        return Status("broken", "it did not start when last checked", cure)
    return Status("ready" if seen.worker else "unchecked")
