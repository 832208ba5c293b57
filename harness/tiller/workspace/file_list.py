"""The names of a workspace's files, less those that git ignores."""

import os
import time
from collections.abc import Iterator
from pathlib import Path

from tiller.workspace.git import Git, GitError, split

LISTING_SECONDS = 20
#: Prompts: Listing files for `@` outside a repository, in seconds. The rest are not offered.
WALKING_SECONDS = 5  # a folder that is no repository may be a whole disk
_BULK = {"node_modules", "__pycache__", "venv"}  # skipped where no .gitignore is read
_AGENTS_OWN = {".claude"}  # hidden, but it can grant an agent tools


def file_names(workspace: Path) -> Iterator[str]:
    git = Git(LISTING_SECONDS)
    try:
        listing = git.start("ls-files", "-coz", "--exclude-standard", cwd=workspace)
        names = split(git.output(listing))
    except (GitError, OSError):  # no repository
        names = []
    finally:
        git.reap()
    return map(os.fsdecode, names) if names else _walk(workspace)


def _walk(workspace: Path) -> Iterator[str]:
    deadline = time.monotonic() + WALKING_SECONDS
    for folder, inner, files in os.walk(workspace):
        if time.monotonic() > deadline:
            return
        inner[:] = [name for name in inner if _is_walked(name)]
        prefix = f"{os.path.relpath(folder, workspace)}/".removeprefix("./")
        yield from (prefix + name for name in sorted(files))


def _is_walked(folder: str) -> bool:
    return folder not in _BULK and (folder[0] != "." or folder in _AGENTS_OWN)
