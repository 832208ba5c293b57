"""The forms for an ACP agent, one of an agent's models, and a built-in agent's model."""

import shlex
from typing import Any, cast

from PySide6.QtWidgets import QComboBox, QWidget

from tiller.errors import UsageError
from tiller.model.enums import Tier
from tiller.model.route import Choice, Route
from tiller.settings import keys
from tiller.settings.schema import ModelSettings, ProviderSettings
from tiller_app.setup.agents import RouteState
from tiller_app.window.bridge import Bridge
from tiller_app.window.calls import Call
from tiller_app.window.pages.elements import Field, KeyField, Note, TextBox, Tick
from tiller_app.window.pages.form import (
    TIERS,
    Form,
    keychain_advice,
    parse_command,
    parse_environment,
    parse_number,
    parse_variable_name,
)
from tiller_app.window.widgets.buttons import Button, ChoiceButton
from tiller_providers.builtin.models.endpoint import DEVICE_APIS, OFFICIAL_URLS

APIS = {
    "anthropic": "Anthropic",
    "openai": "OpenAI, or a compatible server",
    "openrouter": "OpenRouter",
    "mlx": "MLX, on this machine",
    "llama-cpp": "llama.cpp, on this machine",
}
SUGGESTED = {
    "anthropic": "claude-sonnet-5-6",
    "openai": "gpt-6.2-sol",
    "openrouter": "anthropic/claude-sonnet-5.6",
}
MODEL_HINTS = {
    "mlx": "OWNER/REPOSITORY on Hugging Face, or a folder's full path",
    "llama-cpp": "OWNER/REPOSITORY:FILE.gguf, or a file's full path",
}


class AgentForm(Form):
    def __init__(self, bridge: Bridge, parent: QWidget, route: RouteState | None = None) -> None:
        title = f"Edit {route.offer.label}" if route else "Add an ACP agent"
        super().__init__(bridge, parent, title, "Save" if route else "Add agent")
        entry = (route.entry if route else None) or ProviderSettings()
        self._is_new, self._known = route is None, route.known_command if route else None
        self.id = Field("Id", route.id if route else "", "my-agent")
        self.id.setEnabled(self._is_new)
        self.name = Field("Name", entry.name, route.offer.label if route else "Optional")
        example = shlex.join(self._known or ["my-agent", "--acp"])
        self.command = Field("Command", shlex.join(entry.command or []), example)
        variables = "\n".join(f"{name}={value}" for name, value in entry.env.items())
        self.env = TextBox("Environment", variables, editable=True)
        self.env.setFixedHeight(68)
        self.tier = ChoiceButton("Tier", {"": "By its model"} | TIERS)
        self.tier.set_value(entry.tier or "")
        self.enabled = Tick("Enabled", entry.enabled)
        self.allowed = Tick("Auto may send my code to it", route.allowed if route else True)
        self.add("Id", self.id)
        self.add("Name", self.name)
        self.add("Command", self.command)
        self.add("Environment", self.env, "NAME=value, one a line. NAME=$OTHER passes on a key.")
        self.add("Tier", self.tier)
        self.add("", self.enabled)
        self.add("", self.allowed, "Unticked, it goes on the refusal list, with its model routes.")

    def submit(self) -> Call[None]:
        command = parse_command(self.command.text())
        if not (command or self._known):
            raise UsageError("Give the command that starts the agent in ACP mode.")
        entry = ProviderSettings(
            command=command or None,
            env=parse_environment(self.env.toPlainText()),
            name=self.name.text().strip() or None,
            tier=cast(Tier | None, self.tier.value or None),
            enabled=self.enabled.isChecked(),
        )
        id, allowed, is_new = self.id.text().strip(), self.allowed.isChecked(), self._is_new
        save = self.bridge.host.routes.save_agent
        return self.bridge.call(save, id, entry, allowed=allowed, is_new=is_new)


class ModelRouteForm(Form):
    def __init__(self, bridge: Bridge, parent: QWidget, agents: list[RouteState]) -> None:
        super().__init__(bridge, parent, "Let Auto use one of an agent's models", "Add route")
        self._offers = {agent.id: agent.offer for agent in agents}
        self.agent = ChoiceButton("Agent", {agent.id: agent.offer.label for agent in agents})
        self.model, self.reasoning = _open_choice("Model"), _open_choice("Reasoning level")
        self.add("Agent", self.agent)
        self.add("Model", self.model, "The lists fill once the agent has been checked or has run.")
        self.add("Reasoning", self.reasoning)
        self.agent.chosen.connect(self._list_options)
        self._list_options()

    def submit(self) -> Call[None]:
        model, reasoning = self.model.currentText().strip(), self.reasoning.currentText().strip()
        if not (model or reasoning):
            raise UsageError("Pick or type a model, or a reasoning level.")
        id = Route(self.agent.value, model or None, reasoning or None).id
        return self.bridge.call(self.bridge.host.routes.tick, id, True)

    def _list_options(self) -> None:
        offer = self._offers[self.agent.value]
        _fill(self.model, offer.models)
        _fill(self.reasoning, offer.reasoning_levels)


