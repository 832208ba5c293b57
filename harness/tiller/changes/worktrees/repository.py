"""Git on the user's repository, for what a worktree needs. No hook or filter runs."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from tiller.base.files import locked
from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller.workspace.git import Argument, Git

MAX_SECONDS = 600
T = TypeVar("T")


def worktree_list_lock() -> AbstractContextManager[None]:
    """Git fails on a worktree that another of its processes has half added or removed."""
    return locked(data_folder("locks") / "worktrees")


class UserGit:
    def __init__(self, git: Git, folder: Path) -> None:
        self._git = git
        self._folder = folder

    def within(self, folder: Path) -> "UserGit":
        return UserGit(self._git, folder)

    def run(self, *arguments: Argument, feed: bytes = b"", check: bool = True) -> bytes:
        # The user's own settings name their ignore file and the folders that git trusts.
        xdg = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git/config"
        personal = [f"include.path={file}" for file in (xdg, Path.home() / ".gitconfig")]
        options = [*personal, "core.fsmonitor=", f"core.hooksPath={os.devnull}"]
        process = self._git.start(
            *(word for option in options for word in ("-c", option)),
            *arguments,
            cwd=self._folder,
            env={"GIT_LITERAL_PATHSPECS": "0"},
        )
        return self._git.output(process, feed, check=check)

    def check_stop(self) -> None:
        self._git.seconds_left()

    def ask(self, *arguments: Argument) -> str:
        """Empty where git has no answer."""
        return os.fsdecode(self.run(*arguments, check=False)).strip()


async def with_git(folder: Path, job: Callable[[UserGit], T]) -> T:
    """Off the event loop. Cancelling it returns once the job has let go of the files."""
    git = Git(MAX_SECONDS)

    def run() -> T:
        try:
            return job(UserGit(git, folder))
        except OSError as error:
            raise TillerError(f"Cannot use {error.filename}: {error.strerror}.") from error
        finally:
            git.reap()

    running = asyncio.create_task(asyncio.to_thread(run))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        git.stop()
        await asyncio.gather(running, return_exceptions=True)
        raise
