"""`tiller selector install` and `status`."""

import asyncio
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import msgspec

from tiller.base.formatting import size_in_words
from tiller.errors import TillerError, UsageError
from tiller.model.enums import Mode
from tiller.model.selector import Selector, SelectorError, SelectorStatus
from tiller.settings.file import SettingsFile
from tiller.settings.schema import Settings
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_selectors.backend import find_backend
from tiller_selectors.registry import Selectors, backends

BAR_CELLS = 25


def install(*, backend: str | None = None) -> None:
    """Download the local selector's model, check it and load it once.

    Args:
        backend: A backend other than the one in the settings.
    """

    async def prepare() -> None:
        async with prepared_selector("local", backend) as selector:
            say(f"The {selector.backend} selector is ready.")

    asyncio.run(prepare())


def status(*, json: JsonFlag = False) -> None:
    """Say which backend is chosen, and whether each one's model is on this machine."""
    settings = SettingsFile().current
    chosen = find_backend(settings.selector.backend).id
    known = {info.id: info for info in backends()}
    rows: list[dict[str, Any]] = [
        {
            "backend": id,
            "name": known[id].name if id in known else id,
            "chosen": id == chosen,
            "mode": settings.selector.mode,
            "download_bytes": known[id].download_bytes if id in known else 0,
            "state": (now := Selectors().local(_with_backend(settings, id)).status()).state,
            "detail": now.detail,
        }
        for id in dict.fromkeys([chosen, *known])
    ]
    if json:
        say_json(rows)
        return
    say(f"Mode: {settings.selector.mode}. Local backend: {chosen}.")
    say_table(
        ["backend", "model", "download", "state", "note"],
        [
            [
                r["backend"],
                r["name"],
                size_in_words(r["download_bytes"]) if r["download_bytes"] else "none",
                r["state"],
                r["detail"],
            ]
            for r in rows
        ],
    )


@asynccontextmanager
async def prepared_selector(mode: Mode, backend: str | None) -> AsyncIterator[Selector]:
    """A selector that is ready to answer. A download shows its progress on standard error."""
    settings = _with_backend(SettingsFile().current, backend)
    if mode == "local" and (problem := find_backend(settings.selector.backend).problem):
        raise UsageError(f"The {settings.selector.backend} selector cannot run. {problem}")
    selectors = Selectors(DownloadBar().show)
    try:
        try:
            selector = selectors.get(mode, settings)
            await selector.prepare()
        except SelectorError as error:
            detail = selectors.local(settings).status().detail if mode == "local" else ""
            raise TillerError(detail or str(error)) from error
        yield selector
    finally:
        await selectors.close()


class DownloadBar:
    """A bar on a terminal, and one line elsewhere."""

    def __init__(self) -> None:
        self._showing = False

    def show(self, now: SelectorStatus) -> None:
        downloading, is_terminal = now.state == "downloading", sys.stderr.isatty()
        if downloading and not self._showing:
            tell(f"Downloading the selector's model ({size_in_words(now.total_bytes)}), once.")
        if downloading and is_terminal:
            share = min(1, now.done_bytes / max(1, now.total_bytes))
            tell(f"{'█' * round(share * BAR_CELLS):░<{BAR_CELLS}} {share:4.0%}", end="")
            sys.stderr.write("\r")
        if self._showing and not downloading and is_terminal:
            tell("")
        if now.state == "ready" and now.detail:
            tell(now.detail)
        self._showing = downloading


def _with_backend(settings: Settings, backend: str | None) -> Settings:
    selector = msgspec.structs.replace(
        settings.selector, backend=backend or settings.selector.backend
    )
    return msgspec.structs.replace(settings, selector=selector)
