"""The variables that put resources/permissions/bin/git before the real git, and inform it."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from tiller.errors import TillerError
from tiller.permissions.confinement import Confinement
from tiller.permissions.paths import resolve
from tiller.permissions.tables import protected
from tiller.workspace.project import repository_of
from tiller_resources import FOLDER

MAX_LIST_BYTES = 120_000  # Linux takes 128 KiB in one variable


def guard_variables(env: Mapping[str, str], workspace: Path, owner: str) -> dict[str, str]:
    """For any agent, confined or not. It can pop only the stashes made under this `owner`."""
    return {
        "PATH": f"{FOLDER / 'permissions/bin'}:{env.get('PATH', os.defpath)}",
        "TILLER_WORKSPACE": str(workspace),
        "TILLER_OWNER": owner,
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
