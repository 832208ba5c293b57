"""Decides which inherited API keys an agent gets, so that none pays in place of its login.

A login is recognised by what the agent writes to its own files. Tiller opens no keychain.
"""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from msgspec import Struct

from tiller.base.loopback import is_loopback
from tiller.model.events import Notice
from tiller.settings.schema import Settings
from tiller_providers.acp.definition import Definition, FileSign, entry_environment, expand


class InheritedKeys(Struct):
    """Names of variables in the user's environment."""

    passed: list[str] = []
    withheld: list[str] = []  # for the sake of the agent's login
    is_chosen: bool = False  # the user has said which account pays


def inherited_keys(
    agent: Definition, settings: Settings, user_env: Mapping[str, str]
) -> InheritedKeys:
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
            f"Settings → Agents. {command} login` ends this notice."
        )
    if keys.passed:
        text = (
            f"{agent.name} inherits {', '.join(keys.passed)} from your environment, and may bill "
            f"that account by use. To withhold it, run {command} login`."
        )
        return Notice(text, "warning")
    return None


def _has_login(agent: Definition, env: Mapping[str, str]) -> bool:
    login = agent.login
    return any(map(env.get, login.variables)) or any(_shows(sign, env) for sign in login.signs)


def _shows(sign: FileSign, env: Mapping[str, str], key: str = "") -> bool:
    if not (files := expand(sign.files, env)):
        return False
    try:
        text = files[0].read_text("utf-8-sig", errors="replace") if files[0].is_file() else ""
    except OSError:
        return False
    return bool(re.search(sign.pattern.replace("{key}", key), text))


def _is_remote(url: str) -> bool:
    try:
        return bool(url) and not is_loopback(urlsplit(url).hostname)
    except ValueError:
        return True
