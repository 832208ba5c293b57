"""Hands settings to an agent for one run, on top of the user's and without changing their files."""

import json
import os
import re
from pathlib import Path
from string import Template

from tiller.settings.schema import Settings
from tiller.turn.provider import ProviderError
from tiller_providers.acp.definition import PolicyFile, SettingsPlace, expand
from tiller_providers.rpc.fields import Json
from tiller_resources import FOLDER

_COMMENT = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def merged(base: Json, extra: Json) -> Json:
    """Tables are merged and lists joined, with `extra` first. Of two other values it wins."""
    result = dict(base)
    for key, value in extra.items():
        old = result.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            value = merged(old, value)
        elif isinstance(old, list) and isinstance(value, list):
            value = [*value, *(item for item in old if item not in value)]
        result[key] = value
    return result


def settings_variables(
    place: SettingsPlace, values: Json, env: dict[str, str], folder: Path | None
) -> dict[str, str]:
    """The variable that carries `values`, with whatever the user already had in it."""
    if not (name := place.variable):
        return {}
    resources = json.dumps(str(FOLDER / "agents"))[1:-1]
    values = json.loads(json.dumps(values).replace("{agents}", resources))
    if not place.files:
        return {name: json.dumps(merged(_parse(env.get(name, ""), name), values))}
    assert folder
    (file := folder / "settings.json").write_text(
        json.dumps(merged(_read_first(place.files, env), values))
    )
    return {name: str(file)}


def policy_arguments(
    policy: PolicyFile, settings: Settings, env: dict[str, str], folder: Path
) -> list[str]:
    """The option replaces the user's own policies, so they are named again after Tiller's."""
    from tiller.permissions.rules import denied_prefixes

    prefixes = denied_prefixes([*settings.permissions.deny, *settings.managed.deny])
    text = (FOLDER / "agents" / policy.file).read_text("utf-8")
    if prefixes:
        text += Template(policy.deny).substitute(prefixes=json.dumps(prefixes, ensure_ascii=False))
    (file := folder / "policy.toml").write_text(text, "utf-8")
    listed = _read_first(policy.user_settings, env).get(policy.user_key)
    own = listed if isinstance(listed, list) and listed else expand(policy.user_folders, env)[:1]
    return [word for path in (file, *own) for word in (policy.option, str(path))]


def _read_first(templates: list[str], env: dict[str, str]) -> Json:
    if not (file := next(filter(os.path.isfile, expand(templates, env)), None)):
        return {}
    try:
        return _parse(file.read_text("utf-8-sig"), str(file))
    except (OSError, UnicodeError) as error:
        raise ProviderError(f"Cannot read {file}: {error}.") from error


def _parse(text: str, source: str) -> Json:
    """Agents allow comments and trailing commas in their JSON."""
    bare = _COMMENT.sub(lambda found: found[1] or "", text)
    bare = re.sub(r'("(?:[^"\\]|\\.)*")|,(?=\s*[]}])', lambda found: found[1] or "", bare)
    try:
        settings = json.loads(bare.strip() or "{}")
    except ValueError as error:
        raise ProviderError(f"{source} must hold a JSON object: {error}.") from error
    if not isinstance(settings, dict):
        raise ProviderError(f"{source} must hold a JSON object.")
    return settings
