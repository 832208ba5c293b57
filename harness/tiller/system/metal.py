"""Whether local models may use Metal on this Mac, or must run on the CPU."""

import signal
import subprocess
import sys

from tiller.system import probes

NAME = "metal"
SECONDS = 40  # less than the time that the selector is given to load
# Run by name in a process of its own, since a broken Metal can crash or hang its caller.
CHECK_MODULE = "tiller_selectors.metal_check"


def failure() -> str | None:
    """Why Metal must not be used. On a Mac, the first call of a release waits for the probe."""
    if sys.platform == "darwin" and not probes.result(NAME):
        probes.run_once(NAME, probe)
    return probes.failure(NAME)


def notice() -> str:
    """What to tell the user when a model has been loaded. Empty unless the probe has failed."""
    why = probes.failure(NAME)
    return f"It runs on the CPU, which is slower. {why}" if why else ""


def probe() -> str | None:
    """Compare Metal's answers with the CPU's. None if they agree, else the reason."""
    child = subprocess.Popen(
        [sys.executable, "-P", "-m", CHECK_MODULE],
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C must not be recorded as a crash of Metal
    )
    try:
        output, _ = child.communicate(timeout=SECONDS)
    except subprocess.TimeoutExpired:
        child.kill()  # not waited for: a process that is stuck in the driver may never end
        return f"Metal did not finish a small calculation in {SECONDS} s."
    if (status := child.returncode) == 0:
        return None
    if status < 0:
        return f"Metal crashed on a small calculation ({signal.strsignal(-status)})."
    lines = output.decode(errors="replace").splitlines()
    return lines[-1] if lines else f"The check of Metal ended with status {status}."
