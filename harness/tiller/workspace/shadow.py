"""The private git folder that holds one workspace's checkpoints."""

import asyncio
import fcntl
import hashlib
import os
import shutil
import stat
import subprocess
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tiller.base.files import write_atomically
from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller.workspace.git import Argument, Git, split
from tiller.workspace.git_head import GitHead
from tiller.workspace.spelling import ignores_case

#: Workspaces: One checkpoint, in seconds. The turn runs, and says that its changes are unknown.
MAX_SECONDS = 120
#: Workspaces: A file in a checkpoint, in bytes. A change to it is listed without a diff.
MAX_FILE_BYTES = 16 << 20
PACK_BATCH = 10_000  # git's search for duplicates within a pack is quadratic
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
INDEX, IGNORED_INDEX = "index", "ignored-index"
T = TypeVar("T")

_PACK_FROM = 200  # files; one pack is much cheaper than a loose object for each
_DELTAS_FROM = 128 << 10  # bytes of a file whose versions are worth storing as differences
_DELTAS_EVERY, _DELTAS_PER_PACK = 4, 400  # versions
_USUAL = stat.S_IWUSR | stat.S_IROTH
_CONFIG = f"""\
[core]
repositoryformatversion = 0
bare = false
filemode = true
hooksPath = {os.devnull}
compression = 1
protectHFS = false
protectNTFS = false
quotePath = false
[index]
version = 4
skipHash = true
"""
# These outrank every .gitattributes: bytes are stored as they are, and git tells what is binary.
_ATTRIBUTES = "* -text -eol -crlf -filter -ident -working-tree-encoding !diff\n"


class Checkpoint(Struct):
    id: str  # its tree and the tree of its ignored files; if it is kept, a suffix too
    skipped: dict[str, str] = {}  # too large or unreadable: each name, with a stamp of its state
    time_ns: int = 0
    permissions: dict[str, int] = {}  # of files that are private or read-only, which git forgets
    rules: bytes = b""  # differs when files may be ignored or tracked anew
    unheld: dict[str, str] = {}  # as `skipped`, of ignored files and of folders, which end in /
    head: GitHead | None = None
    stashes: dict[str, bytes] = {}  # the message of each, by its commit
    moves: dict[bytes, bytes] = {}  # before an undo: the renames that it made

    @property
    def missing(self) -> dict[str, str]:
        """All that was there and is in neither tree."""
        return self.skipped | self.unheld

    def hides(self, path: str) -> bool:
        """Whether the path lies in a folder that was not entered."""
        while path := path.rstrip("/").rpartition("/")[0]:
            if f"{path}/" in self.unheld:
                return True
        return False


class IndexState(Struct):
    """What one checkpoint leaves for the next. Names are relative to the workspace."""

    version: int = 1
    root: bytes = b""  # the folder that the index's names start from
    tree: str = ""
    index: str = ""  # the stamp of the index that gave `tree`
    sources: list[str] = []  # stamps of the user's indexes and exclude files
    digest: bytes = b""  # of what those said
    nested: list[bytes] = []  # repositories within the workspace
    watched: list[bytes] = []  # not in the index, and wanted even if ignored
    skipped: dict[bytes, str] = {}
    permissions: dict[bytes, int] = {}
    recent: dict[bytes, str] = {}  # changed too lately for git's whole seconds to tell
    leftovers: set[bytes] = set()  # files and whole folders that are not in the index


