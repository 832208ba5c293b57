"""Starts a private index from the user's own, so that the first checkpoint reads few files."""

import os
import shutil
import stat
from contextlib import suppress
from functools import cache

from tiller.workspace.git import split
from tiller.workspace.project import Repository
from tiller.workspace.shadow import MAX_FILE_BYTES, Shadow, unusual_permissions

FROM_BYTES = 64 << 10  # of the user's index, about 700 files; fewer are read as quickly
_UNCONVERTED = ":(attr:!filter !working-tree-encoding)"  # these two can keep a file's size


def is_worthwhile(repository: Repository) -> bool:
    with suppress(OSError):
        borrows = (repository.common_dir / "objects/info/alternates").exists()
        return not borrows and (repository.git_dir / "index").stat().st_size >= FROM_BYTES
    return False


def seed(shadow: Shadow, repository: Repository) -> dict[bytes, int]:
    """Keeps the entries whose blob is the very bytes that git saw on disk.

    Whether a file has changed since is for the snapshot to find, as with any earlier index.
    Returns the unusual permissions. After an error the caller must `forget`.
    """
    git = shadow.git
    plain = git.start("ls-files", "-z", "--", _UNCONVERTED, cwd=shadow.workspace, as_user=True)
    # Git reads a file again if it is no older than the index, so the index keeps its time.
    with (repository.git_dir / "index").open("rb") as theirs, shadow.index.open("wb") as ours:
        shutil.copyfileobj(theirs, ours)
        written = os.fstat(theirs.fileno()).st_mtime_ns
    os.utime(shadow.index, ns=(written, written))
    listing = shadow.start("ls-files", "-z", "-v", "--stage", "--", shadow.root)
    _link_objects(bytes(repository.common_dir / "objects"), bytes(shadow.folder / "objects"))
    # Each is "H 100644 <id> 0\t<name>". Another letter means that git does not look at the file.
    entries = split(git.output(listing))
    ids = b"".join(entry[9:49] + b"\n" for entry in entries)
    query = ("cat-file", "--buffer", "--batch-check=%(objectsize)")
    sizes = shadow.read(*query, feed=ids).splitlines()
    statuses = _statuses(bytes(shadow.workspace), [entry[52:] for entry in entries])
    trusted = set(split(git.output(plain)))
    doubtful, permissions = set(), {}
    for entry, status, size in zip(entries, statuses, sizes, strict=True):
        name = entry[52:]
        if (
            status is None
            or entry[:1] != b"H"
            or name not in trusted
            or size != b"%d" % status.st_size  # line endings were converted, or the blob is missing
            or status.st_size > MAX_FILE_BYTES
        ):
            doubtful.add(name)
        elif bits := unusual_permissions(status):
            permissions[name] = bits
    shadow.drop_files(sorted(doubtful, reverse=True))  # git removes fastest from the end
    return permissions


def _link_objects(theirs: bytes, ours: bytes) -> None:
    """Git never rewrites an object's file, and a hard link outlives `git gc` and `rm -r .git`."""
    for folder in os.listdir(theirs):
        if len(folder) == 2 or folder == b"pack":
            source, target = b"%s/%s/" % (theirs, folder), b"%s/%s/" % (ours, folder)
            os.makedirs(target, exist_ok=True)
            for name in os.listdir(source):
                if len(name) == 38 or name.endswith((b".pack", b".idx")):
                    try:  # noqa: SIM105, since `suppress` would take as long as the link
                        os.link(source + name, target + name)
                    except FileExistsError:
                        pass


def _statuses(workspace: bytes, names: list[bytes]) -> list[os.stat_result | None]:
    """None unless it is a file of this repository, spelled so on disk and behind no link."""

    @cache
    def listing(folder: bytes) -> set[bytes]:
        parent, _, leaf = folder.rpartition(b"/")
        path = os.path.join(workspace, folder)
        if folder and (leaf not in listing(parent) or not stat.S_ISDIR(os.lstat(path).st_mode)):
            return set()
        found = set(os.listdir(path))
        return set() if folder and b".git" in found else found

    def status(name: bytes) -> os.stat_result | None:
        folder, _, leaf = name.rpartition(b"/")
        found = os.lstat(b"%s/%s" % (workspace, name)) if leaf in listing(folder) else None
        return (
            found if found and stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFLNK) else None
        )

    return list(map(status, names))
