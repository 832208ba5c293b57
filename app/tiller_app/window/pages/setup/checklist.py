"""The first screen's set-up, and the models that can be added with one click."""

from functools import partial

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QMenu, QProgressBar, QWidget

from tiller.base.formatting import size_in_words
from tiller_app.setup.agents import Survey
from tiller_app.setup.models import Offers
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import Line, Ordered, Rows
from tiller_app.window.pages.live import Job, LiveQuery
from tiller_app.window.pages.setup.route_forms import APIS, ModelForm
from tiller_app.window.pages.setup.route_list import AbsentList, Fallback, RouteList
from tiller_app.window.widgets.buttons import Button, MenuButton, add_action
from tiller_app.window.widgets.layouts import STRETCH, column, row
from tiller_app.window.widgets.text import Label
from tiller_providers.builtin.device.catalog import DeviceModel
from tiller_providers.builtin.device.servers import FoundModel

FOUND = (
    "Choose who may work on your code",
    "Auto sends a task only to what you tick here.",
)
NONE_FOUND = (
    "Set up an agent",
    "Tiller found no coding agent on this machine. Install one in a terminal, or add an API key.",
)
LEADING = 2  # of the agents that are not installed, while none is
PROGRESS_STEPS = 1000


class Checklist(Ordered):
    settings_requested = Signal(str)
    look_requested = Signal()

    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._title, self._lead = Label("", "title", wrap=True), Label("", "muted", wrap=True)
        self.routes = RouteList(bridge, editable=False)
        self.absent = AbsentList(bridge, editable=False)
        self.offers, self.fallback = OfferList(bridge), Fallback(bridge)
        self._fallback_card = Rows(self.fallback)
        self.add_key = Button("Add an API key…", lambda: ModelForm(bridge, self).open(), "link")
        self.done = Button("Done", kind="primary")
        links = (
            self.add_key,
            self.absent.switch,
            Button("Look again", self._look_again, "link"),
            Button("Settings", lambda: self.settings_requested.emit("agents"), "link"),
        )
        heading = row(self.done)
        heading.insertLayout(0, column(self._title, self._lead, spacing=3), 1)
        cards = (self.routes, self._fallback_card, self.absent, self.offers)
        column(heading, *cards, row(*links, STRETCH, spacing=12), on=self, spacing=10)
        self.routes.changed.connect(self.look_requested)

    def show_survey(self, found: Survey) -> None:
        present = [route for route in found.routes if not route.is_absent]
        title, lead = FOUND if present else NONE_FOUND
        self._title.setText(title)
        self._lead.setText(lead)
        self.routes.show_routes(present)
        absent = [route for route in found.routes if route.is_absent]
        self.absent.show_routes(absent, first=0 if present else LEADING)
        self.offers.offer_device(not any(r.agent or not r.offer.problem for r in present))
        self.fallback.show_survey(found)
        self._fallback_card.setVisible(len(present) > 1)
        self.done.setVisible(bool(present))
        self.done.setEnabled(found.fallback is not None)

    def _look_again(self) -> None:
        self.offers.live.now()
        self.look_requested.emit()


class OfferList(QWidget):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge, self._card = bridge, Rows()
        self._offers = Offers(None, [], [])
        self._with_device = True
        self.device: DeviceOffer | None = None
        self.lines: list[QWidget] = []
        column(self._card, on=self)
        self._card.hide()
        ask = partial(bridge.call, bridge.core.setup.models.offers)
        self.live = LiveQuery(self, bridge, ask, self._show, unsignalled=True)
        bridge.settings_changed.connect(self.live.now)

    def offer_device(self, wanted: bool) -> None:
        if wanted != self._with_device:
            self._with_device = wanted
            self._show(self._offers)

    def _show(self, offers: Offers) -> None:
        self._offers = offers
        if not (offers.device and (self._with_device or (self.device and self.device.job))):
            self.device = None
        elif not self.device:
            self.device = DeviceOffer(self._bridge, offers.device)
        servers = dict.fromkeys(found.server for found in offers.served)
        self.lines = [
            *(
                self._server_line([f for f in offers.served if f.server == name])
                for name in servers
            ),
            *map(self._key_line, offers.keyed),
            *([self.device] if self.device else []),
        ]
        self._card.set_rows(self.lines)
        self._card.setVisible(bool(self.lines))

    def _server_line(self, served: list[FoundModel]) -> Line:
        def adopt(found: FoundModel) -> None:
            line.note.attempt(self._bridge.call(self._bridge.core.setup.models.adopt, found))

        def list_models(menu: QMenu) -> None:
            for found in served:
                add_action(menu, found.model, partial(adopt, found))

        names = ", ".join(found.model for found in served[:4]) + (", …" if served[4:] else "")
        title = f"{served[0].server} is running on this machine"
        line = Line(title, f"It offers {names}.", MenuButton("Use a model", list_models))
        return line

    def _key_line(self, api: str) -> Line:
        use = Button(
            "Use it…", lambda: ModelForm(self._bridge, self, api=api).open(), picture="key-round"
        )
        vendor = APIS[api].partition(",")[0]
        return Line(f"You have a key for {vendor}", "The built-in agent can work with it.", use)


class DeviceOffer(Line):
    def __init__(self, bridge: Bridge, model: DeviceModel) -> None:
        self.download = Button(
            f"Download {size_in_words(model.bytes)}", self._start, picture="download"
        )
        self.cancel = Button("Cancel", lambda: self.job.cancel() if self.job else None)
        hint = "It fits this machine's memory and needs no account. Your code stays here."
        super().__init__(f"Run {model.name} on this machine", hint, self.download, self.cancel)
        self._bridge, self._model = bridge, model
        self.job: Job | None = None
        self.bar = QProgressBar(maximum=PROGRESS_STEPS)
        self.bar.setAccessibleName("Download")
        self.body.insertWidget(1, self.bar)
        self._end("")

    def _start(self) -> None:
        bridge, model = self._bridge, self._model
        self.job = Job(bridge)
        self.job.progressed.connect(self._advance)
        self.job.ended.connect(self._end)
        self.job.follow(bridge.call(bridge.core.setup.models.download, model, self.job.report))
        self._show_busy(True)
        self._advance((0, model.bytes))

    def _advance(self, counts: tuple[int, int]) -> None:
        done, total = counts
        if self.job:
            self.bar.setValue(done * PROGRESS_STEPS // max(total, 1))
            self.note.say(f"{size_in_words(done)} of {size_in_words(total)}")

    def _end(self, error: str) -> None:
        self.job = None
        self.note.say(error, "bad")
        self._show_busy(False)

    def _show_busy(self, is_busy: bool) -> None:
        self.cancel.setVisible(is_busy)
        self.bar.setVisible(is_busy)
        self.download.setVisible(not is_busy)