def _open_choice(name: str) -> QComboBox:
    box = QComboBox(editable=True)
    box.setAccessibleName(name)
    if field := box.lineEdit():
        field.setPlaceholderText("The agent's default")
    return box


def _fill(box: QComboBox, options: list[Choice]) -> None:
    box.clear()
    box.addItems([option.id for option in options])
    box.setCurrentIndex(-1)


class ModelForm(Form):
    def __init__(
        self,
        bridge: Bridge,
        parent: QWidget,
        route: RouteState | None = None,
        api: str = "anthropic",
    ) -> None:
        title = f"Edit {route.offer.label}" if route else "Add a model for the built-in agent"
        super().__init__(bridge, parent, title, "Save" if route else "Add model")
        entry = (route.model if route else None) or ModelSettings(model="")
        self._is_new, self._keychain_problem = route is None, ""
        self._max_tokens = entry.max_tokens  # set in config.toml alone
        self.api = ChoiceButton("Service", APIS)
        self.api.set_value(entry.api if route else api)
        self.model = Field("Model", entry.model)
        self.address = Field("Address", entry.base_url)
        self.key, self.key_note = KeyField("Leave empty to use a key that is already there"), Note()
        self.variable = Field("Key variable", entry.api_key_env, "Optional, such as MY_KEY")
        name = route.offer.route.model if route else None
        self.name = Field("Id", name, "Made from the model's name")
        self.name.setEnabled(self._is_new)
        self.context = Field("Context", str(entry.context or ""), "Tokens; optional")
        self.tier = ChoiceButton("Tier", TIERS)
        self.tier.set_value(entry.tier)
        self.enabled = Tick("Enabled", entry.enabled)
        self.allowed = Tick("Auto may send my code to it", route.allowed if route else True)
        self.add("Service", self.api)
        self.add("Model", self.model)
        self.add("Address", self.address)
        self.add("API key", self.key)
        self.add("", self.key_note)
        self.add("Key variable", self.variable)
        self.add("Id", self.name)
        self.add("Context", self.context)
        self.add("Tier", self.tier)
        self.add("", self.enabled)
        self.add("", self.allowed)
        self.more = Button("More options", self._show_more, "link")
        self.more.setAutoDefault(False)
        self.buttons.insertWidget(0, self.more)
        self.more.setVisible(self._is_new)
        self._shows_more = not self._is_new
        self.api.chosen.connect(self._suit_service)
        self.address.textChanged.connect(self._suit_key)
        self.variable.textChanged.connect(self._suit_key)
        self._suit_service()
        bridge.call(bridge.core.setup.models.keychain_problem).then(self._show_keychain)

    def submit(self) -> Call[None]:
        is_served, context = self.api.value not in DEVICE_APIS, self.context.text().strip()
        values: dict[str, Any] = {
            "api": self.api.value,
            "model": self.model.text().strip(),
            "base_url": (is_served and self.address.text().strip()) or None,
            "api_key_env": parse_variable_name(self.variable.text()) if is_served else None,
            "tier": self.tier.value,
            "context": parse_number(context, whole=True) if context else None,
            "max_tokens": self._max_tokens,
            "enabled": self.enabled.isChecked(),
        }
        name, entry, key = self.name.text().strip(), ModelSettings(**values), self.key.text()
        allowed, is_new = self.allowed.isChecked(), self._is_new
        save = self.bridge.core.setup.models.save
        return self.bridge.call(save, name, entry, key, allowed=allowed, is_new=is_new)

    def _show_more(self) -> None:
        self._shows_more = True
        self._suit_key()
        self.name.setFocus()
        self.more.hide()

    def _show_keychain(self, problem: str | None) -> None:
        self._keychain_problem = problem or ""
        self._suit_key()

    def _suit_service(self) -> None:
        api = self.api.value
        if self._is_new and self.model.text() in ("", *SUGGESTED.values()):
            self.model.setText(SUGGESTED.get(api, ""))
        self.model.setPlaceholderText(MODEL_HINTS.get(api, "As the service spells it"))
        self.address.setPlaceholderText(OFFICIAL_URLS.get(api, ""))
        self.key.clear()  # it was typed for another service
        self._suit_key()

    def _suit_key(self) -> None:
        api, is_own = self.api.value, bool(self.address.text().strip())
        is_served = api not in DEVICE_APIS
        variable = "the variable named below" if is_own else keys.VARIABLES.get(api)
        variable = self.variable.text() if self.variable.text().isidentifier() else variable
        if self._keychain_problem:
            self.key_note.say(keychain_advice(self._keychain_problem, variable), "warning")
        else:
            self.key_note.say(f"Kept in the keychain, never in a file. Or use {variable}.")
        show = self.fields.setRowVisible
        for rare in (self.name, self.context, self.tier, self.enabled):
            show(rare, self._shows_more)
        show(self.address, is_served)
        show(self.key, is_served and not self._keychain_problem)
        show(self.key_note, is_served)
        show(self.variable, is_served and (self._shows_more or is_own))
