"""The sandbox on Linux."""

import os
import re
import shutil
import sys
from pathlib import Path

from msgspec.structs import replace

from tiller.errors import TillerError
from tiller.permissions.confinement import (
    Confinement,
    Right,
    git_folders,
    git_settings,
    unix_sockets,
)
from tiller.permissions.paths import resolve
from tiller.workspace.spelling import ignores_case, real_path

PROGRAM = "bwrap"
PROGRAMS: list[Path] = []
CAN_NEST = True
CURE = "Install bubblewrap, and let this user create user namespaces."

#: Commands: Secrets and repositories in a workspace, on Linux. No sandboxed command runs.
MAX_MOUNTS = 2_000  # bubblewrap takes 9,000 arguments
_TEMPORARY = Path("/tmp")
_RUNTIME = Path("/run")  # where the sockets of docker, D-Bus and key agents are


def wrap(argv: list[str], confinement: Confinement) -> list[str]:
    options = ["--die-with-parent", "--new-session", "--unshare-pid", "--unshare-ipc"]
    options += ["--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    if not confinement.network:
        options.append("--unshare-net")
    rights = _with_findings(confinement)
    if ignores_case(confinement.workspace):
        options += ["--chdir", str(confinement.workspace)]
        rights |= _other_spellings(argv[-1], confinement.workspace, rights)
    if confinement.scratch is None:
        options += ["--setenv", "TMPDIR", str(_TEMPORARY)]
    if confinement.scratch is None or confinement.loopback:  # agents and test suites expect a /tmp
        options += ["--tmpfs", str(_TEMPORARY)]
        for path in _needed(argv, confinement):
            if _TEMPORARY in path.parents:
                rights.setdefault(Path(*path.parts[:3]), "read")
    if len(rights) > MAX_MOUNTS:
        raise TillerError(
            f"The workspace has more than {MAX_MOUNTS:,} secrets and repositories, too many for "
            "the sandbox to cover. Open a smaller folder."
        )
    sealing: list[str] = []  # last, since what lies deeper is mounted into these first
    for path, right in replace(confinement, rights=rights).in_order():
        name = str(path)
        if right != "hidden":
            options += ["--bind-try" if right == "write" else "--ro-bind-try", name, name]
        elif not os.path.exists(path) or _right_above(path, rights) == "hidden":
            continue
        elif os.path.isdir(path):
            if path in confinement.secrets:  # git would take an empty folder for deleted files
                options += ["--perms", "0000"]
            options += ["--tmpfs", name]
            sealing += ["--remount-ro", name]
        else:  # devices cannot be opened through a bind, so this is refused, not read as empty
            options += ["--ro-bind", os.devnull, name]
    return [shutil.which(PROGRAM) or PROGRAM, *options, *sealing, "--", *argv]


def lost_a_mount(argv: list[str], output: str) -> bool:
    """Whether bubblewrap failed to start because a path vanished after `wrap` saw it."""
    if Path(argv[0]).name != PROGRAM or not re.fullmatch(r"bwrap: Can't .*\n?", output):
        return False
    paths = filter(os.path.isabs, argv[1 : argv.index("--")])
    return any(f"{path}:" in output and not os.path.lexists(path) for path in paths)


def _needed(argv: list[str], confinement: Confinement) -> list[Path]:
    """What must stay readable if it lies in the /tmp that is being replaced."""
    mentioned = [name for word in argv for name in re.findall(r"/tmp/[\w.+@-]+", word)]
    ours = [sys.executable, __file__]  # an agent starts Tiller's relay to reach MCP servers
    names = filter(os.path.isabs, [*argv, *mentioned, *ours, *os.get_exec_path(), str(Path.home())])
    paths = [Path(os.path.normpath(name)) for name in names if os.path.exists(name)]
    opened = [path for path, right in confinement.rights.items() if right != "hidden"]
    return [*paths, *map(resolve, paths), *opened]


def _with_findings(confinement: Confinement) -> dict[Path, Right]:
    rights = dict(confinement.rights)
    secrets, repositories = confinement.secrets, list(confinement.repositories)
    repositories += [path for path, right in rights.items() if right == "write" and _is_git(path)]
    for entry in map(resolve, repositories):
        if rights.get(entry, _right_above(entry, rights)) != "write":
            continue
        if not entry.is_dir():
            rights[entry] = "read"
            continue
        for git_dir in git_folders(entry):
            if rights.get(git_dir, _right_above(git_dir, rights)) != "write":
                continue
            rights[git_dir] = "write"  # a mount point cannot be swapped for another folder
            for path in map(resolve, git_settings(git_dir)):
                if _right_above(path, rights) == "write":
                    rights[path] = "read"
    hidden = [path for path in map(resolve, secrets) if confinement.workspace in path.parents]
    hidden += [resolve(path) for path in secrets if path.is_symlink() and path.is_file()]
    if not confinement.network and confinement.scratch:
        hidden += [_RUNTIME]
        hidden += [path for path in unix_sockets() if confinement.scratch not in path.parents]
    return rights | dict.fromkeys(hidden, "hidden")


def _other_spellings(command: str, workspace: Path, rights: dict[Path, Right]) -> dict[Path, Right]:
    """On FUSE or a shared folder a mount covers one spelling, so cover those in the command too."""
    words = set(re.findall(r"""[^\s'"`=:;|&()<>\0]+""", command))
    named = {Path(os.path.normpath(workspace / word)) for word in words}
    existing = {each for path in named for each in (path, *path.parents) if os.path.exists(each)}
    return {
        resolve(path): right
        for path in existing
        if (right := rights.get(real_path(path), "write")) != "write"
    }


def _is_git(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _right_above(path: Path, rights: dict[Path, Right]) -> Right:
    return next((rights[parent] for parent in path.parents if parent in rights), "read")
