"""The Policy page."""

from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QStackedWidget

from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.live import LiveReading
from tiller_app.window.pages.parts import Ordered, Scroller
from tiller_app.window.pages.policy.proposals import ReviewTab
from tiller_app.window.pages.policy.reading import Standing, standing
from tiller_app.window.pages.policy.records import HistoryTab, ScenariosTab
from tiller_app.window.pages.policy.rules import RulesTab
from tiller_app.window.widgets.buttons import Segmented
from tiller_app.window.widgets.layouts import STRETCH, Header, column
from tiller_app.window.widgets.text import Label

TABS = {"review": "Review", "rules": "In force", "scenarios": "Scenarios", "history": "History"}
WIDTH_WITH_VERSION = 560


class PolicyPage(Ordered):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        self._tabs: list[ReviewTab | RulesTab | ScenariosTab | HistoryTab] = []
        self.tabs, self._stack = Segmented("Section", TABS), QStackedWidget()
        self.tabs.chosen.connect(self.show_tab)
        self.version = Label("", "code", selectable=True)
        self.version.setToolTip(
            "The version in force. Each receipt names the one that it was made under."
        )
        header = Header(Label("Policy", "title"), self.version, STRETCH, self.tabs)
        column(header, self._stack, on=self, spacing=0)
        live = LiveReading(self, bridge, lambda: standing, self._show, unsignalled=True)
        bridge.policy_changed.connect(live.soon)

    def show_tab(self, name: str) -> None:
        self.tabs.set_value(name)
        self._stack.setCurrentIndex(list(TABS).index(name))

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self.setFocus()  # or the first tab would get it, and look chosen

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.version.setVisible(self.width() >= WIDTH_WITH_VERSION)

    def _show(self, now: Standing) -> None:
        if not self._tabs:
            bridge = self._bridge
            rules = RulesTab(bridge, now, lambda: self.show_tab("review"))
            self._tabs = [ReviewTab(bridge), rules, ScenariosTab(bridge), HistoryTab(bridge)]
            for title, tab in zip(TABS.values(), self._tabs, strict=True):
                self._stack.addWidget(Scroller(title, tab))
            self.show_tab(self.tabs.value)
        self.version.setText(now.version)
        for tab in self._tabs:
            tab.show_standing(now)
