"""Makes a git worktree that starts as the user's folder now is."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from tiller.base.formatting import first_few
from tiller.base.paths import worktrees_folder
from tiller.changes.worktrees.copying import INCLUDE, MAX_UNTRACKED_BYTES, Copy
from tiller.changes.worktrees.repository import (
    OWNER,
    UserGit,
    remove,
    removed_if_killed,
    with_git,
    worktree_list_lock,
)
from tiller.errors import StoreError, TillerError, UsageError
from tiller.model.task import Task
from tiller.store.projects import Worktree, Worktrees
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.git import shown, split
from tiller.workspace.project import Repository, branch, note_origin, repository_of
from tiller.workspace.shadow import in_shadow, tree_of

AUTHOR = ("-c", "user.name=Tiller", "-c", "user.email=tiller@localhost")
MoveIn = Callable[[str], None]  # stores the new workspace as its task's


async def make(worktrees: Worktrees, task: Task, move_in: MoveIn) -> Worktree:
    """If it fails, no half-made worktree is left."""
    project = Path(task.project)
    repository = _repository_for(project)
    if task.has_worktree:  # make it again at the path that its transcript names
        depth = len(project.relative_to(repository.top).parts)
        root = Path(*Path(task.workspace).parts[: -depth or None])
    else:
        root = _place(task) / repository.top.name
    if not root.is_relative_to(worktrees_folder()) or os.path.lexists(root):
        raise TillerError(f"Cannot make this task's worktree again at {root}. Start a new task.")
    worktree = Worktree(
        workspace=str(root / project.relative_to(repository.top)),
        root=str(root),
        source=str(repository.top),
        branch=branch_for(task),
        base_branch=await branch(project) or "",
        commit=await with_git(repository.top, lambda git: _start(git, project)),
    )
    fill = partial(_fill, worktree=worktree, repository=repository, project=project)
    return await _filled(worktrees, worktree, project, fill, move_in)


def branch_for(task: Task) -> str:
    words = re.findall(r"[a-z0-9]{1,20}", task.title.lower())[:4]
    return "-".join(["tiller", *words, os.urandom(3).hex()])


async def make_copy(worktrees: Worktrees, task: Task, move_in: MoveIn) -> Worktree:
    """For a folder outside git: copies its checkpointed files into an empty repository."""
    project = Path(task.project)
    now = await Checkpoints(project, task.id).take()
    names = await in_shadow(
        project, lambda shadow: shadow.read("ls-tree", "-rz", "--name-only", tree_of(now.id))
    )
    root = _place(task) / project.name

    def fill(git: UserGit) -> None:
        git.run("init", "-q", "--template=", "-b", worktree.branch, root)
        copy = Copy(git, project, project, root)
        copy.take({os.path.join(project, os.fsdecode(name)): True for name in split(names)})

    worktree = Worktree(
        workspace=str(root), root=str(root), source=str(project), branch="tiller", commit=""
    )
    if now.skipped:
        worktree.remarks = [f"Too large or unreadable, so not copied: {_some([*now.skipped])}."]
    return await _filled(worktrees, worktree, project, fill, move_in)


async def _filled(
    worktrees: Worktrees,
    worktree: Worktree,
    project: Path,
    fill: Callable[[UserGit], None],
    move_in: MoveIn,
) -> Worktree:
    with removed_if_killed(worktree):
        try:
            await with_git(Path(worktree.source), fill)
            note_origin(Path(worktree.root), project)
            base = await Checkpoints(Path(worktree.root), OWNER).take()
            worktree.start = worktree.base = base.id
            worktree.made = [(0, base.time_ns)]
            worktrees.put(worktree)
            move_in(worktree.workspace)
        except BaseException:
            with suppress(TillerError):
                await remove(worktrees, worktree)
            raise
    return worktree


def _repository_for(project: Path) -> Repository:
    repository = repository_of(project)
    if repository is None or repository.top == Path.home().resolve():
        raise UsageError(
            f"A worktree needs a git repository, and {project} is not in one of its own. "
            "Run `git init` there (it needs no commit), or work in the folder itself."
        )
    return repository


def _place(task: Task) -> Path:
    folder = worktrees_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")  # for when it lies in a project
    except OSError as error:
        raise StoreError(f"Cannot keep worktrees in {folder}: {error.strerror}.") from error
    return folder / task.id


def _start(git: UserGit, project: Path) -> str:
    if git.within(project).ask("rev-parse", "--show-prefix") and git.ask("check-ignore", project):
        raise UsageError(
            f"The repository around {project} ignores it, so a worktree would not hold it. "
            "Run `git init` there, or work in the folder itself."
        )
    if commit := git.ask("rev-parse", "-q", "--verify", "HEAD^{commit}"):
        return commit
    nothing = git.run("mktree").strip()
    return git.run(*AUTHOR, "commit-tree", "-m", "Empty start", nothing).decode().strip()


def _fill(git: UserGit, worktree: Worktree, repository: Repository, project: Path) -> None:
    root = Path(worktree.root)
    place = ("-b", worktree.branch, root, worktree.commit)
    with worktree_list_lock():
        git.run("worktree", "add", "-qf", "--no-checkout", *place)
    inner = git.within(root)
    inner.run("read-tree", "--no-sparse-checkout", "HEAD")
    # What a sparse checkout leaves out must not look deleted.
    if absent := {entry[2:] for entry in split(git.run("ls-files", "-zt")) if entry[:1] == b"S"}:
        names = [name + b"\0" for name in split(inner.run("ls-files", "-z")) if name in absent]
        inner.run("update-index", "-z", "--skip-worktree", "--stdin", feed=b"".join(names))
    copy = Copy(git, repository.top, project, root)
    copy.run()
    inner.refresh_index()
    Path(worktree.workspace).mkdir(parents=True, exist_ok=True)
    worktree.remarks = list(_remarks(copy, repository))


def _remarks(copy: Copy, repository: Repository) -> Iterator[str]:
    if (repository.git_dir / "MERGE_HEAD").exists():
        yield "Your folder is in mid-merge. The worktree has its files, conflict marks included."
    if copy.nested:
        yield f"Copied as plain files, without their history: {_some(copy.nested)}."
    if copy.too_large:
        yield (
            f"Untracked and over {MAX_UNTRACKED_BYTES >> 20} MB, so not copied: "
            f"{_some(copy.too_large)}. {INCLUDE} can name such files."
        )
    if copy.links_out:
        yield f"Links that lead out of the project, so not copied: {_some(copy.links_out)}."


def _some(names: Sequence[str]) -> str:
    return first_few([shown(os.fsencode(name)) for name in names], 10)
