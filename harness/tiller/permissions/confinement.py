"""What a sandbox must enforce on any system, and the search for the paths that it covers."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from tiller.errors import TillerError
from tiller.permissions.paths import is_harmless, is_secret_file, name_patterns, resolve
from tiller.permissions.tables import protected
from tiller.workspace.git import Git
from tiller.workspace.project import Repository, follow_pointer, read_small, repository_of
from tiller.workspace.spelling import real_path

Right = Literal["hidden", "read", "write"]
# What in a git folder can make git, run later by the user, run something else.
GIT_SETTINGS = ("config", "config.worktree", "hooks", "commondir", "gitdir")
#: Commands: Workspace folders that the sandbox searches for secrets. No sandboxed command runs.
MAX_FOLDERS = 200_000
_SETTLED_NS = 10**9  # a folder changed more lately could change again with the same time


class Confinement(Struct, kw_only=True):
    """What a sandbox allows. Any path that is not listed may be read but not written."""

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
    """Whether the git folder points back here. A `.git` file or link could name any folder."""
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


class _Listing(Struct):
    changed_ns: int
    folders: list[str] = []
    notable: list[str] = []


_last: dict[Path, dict[str, _Listing]] = {}  # by workspace: an unchanged folder costs one stat


def secrets_and_repositories(workspace: Path) -> tuple[list[Path], list[Path]]:
    """The protected files and folders in the workspace, and each `.git` in it."""
    known, seen = _last.get(workspace, {}), {}
    settled = time.time_ns() - _SETTLED_NS
    pending, notable, count = [str(workspace)], list[str](), 0
    while pending:
        folder = pending.pop()
        try:
            changed = os.stat(folder).st_ctime_ns
            listing = known.get(folder)
            if listing is None or listing.changed_ns != changed:
                listing = _list(folder, changed)
        except PermissionError:
            notable.append(folder)  # a command could open it up, so it is hidden unseen
            continue
        except OSError:
            continue
        if changed < settled:
            seen[folder] = listing
        pending += listing.folders
        notable += listing.notable
        if (count := count + 1) > MAX_FOLDERS:
            raise TillerError(
                f"The workspace has more than {MAX_FOLDERS:,} folders, too many to search for "
                "secrets before each command. Open a smaller folder."
            )
    _last[workspace] = seen
    paths = list(map(Path, notable))
    repositories = [path for path in paths if path.name == ".git"]
    return [path for path in paths if _is_secret(workspace, path)], repositories


def secrets_beside(workspace: Path) -> list[Path]:
    """Those in the rest of its repository, which git reaches from a subfolder."""
    repository = repository_of(workspace)
    if repository is None or (top := repository.top) == workspace:
        return []
    # Git does not enter an untracked folder here, so a repository of dotfiles costs little.
    listing = Git(30).ask("ls-files", "-z", "--cached", "--others", "--directory", cwd=top)
    (secret, key, _), closed = name_patterns(), set(protected().folders)
    found: set[Path] = set()
    for name in listing.split("\0"):
        parts = name.casefold().split("/")
        if not closed.isdisjoint(parts):
            depth = next(n for n, part in enumerate(parts, 1) if part in closed)
            found.add(top.joinpath(*name.split("/")[:depth]))
        elif secret.fullmatch(parts[-1]) or key.fullmatch(parts[-1]):
            found.add(top / name)
    return sorted(p for p in found if workspace not in p.parents and _is_secret(top, p))


def git_folders(git_dir: Path) -> Iterator[Path]:
    """A git folder, and those of its worktrees and submodules."""
    yield git_dir
    for name in ("worktrees", "modules"):
        for folder, inner, files in os.walk(git_dir / name):
            if "HEAD" in files:
                inner.clear()
                yield from git_folders(Path(folder))


def git_settings(git_dir: Path) -> Iterator[Path]:
    if (git_dir / "objects").is_dir():
        with suppress(OSError):
            (git_dir / "hooks").mkdir()  # only what exists can be covered
    yield from (git_dir / name for name in GIT_SETTINGS if (git_dir / name).exists())


def remove_redirections(common_dir: Path) -> None:
    """Delete a new `commondir`, which would point git at other settings.

    No mount can forbid a new file.
    """
    for git_dir in git_folders(common_dir):
        if git_dir.parent.name != "worktrees":  # only those have one of their own
            with suppress(OSError):
                (git_dir / "commondir").unlink()


def unix_sockets() -> set[Path]:
    """The named Unix sockets on this machine."""
    rows = Path("/proc/net/unix").read_bytes().splitlines()[1:]
    names = {os.fsdecode(row.split(maxsplit=7)[-1]) for row in rows}
    return {Path(os.path.realpath(name)) for name in names if name[0] == "/" and _is_socket(name)}


def _is_socket(name: str) -> bool:
    try:
        return stat.S_ISSOCK(os.stat(name).st_mode)
    except OSError:
        return False


def _list(folder: str, changed_ns: int) -> _Listing:
    listing, (secret, key, _) = _Listing(changed_ns), name_patterns()
    closed = {".git", *protected().folders}
    with os.scandir(folder) as entries:
        for entry in entries:
            name = entry.name.casefold()
            if name in closed:
                listing.notable.append(entry.path)
            elif entry.is_dir(follow_symlinks=False):
                listing.folders.append(entry.path)
            elif (secret.fullmatch(name) or key.fullmatch(name)) and entry.is_file():
                listing.notable.append(entry.path)
    return listing


def _is_secret(workspace: Path, path: Path) -> bool:
    if path.is_dir():
        return path.name != ".git"
    parts = [part.casefold() for part in path.relative_to(workspace).parts]
    return is_secret_file(parts) and not is_harmless(path)
