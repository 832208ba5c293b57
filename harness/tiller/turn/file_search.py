"""Fuzzy search over a workspace's file names, for `@`."""

import asyncio
import os
import re
from itertools import islice
from pathlib import Path

from frizbee import Haystacks, Matcher

from tiller.base.formatting import is_showable
from tiller.permissions.paths import protection
from tiller.workspace.file_list import file_names

#: Prompts: Files that `@` searches. The rest are not offered.
MAX_FILES = 500_000
MAX_QUERY = 200
SHOWN = 30

_SPACE = re.compile(r"[^\S ]")  # such as the one in a screenshot's name, which nobody types


class FileIndex:
    def __init__(self, workspace: Path) -> None:
        files = [name for name in islice(file_names(workspace), MAX_FILES) if is_showable(name)]
        folders = {name[: name.rfind("/") + 1] for name in files} - {""}
        # Of two equal matches the earlier one wins, and the shorter path is the likelier.
        self._paths = sorted(dict.fromkeys([*files, *sorted(folders)]), key=len)
        self._haystacks = Haystacks([_SPACE.sub(" ", path) for path in self._paths])
        self._is_protected = protection(workspace)
        self._workspace = workspace

    def search(self, query: str) -> list[str]:
        """The best first. It lets other threads run while it matches."""
        paths = self._paths[: 10 * SHOWN]
        if query := _SPACE.sub(" ", query[:MAX_QUERY]):
            matcher = Matcher(query, max_items=10 * SHOWN, casing="ignore")
            paths = [self._paths[match.index] for match in matcher.match_list(self._haystacks)]
            paths.sort(key=lambda path: not _name(path).startswith(query.casefold()))
        return list(islice(filter(self._is_offered, paths), SHOWN))

    def _is_offered(self, path: str) -> bool:
        return os.path.exists(self._workspace / path) and not self._is_protected(path)


class FileSearch:
    """Keeps the index of the workspace that was last searched."""

    def __init__(self) -> None:
        self._workspace: Path | None = None
        self._index: FileIndex | None = None
        self._listing: asyncio.Task[FileIndex] | None = None

    async def refresh(self, workspace: Path) -> FileIndex:
        """List the files anew. Until that is done, searches use the earlier list."""
        if workspace != self._workspace:
            self._workspace, self._index, self._listing = workspace, None, None
        if not self._listing or self._listing.done():
            self._listing = asyncio.create_task(asyncio.to_thread(FileIndex, workspace))
        index = await asyncio.shield(self._listing)
        if workspace == self._workspace:
            self._index = index
        return index

    async def search(self, workspace: Path, query: str) -> list[str]:
        index = self._index if workspace == self._workspace else None
        return await asyncio.to_thread((index or await self.refresh(workspace)).search, query)


def _name(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2].casefold()
