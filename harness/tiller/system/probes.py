"""Results of probes: real trials of the sandbox, Metal and the keychain on this machine.

A probe runs once for each release of Tiller and of the system. The part that it tries reads the
result with `failure`, and falls back to something safe if there is one.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec import Struct

from tiller import __version__
from tiller.base.files import locked, write_atomically
from tiller.base.paths import data_folder
from tiller.errors import StoreError

# Blocks while it does real work. Returns None if all went well, else a sentence that says why not.
Probe = Callable[[], str | None]


class Result(Struct, frozen=True):
    name: str
    passed: bool
    why: str  # empty if it passed
    release: str


def result(name: str) -> Result | None:
    """None if this probe has not run under this release. Reads one small file."""
    try:
        stored = msgspec.json.decode((data_folder("probes") / name).read_bytes(), type=Result)
    except (OSError, StoreError, msgspec.DecodeError):
        return None
    return stored if stored.release == _release() else None


def failure(name: str) -> str | None:
    """Why the probe failed. None if it passed or has not run."""
    found = result(name)
    return found.why if found and not found.passed else None


def record(name: str, why: str | None) -> Result:
    """Store a pass, or a failure with its reason."""
    found = Result(name, why is None, why or "", _release())
    with suppress(OSError, StoreError):  # on a full disk the probe runs again next time
        write_atomically(data_folder("probes") / name, msgspec.json.encode(found))
    return found


def run_once(name: str, probe: Probe, *, retry: bool = False) -> Result:
    """The stored result, or else the probe's. With `retry`, a stored failure is tried again.

    It blocks, also while another thread or process runs the same probe.
    """
    with locked(data_folder("locks") / f"probe-{name}"):
        if (found := result(name)) and (found.passed or not retry):
            return found
        try:
            why = probe()
        except Exception as error:  # a part that has never run here can fail in any way
            why = f"{type(error).__name__}: {error}"
        return record(name, why)


def _release() -> str:
    return f"{__version__} {sys.platform} {os.uname().release}"
