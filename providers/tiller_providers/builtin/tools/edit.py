"""Writing a whole file, and replacing a part of one."""

import asyncio
import difflib
import re
from itertools import islice, takewhile
from operator import eq
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from tiller.base import redaction
from tiller.model.enums import Focus
from tiller.model.events import Diff, ToolCall
from tiller.permissions.paths import is_open, resolve
from tiller.workspace.checkpoints import is_covered
from tiller.workspace.text_files import read_text, write_text
from tiller_providers.builtin.content import clip
from tiller_providers.builtin.history import Memory
from tiller_providers.builtin.masks import MaskedFile, MaskError, refuse_masks
from tiller_providers.builtin.tools.read import require, stamp
from tiller_providers.builtin.tools.tool import Done, PathText, Tool, ToolError, Workbench

WHOLE_DIFF = 20_000  # characters; of a longer file, only the part that changes is shown
DIFF_MARGIN = 3

SHOWN_LINES = 40
COMPARED_LINES = 5000
COMPARED_LENGTH = 200
_LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)


class _Change(Tool):
    group = "edit"

    path: PathText
    _described: tuple[Path, str | None] | None = None

    @classmethod
    def is_offered(cls, bench: Workbench) -> bool:
        return not bench.read_only

    def focus(self) -> Focus:
        return "implement"

    def subject(self) -> str:
        return f"{self.path}\n{self._texts()[1][:200]}"

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        call = replace(call, kind="edit", **bench.about(self.name.title(), self.path))
        path = Path(call.paths[0])
        if bench.read_only or not is_open(bench.workspace, path):
            return replace(call, diffs=[Diff(str(path), *self._texts())])
        old, new = await asyncio.to_thread(self._old_and_new, path, bench)
        self._described = (resolve(path), old)
        return replace(call, diffs=[_diff(path, old, new)])

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        writing = asyncio.create_task(asyncio.to_thread(self._write, Path(call.paths[0]), bench))
        try:
            return await asyncio.shield(writing)
        finally:
            await asyncio.wait([writing])  # or it could land after the turn's last checkpoint

    def _texts(self) -> tuple[str | None, str]:
        """The old and the new text, as far as the arguments tell."""
        raise NotImplementedError

    def _apply(self, file: MaskedFile, path: Path, bench: Workbench) -> str:
        raise NotImplementedError

    def _old_and_new(self, path: Path, bench: Workbench) -> tuple[str | None, str]:
        old = read_text(path) if path.exists() else None
        seen = bench.memory.seen.get(str(resolve(path)))
        is_stale = old is not None and seen not in (None, stamp(old))
        if is_stale or self._described not in (None, (resolve(path), old)):
            raise ToolError(f"{bench.shown(path)} has changed since it was read. Read it again.")
        file = MaskedFile(old or "", str(path))
        try:
            new = self._apply(file, path, bench)
        except ToolError as error:
            raise ToolError(file.shown(str(error))) from None
        refuse_masks(new, bench.memory.has_seen_masks, file.text)
        if file.has_secrets and new.count(redaction.MASK) > file.text.count(redaction.MASK):
            raise MaskError(redaction.MASK)
        return old, file.restore(new)

    def _write(self, path: Path, bench: Workbench) -> Done:
        old, new = self._old_and_new(path, bench)
        write_text(path, new)
        learned = Memory(seen={str(resolve(path)): stamp(read_text(path))})
        return Done(
            f"{'Created' if old is None else 'Changed'} {bench.shown(path)}.", True, learned
        )


class Write(_Change):
    """Create a file and its folders, or replace all of a file that you have read."""

    name = "write"

    content: str

    def _texts(self) -> tuple[str | None, str]:
        return None, self.content

    def _apply(self, file: MaskedFile, path: Path, bench: Workbench) -> str:
        if "\0" in self.content:
            raise ToolError("Text cannot hold a NUL. Make a binary file with a command.")
        is_unread = file.text and str(resolve(path)) not in bench.memory.seen
        if is_unread and not is_covered(bench.workspace, [path]):
            raise ToolError(
                f"{bench.shown(path)} has not been read, and no undo covers it. Read it first."
            )
        return file.encode(self.content)


class Edit(_Change):
    """Replace text in a file. `old` must match exactly, whitespace included, and only once."""

    name = "edit"

    old: Annotated[str, Field(min_length=1)]
    new: str
    replace_all: Annotated[bool, Field(description="Replace every match")] = False

    def _texts(self) -> tuple[str, str]:
        return self.old.replace("\r\n", "\n"), self.new.replace("\r\n", "\n")

    def _apply(self, file: MaskedFile, path: Path, bench: Workbench) -> str:
        require(path, bench)
        old, new = self._texts()
        text, before, after = file.text, file.locate(old), file.encode(new)
        if old == new:
            raise ToolError("`old` and `new` are the same, so nothing would change.")
        if before not in text:
            raise ToolError(explain_none(text, before, after))
        if text.find(before) != text.rfind(before) and not self.replace_all:
            raise ToolError(explain_many(text, before))
        return text.replace(before, after)


def _diff(path: Path, old: str | None, new: str) -> Diff:
    if old is None or len(old) <= WHOLE_DIFF:
        return Diff(str(path), old, new)
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    for _ in ("start", "end"):
        same = max(sum(takewhile(bool, map(eq, before, after))) - DIFF_MARGIN, 0)
        before, after = before[same:][::-1], after[same:][::-1]
    return Diff(str(path), "".join(before), "".join(after))


def explain_many(text: str, old: str) -> str:
    starts = [match.start() for match in islice(re.finditer(re.escape(old), text), 10)]
    lines = ", ".join(str(text.count("\n", 0, start) + 1) for start in starts)
    return (
        f"Found {text.count(old)} matches of the text to replace, at lines {lines}. "
        "Add neighbouring lines to single one out, or set replace_all."
    )


def explain_none(text: str, old: str, new: str) -> str:
    opening = "The text to replace is not in the file."
    if (bare := _LINE_NUMBER.sub("", old)).strip() and bare in text:
        return f"{opening} Leave out the line numbers that read puts before each line."
    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    if (start := _likeliest_start(lines, wanted)) is None:
        return f"{opening} Nothing like it is there. Read the file again."
    found = lines[start : start + len(wanted)]
    if "".join(found).split() == "".join(wanted).split():
        why = "These lines differ from it in whitespace only"
    elif new.strip() and new in text:
        why = "The new text is there, so this edit may have been made already. The nearest lines"
    else:
        why = "The nearest lines"
    shown = enumerate(found[:SHOWN_LINES], start + 1)
    return "\n".join([f"{opening} {why}:", *(f"{n}\t{clip(line, 500)}" for n, line in shown)])


def _likeliest_start(lines: list[str], wanted: list[str]) -> int | None:
    """Each line that is in the file votes for where the whole would start."""
    offsets = {line.strip(): offset for offset, line in enumerate(wanted) if line.strip()}
    if offsets and offsets.keys().isdisjoint(line.strip() for line in lines):
        longest = max(offsets, key=len)
        short = [line.strip() for line in lines[:COMPARED_LINES] if len(line) < COMPARED_LENGTH]
        near = difflib.get_close_matches(longest[:COMPARED_LENGTH], short, n=1)
        offsets = dict.fromkeys(near, offsets[longest])
    votes: dict[int, int] = {}
    for index, line in enumerate(map(str.strip, lines)):
        if line in offsets:
            start = max(index - offsets[line], 0)
            votes[start] = votes.get(start, 0) + len(line)
    return max(votes, key=votes.__getitem__, default=None)
