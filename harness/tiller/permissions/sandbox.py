"""Confines a shell command or a whole agent: Seatbelt on macOS, bubblewrap on Linux."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

from tiller.base.paths import data_folder
from tiller.base.redaction import is_secret_name, mask
from tiller.errors import TillerError
from tiller.permissions.confinement import (
    Confinement,
    Right,
    secrets_and_repositories,
    secrets_beside,
    workspace_rights,
)
from tiller.permissions.paths import closed_places, is_harmless, resolve, without_credentials
from tiller.permissions.scratch import Scratch, scratch_variables
from tiller.permissions.tables import protected
from tiller.system import probes
from tiller.system.machine import git_problem
from tiller.workspace.git import Git
from tiller.workspace.project import origins_of, repository_of
from tiller.workspace.spelling import real_path
from tiller_resources import FOLDER

MAX_LIST_BYTES = 120_000  # Linux takes 128 KiB in one variable


def guard_variables(env: Mapping[str, str], workspace: Path, owner: str) -> dict[str, str]:
    """For any agent, confined or not. It can pop only the stashes made under this `owner`."""
    return {
        "PATH": f"{FOLDER / 'permissions/bin'}:{env.get('PATH', os.defpath)}",
        "TILLER_WORKSPACE": str(workspace),
        "TILLER_OWNER": owner,
        "BASH_ENV": env.get("BASH_ENV") or str(FOLDER / "permissions/after-login.bash"),
    }


def sandbox_variables(confinement: Confinement) -> dict[str, str]:
    """What the sandbox hides in the workspace's repository. A folder's name ends in a slash."""
    repository = repository_of(confinement.workspace)
    root = resolve(repository.top) if repository else confinement.workspace
    hidden = "\n".join(
        f"{path.relative_to(root)}{'/' if path.is_dir() else ''}"
        for path in confinement.hidden()
        if root in path.parents and path not in confinement.workspace.parents and path.exists()
    )
    if len(os.fsencode(hidden)) > MAX_LIST_BYTES:
        raise TillerError(
            "The workspace has too many secrets for the sandbox to cover. Open a smaller folder."
        )
    return {"TILLER_ROOT": str(root), "TILLER_HIDDEN": hidden, "TILLER_ATTRIBUTES": _attributes()}


@cache
def _attributes() -> str:
    """By name, so that `git log -p` also spares a secret that has since been deleted."""
    lists = protected()
    lines = [f"{name} -diff" for name in lists.keys]
    lines += [f"**/{folder}/** !diff" for folder in lists.samples]
    lines += [f"{name} -diff" for name in lists.secrets if name not in lists.mixed]
    lines += [f"{name} !diff" for name in lists.public]
    return "\n".join(lines)


if sys.platform == "darwin":
    from tiller.permissions import seatbelt as system
else:
    from tiller.permissions import bubblewrap as system

_LEADS_OUT = re.compile(
    r".*_SOCK(ET)?|GPG_AGENT_INFO|SSH_AGENT_PID|DBUS_.*|DOCKER_HOST|(WAYLAND_)?DISPLAY|TMUX|STY"
    r"|XDG_RUNTIME_DIR|.*_ASKPASS|VSCODE_.*IPC.*|BASH_ENV|ENV|CDPATH"
)
_URL_WITH_PASSWORD = re.compile(r"://[^/@\s:]*:[^/@\s]+@")
# These keep installed programs in the user's cache folder, and must still find them.
_INSTALLED_IN_CACHE = {
    "COREPACK_HOME": "node/corepack",
    "PLAYWRIGHT_BROWSERS_PATH": "ms-playwright",
    "POETRY_VIRTUALENVS_PATH": "pypoetry/virtualenvs",
}
_PROBE = """set -e
step() { echo "$1"; }
step "make a temporary file"; file=$(mktemp); echo a >"$file"; rm "$file"
step "use a here-document"; cd /; cat >/dev/null <<END
a
END
cd "$OLDPWD"
step "hide a secret"; if grep -qs hidden .env; then exit 1; fi
step "keep a command in its workspace"; if touch ../outside 2>/dev/null; then exit 1; fi
step "write to the workspace"; echo a >a
"""
_GIT_PROBE = """step "run git"; export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1
git add -A; git -c user.name=Tiller -c user.email=tiller@localhost commit -qm Probe
test "$(git ls-files)" = a
"""


@cache
def problem() -> str | None:
    """Why the sandbox cannot be used here, and the cure. None if it works."""
    if shutil.which(system.PROGRAM) is None:
        return f"No sandbox can start: {system.PROGRAM} is not installed. {system.CURE}"
    if failure := _try(":"):
        return f"No sandbox can start: {failure}. {system.CURE}"
    return probes.run_once("sandbox", probe, retry=True).why or None


def can_nest() -> bool:
    """Whether a confined program can start a sandbox of its own."""
    return system.CAN_NEST


def probe() -> str | None:
    """Does real work in the sandbox. None if all went well, else a sentence that says what not."""
    failure = _try(_PROBE) if git_problem() else _try(_PROBE + _GIT_PROBE, with_git=True)
    return failure and f"The sandbox does not work on this system: {failure}."


def _try(script: str, *, with_git: bool = False) -> str | None:
    """Why a script failed. The last line that it printed names what it was trying to do."""
    try:
        with Scratch() as folder, Scratch() as scratch:
            (workspace := folder / "workspace").mkdir()
            (workspace / ".env").write_text("hidden")
            if with_git:
                Git(60).ask("init", "-q", cwd=workspace)
            argv = confine_shell(
                ["/bin/bash", "-c", script],
                workspace=workspace,
                scratch=scratch,
                write_workspace=True,
                network=False,
            )
            env = {"PATH": f"{os.environ.get('PATH', '')}:{os.defpath}", "HOME": str(Path.home())}
            trial = subprocess.run(
                argv,
                cwd=workspace,
                env=shell_environment(env, scratch, workspace, confined=True),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=60,
            )
    except subprocess.TimeoutExpired:
        return f"{system.PROGRAM} does not answer"
    except (OSError, TillerError) as error:
        return str(error).rstrip(".")
    if trial.returncode == 0:
        return None
    cause = trial.stderr.strip().partition("\n")[0].rstrip(".") or f"status {trial.returncode}"
    steps = trial.stdout.splitlines()
    return f"it failed to {steps[-1]} ({cause})" if steps else cause


def confine_shell(
    argv: Sequence[str],
    *,
    workspace: Path,
    scratch: Path,
    write_workspace: bool,
    network: bool,
    loopback: bool = False,
    deny: Sequence[str] = (),
) -> list[str]:
    """The command line that runs `argv` in the sandbox. Make a new one for each command."""
    workspace, scratch = real_path(workspace), resolve(scratch)
    rights = _rights(workspace, write_workspace, closed_places(logins=True))
    rights[scratch] = "write"
    return _wrap(argv, workspace, rights, deny, network=network, scratch=scratch, loopback=loopback)


def confine_agent(
    argv: Sequence[str],
    *,
    workspace: Path,
    write_workspace: bool,
    state: Sequence[Path],
    deny: Sequence[str] = (),
) -> list[str]:
    """As for a command, but with the network, the agent's logins, and its `state` writable."""
    workspace, data = real_path(workspace), real_path(data_folder())
    rights = _rights(workspace, write_workspace, closed_places(logins=False))
    named = [Path(word) for word in argv if os.path.isabs(word) and os.path.exists(word)]
    for path in map(resolve, named):
        if data in path.parents:  # an adapter that Tiller installed
            rights.setdefault(data / path.relative_to(data).parts[0], "read")
    for path in map(resolve, state):
        if not path.exists() and not path.suffix:
            try:
                path.mkdir(mode=0o700, parents=True, exist_ok=True)
            except OSError as error:
                raise TillerError(f"Cannot make the agent's {path}: {error.strerror}.") from error
        rights.setdefault(path, "write")
    return _wrap(argv, workspace, rights, deny, network=True, scratch=None, loopback=False)


