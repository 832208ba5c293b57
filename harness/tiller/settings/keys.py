"""API keys: from the environment or the system's keychain. Tiller never writes one to a file."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tiller.base import redaction
from tiller.base.files import locked
from tiller.base.paths import data_folder
from tiller.errors import TillerError, UsageError

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

VARIABLES = {
    "typesafe": "TYPESAFE_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
}
KEYCHAIN_SERVICE = "Tiller"
#: Files: An API key, in characters.
MAX_LENGTH = 4096
# On a Mac, each reading of a key that is there can put up a dialog. Finding none never does.
ANSWER_SECONDS, MISSING_SECONDS = 3600, 30
_NOT_KEPT = "The keychain accepted a key but did not give it back."
_MAC_CAUSE = (
    "or it holds a key that another build of Tiller saved: "
    f"delete that {KEYCHAIN_SERVICE} item in Keychain Access"
)

_from_keychain: dict[str, tuple[float, int, str | None]] = {}  # expiry, last change, key
_asking = threading.Lock()  # Apple's Security calls are to be made one at a time
_lookups: dict[str, Future[str | None]] = {}  # one dialog and one thread, however many ask


async def fetch(name: str) -> str | None:
    return await asyncio.wrap_future(look_up(name))


def look_up(name: str, *, env: str | None = None) -> Future[str | None]:
    """The key in `env`, else in the service's own variable, else in the keychain. Never waits."""
    key: str | None = _in_variable(env) or _in_variable(VARIABLES.get(name))
    if not key and name == "typesafe":
        key = _in_file(os.environ.get("TYPESAFE_API_KEY_FILE"))
    lookup: Future[str | None] = Future()
    if not key:
        if under_way := _lookups.get(name):  # first: it may end at any moment, and leave its answer
            return under_way
        expiry, seen, key = _from_keychain.get(name, (0, 0, None))
        if _last_change() != seen or time.monotonic() >= expiry:
            lookup.set_running_or_notify_cancel()  # shared, so nobody's leaving may cancel it
            if (shared := _lookups.setdefault(name, lookup)) is lookup:
                # An executor's thread would be one fewer for the tasks, and would block the exit.
                threading.Thread(target=_ask_keychain, args=[name], daemon=True).start()
            return shared
    redaction.remember(key or "")
    lookup.set_result(key)
    return lookup


def save(name: str, value: str) -> None:
    key = value.strip()
    if not is_well_formed(key):
        raise UsageError("That is not a key. Paste the key alone, with no spaces or line breaks.")
    store(name, key)


def store(name: str, key: str) -> None:
    """Any secret, also one with spaces."""
    redaction.remember(key)
    with _asking, _keychain(name) as keychain:
        keychain.set_password(KEYCHAIN_SERVICE, name, key)
        is_kept = keychain.get_password(KEYCHAIN_SERVICE, name) == key
    _note_change(name)
    if not is_kept:
        raise TillerError(f"{_NOT_KEPT} {_cure(name)}")


def exchange(name: str, expected: str | None, value: str | None) -> bool:
    """Replace what is saved if it is `expected`, as one step for all of Tiller's processes."""
    with locked(data_folder("locks") / "keychain"):
        with _asking, _keychain(name) as keychain:
            is_expected = keychain.get_password(KEYCHAIN_SERVICE, name) == expected
            if is_expected and value is not None:
                keychain.set_password(KEYCHAIN_SERVICE, name, value)
            elif is_expected and expected is not None:
                keychain.delete_password(KEYCHAIN_SERVICE, name)
        _note_change(name)
    return is_expected


def forget(name: str) -> bool:
    """Whether there was a key to remove."""
    with _asking, _keychain(name) as keychain:
        if was_there := keychain.get_password(KEYCHAIN_SERVICE, name) is not None:
            keychain.delete_password(KEYCHAIN_SERVICE, name)
    _note_change(name)
    return was_there


def keychain_problem() -> str | None:
    """Why no key can be saved on this machine, and what to do instead."""
    try:
        with _keychain(""):
            return None
    except TillerError as error:
        return str(error)


def probe() -> str | None:
    """Save, read and delete a made-up key. Returns why that failed."""
    # A fresh name each time: macOS asks the user about an item that another build saved.
    name = f"probe-{os.urandom(4).hex()}"
    try:
        with _asking, _keychain("") as keychain:
            keychain.set_password(KEYCHAIN_SERVICE, name, "made-up")
            try:
                is_kept = keychain.get_password(KEYCHAIN_SERVICE, name) == "made-up"
            finally:
                with suppress(Exception):
                    keychain.delete_password(KEYCHAIN_SERVICE, name)
    except TillerError as error:
        return str(error)
    return None if is_kept else f"{_NOT_KEPT} {_cure('')}"


def is_well_formed(key: str) -> bool:
    """Whether it can stand in an HTTP header."""
    return 0 < len(key) <= MAX_LENGTH and key.isascii() and key.isprintable() and " " not in key


def _in_variable(variable: str | None) -> str:
    return os.environ.get(variable or "", "").strip()


def _in_file(path: str | None) -> str:
    if path:
        with suppress(OSError, UnicodeError), Path(path).expanduser().open("rb") as file:
            return file.read(MAX_LENGTH).decode("utf-8-sig").strip()
    return ""


def _ask_keychain(name: str) -> None:
    with _asking:
        change, key, seconds = _last_change(), None, ANSWER_SECONDS  # a refusal is an answer too
        try:
            with suppress(TillerError), _keychain(name) as keychain:
                if not (key := keychain.get_password(KEYCHAIN_SERVICE, name) or None):
                    seconds = MISSING_SECONDS
            redaction.remember(key or "")
            _from_keychain[name] = (time.monotonic() + seconds, change, key)
        finally:
            _lookups.pop(name).set_result(key)


def _note_change(name: str) -> None:
    """So that a key saved in a terminal reaches an open window."""
    _from_keychain.pop(name, None)
    with suppress(OSError, TillerError):
        (data_folder("locks") / "keys").touch()


def _last_change() -> int:
    with suppress(OSError, TillerError):
        return (data_folder("locks") / "keys").stat().st_mtime_ns
    return 0


def _cure(name: str) -> str:
    if name.startswith("mcp-"):
        return "Put the secret in an environment variable, and write ${NAME} in its place."
    other = "the variable that `api_key_env` names" if name else "an environment variable"
    return f"Put the key in {VARIABLES.get(name, other)} instead."


@contextmanager
def _keychain(name: str) -> Iterator["KeyringBackend"]:
    import keyring

    try:
        chosen = keyring.get_keyring()
        # keyrings.alt and its like keep keys in a file of their own.
        keychains = [
            backend
            for backend in getattr(chosen, "backends", [chosen])
            if backend.priority >= 1 and not hasattr(type(backend), "file_path")
        ]
        if keychains:
            yield keychains[0]
            return
    except Exception as error:  # each backend has errors of its own
        cause = f"The keychain failed with {type(error).__name__}; it may be locked"
        cause += f", {_MAC_CAUSE}" if sys.platform == "darwin" and name else ""
        raise TillerError(f"{cause}. {_cure(name)}") from error
    raise TillerError(f"This machine has no keychain. {_cure(name)}")
