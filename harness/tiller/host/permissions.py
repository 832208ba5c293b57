"""The user's permission rules and "always allow" grants, and the state of the sandbox."""

import asyncio
from typing import Literal, NamedTuple

from tiller.errors import UsageError
from tiller.permissions import sandbox
from tiller.permissions.grants import narrowed
from tiller.permissions.rules import Unusable, read_rule, unusable_rules
from tiller.settings.file import SettingsFile
from tiller.store.stores import Stores

__all__ = ["Grant", "PermissionService", "Unusable"]


class Grant(NamedTuple):
    workspace: str
    rule: str  # as it is stored
    applied: str  # as it applies, which can be narrower


class PermissionService:
    def __init__(self, settings: SettingsFile, stores: Stores) -> None:
        self._settings, self._grants = settings, stores.grants

    def grants(self) -> list[Grant]:
        return [Grant(folder, rule, narrowed(rule)) for folder, rule in self._grants.all()]

    def revoke(self, workspace: str, rule: str) -> None:
        self._grants.revoke(workspace, rule)

    def add_rule(self, kind: Literal["allow", "deny"], rule: str) -> None:
        """A rule that could never match is refused."""
        if isinstance(read := read_rule(rule, kind), Unusable):
            raise UsageError(read.message)
        rules = getattr(self._settings.current.permissions, kind)
        self._settings.update({("permissions", kind): list(dict.fromkeys([*rules, rule]))})

    def unusable_rules(self) -> list[Unusable]:
        return list(unusable_rules(self._settings.last_good))

    async def sandbox_problem(self) -> str | None:
        return await asyncio.to_thread(sandbox.problem)