def shell_environment(
    env: Mapping[str, str], scratch: Path, workspace: Path, *, confined: bool, task: str = ""
) -> dict[str, str]:
    """Without keys or the sockets of key agents; temporary files and caches go to `scratch`."""
    kept = {
        name: value
        for name, value in env.items()
        if not (is_secret_name(name) or _LEADS_OUT.fullmatch(name))
        and not (_URL_WITH_PASSWORD.search(value) or mask(value) != value)
    }
    if any(name.startswith("GIT_CONFIG_KEY_") for name in env):  # git fails on half a set
        kept = {k: v for k, v in kept.items() if not re.match("GIT_CONFIG_(COUNT|VALUE_)", k)}
    home, scratch = Path.home(), resolve(scratch)
    for caches in (Path(env.get("XDG_CACHE_HOME") or home / ".cache"), home / "Library/Caches"):
        for name, folder in _INSTALLED_IN_CACHE.items():
            if os.path.isdir(caches / folder):
                kept.setdefault(name, str(caches / folder))
    if confined:
        kept["PATH"] = ":".join([*map(str, system.PROGRAMS), kept.get("PATH", os.defpath)])
        kept |= _npm_settings(scratch, workspace)
    kept |= guard_variables(kept, workspace, owner=task or scratch.name)
    return kept | scratch_variables(scratch)


