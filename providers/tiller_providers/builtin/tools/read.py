"""Reading a file, and listing a folder."""

import asyncio
import difflib
import hashlib
import os
from itertools import islice
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field
from pydantic_ai.messages import BinaryContent

from tiller.model.events import ToolCall
from tiller.permissions.paths import is_open, is_protected, resolve
from tiller.turn.attachments import MAX_BYTES, MB, media_type_of
from tiller.workspace.text_files import read_text
from tiller_providers.builtin.content import clip
from tiller_providers.builtin.history import Memory
from tiller_providers.builtin.instructions import project_instructions
from tiller_providers.builtin.masks import masked
from tiller_providers.builtin.tools.tool import Done, PathText, Tool, ToolError, Workbench

LINE_LENGTH = 2000
MAX_ENTRIES = 500


class Read(Tool):
    """Read a text file, or look at an image. Each line starts with its number and a tab, which are
    not in the file."""

    name = "read"
    group = "read"
    is_parallel = True

    path: PathText
    offset: Annotated[int, Field(ge=0, description="The first line, from 1")] = 1
    limit: Annotated[int, Field(ge=1, description="How many lines")] = 2000

    def subject(self) -> str:
        return self.path

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        return replace(call, kind="read", **bench.about("Read", self.path))

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        return await asyncio.to_thread(self._read, Path(call.paths[0]), bench)

    def _read(self, path: Path, bench: Workbench) -> Done:
        require(path, bench)
        if image := _image(path, bench):
            return Done(f"The image {bench.shown(path)}:", images=[image])
        text = read_text(path)
        guidance = _unseen_instructions(path, bench)
        learned = Memory(seen={str(resolve(path)): stamp(text)}, instructed=set(guidance))
        room = bench.text_limit - sum(map(len, guidance.values()))
        shown = self._lines(masked(text, str(path)), room) if text else "The file is empty."
        return Done("\n\n".join([shown, *guidance.values()]), learned=learned)

    def _lines(self, text: str, room: int) -> str:
        first, total = max(self.offset, 1), text.count("\n") + (not text.endswith("\n"))
        if first > total:
            raise ToolError(f"The file has only {total} lines.")
        last = min(first + self.limit - 1, total)
        shown: list[str] = []
        for number, line in enumerate(text.split("\n", last)[first - 1 : last], first):
            line = f"{number}\t{clip(line, min(LINE_LENGTH, room))}"
            if (room := room - len(line) - 1) < 0 and shown:
                break
            shown.append(line)
        if (rest := first + len(shown)) <= total:
            shown.append(f"[The file has {total} lines. Go on with offset {rest}.]")
        return "\n".join(shown)


class List(Tool):
    """List one folder. The names of folders end in a slash."""

    name = "list"
    group = "read"
    is_parallel = True

    path: PathText = "."

    def subject(self) -> str:
        return self.path

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        return replace(call, kind="read", **bench.about("List", self.path))

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        return await asyncio.to_thread(self._list, Path(call.paths[0]), bench)

    def _list(self, folder: Path, bench: Workbench) -> Done:
        require(folder, bench)
        names = sorted(os.listdir(folder), key=str.casefold)
        lines = [
            f"{name}/" if os.path.isdir(folder / name) else name
            for name in names[:MAX_ENTRIES]
            if not is_protected(bench.workspace, folder / name)
        ]
        if len(names) > MAX_ENTRIES:
            lines.append(f"[{len(names) - MAX_ENTRIES} more. Use glob to narrow it down.]")
        return Done("\n".join(lines) or "The folder is empty.")


def _image(path: Path, bench: Workbench) -> BinaryContent | None:
    if not (path.is_file() and os.access(path, os.R_OK)):
        return None
    with path.open("rb") as file:
        if not (kind := media_type_of(start := file.read(16))).startswith("image/"):
            return None
        content = start + file.read(MAX_BYTES["image"])
    if not bench.takes_images:
        raise ToolError(f"{bench.shown(path)} is an image, which this model cannot see.")
    if len(content) > MAX_BYTES["image"]:
        raise ToolError(
            f"{bench.shown(path)} is over {MAX_BYTES['image'] / MB:g} MB. Make a smaller copy in "
            "the workspace, as with `sips -Z 1600`, and read that."
        )
    return BinaryContent(content, media_type=kind)


def stamp(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def require(path: Path, bench: Workbench) -> None:
    """Raise, with the nearest names, if there is nothing at `path`."""
    if path.exists():
        return
    folder = next(parent for parent in path.parents if parent.is_dir())
    missing = path.relative_to(folder).parts[0]
    names = [entry.name for entry in islice(folder.iterdir(), 2000)]
    nearest = [
        bench.shown(folder / name)
        for name in difflib.get_close_matches(missing, names)
        if is_open(bench.workspace, folder / name)
    ]
    hint = f"Did you mean {' or '.join(nearest)}?" if nearest else "Look for it with glob."
    raise ToolError(f"{bench.shown(path)} does not exist. {hint}")


def _unseen_instructions(path: Path, bench: Workbench) -> dict[str, str]:
    """By folder, the instructions between the workspace and a file that are new to the model."""
    found = {}
    for folder in reversed(path.parents):
        if bench.workspace in folder.parents and str(folder) not in bench.memory.instructed:
            sections = project_instructions(
                bench.workspace, [folder], bench.text_limit // 8, bench.host.settings
            )
            if sections:
                found[str(folder)] = "\n\n".join(sections)
    return found
