"""Takes, compares and releases a workspace's checkpoints."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tiller.errors import TillerError
from tiller.model.events import FileChange
from tiller.workspace import differences, ignore_rules, ignored_files, snapshot
from tiller.workspace.differences import with_parents
from tiller.workspace.git import Git
from tiller.workspace.project import repository_of
from tiller.workspace.shadow import Checkpoint, Shadow, in_shadow
from tiller.workspace.spelling import folded, real_path


class Checkpoints:
    def __init__(self, workspace: Path, owner: str = "") -> None:
        """`owner` is the task whose deletion releases the checkpoints taken here."""
        self._workspace = workspace
        self._owner = owner

    async def take(self) -> Checkpoint:
        return await in_shadow(self._workspace, lambda shadow: snapshot.take(shadow, self._owner))

    async def warm_up(self) -> None:
        """Read a repository ahead of its first turn, which would otherwise wait for that."""

        def job(shadow: Shadow) -> None:
            if repository_of(shadow.workspace) and not shadow.recall().tree:
                with shadow.held():
                    snapshot.look(shadow)

        with suppress(TillerError):  # the turn will say what is wrong
            await in_shadow(self._workspace, job)

    async def changes(self, before: Checkpoint, after: Checkpoint) -> list[FileChange]:
        """The files that differ between two checkpoints, sorted by path."""

        def job(shadow: Shadow) -> list[FileChange]:
            _insist_on(shadow, before.id, after.id)
            return list(differences.changes_on_disk(shadow, before, after).values())

        return await in_shadow(self._workspace, job)

    async def patch(self, before_id: str, after_id: str, path: str) -> str:
        """One file's unified diff. A very long one is cut, and says so."""

        def job(shadow: Shadow) -> str:
            _insist_on(shadow, before_id, after_id)
            return differences.patch(shadow, before_id, after_id, path)

        return await in_shadow(self._workspace, job)

    async def release(self, ids: Iterable[str] | None = None) -> None:
        """Delete these checkpoints, else the owner's, and the contents that no other one holds."""

        def job(shadow: Shadow) -> None:
            if shadow.folder.exists():
                with shadow.held():
                    shadow.release(shadow.owned_by(self._owner) if ids is None else set(ids))

        await in_shadow(self._workspace, job)


def _insist_on(shadow: Shadow, *ids: str) -> None:
    for id in ids:
        shadow.checkpoint(id)


def lacks_copy(workspace: Path, paths: list[Path]) -> bool:
    """Whether any is an ignored file, not a cache, that did not fit in the last checkpoint."""
    unheld = ignored_files.recall(Shadow(Path(os.path.realpath(workspace)), Git(0))).unheld
    places = {
        folded(path.rstrip("/").encode())
        for path, state in unheld.items()
        if not state.startswith(ignored_files.CACHE)
    }
    top = os.path.realpath(workspace)
    names = (os.path.relpath(os.path.realpath(p), top) for p in paths if os.path.isfile(p))
    return any(folded(place) in places for n in names for place in with_parents(os.fsencode(n)))


def is_covered(workspace: Path, paths: list[Path]) -> bool:
    """Whether a checkpoint can restore these paths.

    It cannot if they hold a skipped file or a repository. Ignored files do not count either, since
    they are kept only within a budget.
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
        options = ignore_rules.exclusions(shadow)
        return not shadow.run("ls-files", "--others", "--ignored", *options, "--", *present)
    except (TillerError, OSError, ValueError):
        return False
    finally:
        git.reap()
