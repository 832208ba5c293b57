"""Runs git so that no setting of the user's or of a repository's can make it run anything else."""

import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path

from tiller.errors import TillerError
from tiller.system.machine import git_problem

_NO_SETTINGS = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_ALLOW_PROTOCOL": "none",  # a partial clone would otherwise fetch
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "LC_ALL": "C",
}
_NO_FILTER = {"clean": "", "process": "", "required": "false"}
Argument = str | bytes | Path


class GitError(TillerError):
    """Git ran and failed."""


class Git:
    """The git calls of one job, under one deadline. Another thread may stop them."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._started: list[subprocess.Popen[bytes]] = []
        self._stopped = False
        self.lock: int | None = None  # children inherit it, so it stays held if only we are killed

    def start(
        self, *arguments: Argument, cwd: Path, env: Mapping[str, str] = {}, as_user: bool = False
    ) -> subprocess.Popen[bytes]:
        self.seconds_left()
        if problem := git_problem():
            raise TillerError(problem)
        inherited = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
        settings = _NO_SETTINGS
        if as_user:
            settings = {k: v for k, v in os.environ.items() if k.startswith("GIT_CONFIG_")}
        process = subprocess.Popen(
            ["git", "-c", "core.fsmonitor=", *arguments],
            cwd=cwd,
            env={**inherited, **settings, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=() if self.lock is None else (self.lock,),
        )
        self._started.append(process)
        if self._stopped:
            process.kill()
        return process

    def output(
        self, process: subprocess.Popen[bytes], feed: bytes = b"", *, check: bool = True
    ) -> bytes:
        try:
            output, errors = process.communicate(feed, timeout=self.seconds_left())
        except subprocess.TimeoutExpired:
            raise self._late() from None
        self.seconds_left()
        if check and process.returncode:
            said = errors.decode(errors="replace").strip()[-300:]
            raise GitError(f"Git failed: {said or f'status {process.returncode}'}")
        return output

    def ask(self, *arguments: Argument, cwd: Path, env: Mapping[str, str] = {}) -> str:
        """A one-line answer, empty where git has none."""
        answer = self.output(self.start(*arguments, cwd=cwd, env=env), check=False)
        return os.fsdecode(answer).rstrip("\n")

    def user_setting(self, key: str, folder: Path) -> str:
        """As the user's own git reads it, with their global settings. Reading runs nothing."""
        query = ("config", "--type=bool-or-str", key)
        answer = self.output(self.start(*query, cwd=folder, as_user=True), check=False)
        return os.fsdecode(answer).strip().lower()

    def seconds_left(self) -> float:
        left = self._deadline - time.monotonic()
        if self._stopped or left <= 0:
            raise self._late()
        return left

    def stop(self) -> None:
        self._stopped = True
        for process in list(self._started):
            process.kill()

    def reap(self) -> None:
        """End whatever still runs, and close its pipes."""
        while self._started:
            with self._started.pop() as process:
                process.kill()

    def _late(self) -> TillerError:
        return TillerError(
            f"Git needed more than {self._seconds:.0f} seconds for this folder. "
            "Open a smaller folder, or list its bulk in .gitignore."
        )


def without_filters(git: Git, folder: Path) -> dict[str, str]:
    """The environment that turns off the repository's filters, which are programs."""
    query = git.start("config", "-z", "--name-only", "--get-regexp", r"^filter\.", cwd=folder)
    drivers = {os.fsdecode(key).rpartition(".")[0] for key in split(git.output(query, check=False))}
    settings = [(f"{name}.{key}", value) for name in drivers for key, value in _NO_FILTER.items()]
    env = {"GIT_CONFIG_COUNT": str(len(settings))}  # -c could not name a driver with an = in it
    for number, (key, value) in enumerate(settings):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


def split(listing: bytes) -> list[bytes]:
    """The fields of what git prints with -z."""
    return listing.split(b"\0")[:-1]


def shown(name: bytes) -> str:
    """A file name as text that can be stored, even where its bytes are not UTF-8."""
    return name.decode(errors="backslashreplace")
