"""Says when a workspace's files or its last commit may have changed."""

import asyncio
import os
import sys
import threading
import time
from collections.abc import AsyncGenerator
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from tiller.workspace import ignore_rules
from tiller.workspace.git import split
from tiller.workspace.project import repository_of
from tiller.workspace.shadow import Shadow, in_shadow

SETTLE_SECONDS = 0.15
POLL_SECONDS = 5  # where the system refuses to watch
REST = 3  # pause this many times the last scan's duration, to limit CPU use
_MAX_WATCHES = 48  # each has a thread
_WRITES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileDeletedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
]


async def changes_in(workspace: Path) -> AsyncGenerator[None, None]:
    """Yields once the watch is set, and then after each burst of writes."""
    handler = _Handler(workspace)
    observer: BaseObserver | None = None
    watched: dict[str, bool] = {}
    try:
        while True:
            started = time.monotonic()
            handler.heard.clear()
            handler.is_told = False
            if handler.has_new_names:
                handler.has_new_names = False
                handler.ignored = await in_shadow(workspace, _ignored)
                wanted = await asyncio.to_thread(_watches, workspace, handler.ignored)
                if wanted != watched:
                    _stop(observer)
                    observer, watched = Observer(), wanted
                    if not await asyncio.to_thread(_start, observer, handler, wanted):
                        observer = None
            yield
            await asyncio.sleep(REST * (time.monotonic() - started))
            await (handler.heard.wait() if observer else asyncio.sleep(POLL_SECONDS))
            await asyncio.sleep(SETTLE_SECONDS)
    finally:
        handler.is_told = True
        _stop(observer)


class _Handler(events.FileSystemEventHandler):
    def __init__(self, workspace: Path) -> None:
        self.heard = asyncio.Event()
        self.is_told = False
        self.has_new_names = True
        self.ignored: set[str] = set()
        self._workspace = str(workspace)
        self._loop = asyncio.get_running_loop()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        if any(map(self._matters, paths)):
            is_new = event.event_type in ("created", "moved")
            self.has_new_names |= is_new or paths[0].endswith(".gitignore")
            if not self.is_told and not self._loop.is_closed():
                self.is_told = True
                self._loop.call_soon_threadsafe(self.heard.set)

    def _matters(self, path: str) -> bool:
        if "/.git/" in path.removeprefix(self._workspace):
            return os.path.basename(path) in ("HEAD", "index")
        while len(path) > len(self._workspace):
            if path in self.ignored:
                return False
            path = os.path.dirname(path)
        return True


def _ignored(shadow: Shadow) -> set[str]:
    with shadow.held():
        ignore_rules.choose_root(shadow)
        options = ("-z", "--others", "--ignored", "--directory")
        names = split(shadow.run("ls-files", *options, *ignore_rules.exclusions(shadow)))
    return {str(shadow.workspace / os.fsdecode(name)) for name in names}


def _watches(workspace: Path, ignored: set[str]) -> dict[str, bool]:
    """The folders to watch, and whether recursively. On Linux each subfolder costs a watch."""
    watches = {str(workspace): True}
    if sys.platform != "darwin":
        bulky = {path for path in ignored if os.path.isdir(path) and path[-11:] != "__pycache__"}
        bulky.add(str(workspace / ".git"))
        for folder in sorted({str(up) for path in bulky for up in Path(path).parents}, key=len):
            if watches.get(folder):
                with os.scandir(folder) as listing:
                    inner = {e.path for e in listing if e.is_dir(follow_symlinks=False)} - bulky
                if len(watches) + len(inner) <= _MAX_WATCHES:
                    watches |= {folder: False} | dict.fromkeys(inner, True)
    if repository := repository_of(workspace):
        watches[str(repository.git_dir)] = False
    return watches


def _start(observer: BaseObserver, handler: _Handler, watches: dict[str, bool]) -> bool:
    try:
        for folder, recursive in watches.items():
            observer.schedule(handler, folder, recursive=recursive, event_filter=_WRITES)
        observer.start()
    except OSError:
        observer.stop()
        return False
    return True


def _stop(observer: BaseObserver | None) -> None:
    if observer:
        threading.Thread(target=observer.stop, daemon=True).start()
