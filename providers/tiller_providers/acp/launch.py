"""Finds an agent's program, builds its environment and keys, and says whether it can run."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec import Struct

from tiller.base.loopback import is_loopback
from tiller.base.paths import data_folder
from tiller.base.redaction import remember_environment
from tiller.model.events import Notice
from tiller.settings.keys import VARIABLES
from tiller.settings.schema import Settings
from tiller.system.environment import find_program, user_environment
from tiller.turn.provider import ProviderError
from tiller_providers.acp.definition import Adapter, Definition, FileSign, entry_environment, expand
from tiller_providers.acp.failures import sign_in_cure
from tiller_providers.acp.memory import Seen

HOSTS_ABOVE = "TILLER_HOSTS_ABOVE"  # lets `tiller acp` detect that Tiller routes to itself
_AUTHORITIES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
State = Literal[
    "missing", "needs_adapter", "needs_sign_in", "unchecked", "ready", "broken", "disabled"
]


def host_mark() -> str:
    return f"[{data_folder().resolve()}]"


def adapter_folder(agent: Definition, adapter: Adapter) -> Path:
    return data_folder() / "adapters" / f"{agent.id}-{adapter.version}"


async def lookup_environment(settings: Settings) -> dict[str, str]:
    """The user's environment, with the login shell's PATH if a configured program needs it."""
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
    agent: Definition, settings: Settings, user_env: Mapping[str, str], *, in_terminal: bool = False
) -> dict[str, str]:
    """In its own terminal an agent keeps the user's editor, colours and prompts for a password."""
    tillers = {model.api_key_env for model in settings.models.values()}
    tillers |= {VARIABLES["typesafe"], f"{VARIABLES['typesafe']}_FILE"}
    if settings.selector.hosted.service == "openrouter":
        tillers.add(VARIABLES["openrouter"])
    keys = inherited_keys(agent, settings, user_env)
    withheld = {*tillers, *agent.keys, *keys.withheld} - set(keys.passed)
    inherited = {name: value for name, value in user_env.items() if name not in withheld}
    whole = (
        inherited
        | _network(agent, inherited)
        | ({} if in_terminal else _unattended() | agent.env)
        | entry_environment(agent, user_env)
    )
    whole[HOSTS_ABOVE] = f"{user_env.get(HOSTS_ABOVE, '')}{host_mark()}"
    remember_environment(whole)
    return whole


def _unattended() -> dict[str, str]:
    from tiller.permissions.shell import UNATTENDED

    # Some agents give their commands a terminal, on which ssh would ask.
    return UNATTENDED | {"SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force"}


def _network(agent: Definition, env: Mapping[str, str]) -> dict[str, str]:
    """The proxy and the certificates that work for Tiller, by the names that agents read."""
    added = {"NODE_USE_SYSTEM_CA": "1"}
    if authority := next(filter(os.path.isfile, (env.get(n, "") for n in _AUTHORITIES)), None):
        added |= dict.fromkeys(("NODE_EXTRA_CA_CERTS", *agent.certificate_variables), authority)
    proxy = env.get("all_proxy") or env.get("ALL_PROXY") or ""
    if proxy.startswith("http") and not (env.get("https_proxy") or env.get("HTTPS_PROXY")):
        added["HTTPS_PROXY"] = proxy
    return {name: value for name, value in added.items() if not env.get(name)}


def command(agent: Definition, user_env: Mapping[str, str]) -> list[str]:
    if not (program := locate(agent, user_env)):
        raise ProviderError(f"{agent.name} is not installed. `tiller doctor` says what to do.")
    return [program, *agent.command[1:]]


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


class InheritedKeys(Struct):
    """Names of variables in the user's environment."""

    passed: list[str] = []
    withheld: list[str] = []  # for the sake of the agent's login
    is_chosen: bool = False  # the user has said which account pays


def inherited_keys(
    agent: Definition, settings: Settings, user_env: Mapping[str, str]
) -> InheritedKeys:
    """Decides which inherited API keys an agent gets, so that none pays in place of its login.

    A login is recognised by what the agent writes to its own files. Tiller opens no keychain.
    """
    own = entry_environment(agent, user_env)
    keys = [name for name in agent.keys if user_env.get(name) and name not in own]
    choice = settings.agents.account.get(agent.id)
    if not keys or not settings.agents.inherit_keys:
        return InheritedKeys()
    if choice == "key":
        return InheritedKeys(keys, is_chosen=True)
    env = {**user_env, **own}
    if choice == "login":
        found = InheritedKeys(withheld=keys, is_chosen=True)
    elif _has_login(agent, env):
        named = [key for key in keys if any(_shows(s, env, key) for s in agent.login.key_signs)]
        found = InheritedKeys(named, [key for key in keys if key not in named])
    else:
        return InheritedKeys(keys)
    # A server that was set for the key would otherwise receive the login's token.
    name = agent.login.endpoint
    if found.withheld and name and name not in own and _is_remote(user_env.get(name, "")):
        found.withheld.append(name)
    return found


def key_notice(agent: Definition, keys: InheritedKeys) -> Notice | None:
    if keys.is_chosen:
        return None
    command = f"`tiller agents account {agent.id}"
    if keys.withheld:
        return Notice(
            f"{agent.name} uses its own login. Tiller withheld {', '.join(keys.withheld)}, since "
            f"an API key is billed by use. To use the key, run {command} key`, or choose it in "
            f"Settings → Agents. {command} login` ends this notice.",
            is_standing=True,
        )
    if keys.passed:
        text = (
            f"{agent.name} inherits {', '.join(keys.passed)} from your environment, and may bill "
            f"that account by use. To withhold it, run {command} login`."
        )
        return Notice(text, "warning", is_standing=True)
    return None


def _has_login(agent: Definition, env: Mapping[str, str]) -> bool:
    login = agent.login
    return any(map(env.get, login.variables)) or any(_shows(sign, env) for sign in login.signs)


def _shows(sign: FileSign, env: Mapping[str, str], key: str = "") -> bool:
    return bool(re.search(sign.pattern.replace("{key}", key), text_of(sign, env)))


def text_of(sign: FileSign, env: Mapping[str, str]) -> str:
    if not (files := expand(sign.files, env)):
        return ""
    try:
        return files[0].read_text("utf-8-sig", errors="replace") if files[0].is_file() else ""
    except OSError:
        return ""


def _is_remote(url: str) -> bool:
    try:
        return bool(url) and not is_loopback(urlsplit(url).hostname)
    except ValueError:
        return True
