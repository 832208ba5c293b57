"""Where a path really leads, and whether an agent may touch it."""

import codecs
import os
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from tiller.base.paths import data_folder, other_data_folders
from tiller.permissions.tables import protected
from tiller.workspace.project import read_small
from tiller.workspace.spelling import folded

# A value that is written out, unlike `_authToken=${NPM_TOKEN}`.
_CREDENTIAL = re.compile(
    rb"""(auth|token|password|secret|key)["']?[ \t]*=[ \t]*["']?(?!\$\{|true|false)[^\s"']"""
    rb"|://[^/@\s]+@",
    re.IGNORECASE,
)


def resolve(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


def inside(workspace: Path, path: Path | str) -> Path | None:
    """The path with its links resolved, or None if that is outside. It need not exist."""
    try:
        root, target = resolve(workspace), resolve(workspace / path)
        if os.path.realpath(target) != str(target) or os.path.islink(target):
            return None  # a loop of links, which leaves the rest unresolved
        if target.is_relative_to(root):
            return target
        # The workspace's own volume says whether another spelling names the same folder.
        start = Path(*target.parts[: len(root.parts)])
        return root / target.relative_to(start) if start.samefile(root) else None
    except (OSError, ValueError, RecursionError):
        return None


def is_protected(workspace: Path, path: Path | str) -> bool:
    """Whether it is a secret, git's internals or Tiller's data, by its own name or a link's."""
    return protection(workspace)(path)


def is_open(workspace: Path, path: Path) -> bool:
    """Whether an agent may read it without anybody being asked."""
    return inside(workspace, path) is not None and not is_protected(workspace, path)


def protection(workspace: Path) -> Callable[[Path | str], bool]:
    """A faster `is_protected`, for checking many paths."""
    root, folders = resolve(workspace), {".git", *protected().folders}
    prefix = folded(f"{root}/")
    places = [folded(f"{place}/") for place in closed_places(logins=True)]
    # A workspace that lies within one of these is still open to its own task.
    closed = tuple(place for place in places if not prefix.startswith(place))

    def covers(path: Path | str) -> bool:
        try:
            spellings = {os.path.normpath(root / path), os.path.realpath(root / path)}
        except (OSError, ValueError, RecursionError):
            return True
        for spelling in spellings:
            name = folded(f"{spelling}/")
            parts = name.removeprefix(prefix).split("/")[:-1]
            if not folders.isdisjoint(parts) or name.startswith(closed):
                return True
            if is_secret_file(parts) and not is_harmless(Path(spelling)):
                return True
        return False

    return covers


def is_secret_file(parts: list[str]) -> bool:
    """Whether the file holds secrets, judged by the case-folded parts of its relative path."""
    secret, key, public = name_patterns()
    if not parts or public.fullmatch(parts[-1]):
        return False
    if key.fullmatch(parts[-1]):
        return set(protected().samples).isdisjoint(parts[:-1])
    return bool(secret.fullmatch(parts[-1]))


def is_harmless(path: Path) -> bool:
    """Whether it only has a secret's name: a virtualenv named .env, or credential-free settings."""
    if os.path.isdir(path):
        return True
    return path.name.casefold() in protected().mixed and not _CREDENTIAL.search(read_small(path))


def without_credentials(path: Path) -> bytes:
    """A settings file's text without the lines that hold credentials."""
    lines = read_small(path).removeprefix(codecs.BOM_UTF8).splitlines()
    return b"".join(line + b"\n" for line in lines if not _CREDENTIAL.search(line))


def closed_places(*, logins: bool) -> list[Path]:
    """Tiller's data and the user's credential stores, whether or not they exist."""
    home, lists = resolve(Path.home()), protected()
    names = lists.stores + lists.logins if logins else lists.stores
    return [resolve(data_folder()), *other_data_folders(), *(home / name for name in names)]


def search_exclusions(workspace: Path) -> list[str]:
    """Globs for ripgrep's `--iglob`, run in the workspace. Put them after any other glob."""
    lists, root = protected(), resolve(workspace)
    names = [".git", *lists.folders, *lists.secrets, *lists.keys]
    for place in closed_places(logins=True):
        if root in place.parents:
            names.append("/" + re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(place.relative_to(root))))
    return [f"!{name}" for name in names]


@cache
def name_patterns() -> list[re.Pattern[str]]:
    lists = protected()
    return [
        re.compile("|".join(re.escape(glob).replace(r"\*", ".*") for glob in globs), re.DOTALL)
        for globs in (lists.secrets, lists.keys, lists.public)
    ]
