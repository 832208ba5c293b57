"""Processes under a cap on memory and CPU time, so that a runaway ends as a failure."""

import os
import subprocess

import pytest

MEGABYTES, SECONDS = 500, 30
# macOS refuses a limit on data, and keeps the one on time.
_CAPS = f'ulimit -t {SECONDS}; ulimit -d {MEGABYTES << 10} 2>/dev/null; exec "$@"'


slow = pytest.mark.skipif("TILLER_FUZZ" not in os.environ, reason="only with TILLER_FUZZ set")


def under_caps(*command):
    """Each of OpenBLAS's threads would reserve memory."""
    return ["env", "OPENBLAS_NUM_THREADS=1", "bash", "-c", _CAPS, "capped", *map(str, command)]


def capped(*command, input=b""):
    """Its exit status, and all that it printed."""
    done = subprocess.run(
        under_caps(*command),
        input=input if isinstance(input, bytes) else input.encode(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    said = done.stdout.decode()
    assert done.returncode >= 0 and "Traceback" not in said, (done.returncode, said[-2000:])
    return done.returncode, said
