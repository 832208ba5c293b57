"""The three-way merge of one file."""

import re
import tempfile
from pathlib import Path
from typing import TypeVar

from tiller.workspace.shadow import Shadow
from tiller.workspace.versions import LINK, Version

MAX_SHOWN = 6_000  # characters of a conflict
_MARKER = 15  # longer than git's own, which a file in mid-merge holds
_CLASH = re.compile(rb"^<{%d} .*?^>{%d} [^\n]*" % (_MARKER, _MARKER), re.MULTILINE | re.DOTALL)
T = TypeVar("T")


class Conflict(Exception):
    def __init__(self, why: str, lines: str = "", marked: bytes | None = None) -> None:
        self.why = why
        self.lines = lines
        self.marked = marked  # the whole file, with git's conflict marks in it


def merge(
    shadow: Shadow, base: Version | None, ours: Version | None, theirs: Version | None
) -> Version | None:
    """`ours`, with the change from `base` to `theirs`. None is no file."""
    if base == theirs or ours == theirs:
        return ours
    if ours == base:
        if ours and theirs and ours.permissions is not None:
            return Version(theirs.mode, theirs.content, ours.permissions)
        return theirs
    if ours is None:
        raise Conflict("It has been deleted since.")
    if theirs is None:
        raise Conflict("It would be deleted, but has been changed since.")
    if base is None:
        raise Conflict("Another file has this name now.")
    if LINK in (base.mode, ours.mode, theirs.mode):
        raise Conflict("It is or was a link, and has been changed since.")
    if base.content in (ours.content, theirs.content) or ours.content == theirs.content:
        content = _changed(base.content, ours.content, theirs.content)
    else:
        content = _merge_lines(shadow, base.content, ours.content, theirs.content)
    return Version(_changed(base.mode, ours.mode, theirs.mode), content, ours.permissions)


def _changed(base: T, ours: T, theirs: T) -> T:
    return theirs if ours == base else ours


def _merge_lines(shadow: Shadow, base: bytes, ours: bytes, theirs: bytes) -> bytes:
    sides = {"on disk": ours, "base": base, "wanted": theirs}
    with tempfile.TemporaryDirectory(dir=shadow.folder, prefix="merge-") as scratch:
        for name, content in sides.items():
            Path(scratch, name).write_bytes(content)
        merging = shadow.git.start(
            *("merge-file", "-p", f"--marker-size={_MARKER}", *sides),
            cwd=Path(scratch),
            env={"GIT_DIR": str(shadow.folder)},
        )
        merged = shadow.git.output(merging, check=False)
    if merging.returncode == 0:
        return merged
    if not 0 < merging.returncode < 128:
        raise Conflict("It is binary, and has been changed since.")
    lines = _usual_marks(b"\n".join(_CLASH.findall(merged))).decode(errors="replace")
    why = "The same lines have been changed since."
    raise Conflict(why, lines[:MAX_SHOWN], _CLASH.sub(lambda clash: _usual_marks(clash[0]), merged))


def _usual_marks(clashes: bytes) -> bytes:
    return re.sub(rb"(?m)^([<=>])\1{%d}(?= |\r?$)" % (_MARKER - 1), rb"\1" * 7, clashes)
