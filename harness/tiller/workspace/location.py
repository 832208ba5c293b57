"""The folder that a user names as a workspace."""

import os
from pathlib import Path

from tiller.errors import UsageError
from tiller.paths import data_folder
from tiller.workspace.spelling import real_path


def workspace_at(folder: Path | str) -> Path:
    """Its real path, as the disk spells it. Raises UsageError where no task can work in it."""
    try:
        path = str(real_path(os.path.expanduser(folder)))
        path.encode()
    except FileNotFoundError:
        raise UsageError("The current folder has been deleted. Change to another.") from None
    except UnicodeEncodeError:
        raise UsageError(f"The name of the folder {path} is not UTF-8. Rename it.") from None
    if not os.path.isdir(path):
        raise UsageError(f"There is no folder {path}. Choose one that exists.")
    if not os.access(path, os.R_OK | os.X_OK):
        raise UsageError(f"You may not open the folder {path}. Fix its permissions.")
    if data_folder().samefile(path):  # an agent could rewrite its own permissions there
        raise UsageError(f"{path} is Tiller's own data folder. Choose a project's folder.")
    return Path(path)
