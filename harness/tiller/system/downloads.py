"""Downloads a model's files at one revision. It resumes after any stop, and checks each hash."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http import HTTPStatus
from pathlib import Path

from msgspec import Struct

from tiller.base.files import locked
from tiller.base.formatting import size_in_words
from tiller.errors import NetworkError

Progress = Callable[[int, int], None]  # bytes done, and in all

LOCK_POLL_SECONDS = 0.1
_GIT_HASH_LENGTH = 40


class File(Struct, frozen=True):
    name: str
    size: int
    digest: str | None  # SHA-256 or git's hash. None until the hub has been asked for it


class Snapshot(Struct, frozen=True):
    """Some files of a repository on the hub, at one commit."""

    repository: str
    revision: str
    files: tuple[File, ...]

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files)


class WrongContent(NetworkError):
    def __init__(self, name: str) -> None:
        cause = f"the downloaded {name} does not match its pinned hash, and was discarded"
        super().__init__(cause, "Check any proxy or HF_ENDPOINT")


def download(
    snapshot: Snapshot, folder: Path, progress: Progress, token: str | None = None
) -> None:
    """Fetch the files that are missing or damaged. `progress` is called only if there are any.

    Raises NetworkError, or OSError for the disk.
    """
    if all(is_intact(folder, file) for file in snapshot.files):
        return

    def report() -> None:
        progress(sum(_bytes_here(folder / file.name) for file in snapshot.files), snapshot.size)

    with _lock(folder, while_waiting=report):
        wanted = [file for file in snapshot.files if not is_intact(folder, file)]
        missing = sum(file.size - _bytes_here(folder / file.name) for file in wanted)
        if missing > (free := shutil.disk_usage(folder).free):
            cause = (
                f"it needs {size_in_words(missing)}, and the disk has {size_in_words(free)} free"
            )
            raise NetworkError(cause, "Free some space")
        for file in wanted:
            _fetch(snapshot, file, folder / file.name, report, token)


def is_intact(folder: Path, file: File) -> bool:
    """Whether the file has its hash. It is hashed again only after a change, to save time."""
    path = folder / file.name
    try:
        identity = _identity(path, file)
        if _stamp(path).exists() and _stamp(path).read_bytes() == identity.encode():
            return True
        if not _matches(path, file):
            return False
    except FileNotFoundError:
        return False
    with suppress(OSError):  # a full disk must not stop a model that is there
        _stamp(path).write_text(identity)
    return True


def _fetch(
    snapshot: Snapshot, file: File, path: Path, report: Callable[[], None], token: str | None
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    report()

    from tiller.system.hub import HubError, Repository  # slow to import

    repository, draft = Repository(snapshot.repository, token), _draft(path)
    # What an earlier run left may itself be damaged, so a resumed download gets a second try.
    for _ in range(2 if draft.exists() else 1):
        try:
            repository.resume(snapshot.revision, file.name, file.size, draft, report)
        except HubError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            # A mirror may hold only the main branch. The hash still decides.
            repository.resume("main", file.name, file.size, draft, report)
        if _matches(draft, file):
            draft.replace(path)
            _stamp(path).write_text(_identity(path, file))
            return
        draft.unlink()
    raise WrongContent(path.name)


@contextmanager
def _lock(folder: Path, while_waiting: Callable[[], None]) -> Iterator[None]:
    with ExitStack() as held:
        while True:
            try:
                held.enter_context(locked(folder / ".lock", wait=False))
                break
            except BlockingIOError:
                while_waiting()
                time.sleep(LOCK_POLL_SECONDS)
        yield


def _matches(path: Path, file: File) -> bool:
    if path.stat().st_size != file.size:
        return False
    is_git_hash = len(file.digest or "") == _GIT_HASH_LENGTH
    start = hashlib.sha1(b"blob %d\0" % file.size) if is_git_hash else hashlib.sha256()
    with path.open("rb") as content:
        return hashlib.file_digest(content, lambda: start).hexdigest() == file.digest


def _identity(path: Path, file: File) -> str:
    stat = path.stat()
    return f"{file.digest} {stat.st_size} {stat.st_ino} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _bytes_here(path: Path) -> int:
    for copy in (_draft(path), path):
        with suppress(FileNotFoundError):
            return copy.stat().st_size
    return 0


def _draft(path: Path) -> Path:
    return path.with_name(f"{path.name}.part")


def _stamp(path: Path) -> Path:
    return path.with_name(f".{path.name}.checked")
