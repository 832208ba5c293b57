"""Finds files by name and by content with ripgrep, and leaves protected files out."""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field
from wcmatch import glob as wcglob

from tiller.base.formatting import clipped
from tiller.errors import TillerError
from tiller.model.events import ToolCall
from tiller.permissions.denials import read_denial
from tiller.permissions.paths import is_protected, resolve, search_exclusions
from tiller.system.child import spawn
from tiller.system.environment import user_environment
from tiller.workspace.text_files import read_text
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.tools.read import require
from tiller_providers.builtin.tools.tool import Done, PathText, Tool, ToolError, Workbench

MAX_HITS = 200
LINE_LENGTH = 300
MASKED_WHOLE = 200_000  # bytes

GlobText = Annotated[str, Field(max_length=300, description="Such as *.py or src/**/*.{ts,tsx}")]

SECONDS = 30
#: Built-in: Alternatives that the braces of a glob spell out.
MAX_ALTERNATIVES = 100
MISSING = "ripgrep is not installed, so searches are slower. Run `brew install ripgrep`."
_FLAGS = ["--no-config", "--no-messages", "--no-require-git", "--hidden", "--null"]
_GLOB_FLAGS = wcglob.GLOBSTAR | wcglob.BRACE | wcglob.DOTGLOB | wcglob.CASE
Hit = tuple[str, str]  # a path, and a line of that file where ripgrep prints lines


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
        flags += ["--crlf", f"--regexp={self.pattern}"]
        if self.ignore_case:
            flags.append("--ignore-case")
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
    """The file's lines that hold a secret, masked, by line number."""
    with suppress(OSError, TillerError):
        if file.stat().st_size <= MASKED_WHOLE:
            text = read_text(file)
            pairs = zip(text.split("\n"), masked(text, str(file)).split("\n"), strict=True)
            return {number: safe for number, (line, safe) in enumerate(pairs, 1) if safe != line}
    return {}


async def search(
    bench: Workbench, root: Path, glob: str | None, flags: list[str], limit: int
) -> list[Hit]:
    """Up to `limit` hits, sorted by path. `glob` starts at `root` or at the workspace."""
    matches = compile_glob((glob or "*").removeprefix(f"{bench.workspace}/"))
    if extension := re.search(r"\.\w+$", glob or ""):
        flags = [*flags, f"--type-add=wanted:*{extension[0]}", "--type=wanted"]
    start, settings = bench.shown(resolve(root)), bench.host.settings
    is_denied = read_denial([*settings.permissions.deny, *settings.managed.deny], bench.workspace)

    @lru_cache(maxsize=1)
    def is_wanted(path: str) -> bool:
        names = (path, path.removeprefix(f"{start}/"))
        is_match = any(map(matches, names))
        return is_match and not is_protected(bench.workspace, path) and not is_denied(path)

    hits: list[Hit] = []
    try:
        async with asyncio.timeout(SECONDS), aclosing(_hits(bench, start, flags)) as found:
            async for hit in found:
                if is_wanted(hit[0]):
                    hits.append(hit)
                if len(hits) == limit:
                    break
    except TimeoutError:
        raise ToolError(f"The search took over {SECONDS} s. Give a narrower path.") from None
    return sorted(hits, key=lambda hit: hit[0])


def compile_glob(glob: str) -> Callable[[str], bool]:
    """One with no slash matches at any depth. ripgrep's `--glob` would bring ignored files back."""
    pattern = re.sub(r"(?<![^/])\*\*(?=[^/*])", "**/*", glob)  # models write src/**.py
    flags = _GLOB_FLAGS if "/" in glob else _GLOB_FLAGS | wcglob.MATCHBASE
    try:
        return wcglob.compile(pattern.removeprefix("./"), flags=flags, limit=MAX_ALTERNATIVES).match
    except Exception as error:  # wcmatch exports no class for its errors
        raise ToolError(f"The glob cannot be used: {error}. Use a simpler one.") from error


async def _hits(bench: Workbench, start: str, flags: list[str]) -> AsyncGenerator[Hit]:
    exclusions = [f"--iglob={glob}" for glob in search_exclusions(bench.workspace)]
    argv = [await _program(bench), *_FLAGS, *flags, *exclusions, "--", f"./{start}"]
    child = await spawn(argv, cwd=bench.workspace, env={}, stdin=False)
    try:
        end = b"\n" if "--line-number" in flags else b"\0"
        while True:
            path, is_hit, line = (await child.stdout.readuntil(end)).partition(b"\0")
            if is_hit:  # and not a remark on a binary file
                text = line.decode(errors="replace").rstrip("\r\n")
                yield os.path.normpath(os.fsdecode(path)), text
    except asyncio.IncompleteReadError:
        complaint = (await child.stderr.read(2000)).decode(errors="replace").strip()
        if await child.wait() > 1 and complaint and "No files were searched" not in complaint:
            raise ToolError(complaint) from None
    finally:
        await child.end(0)


async def _program(bench: Workbench) -> str:
    folders = (await user_environment(["rg"]))["PATH"].split(os.pathsep)
    # It runs outside the sandbox, so it must not be one that the project could supply.
    trusted = [
        f for f in folders if os.path.isabs(f) and not resolve(f).is_relative_to(bench.workspace)
    ]
    if program := shutil.which("rg", path=os.pathsep.join(trusted)):
        return program
    bench.warn_once(MISSING)
    raise ToolError(
        "ripgrep is not installed. Search with `git grep`, `grep` or `find` in the shell."
    )


class Explore(Tool):
    """Hand a wide search of the workspace to a subagent that can only read, and get its answer.
    Use it where finding out would take many reads. It knows nothing of this conversation."""

    name = "explore"
    group = "read"
    is_parallel = True

    question: Annotated[str, Field(min_length=1, max_length=20_000)]

    def subject(self) -> str:
        return self.question

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        title = f"Subagent: {' '.join(self.question.split())[:200]}"
        return replace(call, kind="think", title=title, input=self.question)

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        return Done(await bench.explore(self.question, call))
