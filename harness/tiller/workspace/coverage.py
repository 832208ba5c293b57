"""Whether a checkpoint could bring back what a deletion takes."""

import os
from pathlib import Path

from tiller.errors import TillerError
from tiller.workspace import ignoring
from tiller.workspace.git import Git
from tiller.workspace.shadow import Shadow
from tiller.workspace.spelling import real_path


def is_covered(workspace: Path, paths: list[Path]) -> bool:
    """No, if they hold an ignored or skipped file or a repository, or there is no checkpoint.

    Ignored files are held only within a budget, so their deletion does not rely on that.
    """
    # `rm link` takes the link, and `rm -r link/` what it leads to.
    named = [path for path in paths if os.path.lexists(path)]
    present = [real_path(path) for path in named]
    if not present:
        return True
    git = Git(2)
    try:
        shadow = Shadow(workspace, git)
        memory = shadow.recall()
        if not memory.tree or (workspace := real_path(workspace)) in present:
            return False
        present = [shadow.workspace / path.relative_to(workspace) for path in present]
        workspace = shadow.workspace
        unkept = [workspace / os.fsdecode(name) for name in [*memory.skipped, *memory.nested]]
        if any(lost.is_relative_to(path) for lost in unkept for path in present):
            return False
        shadow.root = Path(os.fsdecode(memory.root))
        options = ignoring.exclusions(shadow)
        return not shadow.run("ls-files", "--others", "--ignored", *options, "--", *present)
    except (TillerError, OSError, ValueError):
        return False
    finally:
        git.reap()
