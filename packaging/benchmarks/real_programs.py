"""Installs other people's programs into TILLER_PROGRAMS_DIR, and serves one at a time on loopback.

What sets each one up is in `programs/`. Installing needs uv, and micromamba for Gitea.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
from measure import ROOT

FOLDER = Path(os.environ.get("TILLER_PROGRAMS_DIR", Path.home() / ".cache/tiller-programs"))
SETUPS = Path(__file__).with_name("programs")
PACKAGES = {
    "django": "django==6.1.4",
    "trac": "trac==1.6 setuptools<80",
    "roundup": "roundup==2.6.0",
    "appbuilder": "flask-appbuilder==5.3.1",
    "luigi": "luigi==3.8.1 setuptools<80",
    "prefect": "prefect>=3,<4",
    "airflow": "apache-airflow>=3,<4",
}
START_SECONDS = 600


def installed(name: str) -> Path:
    home = FOLDER / name
    if not (home / "installed").exists():
        if name == "gitea":
            steps = [["micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", "gitea=1.25"]]
        else:
            uv = shutil.which("uv") or ROOT / ".tools/bin/uv"
            steps = [
                [uv, "venv", "-q", "--clear", "--python", sys.executable, home],
                [uv, "pip", "install", "-q", "--python", home, *PACKAGES[name].split()],
            ]
        for step in steps:
            subprocess.run(step, check=True)
        (home / "installed").touch()
    return home / "bin"


@contextmanager
def serving(name: str) -> Iterator[tuple[str, Path]]:
    """A fresh copy's address, and the folder of its data. Its script makes `ready` when it is."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as folder, open(Path(folder, "log"), "w") as log:
        variables = {"PATH": f"{installed(name)}:{os.defpath}", "HOME": folder, "URL": url}
        variables |= {"PORT": str(port), "SETUPS": str(SETUPS), "DO_NOT_TRACK": "1"}
        server = subprocess.Popen(
            ["bash", "-e", SETUPS / f"{name}.sh"],
            cwd=folder,
            env=variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not (Path(folder, "ready").exists() and _answers(url)):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(Path(log.name).read_text()[-3000:])
                time.sleep(0.3)
            yield url, Path(folder)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _answers(url: str) -> bool:
    with suppress(httpx2.HTTPError):
        return bool(httpx2.get(url, trust_env=False).status_code)
    return False
