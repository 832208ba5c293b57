"""What a suite's task starts from, and a fresh workspace of it. Sources are only read."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path
from typing import Self

from msgspec import Struct

from tiller.changes.worktrees.creation import AUTHOR
from tiller.changes.worktrees.repository import UserGit, with_git
from tiller.errors import UsageError
from tiller.workspace.git import GitError

#: Suites: A task's `patch`, in bytes.
MAX_PATCH_BYTES = 20 << 20
#: Suites: Files in a task's `folder`.
MAX_FOLDER_FILES = 10_000
#: Suites: A task's `folder`, in bytes.
MAX_FOLDER_BYTES = 200 << 20
_LEFT_OUT = (".git", "__pycache__", ".DS_Store")


class AtCommit(Struct):
    project: Path  # the repository, or a folder in it
    prefix: str  # from the top of the repository to the project
    commit: str
    patch: bytes = b""  # uncommitted work, with names relative to the project

    @classmethod
    async def find(cls, project: Path, revision: str, patch: Path | None) -> "AtCommit":
        if not os.path.isdir(project):
            raise UsageError(f"There is no folder {project}. Name a clone on this machine.")

        def look(git: UserGit) -> AtCommit:
            if not git.ask("rev-parse", "--git-dir"):
                raise UsageError(
                    f"{project} is not a git repository. Use `folder` for plain files."
                )
            prefix = git.ask("rev-parse", "--show-prefix")
            verify = ("rev-parse", "-q", "--verify", "--end-of-options")
            if not (commit := git.ask(*verify, f"{revision}^{{commit}}")):
                raise UsageError(f"{project} has no commit `{revision}`. Correct it, or fetch it.")
            if not git.ask(*verify, f"{commit}:{prefix}"):
                raise UsageError(f"The commit `{revision}` does not hold {project}.")
            start = cls(project, prefix, commit, _read_patch(patch) if patch else b"")
            if start.patch:
                start._try_patch(git)
            return start

        return await with_git(project, look)

    @property
    def digest(self) -> str:
        return f"{self.commit}:{self.prefix}:{hashlib.sha256(self.patch).hexdigest()}"

    def __str__(self) -> str:
        place = f"{self.project} at {self.commit[:10]}"
        return f"{place}, with a patch" if self.patch else place

    async def lay_out(self, root: Path) -> Path:
        """Returns the workspace. It has this one commit alone: a later one may hold the answer."""

        def fill(git: UserGit) -> None:
            self._fetch(git, root).run("checkout", "-q", "-B", "main", self.commit)
            self._apply(git)

        await with_git(root, fill)
        return root / self.prefix

    def _try_patch(self, git: UserGit) -> None:
        with tempfile.TemporaryDirectory(prefix="tiller-") as name:
            scratch = self._fetch(git, Path(name))
            scratch.run("read-tree", self.commit)
            try:
                self._apply(scratch, "--cached", "--check")
            except GitError as error:
                raise UsageError(f"The patch does not apply to the commit. {error}") from error

    def _fetch(self, git: UserGit, root: Path) -> UserGit:
        source, target = git.within(self.project), git.within(root)
        hashing = source.ask("rev-parse", "--show-object-format")
        target.run("init", "-q", "--template=", f"--object-format={hashing}")
        (root / ".git/shallow").write_text(f"{self.commit}\n")
        objects = source.run("rev-list", "--objects", "--no-walk", self.commit, "--")
        source.run(
            "pack-objects", "-q", "--window=0", root / ".git/objects/pack/pack", feed=objects
        )
        return target

    def _apply(self, git: UserGit, *options: str) -> None:
        if self.patch:
            place = [f"--directory={self.prefix}"] if self.prefix else []
            git.run("apply", "--whitespace=nowarn", *place, *options, feed=self.patch)


class FromFolder(Struct):
    folder: Path
    digest: str

    @classmethod
    def find(cls, folder: Path) -> Self:
        if not os.path.isdir(folder):
            raise UsageError(f"There is no folder {folder}.")
        files: list[Path] = []
        for parent, folders, names in os.walk(folder):
            folders[:] = set(folders).difference(_LEFT_OUT)
            files += [Path(parent, name) for name in names if name not in _LEFT_OUT]
            if len(files) > MAX_FOLDER_FILES:
                raise _too_large(folder)
        digest = hashlib.sha256()
        try:
            if sum(file.lstat().st_size for file in files) > MAX_FOLDER_BYTES:
                raise _too_large(folder)
            for file in sorted(files):
                is_plain = file.is_file() and not file.is_symlink()
                digest.update(bytes(file.relative_to(folder)) + b"\0")
                digest.update(hashlib.sha256(file.read_bytes() if is_plain else b"").digest())
        except OSError as error:
            raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from error
        return cls(folder, digest.hexdigest())

    def __str__(self) -> str:
        return str(self.folder)

    async def lay_out(self, root: Path) -> Path:
        """Returns the workspace, a repository with the folder's files as its one commit."""

        def fill(git: UserGit) -> None:
            left_out = shutil.ignore_patterns(*_LEFT_OUT)
            shutil.copytree(self.folder, root, symlinks=True, ignore=left_out, dirs_exist_ok=True)
            if self.find(root).digest != self.digest:
                raise UsageError(f"{self.folder} has changed meanwhile. Restore it to go on.")
            make_writable(root)  # an installed package may be read-only
            git.run("init", "-q", "--template=", "-b", "main")
            git.run("add", "-A")
            git.run(*AUTHOR, "commit", "-q", "--no-gpg-sign", "--allow-empty", "-m", "Start")

        await with_git(root, fill)
        return root


Start = AtCommit | FromFolder


def make_writable(root: Path) -> None:
    root.chmod(root.stat().st_mode | 0o700)
    for parent, folders, names in os.walk(root):
        for path in (Path(parent, name) for name in folders + names):
            if not path.is_symlink():
                path.chmod(path.stat().st_mode | (0o700 if path.is_dir() else 0o200))


def _read_patch(file: Path) -> bytes:
    try:
        if file.stat().st_size > MAX_PATCH_BYTES:
            raise UsageError(f"{file} is over {MAX_PATCH_BYTES >> 20} MB. Commit that work.")
        return file.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from error


def _too_large(folder: Path) -> UsageError:
    return UsageError(
        f"{folder} has over {MAX_FOLDER_FILES:,} files or {MAX_FOLDER_BYTES >> 20} MB. "
        "Use `repository` and `commit`."
    )
