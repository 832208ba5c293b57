"""Add or edit an ACP agent, or add a route to one of an agent's models."""

import shlex
from typing import cast

from PySide6.QtWidgets import QComboBox, QWidget

from tiller.errors import UsageError
from tiller.model.enums import Tier
from tiller.model.route import Choice, Route
from tiller.settings.schema import ProviderSettings
from tiller_app.window.bridge import Bridge, Work
from tiller_app.window.pages.core_calls import typed
from tiller_app.window.pages.core_calls.survey import RouteState, choices
from tiller_app.window.pages.parts import Field, TextBox, Tick
from tiller_app.window.pages.setup.form import TIERS, Form
from tiller_app.window.widgets.buttons import ChoiceButton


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

    def work(self) -> Work:
        command = typed.command(self.command.text())
        if not (command or self._known):
            raise UsageError("Give the command that starts the agent in ACP mode.")
        entry = ProviderSettings(
            command=command or None,
            env=typed.environment(self.env.toPlainText()),
            name=self.name.text().strip() or None,
            tier=cast(Tier | None, self.tier.value or None),
            enabled=self.enabled.isChecked(),
        )
        id, allowed, is_new = self.id.text().strip(), self.allowed.isChecked(), self._is_new
        return lambda core: choices(core).save_agent(id, entry, allowed=allowed, is_new=is_new)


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

    def work(self) -> Work:
        model, reasoning = self.model.currentText().strip(), self.reasoning.currentText().strip()
        if not (model or reasoning):
            raise UsageError("Pick or type a model, or a reasoning level.")
        id = Route(self.agent.value, model or None, reasoning or None).id
        return lambda core: choices(core).tick(id, True)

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
