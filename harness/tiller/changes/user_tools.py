"""Runs the user's own git and gh, with their settings and hooks, and with nobody to prompt."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tiller.base.redaction import mask_title
from tiller.errors import TillerError
from tiller.system import guard
from tiller.system.environment import find_program, user_environment
from tiller.system.lineage import Lineage

#: Workspaces: A commit's hook, or a push, in seconds. Nothing is lost, and you can try again.
MAX_SECONDS = 600
#: Workspaces: Signing a commit, or an answer from a remote or from `gh`, in seconds.
MAX_WAIT_SECONDS = 30
_UNATTENDED = {
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_EDITOR": ":",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "GH_NO_UPDATE_NOTIFIER": "1",
    "NO_COLOR": "1",
    "LANGUAGE": "en",
}
_DROPPED = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_LITERAL_PATHSPECS"),
    *("GPG_TTY", "GH_FORCE_TTY", "CLICOLOR_FORCE"),
)
_CURES = {"gh": "Install it (`brew install gh`), and sign in with `gh auth login`."}


class Ran(NamedTuple):
    status: int
    output: bytes
    errors: bytes

    @property
    def text(self) -> str:
        return os.fsdecode(self.output).strip()

    @property
    def said(self) -> str:
        """The end of all that it printed, for an error message."""
        return mask_title((self.output + self.errors).decode(errors="replace").strip()[-3000:])


async def run_tool(
    program: str,
    arguments: Sequence[str],
    folder: Path,
    *,
    feed: bytes = b"",
    env: Mapping[str, str] = {},
    seconds: float | None = None,
) -> Ran:
    """It has no terminal, so a prompt for a password fails at once."""
    inherited = await user_environment([program])
    if not (path := find_program(program, inherited)):
        raise TillerError(f"`{program}` is not installed. {_CURES.get(program, 'Install it.')}")
    if not folder.is_dir():
        raise TillerError(f"The folder {folder} is gone. Put it back, and try again.")
    kept = {name: value for name, value in inherited.items() if name not in _DROPPED}
    seconds = seconds or MAX_SECONDS
    with (
        tempfile.TemporaryFile() as output,  # a hook's daemon would hold a pipe open
        tempfile.TemporaryFile() as errors,
        guard.watching(Lineage()) as lineage,
    ):
        process = await asyncio.create_subprocess_exec(
            *(path, *arguments),
            cwd=folder,
            env={**kept, **_UNATTENDED, **env, lineage.variable: "1"},
            stdin=asyncio.subprocess.PIPE,
            stdout=output,
            stderr=errors,
            start_new_session=True,
        )
        try:
            lineage.adopt(process.pid)
            guard.watch(lineage)
            await asyncio.wait_for(process.communicate(feed), seconds)
        except TimeoutError:
            verb = next(word for word in arguments if word[0] != "-" and "=" not in word)
            raise TillerError(
                f"`{program} {verb}` was stopped after {seconds:g} seconds. It may have waited for "
                "the network, a password or a signing key. Unlock that, and try again."
            ) from None
        finally:
            await _end(process)
        output.seek(0)
        errors.seek(0)
        return Ran(process.returncode or 0, output.read(), errors.read())


async def _end(process: asyncio.subprocess.Process) -> None:
    for ending in (signal.SIGTERM, signal.SIGKILL):  # at the first, git removes its locks
        if process.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                os.killpg(process.pid, ending)
                await asyncio.wait_for(process.wait(), 2)
