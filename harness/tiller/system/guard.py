"""A shell that outlives Tiller, even a killed one, and ends what Tiller left running.

It reads a pipe, on which each line lists the lineages now alive. The kernel closes the pipe
when Tiller dies, and only if the last line named any does it start Python to end them.
"""

import atexit
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from tiller.system.lineage import Lineage

_SCRIPT = 'while read -r line; do last=$line; done; [ -z "$last" ] || exec "$@" "$last"'
_GRACE_SECONDS = 1.0

_lock = threading.Lock()
_watched: dict[int, Lineage] = {}
_shell: subprocess.Popen[bytes] | None = None


def watch(lineage: Lineage) -> None:
    """Start watching a lineage, or report its latest members."""
    with _lock:
        _watched[lineage.mark] = lineage
        _report()


def forget(lineage: Lineage) -> None:
    with _lock:
        if _watched.pop(lineage.mark, None):
            _report()


@contextmanager
def watching(lineage: Lineage) -> Iterator[Lineage]:
    """Only for so long. What it leaves running afterwards, such as a signing agent, stays."""
    watch(lineage)
    try:
        yield lineage
    finally:
        forget(lineage)


def _report() -> None:
    global _shell
    if _shell is None or _shell.poll() is not None:
        _shell = subprocess.Popen(
            ["/bin/sh", "-c", _SCRIPT, "tiller-guard", sys.executable, "-P", "-m", __name__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
        )
        atexit.register(_shell.communicate)
    assert _shell.stdin
    line = msgspec.json.encode(list(_watched.values())) if _watched else b""
    with suppress(BrokenPipeError, ValueError):  # the pipe is closed as Tiller exits
        _shell.stdin.write(line + b"\n")


def _end(lineages: list[Lineage]) -> None:
    for lineage in lineages:
        lineage.refresh()
        lineage.send(signal.SIGTERM)
    deadline = time.monotonic() + _GRACE_SECONDS
    while any(lineage.living() for lineage in lineages) and time.monotonic() < deadline:
        time.sleep(0.02)
    for lineage in lineages:
        lineage.kill()


if __name__ == "__main__":
    _end(msgspec.json.decode(sys.argv[1], type=list[Lineage]))
