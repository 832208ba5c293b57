"""Offers to have the agent resolve a conflict in the worktree."""

from typing import TYPE_CHECKING, Literal

from PySide6.QtWidgets import QWidget

from tiller.errors import TillerError
from tiller_app.window.bridge import Bridge
from tiller_app.window.widgets.dialogs import choose

if TYPE_CHECKING:
    from tiller.host.landing import Action

RESOLVE = "Have the agent resolve it"


def offer(
    bridge: Bridge,
    window: QWidget,
    task: str,
    action: "Action | Literal['update']",
    conflict: TillerError,
) -> None:
    def resolve() -> None:
        call = bridge.call(bridge.host.landing.resolve, task, action)
        call.then(lambda done: ask_agent(bridge, task, done.prompt))

    detail = f"{conflict}\n\nThe agent can resolve it in the worktree, for you to review."
    choose(window, "There is a conflict", detail, (RESOLVE, resolve, "primary"))


def ask_agent(bridge: Bridge, task: str, prompt: str) -> None:
    """By the task's id, since the user may have opened another one meanwhile."""
    if prompt:
        bridge.call(bridge.host.turns.send, task, prompt)
