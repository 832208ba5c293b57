"""The selector's mode, its local backend, and the stage of each kind of decision."""

from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING

from tiller.base.formatting import sentence_case, size_in_words
from tiller.decide.policy import Policy
from tiller.model.family import about, families, families_with_excerpts
from tiller.model.selector import SelectorStatus
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.hosted_consent import confirm_hosted
from tiller_app.window.pages.live import LiveReading
from tiller_app.window.pages.parts import Line, Rows
from tiller_app.window.pages.sections.controls import Choice, Member
from tiller_app.window.pages.sections.hosted import HostedRows
from tiller_app.window.pages.sections.section import Section
from tiller_app.window.theme import Tone
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import add, column
from tiller_app.window.widgets.text import Label, Pill

if TYPE_CHECKING:
    from tiller_app.window.core import Core
    from tiller_selectors.local import LocalSelector
    from tiller_selectors.registry import BackendInfo

MODES = {
    "normal": ("Normal", "No selector: the fallback always runs."),
    "local": ("Local", "A small model on this machine picks. It sends nothing anywhere."),
    "hosted": ("Hosted", "A service picks, from a short, redacted summary."),
}
PREFERENCES = {
    "best": ("Best result", "A cheaper route only where it is likely to do as well."),
    "balanced": ("Balanced", "Gives up a little of the result for a lower cost."),
    "cheap": ("Lowest cost", "Gives up more of the result for a lower cost."),
}
STAGES = {stage: (stage.capitalize(), "") for stage in ("off", "observe", "active")}
ABOUT_STAGES = (
    "Active uses the selector's pick once it passes every check. Observe only records the pick, "
    "and uses the fallback. Off asks nothing."
)
SHARING = (
    "These judge content. In hosted mode the local selector answers each until you tick it here."
)
STATES: dict[str, tuple[str, Tone]] = {
    "missing": ("Not downloaded", "neutral"),
    "downloading": ("Downloading", "accent"),
    "loading": ("Loading", "accent"),
    "ready": ("Ready", "good"),
    "failed": ("Cannot run", "bad"),
}


class SelectorSection(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        mode = _Mode(bridge, "selector.mode", "Mode", MODES)
        preference = Choice(bridge, "selector.preference", "Result or cost", PREFERENCES)
        about = "A model that picks one id from a menu. Tiller checks the pick before it acts."
        self.group("Selector", about, Rows(mode, preference))
        self.status = _LocalStatus(bridge)
        self._local, self._stages = Rows(self.status), column(spacing=6)
        self.group("Local selector", "", self._local)
        self.group("Kinds of decision", ABOUT_STAGES, self._stages)
        self.hosted = HostedRows(bridge)
        self.group("Hosted selector", "", self.hosted)
        sharing = [self._sharing(family) for family in families_with_excerpts()]
        self.group("Excerpts for a hosted selector", SHARING, Rows(*sharing))
        bridge.run(lambda core: core.selectors.backends(), self._show_backends)
        bridge.run(lambda core: core.host.policy.in_force.current(), self._show_families)

    def _sharing(self, family: str) -> Member:
        title, hint = sentence_case(family), f"Sends {about(family).excerpts}."
        return Member(self._bridge, "selector.share_excerpts", family, title, hint)

    def _show_backends(self, backends: list["BackendInfo"]) -> None:
        options = {}
        for each in backends:
            size = size_in_words(each.download_bytes) if each.download_bytes else "no download"
            options[each.id] = (
                f"{each.name} · {size}",
                "In local mode, choosing one starts its download.",
            )
        choice = Choice(self._bridge, "selector.backend", "Backend", options, as_menu=True)
        self._local.set_rows([choice, self.status])

    def _show_families(self, policy: Policy) -> None:
        for heading, group in groupby(families(), lambda name: about(name).group):
            rows = [
                _Stage(self._bridge, name, policy.families[name].stage)
                for name in group
                if name in policy.families
            ]
            add(self._stages, 6, Label(heading.upper(), "section"), Rows(*rows))


class _Stage(Choice):
    def __init__(self, bridge: Bridge, family: str, shipped: str) -> None:
        self._purpose = about(family).purpose
        key, title = f"families.{family}", sentence_case(family)
        super().__init__(bridge, key, title, STAGES, default=shipped)

    def show_value(self, value: str | None) -> None:
        super().show_value(value)
        self.hint.say(self._purpose)


class _Mode(Choice):
    def save(self, value: object) -> None:
        save = partial(super().save, value)
        if value == "hosted":
            self.revert()  # until the user has agreed
            self.note.say("")
            confirm_hosted(self.bridge, self, "", save, failed=self.note.fail)
        else:
            save()


class _LocalStatus(Line):
    def __init__(self, bridge: Bridge) -> None:
        self.state = Pill("Looking…")
        self.start = Button(
            "Download", lambda: bridge.run(lambda core: _local(core).prepare(), failed=self._renew)
        )
        super().__init__("Status", "", self.state, self.start)
        self.start.hide()
        self._live = LiveReading(
            self, bridge, lambda: lambda core: _local(core).status(), self._show
        )
        bridge.selector_status.connect(self._live.soon)
        bridge.settings_changed.connect(self._live.soon)

    def _renew(self, error: object) -> None:
        self._live.now()  # the status has the cause and the cure

    def _show(self, status: SelectorStatus) -> None:
        self.state.set(*STATES[status.state])
        progress = f"{size_in_words(status.done_bytes)} of {size_in_words(status.total_bytes)}"
        self.hint.say({"downloading": progress, "missing": ""}.get(status.state, status.detail))
        self.start.setText("Download" if status.state == "missing" else "Try again")
        self.start.setVisible(status.state in ("missing", "failed"))


def _local(core: "Core") -> "LocalSelector":
    return core.selectors.local(core.host.settings.last_good)
