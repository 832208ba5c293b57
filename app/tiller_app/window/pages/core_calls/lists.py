"""Changes to the lists in config.toml, made on the list as it is at that moment."""

from typing import TYPE_CHECKING, Any

from tiller.errors import UsageError
from tiller.settings.schema import Settings

if TYPE_CHECKING:
    from tiller_app.window.core import Core

KeyPath = tuple[str, ...]


def value_at(settings: Settings, path: KeyPath) -> Any:
    """None for a key that a table of free names lacks."""
    value: Any = settings
    for key in path:
        value = value.get(key) if isinstance(value, dict) else getattr(value, key)
    return value


def add_rule(core: "Core", path: KeyPath, rule: str) -> None:
    from tiller.permissions.rules import Unusable, read_rule

    if isinstance(read := read_rule(rule, "deny" if path[-1] == "deny" else "allow"), Unusable):
        raise UsageError(read.message)
    add(core, path, rule)


def add(core: "Core", path: KeyPath, entry: str) -> None:
    entries = value_at(core.host.settings.current, path)
    core.host.settings.update({path: list(dict.fromkeys([*entries, entry]))})


def remove(core: "Core", path: KeyPath, entry: str) -> None:
    entries = value_at(core.host.settings.current, path)
    core.host.settings.update({path: [each for each in entries if each != entry]})
