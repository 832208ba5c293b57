"""`tiller keys`. A key is never an argument, which other programs could see."""

import getpass
import sys

from tiller.errors import TillerError, UsageError
from tiller.settings import keys
from tiller.settings.file import SettingsFile
from tiller_app.cli.output import say


def set_key(name: str, /) -> None:
    """Save a key in the keychain. It is asked for, or read from standard input.

    Args:
        name: typesafe, openrouter, anthropic, openai, or model-X for the entry [models.X].
    """
    known = _known_names()
    if name.lower() not in known:
        raise UsageError(f"There is no key named {name!r}. Known: {', '.join(known.values())}.")
    name = known[name.lower()]
    if not sys.stdin.isatty():
        key = sys.stdin.buffer.read(keys.MAX_LENGTH * 2).decode("utf-8-sig", "replace")
    elif problem := keys.keychain_problem():
        raise TillerError(problem)
    else:
        key = getpass.getpass(f"Key for {name}: ")
    keys.save(name, key)
    say(f"The key for {name} is in the keychain.")


def forget(name: str, /) -> None:
    """Remove a key from the keychain.

    Args:
        name: The name that the key was saved under.
    """
    name = _known_names().get(name.lower(), name)  # its model may have left the settings
    was_there = keys.forget(name)
    say(f"The key for {name} is removed." if was_there else f"No key for {name} was saved.")


def _known_names() -> dict[str, str]:
    names = [*keys.VARIABLES, *(f"model-{name}" for name in SettingsFile().current.models)]
    return {name.lower(): name for name in names}