class Shadow:
    def __init__(self, workspace: Path, git: Git) -> None:
        self.workspace = workspace
        self.git = git
        name = hashlib.sha256(bytes(workspace)).hexdigest()[:24]
        self.folder = data_folder("checkpoints") / name
        self.index = self.folder / INDEX
        self.refs = self.folder / "refs/checkpoints"
        self._ignored_refs = self.folder / "refs/ignored"
        self._notes = self.folder / "notes"
        self.root = workspace

    @contextmanager
    def held(self) -> Iterator[None]:
        """Take the write lock, which excludes other threads and processes."""
        with self.folder.with_suffix(".lock").open("ab") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    time.sleep(min(0.01, self.git.seconds_left()))
            self.git.lock = lock.fileno()
            try:
                self._prepare()
                yield
            finally:
                self.git.reap()
                self.git.lock = None

    def start(self, *arguments: Argument, index: str = INDEX) -> subprocess.Popen[bytes]:
        """Git on the workspace's files and a private index."""
        env = {
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": str(self.root if index == INDEX else self.workspace),
            "GIT_INDEX_FILE": str(self.folder / index),
        }
        return self.git.start(*arguments, cwd=self.workspace, env=env)

    def run(self, *arguments: Argument, names: Iterable[bytes] = (), index: str = INDEX) -> bytes:
        feed = b"".join(name + b"\0" for name in names)
        return self.git.output(self.start(*arguments, index=index), feed)

    def add_files(
        self, sizes: Mapping[bytes, int], rewritten: Collection[bytes], index: str = INDEX
    ) -> None:
        """Store these files. An earlier version is stored of those that are `rewritten`."""
        names = sorted(sizes)
        packing = ["-c", "core.bigFileThreshold=1"] if len(names) >= _PACK_FROM else []
        adding = (*packing, "update-index", "-z", "--add", "--remove", "--replace", "--stdin")
        for start in range(0, len(names), PACK_BATCH):
            self.run(*adding, names=names[start : start + PACK_BATCH], index=index)
        large = [name for name in names if sizes[name] >= _DELTAS_FROM and name in rewritten]
        if 0 < len(large) <= 2 * _DELTAS_EVERY:  # more at once are a checkout, not a growing log
            entries = split(self.run("ls-files", "-sz", "--", *large, index=index))
            self._pack_as_deltas([entry.split()[1] for entry in entries])

    def drop_files(self, names: Collection[bytes], index: str = INDEX) -> None:
        if names:
            self.run("update-index", "-z", "--force-remove", "--stdin", names=names, index=index)

    def read(self, *arguments: Argument, feed: bytes = b"", index: str = "no-index") -> bytes:
        """Git on what is stored, which works when the workspace is gone."""
        env = {"GIT_DIR": ".", "GIT_INDEX_FILE": index}
        return self.git.output(self.git.start(*arguments, cwd=self.folder, env=env), feed)

    def recall(self) -> IndexState:
        try:
            return msgspec.msgpack.decode((self.folder / "memory").read_bytes(), type=IndexState)
        except (FileNotFoundError, msgspec.DecodeError):
            return IndexState()

    def remember(self, memory: IndexState) -> None:
        write_atomically(self.folder / "memory", msgspec.msgpack.encode(memory))

    def forget(self) -> None:
        """Make the next checkpoint read every file again."""
        (self.folder / "memory").unlink(missing_ok=True)
        self.index.unlink(missing_ok=True)
        self.forget_ignored()

    def forget_ignored(self) -> None:
        for name in ("inventory", IGNORED_INDEX, "deltas"):
            (self.folder / name).unlink(missing_ok=True)

    def configure(self) -> None:
        """Ignore rules match in any letter case where the user's own git would have them do so."""
        ignore_case = f"[core]\nignoreCase = {ignores_case(self.workspace)}\n"
        write_atomically(self.folder / "config", (_CONFIG + ignore_case).encode())

    def keep(self, checkpoint: Checkpoint, owner: str) -> Checkpoint:
        """Keep a checkpoint under a new id, so that releasing it does not affect an equal one."""
        kept = replace(checkpoint, id=f"{checkpoint.id}-{os.urandom(6).hex()}-{owner}")
        self._notes.mkdir(exist_ok=True)
        (self._notes / kept.id).write_bytes(msgspec.msgpack.encode(kept))
        draft = self.folder / "draft"
        for refs, tree in (
            (self.refs, tree_of(kept.id)),
            (self._ignored_refs, ignored_tree_of(kept.id)),
        ):
            if refs == self.refs or tree != EMPTY_TREE:
                refs.mkdir(exist_ok=True)
                draft.write_text(f"{tree}\n")
                draft.replace(refs / kept.id)
        return kept

    def checkpoint(self, id: str) -> Checkpoint:
        if "/" in id or not os.path.isfile(self._notes / id):
            raise TillerError("That checkpoint is no longer kept, so its changes are unknown.")
        return msgspec.msgpack.decode((self._notes / id).read_bytes(), type=Checkpoint)

    def owned_by(self, owner: str) -> set[str]:
        return {name for name in os.listdir(self.refs) if name.endswith(f"-{owner}")}

    def release(self, ids: set[str]) -> None:
        names = set(os.listdir(self.refs))
        for name in names & ids:
            (self._notes / name).unlink(missing_ok=True)
            (self._ignored_refs / name).unlink(missing_ok=True)
            (self.refs / name).unlink()
        if not (left := names - ids):
            (self.folder / "HEAD").unlink()
            shutil.rmtree(self.folder)
        elif names & ids:
            if self.recall().tree not in map(tree_of, left):
                self._narrow_index(max(left, key=lambda id: (self.refs / id).stat().st_mtime))
            self.forget_ignored()
            for command in ("repack -adnq --window=2", "prune --expire=now"):
                self.read(*command.split(), index=INDEX)

    def _narrow_index(self, id: str) -> None:
        """Drop what this checkpoint lacks, or the index would keep released contents alive."""
        memory = self.recall()
        if not (memory.tree and memory.index == stamp_at(self.index) and self.workspace.is_dir()):
            self.forget()
            return
        names = self.read("diff-tree", "-r", "-z", "--name-only", memory.tree, tree_of(id))
        self.root = Path(os.fsdecode(memory.root))
        self.remember(replace(memory, index="", tree=""))
        self.drop_files(split(names))

    def _pack_as_deltas(self, blobs: list[bytes]) -> None:
        """Keeps the versions of large files in one pack, where each costs only what it changed."""
        file = self.folder / "deltas"  # the pack's name, its count of blobs, then all the blobs
        pack, count, *known = file.read_bytes().split() if file.exists() else (b"none", b"0")
        known = list(dict.fromkeys(known + blobs))
        if len(known) - int(count) >= _DELTAS_EVERY:
            file.unlink(missing_ok=True)
            packing = ("pack-objects", "-q", "--window=4", "--depth=1000", "objects/pack/pack")
            earlier, pack = pack, self.read(*packing, feed=b"\n".join([*known, b""])).strip()
            for part in sorted(self.folder.glob(f"objects/pack/pack-{earlier.decode()}.*")):
                part.unlink()
            self.read("prune-packed", "-q")
            count = b"%d" % len(known)
        if int(count) < _DELTAS_PER_PACK:
            write_atomically(file, b" ".join([pack, count, *known]))

    def _prepare(self) -> None:
        if (self.folder / "HEAD").exists():
            # We hold the lock, so these were left by a git that was killed.
            for leftover in [*self.folder.glob("*.lock"), *self.folder.glob("objects/pack/tmp_*")]:
                leftover.unlink(missing_ok=True)
            return
        for folder in (self.refs, self.folder / "objects/pack", self.folder / "info"):
            folder.mkdir(parents=True, exist_ok=True)
        self.forget()
        (self.folder / "config").write_text(_CONFIG)
        (self.folder / "info/attributes").write_text(_ATTRIBUTES)
        write_atomically(self.folder / "HEAD", b"ref: refs/heads/none\n")


