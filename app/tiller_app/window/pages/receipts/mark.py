"""The "Record intact" mark. It reads the latest entries, and all of them when it is clicked."""

from PySide6.QtWidgets import QWidget

from tiller.errors import TillerError
from tiller.store.chain import ChainReport
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.live import LiveReading
from tiller_app.window.pages.parts import Note
from tiller_app.window.pages.receipts.reading import apart
from tiller_app.window.widgets.text import Pill, tooltip


class Mark(Pill):
    def __init__(self, page: QWidget, bridge: Bridge) -> None:
        super().__init__("Checking the record…", on_click=self._check_all)
        self.damage = Note()
        self._bridge = bridge
        self._whole: ChainReport | TillerError | None = None  # what the last click found
        self._is_checking = False
        self.latest = LiveReading(
            page,
            bridge,
            lambda: lambda core: apart(lambda store: store.verify(quick=True)),
            self._show,
            self._show,
            rest=10,
        )

    def _check_all(self) -> None:
        def done(report: ChainReport | TillerError) -> None:
            self._is_checking, self._whole = False, report
            self._show(report)

        if not self._is_checking:
            self._is_checking = True
            self.set("Checking the record…", "neutral")
            self._bridge.run(lambda _: apart(lambda store: store.verify()), done, done, owner=self)

    def _show(self, report: ChainReport | TillerError) -> None:
        if self._is_checking:
            return
        if isinstance(report, TillerError):
            self.set("Record not checked", "warning")
            self.damage.say(str(report), "bad")
            return
        whole = self._whole if report.unchecked and isinstance(self._whole, ChainReport) else None
        if problem := report.problem or (whole and whole.problem):
            self.set("Record broken", "bad")
            self.damage.say(f"{problem} Nothing from there on can be relied on.", "bad")
        else:
            self.set(
                "Latest entries intact" if report.unchecked and not whole else "Record intact",
                "good",
            )
            self.damage.say("")
        self.setToolTip(tooltip(f"{problem or report.in_words()} Click to check all of it."))
