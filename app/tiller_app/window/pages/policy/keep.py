"""The receipt's "Keep as scenario"."""

from functools import partial
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QMenu

from tiller.decide import receipt_text
from tiller.model.receipt import Receipt
from tiller.model.selector import ABSTAIN
from tiller_app.window.bridge import Bridge
from tiller_app.window.widgets.buttons import MenuButton, add_action

if TYPE_CHECKING:
    from tiller_app.window.core import Core

KEEP, KEPT = "Keep as scenario", "Kept as scenario"


class KeepButton(MenuButton):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__(KEEP, self._list)
        self._bridge = bridge
        self._receipt: Receipt | None = None
        self.setToolTip("Every change to the policy is then replayed on this decision.")

    def show_receipt(self, receipt: Receipt, *, is_kept: bool) -> None:
        self._receipt = receipt
        self.setText(KEPT if is_kept else KEEP)
        self.setEnabled(len(receipt.candidates) > 1)

    def _list(self, menu: QMenu) -> None:
        if not (receipt := self._receipt):
            return
        for id in sorted((c.id for c in receipt.candidates), key=lambda id: id != receipt.applied):
            as_it_was = ", as it was" if id == receipt.applied else ""
            text = f"Expect {receipt_text.label(receipt, id)}{as_it_was}"
            add_action(menu, text, partial(self._keep, receipt.id, id))
        menu.addSeparator()
        add_action(
            menu, "Expect the fallback, with no pick", partial(self._keep, receipt.id, ABSTAIN)
        )
        add_action(menu, "With no expected pick", partial(self._keep, receipt.id, None))

    def _keep(self, receipt: str, expect: str | None) -> None:
        def work(core: "Core") -> None:
            from tiller.record.policy.scenarios import keep

            keep(core.host.stores.tasks, core.host.stores.receipts, receipt, expect)

        def done(_: None) -> None:
            if self._receipt and self._receipt.id == receipt:
                self.setText(KEPT)

        self._bridge.run(work, done, owner=self)
