"""Access, rules and the sandbox."""

from functools import partial
from itertools import groupby
from pathlib import Path

from PySide6.QtWidgets import QWidget

from tiller.host.permissions import Grant, Unusable
from tiller.model.enums import Access
from tiller_app.setup.agents import TrustedProject
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import Line, Rows, Section
from tiller_app.window.pages.live import LiveQuery
from tiller_app.window.pages.sections.controls import Choice, Entries, Switch, removable
from tiller_app.window.widgets.text import Pill
from tiller_app.wording import ACCESS


class PermissionsSection(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._bridge = bridge
        access = Choice(bridge, "permissions.access", "Access for a new task", ACCESS)
        self.group("Access", "", Rows(access))
        self.caveats = Rows()
        self.group("What Tiller cannot enforce", "An agent runs its own tools.", self.caveats)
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
        permissions, agents = bridge.host.permissions, bridge.core.setup.agents
        live = LiveQuery(self, bridge, lambda: bridge.call(permissions.grants), self._show)
        bridge.grants_changed.connect(live.soon)
        unusable = LiveQuery(
            self, bridge, lambda: bridge.call(permissions.unusable_rules), self._show_unusable
        )
        bridge.grants_changed.connect(unusable.soon)
        bridge.settings_changed.connect(unusable.soon)
        trust = LiveQuery(self, bridge, lambda: bridge.call(agents.trusted), self._show_trusted)
        bridge.memos_changed.connect(trust.soon)
        bridge.call(permissions.sandbox_problem).then(self._show_sandbox)
        caveats = LiveQuery(self, bridge, lambda: bridge.call(agents.caveats), self._show_caveats)
        bridge.settings_changed.connect(caveats.soon)

    def _show_caveats(self, caveats: dict[str, dict[Access, str]]) -> None:
        lines: list[QWidget] = []
        for agent, by_access in caveats.items():
            levels: dict[str, list[str]] = {}
            for access, caveat in by_access.items():
                levels.setdefault(caveat, []).append(ACCESS[access][0])
            said = (f"{', '.join(names)}: {caveat}" for caveat, names in levels.items())
            lines.append(Line(agent, "\n".join(said)))
        self.caveats.set_rows(lines or [Line("Nothing, with the agents that are installed.")])

    def _show(self, grants: list[Grant]) -> None:
        lines: list[QWidget] = []
        for workspace, kept in groupby(grants, key=lambda grant: grant.workspace):
            lines.append(line := Line(Path(workspace).name, workspace))
            for _, rule, applied in kept:
                revoke = partial(self._revoke, workspace, rule)
                line.body.addWidget(removable(applied, "Revoke", revoke))
        nothing = "Choose “Always allow” when a command is asked, and its rule is listed here."
        self.grants.set_rows(lines or [Line("None yet", nothing)])

    def _show_unusable(self, rules: list[Unusable]) -> None:
        self.unusable.set_rows(
            [Line(rule.text, rule.problem, Pill("No effect", "warning")) for rule in rules]
        )
        self.unusable.setVisible(bool(rules))

    def _revoke(self, workspace: str, rule: str) -> None:
        self._bridge.call(self._bridge.host.permissions.revoke, workspace, rule)

    def _show_trusted(self, trusted: list[TrustedProject]) -> None:
        lines: list[QWidget] = []
        for workspace, agents in groupby(trusted, key=lambda each: each.workspace):
            lines.append(line := Line(Path(workspace).name, workspace))
            for _, id, name in agents:
                line.body.addWidget(
                    removable(name, "Revoke", partial(self._distrust, workspace, id))
                )
        nothing = "Tiller asks before an agent loads them, and lists your yes here."
        self.trusted.set_rows(lines or [Line("None trusted", nothing)])

    def _distrust(self, workspace: str, agent: str) -> None:
        self._bridge.call(self._bridge.core.setup.agents.revoke_trust, workspace, agent)

    def _show_sandbox(self, problem: str | None) -> None:
        if problem:
            self.sandbox_state.set("Not available", "warning")
        else:
            self.sandbox_state.set("Works", "good")
        self._sandbox.hint.say(problem or "Tiller has just started a command in it.")


def _rules(bridge: Bridge) -> Rows:
    add_rule = partial(bridge.call, bridge.host.permissions.add_rule)
    return Rows(
        Entries(
            bridge,
            "permissions.allow",
            "Allow",
            "Runs without asking.",
            "npm test",
            partial(add_rule, "allow"),
        ),
        Entries(
            bridge,
            "permissions.deny",
            "Deny",
            "Wins over every allow rule, and over full access.",
            "git push",
            partial(add_rule, "deny"),
        ),
    )
