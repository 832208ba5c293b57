"""Add or edit a model for the built-in agent, with its key."""

import asyncio
from typing import Any

from PySide6.QtWidgets import QWidget

from tiller.settings import keys
from tiller.settings.schema import ModelSettings
from tiller_app.window.bridge import Bridge, Work
from tiller_app.window.pages.core_calls import models, typed
from tiller_app.window.pages.core_calls.service_key import without_keychain
from tiller_app.window.pages.core_calls.survey import RouteState
from tiller_app.window.pages.parts import Field, KeyField, Note, Tick
from tiller_app.window.pages.setup.form import TIERS, Form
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
        bridge.run(lambda core: asyncio.to_thread(keys.keychain_problem), self._show_keychain)

    def work(self) -> Work:
        is_served, context = self.api.value not in DEVICE_APIS, self.context.text().strip()
        values: dict[str, Any] = {
            "api": self.api.value,
            "model": self.model.text().strip(),
            "base_url": (is_served and self.address.text().strip()) or None,
            "api_key_env": typed.variable_name(self.variable.text()) if is_served else None,
            "tier": self.tier.value,
            "context": typed.number(context, whole=True) if context else None,
            "max_tokens": self._max_tokens,
            "enabled": self.enabled.isChecked(),
        }
        name, entry, key = self.name.text().strip(), ModelSettings(**values), self.key.text()
        allowed, is_new = self.allowed.isChecked(), self._is_new
        return lambda core: models.save(core, name, entry, key, allowed=allowed, is_new=is_new)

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
            self.key_note.say(without_keychain(self._keychain_problem, variable), "warning")
        else:
            self.key_note.say(f"Kept in the keychain, never in a file. Or use {variable}.")
        show = self.fields.setRowVisible
        for rare in (self.name, self.context, self.tier, self.enabled):
            show(rare, self._shows_more)
        show(self.address, is_served)
        show(self.key, is_served and not self._keychain_problem)
        show(self.key_note, is_served)
        show(self.variable, is_served and (self._shows_more or is_own))
