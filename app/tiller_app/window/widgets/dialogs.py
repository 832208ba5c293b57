"""Small dialogs. Each returns at once, and Escape cancels."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QLineEdit, QWidget

from tiller_app.window.widgets.buttons import Button, Kind
from tiller_app.window.widgets.layouts import STRETCH, column, row
from tiller_app.window.widgets.text import Label

WIDTH = 420
Answer = tuple[str, Callable[[], object], Kind]  # a button's words, what it does, and its look


def confirm(
    parent: QWidget, question: str, detail: str, verb: str, then: Callable[[], object]
) -> QDialog:
    """Asks before something that cannot be undone. `then` runs on a yes."""
    return choose(parent, question, detail, (verb, then, "danger"))


def inform(parent: QWidget, title: str, detail: str) -> QDialog:
    return choose(parent, title, detail)


def ask_for_text(
    parent: QWidget, title: str, detail: str, text: str, verb: str, then: Callable[[str], object]
) -> QDialog:
    field = QLineEdit(text)
    field.setAccessibleName(title)
    field.selectAll()
    return choose(parent, title, detail, (verb, lambda: then(field.text()), "primary"), field=field)


def choose(
    parent: QWidget, question: str, detail: str, *answers: Answer, field: QLineEdit | None = None
) -> QDialog:
    """Enter cancels, except in `field`, where it gives the last answer."""
    dialog = QDialog(parent)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setWindowTitle("Tiller")

    def answer(then: Callable[[], object]) -> None:
        dialog.accept()
        then()

    buttons = [Button("Cancel" if answers else "Close", dialog.reject)]
    buttons += [Button(words, partial(answer, then), kind) for words, then, kind in answers]
    buttons[-1].setDefault(field is not None)
    parts = [Label(detail, "muted", wrap=True, selectable=True) if detail else None, field]
    title, last_row = Label(question, "title", wrap=True), row(STRETCH, *buttons)
    layout = column(title, *filter(None, parts), 8, last_row, on=dialog, margins=20)
    dialog.setFixedWidth(max(WIDTH, layout.minimumSize().width()))
    dialog.resize(dialog.width(), dialog.heightForWidth(dialog.width()))
    dialog.open()
    (field or buttons[0]).setFocus()
    return dialog