@contextmanager
def opened(workspace: Path, git: Git | None = None) -> Iterator[Shadow]:
    """Open the workspace's shadow for one blocking job."""
    git = git or Git(MAX_SECONDS)
    try:
        yield Shadow(Path(os.path.realpath(workspace)), git)
    except OSError as error:
        raise TillerError(
            f"Cannot use the checkpoints: {error.strerror}. "
            "Check the free space and the permissions of the data folder."
        ) from error
    finally:
        git.reap()


async def in_shadow(workspace: Path, job: Callable[[Shadow], T]) -> T:
    """Do a job off the event loop. Cancelling it ends its git processes."""
    git = Git(MAX_SECONDS)

    def run() -> T:
        with opened(workspace, git) as shadow:
            return job(shadow)

    try:
        return await asyncio.to_thread(run)
    except asyncio.CancelledError:
        git.stop()
        raise


def tree_of(checkpoint_id: str) -> str:
    return checkpoint_id.partition("-")[0]


def ignored_tree_of(checkpoint_id: str) -> str:
    return checkpoint_id.split("-")[1] if holds_ignored(checkpoint_id) else EMPTY_TREE


def holds_ignored(checkpoint_id: str) -> bool:
    """Whether it has a tree of ignored files. Those of an undo, or of release 0.2.0, have none."""
    return len(f"{checkpoint_id}-".split("-")[1]) == len(EMPTY_TREE)


def unusual_permissions(status: os.stat_result) -> int | None:
    """The mode of a private or read-only file, which git does not store."""
    return None if status.st_mode & _USUAL == _USUAL else stat.S_IMODE(status.st_mode)


def stamp(status: os.stat_result) -> str:
    """A value that changes whenever the file is written or replaced."""
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def stamp_at(path: Path | bytes) -> str:
    try:
        return stamp(os.lstat(path))
    except OSError:
        return ""
