"""The Agents and Models sections: the routes, and which of them Auto may use."""

from tiller_app.setup.agents import RouteState, Survey
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import Rows, Section
from tiller_app.window.pages.live import watch_routes
from tiller_app.window.pages.sections.controls import Entries, Number, OwnFiles, Switch
from tiller_app.window.pages.setup.checklist import OfferList
from tiller_app.window.pages.setup.route_forms import AgentForm, ModelForm, ModelRouteForm
from tiller_app.window.pages.setup.route_list import AbsentList, Fallback, RouteList
from tiller_app.window.widgets.buttons import Button
from tiller_app.window.widgets.layouts import STRETCH, row
from tiller_app.window.widgets.text import Label


class AgentsSection(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self._agents: list[RouteState] = []
        self.routes, self.fallback = RouteList(bridge, editable=True), Fallback(bridge)
        self.absent = AbsentList(bridge, editable=True)
        self._none = Label("Looking for agents…", "muted", wrap=True)
        self._add_route = Button(
            "Add a model route…",
            lambda: ModelRouteForm(bridge, self, self._agents).open(),
            picture="plus",
        )
        self._add_route.setEnabled(False)
        add_agent = Button("Add an agent…", lambda: AgentForm(bridge, self).open(), picture="plus")
        self.group(
            "Agents",
            "Tick those that Auto may send your code to. You can pin any agent for a task.",
            self._none,
            self.routes,
            row(self.absent.switch, STRETCH),
            self.absent,
            row(add_agent, self._add_route, STRETCH, spacing=6),
        )
        refusals = Entries(
            bridge,
            "selector.refuse",
            "Refusal list",
            "Never on a menu, even with an entry of its own. An agent's id covers its models.",
            "codex or claude/opus",
            lambda id: bridge.call(bridge.host.routes.refuse, id),
        )
        self.group("Auto", "", Rows(self.fallback, refusals))
        review = Switch(
            bridge,
            "second_opinion",
            "Review every change",
            "After a turn that changes files, a ticked agent of another vendor reads the diff.",
        )
        self.group("Second opinion", "", Rows(review))
        self.group("For every outside agent", "", _common_rows(bridge))
        self.group(
            "Roles in a team",
            "Collaborative and /multitask give each agent one. A TOML file adds your own.",
            Rows(OwnFiles(bridge, "role", lambda: bridge.call(bridge.core.setup.config.roles))),
        )
        live = watch_routes(self, bridge, self._show)
        self.routes.changed.connect(live.now)

    def _show(self, found: Survey) -> None:
        routes = [route for route in found.routes if not route.model]
        present = [route for route in routes if not route.is_absent]
        self._agents = [route for route in present if route.agent]
        self.routes.show_routes(present)
        self.absent.show_routes([route for route in routes if route.is_absent])
        self._none.setText("Tiller found no coding agent on this machine.")
        self._none.setVisible(not present)
        self._add_route.setEnabled(bool(self._agents))
        self.fallback.show_survey(found)


def _common_rows(bridge: Bridge) -> Rows:
    return Rows(
        Switch(
            bridge,
            "agents.confine",
            "Confine them in the sandbox",
            "They can then write only to the project and their own settings. "
            "Under read-only access they always are confined.",
        ),
        Switch(
            bridge,
            "agents.inherit_keys",
            "Pass on API keys from my environment",
            "An agent that has a login gets none, until you choose the key for it above.",
        ),
        Switch(
            bridge,
            "agents.start_early",
            "Start the agent while I type",
            "For Claude Code and Codex. It gets nothing until you send.",
        ),
        Number(
            bridge,
            "agents.silence_seconds",
            "Seconds of silence",
            "A turn fails when its agent has sent nothing for this long.",
        ),
        Number(
            bridge,
            "agents.background_seconds",
            "Seconds to wait for background work",
            "A turn waits this long for a command that its agent will go on after.",
        ),
    )


class ModelsSection(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self.routes, self.offers = RouteList(bridge, editable=True), OfferList(bridge)
        self.group(
            "Models for the built-in agent",
            "Each is a route of its own. Tick those that Auto may send your code to.",
            self.routes,
            self.offers,
            Button("Add a model…", lambda: ModelForm(bridge, self).open(), picture="plus"),
        )
        self.routes.changed.connect(watch_routes(self, bridge, self._show).now)

    def _show(self, found: Survey) -> None:
        self.routes.show_routes([route for route in found.routes if route.model])
