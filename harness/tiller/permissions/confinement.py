"""What a sandbox must enforce, in terms that hold on every system."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiller.permissions.paths import resolve
from tiller.workspace.git import Git
from tiller.workspace.project import Repository, follow_pointer, read_small, repository_of
from tiller.workspace.spelling import real_path

Right = Literal["hidden", "read", "write"]
# What in a git folder can make git, run later by the user, run something else.
GIT_SETTINGS = ("config", "config.worktree", "hooks", "commondir", "gitdir")


class Confinement(Struct, kw_only=True):
    """All else may be read and not written."""

    workspace: Path
    rights: dict[Path, Right]  # resolved paths; the longest one that applies decides
    secrets: list[Path]  # found in the workspace, and hidden whatever `rights` says
    repositories: list[Path]  # each `.git` in the workspace
    network: bool
    scratch: Path | None  # None for an agent, which uses the system's temporary folder
    loopback: bool = False  # for a check, which also gets /tmp. Bubblewrap's are private

    def hidden(self) -> list[Path]:
        return [*self.secrets, *(path for path, right in self.rights.items() if right == "hidden")]

    def in_order(self) -> list[tuple[Path, Right]]:
        return sorted(self.rights.items(), key=lambda entry: len(entry[0].parts))


def workspace_rights(workspace: Path, *, write: bool) -> dict[Path, Right]:
    """The workspace, and as much of its repository as a commit needs."""
    if not write:
        return {workspace: "read"}
    rights: dict[Path, Right] = {workspace: "write"}
    if (repository := repository_of(workspace)) and _is_own(repository):
        folders = (repository.common_dir, repository.git_dir)
        rights.update(dict.fromkeys(folders, "write"))
        settings = [folder / name for folder in folders for name in GIT_SETTINGS]
        for path in [*map(resolve, settings), *map(real_path, _named_by_settings(repository))]:
            if any(folder in path.parents for folder in (workspace, *folders)):
                rights[path] = "read"
        rights.update(dict.fromkeys(_of_other_checkouts(repository), "read"))
    return rights


def _of_other_checkouts(repository: Repository) -> Iterator[Path]:
    """The HEAD, index and branch of the repository's other folders, whose files cannot follow."""
    common = repository.common_dir
    for git_dir in (common, *common.glob("worktrees/*")):
        if git_dir == repository.git_dir:
            continue
        yield from (common / "HEAD", common / "index") if git_dir == common else (git_dir,)
        head = read_small(git_dir / "HEAD")
        if head.startswith(b"ref: refs/heads/") and head != read_small(repository.git_dir / "HEAD"):
            yield common / os.fsdecode(head.removeprefix(b"ref: ").strip())


def _is_own(repository: Repository) -> bool:
    """A `.git` file or link could name any folder, so git's way back must be there too."""
    entry, git_dir = repository.top / ".git", repository.git_dir
    if git_dir == entry:
        return not entry.is_symlink() and repository.common_dir == entry
    if repository.common_dir != git_dir:  # a linked worktree
        is_registered = follow_pointer(git_dir / "gitdir") == entry
        return is_registered and git_dir.parent == repository.common_dir / "worktrees"
    folder = _setting(repository, "core.worktree")  # a submodule
    return bool(folder) and resolve(git_dir / folder) == repository.top


def _named_by_settings(repository: Repository) -> Iterator[Path]:
    """Hooks and settings that the repository keeps elsewhere, as husky does."""
    for key, base in (("core.hooksPath", repository.top), ("include.path", repository.common_dir)):
        if value := _setting(repository, key):
            yield base / value


def _setting(repository: Repository, key: str) -> str:
    file = repository.common_dir / "config"
    if key.partition(".")[2].lower().encode() not in read_small(file).lower():
        return ""  # spares most commands a git call
    return Git(5).ask("config", "--file", file, "--path", key, cwd=Path("/"))
