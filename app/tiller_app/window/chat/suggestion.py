"""The chip of a desktop action. Only a click runs it, and the host checks it again first."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QBoxLayout

from tiller.base.phrases import clipped
from tiller.errors import TillerError
from tiller.model.events import Result
from tiller_app.window import desktop
from tiller_app.window.chat.actions import ChatActions
from tiller_app.window.rows.documents import visible
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, row
from tiller_app.window.widgets.text import Label

if TYPE_CHECKING:
    from tiller_app.window.core import Core


def suggestion_chip(result: Result, actions: ChatActions) -> QBoxLayout:
    assert result.suggestion
    path = result.suggestion.path

    def run(file: Path | None) -> None:
        try:
            if file:
                desktop.reveal(file)
            else:
                actions.show_changes.emit(result, "")
        except TillerError as error:
            actions.bridge.error.emit(str(error))

    text = f"Reveal {clipped(visible(Path(path).name), 40)}" if path else "Open the diff"
    chip = Button(text, lambda: actions.bridge.run(partial(_accept, result), run, owner=chip))
    receipt = partial(actions.show_receipt.emit, result.suggestion.receipt)
    by = Label("Suggested by the selector ·", "small")
    return row(chip, 8, by, Button("Receipt", receipt, "link"), STRETCH, spacing=2)


def _accept(result: Result, core: "Core") -> Path | None:
    from tiller.turn.suggestions import accept

    return accept(core.host.stores.tasks, core.host.stores.receipts, result)
