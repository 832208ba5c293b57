"""What the user adds as files in the data folder: skills and roles."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from tiller.base.formatting import counted, first_few
from tiller_app.window.bridge import Bridge
from tiller_app.window.command_handlers import show_data_folder
from tiller_app.window.pages.live import LiveReading
from tiller_app.window.pages.parts import Line
from tiller_app.window.rows.documents import visible
from tiller_app.window.widgets.buttons import Button

LISTED_NAMES = 20


class Found(NamedTuple):
    names: list[str]
    problems: list[str]


class OwnFiles(Line):
    """It looks again whenever the user comes back from the folder."""

    def __init__(self, bridge: Bridge, noun: str, find: Callable[[], Found]) -> None:
        show = Button("Show the folder", lambda: show_data_folder(bridge, f"{noun}s"))
        show.setAccessibleDescription(f"Of {noun}s")
        super().__init__("Looking…", "", show)
        self._noun = noun
        LiveReading(
            self,
            bridge,
            lambda: lambda _: asyncio.to_thread(find),
            self._show,
            self.note.fail,
            unsignalled=True,
        )

    def _show(self, found: Found) -> None:
        count = len(found.names)
        self.title.setText(counted(count, self._noun) if count else f"No {self._noun}s yet")
        self.hint.say(visible(first_few(found.names, LISTED_NAMES)))
        self.note.say(visible("\n".join(found.problems)), "warning")


def skills() -> Found:
    from tiller.turn.skills import user_skills

    catalog = user_skills()
    return Found(sorted(catalog.skills), catalog.problems)


def roles() -> Found:
    from tiller.teams.roles import load_catalog

    catalog = load_catalog()
    return Found([role.name for role in catalog.roles], catalog.problems)
