"""A workspace's files, for reading. Nothing outside the workspace is opened or looked for."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from tiller.workspace import browsing
from tiller.workspace.browsing import MAX_VIEWED_BYTES, Contents
from tiller.workspace.file_list import file_names

__all__ = ["MAX_VIEWED_BYTES", "Contents", "FileService"]

_FRESH_SECONDS = 10


class FileService:
    def __init__(self) -> None:
        self._by_name: dict[str, list[str]] = {}
        self._listed = (Path(), 0.0)  # which workspace, and until when it counts
        self._locating = asyncio.Lock()

    async def read(self, workspace: Path, path: str, known: Contents | None = None) -> Contents:
        return await asyncio.to_thread(browsing.read, workspace, path, known)

    async def folder(self, workspace: Path, path: str) -> list[str]:
        return await asyncio.to_thread(browsing.list_folder, workspace, path)

    async def locate(
        self, workspace: Path, names: Collection[str], *, afresh: bool = False
    ) -> dict[str, list[str]]:
        """The paths that each name may mean. A folder's ends in a slash.

        Agents often give only the end of a path, so `totals.py` finds `billing/totals.py`.
        """

        def job() -> dict[str, list[str]]:
            return {name: self._paths_of(workspace, name) for name in names}

        async with self._locating:
            if afresh:
                self._listed = (Path(), 0.0)
            return await asyncio.to_thread(job)

    def _paths_of(self, workspace: Path, name: str) -> list[str]:
        if not (path := browsing.inside(workspace, name)):
            return []
        if os.path.exists(workspace / path):
            return [path + "/" * os.path.isdir(workspace / path)]
        namesakes = self._files(workspace).get(os.path.basename(name), [])
        return [
            each
            for each in namesakes
            if each.endswith(f"/{name}") and os.path.exists(workspace / each)
        ]

    def _files(self, workspace: Path) -> dict[str, list[str]]:
        if self._listed[0] != workspace or self._listed[1] < time.monotonic():
            self._by_name = defaultdict(list)
            for path in dict.fromkeys(file_names(workspace)):
                self._by_name[path.rpartition("/")[2]].append(path)
            self._listed = (workspace, time.monotonic() + _FRESH_SECONDS)
        return self._by_name
