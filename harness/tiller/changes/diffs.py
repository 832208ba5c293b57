"""Compares two sets of stored files: the changed files, their hunks and the changed words."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from tiller.workspace.differences import TOO_LONG, read_numstat, readable
from tiller.workspace.git import shown, split
from tiller.workspace.shadow import Shadow, in_shadow
from tiller.workspace.text_diff import Matcher
from tiller.workspace.versions import LINK, PROGRAM, Entry, tree_with

_MAX_RENAMES = 1_000  # past this many candidates, only renames without an edit are found
Stretch = tuple[int, int]  # from, and up to

_HEADING = re.compile(r"(?:\A|\n)@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?([^\n]*)")
_WORD = re.compile(r"\w+|\s+|.")
_MAX_MARKED = 500  # characters of a line
_ALIKE = 0.5


class FileDiff(Struct, frozen=True):
    path: str
    name: bytes = b""
    old_name: bytes = b""  # differs from `name` after a rename
    old: Entry | None = None
    new: Entry | None = None
    added: int | None = None  # lines; None for a binary file
    removed: int | None = None
    unheld: str = ""  # why there is neither a diff nor a way back

    @property
    def is_renamed(self) -> bool:
        return self.old_name != self.name

    @property
    def paths(self) -> set[str]:
        return {self.path, shown(self.old_name) or self.path}

    @property
    def remarks(self) -> list[str]:
        """Changes that the lines of the diff do not show."""
        remarks = [self.unheld] if self.unheld else []
        if self.is_renamed:
            remarks.append(f"Renamed from {shown(self.old_name)}.")
        was, now = (entry and entry.mode for entry in (self.old, self.new))
        if LINK in (was, now):
            remarks.append("A link." if now == LINK else "It was a link.")
        elif now and (was == PROGRAM) != (now == PROGRAM):
            remarks.append("Now executable." if now == PROGRAM else "No longer executable.")
        if self.added is None and not self.unheld:
            remarks.append("A binary file.")
        elif not (remarks or self.added or self.removed):
            remarks.append("An empty file.")
        return remarks


def compare(
    shadow: Shadow, old: Mapping[bytes, Entry], new: Mapping[bytes, Entry]
) -> list[FileDiff]:
    """The caller holds the shadow's lock."""
    if old == new:
        return []
    options = ("-r", "-z", "-M", f"-l{_MAX_RENAMES}", "--numstat")
    trees = tree_with(shadow, old), tree_with(shadow, new)
    fields, files = iter(split(shadow.read("diff-tree", *options, *trees))), []
    for field in fields:
        name, lines = read_numstat(field)
        old_name, name = (name, name) if name else (next(fields), next(fields))
        files.append(
            FileDiff(shown(name), name, old_name, old.get(old_name), new.get(name), *lines)
        )
    return files


def patch(shadow: Shadow, file: FileDiff) -> bytes:
    """Its hunks in unified form, without the heading."""
    if not (file.added or file.removed):
        return b""
    empty = b"" if file.old and file.new else shadow.read("hash-object", "-w", "--stdin").strip()
    blobs = (entry.blob if entry else empty for entry in (file.old, file.new))
    diff = shadow.read("diff", "--text", *blobs)
    return diff[diff.index(b"\n@@ ") + 1 :]


class Hunk(Struct):
    old: Stretch  # of lines, counted from 0
    new: Stretch
    place: str  # such as the function that it is in
    body: str  # each line starts with a sign; a remark with a backslash

    @property
    def is_cut_short(self) -> bool:
        return self.body.endswith(TOO_LONG)


async def hunks_and_text(workspace: Path, file: FileDiff) -> tuple[list[Hunk], str]:
    """With the new file's text, where it may have lines that the hunks leave out."""

    def job(shadow: Shadow) -> tuple[list[Hunk], str]:
        hunks = parse(readable(patch(shadow, file)))
        if not (hunks and file.old and file.new):
            return hunks, ""
        return hunks, shadow.read("cat-file", "blob", file.new.blob).decode(errors="replace")

    return await in_shadow(workspace, job)


def parse(diff: str) -> list[Hunk]:
    fields = _HEADING.split(diff.removesuffix("\n"))[1:]
    return [
        Hunk(_stretch(old, old_count), _stretch(new, new_count), place, body[1:])
        for old, old_count, new, new_count, place, body in zip(*[iter(fields)] * 6, strict=True)
    ]


def changed_words(old: str, new: str) -> tuple[list[Stretch], list[Stretch]]:
    """The changed words in each of two lines. Empty if the lines have little in common."""
    marks: tuple[list[Stretch], list[Stretch]] = ([], [])
    if max(len(old), len(new)) > _MAX_MARKED:
        return marks
    words = _WORD.findall(old), _WORD.findall(new)
    for tag, i, j, k, m in Matcher(*words, autojunk=False).get_opcodes():
        for side, (start, end) in enumerate([(i, j), (k, m)]):
            if tag != "equal" and start < end:
                begin, stop = (len("".join(words[side][:at])) for at in (start, end))
                marks[side].append((begin, stop))
    differing = sum(end - start for side in marks for start, end in side)
    return marks if differing <= _ALIKE * len(old.strip() + new.strip()) else ([], [])


def _stretch(start: str, count: str | None) -> Stretch:
    length = 1 if count is None else int(count)
    first = int(start) - bool(length)
    return first, first + length
