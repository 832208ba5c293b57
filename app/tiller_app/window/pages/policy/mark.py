"""The sidebar's "1 to review". It loads the rest of the policy's code only if there is a copy."""

from contextlib import suppress
from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QAbstractButton

from tiller.base.paths import data_folder
from tiller.errors import UsageError
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.live import LiveReading
from tiller_app.window.widgets.layouts import STRETCH, row
from tiller_app.window.widgets.text import Pill

if TYPE_CHECKING:
    from tiller_app.window.core import Core


def mark_reviews(button: QAbstractButton, bridge: Bridge) -> None:
    pill = Pill()
    pill.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
    row(STRETCH, pill, on=button, margins=(0, 0, 8, 0))
    pill.hide()

    def show(count: int) -> None:
        pill.set(f"{count} to review", "warning")
        pill.setVisible(bool(count))
        button.setAccessibleDescription(pill.text() if count else "")

    live = LiveReading(button, bridge, lambda: _waiting, show, lambda _: None, unsignalled=True)
    bridge.policy_changed.connect(live.soon)


def _waiting(core: "Core") -> int:
    core.host.policy.in_force.current()  # an upgrade may bring a proposal
    if (data_folder() / "policy.toml").exists():
        from tiller.record.policy.document import sync_policy_file
        from tiller_app.window.pages.policy.reading import review_of

        with suppress(UsageError):  # the page tells of it
            sync_policy_file(review_of(core))
    return len(core.host.policy.in_force.history.open_proposals())
