"""The hosted selector's service, key and connection."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict, replace

from tiller.decide.routes.choices import Changes
from tiller.settings import keys
from tiller.settings.schema import HostedSettings, Settings
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.core_calls.service_key import (
    KeyState,
    change_key,
    key_state,
    without_keychain,
)
from tiller_app.window.pages.hosted_consent import confirm_hosted
from tiller_app.window.pages.parts import KeyField, Line, Rows
from tiller_app.window.pages.sections.controls import Choice, Setting, Text
from tiller_app.window.widgets.buttons import Button
from tiller_selectors.hosted import connection
from tiller_selectors.hosted.endpoint import SERVICES

if TYPE_CHECKING:
    from tiller_app.window.core import Core

OPTIONS = {
    "typesafe": ("TypeSafe", "Jev, from its maker."),
    "openrouter": (
        "OpenRouter",
        "Jev, with the same key as the built-in agent's OpenRouter models.",
    ),
    "loopback": ("Loopback", "A System One server on this machine. It never gets a key."),
}


class HostedRows(Rows):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._service = bridge, ""
        service = _Service(bridge, "selector.hosted.service", "Service", OPTIONS)
        self.address = _Address(bridge, "selector.hosted.base_url", "Address", "With its port.")
        self.address.field.setPlaceholderText("http://127.0.0.1:8000")
        self.model = Text(bridge, "selector.hosted.model", "Model", "Empty takes the default.")
        self.key = _Key(bridge)
        test = Button("Test connection", self._test)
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
            note.attempt(self._bridge, _try_connection, self._show_report)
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
    save = partial(note.attempt, bridge, lambda core: core.host.settings.update(changes))
    setting.revert()
    note.say("")
    if hosted.service == "loopback" and not hosted.base_url:
        save()  # there is nowhere to send to yet
    else:
        confirm_hosted(bridge, setting, "", save, hosted=hosted, failed=note.fail)


async def _try_connection(core: "Core") -> connection.ConnectionReport:
    return await connection.test_connection(core.host.settings.current.selector.hosted)


class _Key(Line):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._service = bridge, ""
        self.field = KeyField("Paste a key")
        self.field.setFixedWidth(180)
        self.field.returnPressed.connect(self._save)
        self._keep, self._forget = Button("Save", self._save), Button("Forget", self._drop)
        super().__init__("API key", "", self.field, self._keep, self._forget)

    def show_service(self, service: str) -> None:
        self._service = service
        self.field.clear()
        self._forget.hide()
        self.note.attempt(self._bridge, lambda core: key_state(service), self._show)

    def _save(self) -> None:
        self._change(partial(keys.save, self._service, self.field.text()))

    def _drop(self) -> None:
        self._change(partial(keys.forget, self._service))

    def _change(self, change: Callable[[], object]) -> None:
        service = self._service
        self.note.attempt(self._bridge, lambda core: change_key(core, service, change), self._show)

    def _show(self, state: KeyState) -> None:
        if state.service != self._service:
            return
        variable = keys.VARIABLES[state.service]
        if state.from_environment:
            self.hint.say(f"{variable} is set, and is used before a saved key.")
        elif state.keychain_problem:
            self.hint.say(without_keychain(state.keychain_problem, variable), "warning")
        else:
            self.hint.say("Saved in the keychain." if state.is_found else f"Or set {variable}.")
        self.field.clear()
        self.field.setVisible(not state.keychain_problem)
        self._keep.setVisible(not state.keychain_problem)
        self._forget.setVisible(state.is_found and not state.from_environment)
