"""Access, rules and the sandbox."""

import asyncio
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from tiller.permissions import sandbox
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.core_calls.lists import add_rule
from tiller_app.window.pages.live import LiveReading
from tiller_app.window.pages.parts import Line, Rows
from tiller_app.window.pages.sections.controls import Choice, Entries, Switch, removable
from tiller_app.window.pages.sections.section import Section
from tiller_app.window.widgets.text import Pill
from tiller_app.wording import ACCESS
from tiller_providers.acp.memory import Trust

if TYPE_CHECKING:
    from tiller_app.window.core import Core


class PermissionsSection(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        access = Choice(bridge, "permissions.access", "Access for a new task", ACCESS)
        self.group("Access", "", Rows(access))
        self.unusable = Rows()
        self.group(
            "Rules for every project",
            "A rule is the start of a command. Claude Code's spelling works too.",
            _rules(bridge),
            self.unusable,
        )
        self.grants = Rows()
        self.group("Always allowed in one project", "", self.grants)
        self.trusted = Rows()
        self.group(
            "Trusted project settings",
            "A project's own agent settings can run commands and allow them unasked.",
            self.trusted,
        )
        self.sandbox_state = Pill("Checking…")
        self._sandbox = Line("On this machine", "", self.sandbox_state)
        self.group(
            "Sandbox",
            "For the built-in agent's commands.",
            Rows(
                self._sandbox,
                Switch(
                    bridge,
                    "permissions.sandbox",
                    "Run commands in the sandbox",
                    "They can write only to the project and a temporary folder, and get no keys.",
                ),
                Switch(
                    bridge,
                    "permissions.network",
                    "Let sandboxed commands use the network",
                    "Needed to install packages. A command can then send your code elsewhere.",
                ),
            ),
        )
        live = LiveReading(self, bridge, lambda: _grants, self._show)
        bridge.grants_changed.connect(live.soon)
        unusable = LiveReading(self, bridge, lambda: _unusable, self._show_unusable)
        bridge.grants_changed.connect(unusable.soon)
        bridge.settings_changed.connect(unusable.soon)
        trust = LiveReading(self, bridge, lambda: _trusted, self._show_trusted)
        bridge.memos_changed.connect(trust.soon)
        bridge.run(lambda core: asyncio.to_thread(sandbox.problem), self._show_sandbox)

    def _show(self, grants: list[tuple[str, str, str]]) -> None:
        lines: list[QWidget] = []
        for workspace, kept in groupby(grants, key=lambda grant: grant[0]):
            lines.append(line := Line(Path(workspace).name, workspace))
            for _, rule, applied in kept:
                revoke = partial(self._revoke, workspace, rule)
                line.body.addWidget(removable(applied, "Revoke", revoke))
        nothing = "Choose “Always allow” when a command is asked, and its rule is listed here."
        self.grants.set_rows(lines or [Line("None yet", nothing)])

    def _show_unusable(self, problems: list[tuple[str, str]]) -> None:
        self.unusable.set_rows([Line(*each, Pill("No effect", "warning")) for each in problems])
        self.unusable.setVisible(bool(problems))

    def _revoke(self, workspace: str, rule: str) -> None:
        self._bridge.run(lambda core: core.host.stores.grants.revoke(workspace, rule))

    def _show_trusted(self, trusted: list[tuple[str, str, str]]) -> None:
        lines: list[QWidget] = []
        for workspace, agents in groupby(trusted, key=lambda each: each[0]):
            lines.append(line := Line(Path(workspace).name, workspace))
            for _, id, name in agents:
                line.body.addWidget(
                    removable(name, "Revoke", partial(self._distrust, workspace, id))
                )
        nothing = "Tiller asks before an agent loads them, and lists your yes here."
        self.trusted.set_rows(lines or [Line("None trusted", nothing)])

    def _distrust(self, workspace: str, agent: str) -> None:
        self._bridge.run(lambda core: Trust(core.host.memos).revoke(workspace, agent))

    def _show_sandbox(self, problem: str | None) -> None:
        if problem:
            self.sandbox_state.set("Not available", "warning")
        else:
            self.sandbox_state.set("Works", "good")
        self._sandbox.hint.say(problem or "Tiller has just started a command in it.")


def _grants(core: "Core") -> list[tuple[str, str, str]]:
    """Each folder, with a rule as it is stored and as it applies."""
    from tiller.permissions.grants import narrowed

    return [(folder, rule, narrowed(rule)) for folder, rule in core.host.stores.grants.all()]


def _unusable(core: "Core") -> list[tuple[str, str]]:
    from tiller.permissions.rules import unusable_rules

    return [(rule.text, rule.problem) for rule in unusable_rules(core.host.settings.last_good)]


def _trusted(core: "Core") -> list[tuple[str, str, str]]:
    """Each folder, with an agent's id and its name."""
    from tiller_providers.acp.definition import definitions

    names = {id: agent.name for id, agent in definitions(core.host.settings.last_good).items()}
    return [(folder, id, names.get(id, id)) for folder, id in Trust(core.host.memos).all()]


def _rules(bridge: Bridge) -> Rows:
    return Rows(
        Entries(bridge, "permissions.allow", "Allow", "Runs without asking.", "npm test", add_rule),
        Entries(
            bridge,
            "permissions.deny",
            "Deny",
            "Wins over every allow rule, and over full access.",
            "git push",
            add_rule,
        ),
    )
