"""Before the first hosted call to a destination: what would leave the machine, and where to."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from tiller.errors import TillerError
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import TextBox
from tiller_app.window.widgets.buttons import Button, Segmented
from tiller_app.window.widgets.layouts import STRETCH, column, row
from tiller_app.window.widgets.text import Label

if TYPE_CHECKING:
    from tiller.settings.schema import HostedSettings
    from tiller_app.setup.selector import Disclosure

FAMILIES = {"route": "To pick the route", "focus": "Before each built-in step"}
EXPLANATIONS = {
    "route": "Sent once for a new task, when Auto has two routes or more: the start of your "
    "prompt, and each route's summary.",
    "focus": "Sent before each step of the built-in agent: the start of your prompt, and for the "
    "recent steps a file name or the start of a command, and how it ended. These two steps are an "
    "example.",
}
LEFT_OUT = (
    "Keys, e-mail addresses, home paths and fenced code are taken out first. "
    "No file's content and no command's output is sent, unless you allow excerpts in Settings. "
    "Other kinds of decision send the like of these two, and a team its roles' summaries."
)


def confirm_hosted(
    bridge: Bridge,
    parent: QWidget,
    prompt: str,
    then: Callable[[], None],
    *,
    hosted: "HostedSettings | None" = None,
    failed: Callable[[TillerError], object] | None = None,
) -> None:
    """Returns at once. `then` runs only with consent for `hosted`, by default the saved service."""

    selector = bridge.core.setup.selector

    def look() -> None:
        bridge.call(selector.disclosure, prompt, hosted).then(ask, failed, owner=parent)

    def ask(found: "Disclosure | None") -> None:
        if found is None:
            then()
        elif not any(each.isVisible() for each in parent.window().findChildren(ConsentDialog)):
            dialog = ConsentDialog(parent.window(), found)
            dialog.accepted.connect(lambda: keep(found.destination))
            dialog.open()

    def keep(url: str) -> None:
        bridge.call(selector.give_consent, url).then(None, failed, owner=parent)
        look()  # the service may have changed meanwhile

    look()


class ConsentDialog(QDialog):
    """Enter and Escape both say no."""

    def __init__(self, parent: QWidget, found: "Disclosure") -> None:
        super().__init__(parent)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setWindowTitle("Hosted selector")
        self.resize(660, 600)
        self._found = found
        to = "a server on this machine" if found.is_on_this_machine else found.service
        self.family = Segmented("Request", FAMILIES)
        self.family.chosen.connect(self._show_request)
        self.body, self._explanation = TextBox("What would be sent"), Label("", "small", wrap=True)
        self.cancel = Button("Cancel", self.reject)
        self.cancel.setDefault(True)
        self.allow = Button("Allow", self.accept, "primary")
        self.destination = Label(f"POST {found.destination}", "code", wrap=True, selectable=True)
        once = Label("Tiller asks once for each destination.", "small")
        column(
            Label(f"Send the selector's questions to {to}?", "title", wrap=True),
            self.destination,
            Label(LEFT_OUT, "muted", wrap=True),
            4,
            self.family,
            self._explanation,
            self.body,
            4,
            row(once, STRETCH, self.cancel, self.allow),
            on=self,
            margins=20,
        )
        self._show_request("route")
        self.cancel.setFocus()

    def _show_request(self, family: str) -> None:
        example = " The prompt is an example." if self._found.is_example else ""
        self._explanation.setText(EXPLANATIONS[family] + example)
        self.body.setPlainText(self._found.bodies[family])
