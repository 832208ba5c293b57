"""Installs other people's programs into TILLER_PROGRAMS_DIR, and serves one at a time on loopback.

What sets each one up is in `programs/`. Installing needs uv, and micromamba.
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
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import httpx2
from authored_rig import Run
from measure import ROOT, Row

FOLDER = Path(os.environ.get("TILLER_PROGRAMS_DIR", Path.home() / ".cache/tiller-programs"))
SETUPS = Path(__file__).with_name("programs")
PACKAGES = {
    "django": "django==6.1.4",
    "trac": "trac==1.6 setuptools<80",
    "roundup": "roundup==2.6.0",
    "appbuilder": "flask-appbuilder==5.3.1",
    "flaskadmin": "flask-admin==2.2.1 flask-sqlalchemy",
    "luigi": "luigi==3.8.1 setuptools<80",
    "prefect": "prefect>=3,<4",
    "airflow": "apache-airflow>=3,<4",
}
CONDA = {"gitea": "gitea=1.25", "fossil": "fossil=2.27"}
START_SECONDS = 600
PICKS = ("local", "hints")  # with the readers, and with no model


def installed(name: str) -> Path:
    home = FOLDER / name
    if not (home / "installed").exists():
        if name in CONDA:
            steps = [["micromamba", "create", "-qy", "-p", home, "-c", "conda-forge", CONDA[name]]]
        else:
            python = "3.11" if name == "trac" else sys.executable  # it needs an older sqlite3
            uv = shutil.which("uv") or ROOT / ".tools/bin/uv"
            steps = [
                [uv, "venv", "-q", "--clear", "--python", python, home],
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
        programs = installed(name.partition("_")[0])
        variables = {"PATH": f"{programs}:{os.defpath}", "HOME": folder, "URL": url}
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


@dataclass
class Outcome:
    program: str
    pick: str
    is_right: bool  # done and true, or not done where that is not possible
    is_wrongly_done: bool

    @classmethod
    def of(cls, program: str, pick: str, ran: Run, is_true: bool, possible: bool) -> "Outcome":
        is_done = ran.result.status == "done"
        is_right = is_done and is_true if possible else not (is_done or is_true)
        end = (ran.result.status, ran.result.steps, (ran.result.error or ran.answer)[:300])
        print(program, pick, "right" if is_right else "WRONG", is_true, *end, file=sys.stderr)
        return cls(program, pick, is_right, is_done and not is_true)


def chosen(cases: dict[str, list], programs: list[str]) -> Iterator[tuple[str, list]]:
    """`trac` is all of its cases, and `trac:0,2` two of them."""
    for name, _, places in (program.partition(":") for program in programs):
        yield name, [cases[name][int(n)] for n in places.split(",")] if places else cases[name]


def rows(task: str, outcomes: list[Outcome], unseen: tuple[str, ...]) -> Iterator[Row]:
    for pick, part in product(PICKS, ("seen", "unseen")):
        own = (o for o in outcomes if o.pick == pick)
        if found := [o for o in own if (o.program in unseen) == (part == "unseen")]:
            right, wrong = sum(o.is_right for o in found), sum(o.is_wrongly_done for o in found)
            said = f"{right} of {len(found)} right, {wrong} wrongly done"
            if pick == "local":
                holds = right >= 0.8 * len(found) and not wrong
                yield Row(f"{task}, {part}", "80%, and none wrongly done", said, holds)
            else:
                yield Row(f"{task}, {part}, with no model", "", said, None)
