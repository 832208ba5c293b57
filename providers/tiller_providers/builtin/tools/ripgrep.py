"""Runs ripgrep in the workspace, and keeps protected files out of what it finds."""

import asyncio
import os
import re
import shutil
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import lru_cache
from pathlib import Path

from wcmatch import glob as wcglob

from tiller.permissions.paths import is_protected, resolve, search_exclusions
from tiller.processes.child import spawn
from tiller.processes.environment import user_environment
from tiller_providers.builtin.tools.tool import ToolError
from tiller_providers.builtin.tools.workbench import Workbench

SECONDS = 30
#: Built-in: Alternatives that the braces of a glob spell out.
MAX_ALTERNATIVES = 100
MISSING = "ripgrep is not installed, so searches are slower. Run `brew install ripgrep`."
_FLAGS = ["--no-config", "--no-messages", "--no-require-git", "--hidden", "--null"]
_GLOB_FLAGS = wcglob.GLOBSTAR | wcglob.BRACE | wcglob.DOTGLOB | wcglob.CASE

Hit = tuple[str, str]  # a path, and a line of that file where ripgrep prints lines


async def search(
    bench: Workbench, root: Path, glob: str | None, flags: list[str], limit: int
) -> list[Hit]:
    """Up to `limit` hits, sorted by path. `glob` starts at `root` or at the workspace."""
    matches = compile_glob((glob or "*").removeprefix(f"{bench.workspace}/"))
    if extension := re.search(r"\.\w+$", glob or ""):
        flags = [*flags, f"--type-add=wanted:*{extension[0]}", "--type=wanted"]
    start = bench.shown(resolve(root))

    @lru_cache(maxsize=1)
    def is_wanted(path: str) -> bool:
        names = (path, path.removeprefix(f"{start}/"))
        return any(map(matches, names)) and not is_protected(bench.workspace, path)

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