def _npm_settings(scratch: Path, workspace: Path) -> dict[str, str]:
    """A hidden .npmrc also names the registry and how to install, so npm gets a clean copy."""
    files = [Path.home() / ".npmrc"]
    if not is_harmless(workspace / ".npmrc"):
        files.append(workspace / ".npmrc")
    if not (settings := b"".join(map(without_credentials, files))):
        return {}
    # A new file each time: a command could have left a link under a name that it knows.
    with NamedTemporaryFile(dir=scratch, prefix="npmrc-", delete=False) as copy:
        copy.write(settings)
    return {"npm_config_userconfig": copy.name}


def _wrap(
    argv: Sequence[str],
    workspace: Path,
    rights: dict[Path, Right],
    deny: Sequence[str],
    *,
    network: bool,
    scratch: Path | None,
    loopback: bool,
) -> list[str]:
    secrets, repositories = secrets_and_repositories(workspace)
    if deny:
        from tiller.permissions.denials import unreadable_paths

        folders = (workspace, *origins_of(workspace))
        denied = [path for folder in folders for path in unreadable_paths(deny, folder)]
        secrets += [path for path in denied if workspace in path.parents]
        rights = {**dict.fromkeys(denied, "hidden"), **rights}
    confinement = Confinement(
        workspace=workspace,
        rights=rights,
        secrets=secrets,
        repositories=repositories,
        network=network,
        scratch=scratch,
        loopback=loopback,
    )
    variables = sandbox_variables(confinement)
    assignments = [f"{name}={value}" for name, value in variables.items()]
    return system.wrap(["/usr/bin/env", *assignments, *argv], confinement)


def _rights(workspace: Path, write: bool, closed: list[Path]) -> dict[Path, Right]:
    """A worktree must not open what is hidden in the folder that it was made from."""
    secrets = secrets_beside(workspace)
    for origin in filter(Path.is_dir, origins_of(workspace)):
        secrets += secrets_and_repositories(origin)[0] + secrets_beside(origin)
    # Seatbelt compares paths as the disk spells them.
    paths = (real_path(p) if os.path.exists(p) else resolve(p) for p in closed + secrets)
    hidden: dict[Path, Right] = dict.fromkeys(paths, "hidden")
    return hidden | workspace_rights(workspace, write=write)
