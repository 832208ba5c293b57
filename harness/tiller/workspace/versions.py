"""One file's state, and how it is read from and written to the private git folder."""

import hashlib
import io
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tiller.workspace.git import shown, split
from tiller.workspace.shadow import EMPTY_TREE, Shadow, ignored_tree_of, tree_of

FILE, PROGRAM, LINK = b"100644", b"100755", b"120000"
MAX_NAMED = 200  # past this, listing the whole tree is cheaper than naming each file


@dataclass(frozen=True)
class Version:
    mode: bytes
    content: bytes  # of a link: where it leads
    permissions: int | None = field(default=None, compare=False)  # None where they are the usual

    @property
    def entry(self) -> "Entry":
        digest = hashlib.sha1(b"blob %d\0" % len(self.content))
        digest.update(self.content)
        return Entry(self.mode, digest.hexdigest().encode())


class Entry(NamedTuple):
    mode: bytes
    blob: bytes
    permissions: int | None = None  # known only of an old file that may have to come back


def entries(shadow: Shadow, checkpoint: str, names: Collection[bytes]) -> dict[bytes, Entry]:
    """The entries for those of the names that the checkpoint holds."""
    if not names:
        return {}
    named = names if len(names) <= MAX_NAMED else ()
    return parse_tree(list_files(shadow, checkpoint, named), names)


def list_files(shadow: Shadow, checkpoint: str, names: Collection[bytes] = ()) -> bytes:
    """What `git ls-tree -rz` says of both its trees."""
    trees = {tree_of(checkpoint), ignored_tree_of(checkpoint)} - {EMPTY_TREE}
    return b"".join(shadow.read("ls-tree", "-rz", tree, "--", *names) for tree in trees)


def versions(shadow: Shadow, checkpoint: str, names: Collection[bytes]) -> dict[bytes, Version]:
    permissions = shadow.checkpoint(checkpoint).permissions
    found = entries(shadow, checkpoint, names)
    return {
        name: Version(found[name].mode, content, permissions.get(shown(name)))
        for name, content in stored_contents(shadow, found).items()
    }


def stored_contents(shadow: Shadow, files: Mapping[bytes, Entry]) -> dict[bytes, bytes]:
    batch = shadow.read("cat-file", "--batch", feed=blob_lines(files)) if files else b""
    return dict(zip(files, parse_blobs(batch), strict=True))


def store(shadow: Shadow, files: Mapping[bytes, Version]) -> dict[bytes, Entry]:
    """Write the versions to the shadow. The caller holds the shadow's lock."""
    blobs = (b"blob\ndata %d\n%s\n" % (len(file.content), file.content) for file in files.values())
    if files:
        shadow.read("fast-import", "--quiet", "--depth=0", feed=b"".join(blobs))
    return {name: file.entry for name, file in files.items()}


def tree_with(shadow: Shadow, files: Mapping[bytes, Entry]) -> str:
    """A tree of these stored files alone. The caller holds the shadow's lock."""
    index = f"index-{os.urandom(6).hex()}"
    lines = b"".join(b"%s %s\t%s\0" % (*entry[:2], name) for name, entry in files.items())
    try:
        shadow.read("update-index", "-z", "--index-info", feed=lines, index=index)
        return shadow.read("write-tree", index=index).decode().strip()
    finally:
        (shadow.folder / index).unlink(missing_ok=True)


def parse_tree(listing: bytes, names: Collection[bytes], largest: int = 0) -> dict[bytes, Entry]:
    """What `git ls-tree -rz` says of these files. `largest` needs its sizes."""
    wanted, found = set(names), {}
    for line in split(listing):
        facts, _, name = line.partition(b"\t")
        if name in wanted:
            mode, kind, blob, *size = facts.split()
            if kind == b"blob" and not (largest and int(size[0]) > largest):
                found[name] = Entry(mode, blob)
    return found


def blob_lines(files: Mapping[bytes, Entry]) -> bytes:
    return b"".join(entry.blob + b"\n" for entry in files.values())


def parse_blobs(batch: bytes) -> list[bytes]:
    """The contents that `git cat-file --batch` printed."""
    stream, contents = io.BytesIO(batch), []
    while header := stream.readline():
        contents.append(stream.read(int(header.split()[2])))
        stream.readline()
    return contents
