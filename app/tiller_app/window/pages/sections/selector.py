"""The Selector section: the mode, the local backend, the stages and the hosted service."""

from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from tiller.base.formatting import sentence_case, size_in_words
from tiller.host.policy import Policy
from tiller.host.routes import Changes
from tiller.model.family import about, families, families_with_excerpts
from tiller.model.selector import SelectorStatus
from tiller.settings import keys
from tiller.settings.schema import HostedSettings, Settings
from tiller_app.setup.selector import KeyState
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import KeyField, Line, Rows, Section
from tiller_app.window.pages.form import keychain_advice
from tiller_app.window.pages.hosted_consent import confirm_hosted
from tiller_app.window.pages.live import LiveQuery
from tiller_app.window.pages.sections.controls import Choice, Member, Setting, Text
from tiller_app.window.theme import Tone
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import add, column
from tiller_app.window.widgets.text import Label, Pill
from tiller_selectors.hosted import connection
from tiller_selectors.hosted.endpoint import SERVICES

if TYPE_CHECKING:
    from tiller_selectors.registry import BackendInfo

MODES = {
    "normal": ("Off", "No model is asked. Fixed rules pick the agent."),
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
HOSTED_SERVICES = {
    "typesafe": ("TypeSafe", "Jev, from its maker."),
    "openrouter": (
        "OpenRouter",
        "Jev, with the same key as the built-in agent's OpenRouter models.",
    ),
    "loopback": ("Loopback", "A System One server on this machine. It never gets a key."),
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
        bridge.call(bridge.core.setup.selector.backends).then(self._show_backends)
        bridge.call(bridge.host.policy.current).then(self._show_families)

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
        self.state, selector = Pill("Looking…"), bridge.core.setup.selector
        self.start = Button(
            "Download",
            lambda: bridge.call(selector.prepare_local).then(None, self._renew),
            picture="download",
        )
        super().__init__("Status", "", self.state, self.start)
        self.start.hide()
        self._live = LiveQuery(self, bridge, lambda: bridge.call(selector.local_status), self._show)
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


class HostedRows(Rows):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._service = bridge, ""
        service = _Service(bridge, "selector.hosted.service", "Service", HOSTED_SERVICES)
        self.address = _Address(bridge, "selector.hosted.base_url", "Address", "With its port.")
        self.address.field.setPlaceholderText("http://127.0.0.1:8000")
        self.model = Text(bridge, "selector.hosted.model", "Model", "Empty takes the default.")
        self.key = _Key(bridge)
        test = Button("Test connection", self._test, picture="plug")
        self.trial = Line("Connection", "Sends one fixed question, with nothing of yours.", test)
        super().__init__(service, self.address, self.key, self.model, self.trial)
        bridge.settings_changed.connect(self._show_settings)
        self._show_settings(bridge.settings or Settings())

    def _show_settings(self, settings: Settings) -> None:
        hosted = settings.selector.hosted
        self.show_row(self.address, hosted.service == "loopback" or bool(hosted.base_url))
        self.show_row(self.key, hosted.service != "loopback")
        if hosted.service != self._service:
            self._service = hosted.service
            self.model.field.setPlaceholderText(SERVICES[hosted.service].model)
            self.trial.note.say("")
            if hosted.service != "loopback":
                self.key.show_service(hosted.service)

    def _test(self) -> None:
        note = self.trial.note

        def run() -> None:
            test = self._bridge.core.setup.selector.test_connection
            note.attempt(self._bridge.call(test), self._show_report)
            note.say("Asking…")

        confirm_hosted(self._bridge, self, "", run, failed=note.fail)

    def _show_report(self, report: connection.ConnectionReport) -> None:
        if report.problem:
            self.trial.note.say(f"{report.problem} {report.cure or ''}", "bad")
        else:
            name, took = SERVICES[report.service].name, f"{report.latency_ms:.0f} ms"
            self.trial.note.say(f"{name} answered with {report.model} in {took}.", "good")


class _Service(Choice):
    def save(self, value: Any) -> None:
        if value != _saved(self.bridge).service:
            _move(self, HostedSettings(service=value))


class _Address(Text):
    def save(self, value: Any) -> None:
        _move(self, replace(_saved(self.bridge), base_url=value))


def _saved(bridge: Bridge) -> HostedSettings:
    return (bridge.settings or Settings()).selector.hosted


def _move(setting: Setting, hosted: HostedSettings) -> None:
    """Consent comes first, since a running task's next decision follows the new settings."""
    changes: Changes = {("selector", "hosted", key): value for key, value in asdict(hosted).items()}
    bridge, note = setting.bridge, setting.note

    def save() -> None:
        note.attempt(bridge.call(bridge.host.settings.update, changes))

    setting.revert()
    note.say("")
    if hosted.service == "loopback" and not hosted.base_url:
        save()  # there is nowhere to send to yet
    else:
        confirm_hosted(bridge, setting, "", save, hosted=hosted, failed=note.fail)


class _Key(Line):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._service = bridge, ""
        self._selector = bridge.core.setup.selector
        self.field = KeyField("Paste a key")
        self.field.setFixedWidth(180)
        self.field.returnPressed.connect(self._save)
        self._keep, self._forget = Button("Save", self._save), Button("Forget", self._drop)
        super().__init__("API key", "", self.field, self._keep, self._forget)

    def show_service(self, service: str) -> None:
        self._service = service
        self.field.clear()
        self._forget.hide()
        self.note.attempt(self._bridge.call(self._selector.key_state, service), self._show)

    def _save(self) -> None:
        call = self._bridge.call(self._selector.save_key, self._service, self.field.text())
        self.note.attempt(call, self._show)

    def _drop(self) -> None:
        self.note.attempt(self._bridge.call(self._selector.forget_key, self._service), self._show)

    def _show(self, state: KeyState) -> None:
        if state.service != self._service:
            return
        variable = keys.VARIABLES[state.service]
        if state.from_environment:
            self.hint.say(f"{variable} is set, and is used before a saved key.")
        elif state.keychain_problem:
            self.hint.say(keychain_advice(state.keychain_problem, variable), "warning")
        else:
            self.hint.say("Saved in the keychain." if state.is_found else f"Or set {variable}.")
        self.field.clear()
        self.field.setVisible(not state.keychain_problem)
        self._keep.setVisible(not state.keychain_problem)
        self._forget.setVisible(state.is_found and not state.from_environment)
