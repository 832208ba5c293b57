"""Finding files by name and by content."""

import asyncio
import re
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from tiller.errors import TillerError
from tiller.events import ToolCall
from tiller.phrases import clipped
from tiller.workspace.text_files import read_text
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.tools.read import require
from tiller_providers.builtin.tools.ripgrep import Hit, search
from tiller_providers.builtin.tools.tool import Done, Tool
from tiller_providers.builtin.tools.workbench import PathText, Workbench

MAX_HITS = 200
LINE_LENGTH = 300
MASKED_WHOLE = 200_000  # bytes

GlobText = Annotated[str, Field(max_length=300, description="Such as *.py or src/**/*.{ts,tsx}")]


class _Search(Tool):
    group = "read"
    is_parallel = True

    pattern: str
    path: PathText = "."

    def subject(self) -> str:
        return self.pattern

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        about = bench.about(f"Search for {self.pattern[:200]} in", self.path)
        return replace(call, kind="search", **about)

    async def _find(
        self, call: ToolCall, bench: Workbench, glob: str, flags: list[str], nothing: str
    ) -> Done:
        require(root := Path(call.paths[0]), bench)
        hits = await search(bench, root, glob, flags, MAX_HITS + 1)
        lines = await asyncio.to_thread(_masked_lines, bench.workspace, hits[:MAX_HITS])
        if len(hits) > MAX_HITS:
            lines.append(f"[Stopped at {MAX_HITS}. Narrow the pattern or the path.]")
        return Done("\n".join(lines) or f"{nothing} Ignored and protected files are not searched.")


class Glob(_Search):
    """Find files by name. Files that git ignores are left out, unless `path` names their folder."""

    name = "glob"

    pattern: GlobText

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        return await self._find(call, bench, self.pattern, ["--files"], "No files match.")


class Grep(_Search):
    """Search the text of files with ripgrep. Gives `path:line:text`."""

    name = "grep"

    pattern: Annotated[str, Field(min_length=1, description="A regular expression")]
    glob: GlobText = ""
    ignore_case: bool = False
    context: Annotated[int, Field(ge=0, le=20, description="Lines around each match")] = 0
    files_only: bool = False

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        lines = [
            *("--line-number", "--with-filename", "--no-heading", "--no-context-separator"),
            *(f"--context={self.context}", f"--max-columns={LINE_LENGTH}", "--max-columns-preview"),
        ]
        flags = ["--files-with-matches"] if self.files_only else lines
        flags += ["--crlf", f"--regexp={self.pattern}", *["--ignore-case"] * self.ignore_case]
        return await self._find(call, bench, self.glob, flags, "No matches.")


def _masked_lines(workspace: Path, hits: list[Hit]) -> list[str]:
    """A hit may be cut short, or lie inside a private key, so it is masked as part of its file."""
    shown = []
    for path, group in groupby(hits, lambda hit: hit[0]):
        lines = [line for _, line in group]
        hidden = _lines_with_secrets(workspace / path) if lines[0] else {}
        for line in lines:
            if (start := re.match(r"(\d+)[:-]", line)) and int(start[1]) in hidden:
                line = start[0] + clipped(hidden[int(start[1])], LINE_LENGTH)
            shown.append(f"{path}:{masked(line, path)}" if line else path)
    return shown


def _lines_with_secrets(file: Path) -> dict[int, str]:
    """Masked, by number."""
    with suppress(OSError, TillerError):
        if file.stat().st_size <= MASKED_WHOLE:
            text = read_text(file)
            pairs = zip(text.split("\n"), masked(text, str(file)).split("\n"), strict=True)
            return {number: safe for number, (line, safe) in enumerate(pairs, 1) if safe != line}
    return {}
