"""The slash commands that an editor is offered."""

from pathlib import Path

from tiller.host.host import Host
from tiller.model.enums import Access
from tiller.model.route import Route
from tiller.teams.strategy import MULTITASK
from tiller_providers.rpc.fields import Json


def commands_for(host: Host, workspace: Path, route: str | None, access: Access) -> list[Json]:
    """Tiller's own; and the skills or the agent's commands, once it is sure who will get them."""
    if route:
        providers = {Route.parse(route).provider}
    else:
        on_menu = [row for row in host.routes.catalog.listings(access) if not row.reason]
        providers = {row.offer.route.provider for row in on_menu}
    commands = [MULTITASK]
    if len(providers) == 1:
        (theirs,) = host.projects.slash_commands(str(workspace), providers).values()
        commands += [each for each in theirs if each.name != MULTITASK.name]
    return [
        {"name": each.name, "description": each.description}
        | ({"input": {"hint": each.hint}} if each.hint else {})
        for each in commands
    ]
