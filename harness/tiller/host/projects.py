"""A project's folder: its check, its set-up command, its branch, files and commands."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tiller.turn.check_commands import ProjectChecks, propose
from tiller.workspace import project

if TYPE_CHECKING:
    from tiller.host.ownership import Ownership
    from tiller.model.task import Task
    from tiller.store.stores import Stores
    from tiller.turn.file_search import FileSearch
    from tiller.turn.prompts import SlashCommand


class ProjectService:
    def __init__(self, stores: Stores, ownership: Ownership) -> None:
        self.checks = ProjectChecks(stores.memos)
        self._stores, self._ownership = stores, ownership

    @cached_property
    def files(self) -> FileSearch:
        from tiller.turn.file_search import FileSearch

        return FileSearch()

    async def check_or_proposal(self, folder: str) -> tuple[str, bool]:
        """The check's command, and whether it is only proposed."""
        if (command := self.checks.get(folder)) is not None:
            return command, False
        proposal = await asyncio.to_thread(propose, Path(folder))
        return proposal or "", bool(proposal)

    def setup_command(self, folder: str) -> str:
        return self._stores.worktrees.setup_command(folder)

    def set_setup_command(self, folder: str, command: str) -> None:
        self._stores.worktrees.set_setup_command(folder, command)

    async def branch(self, folder: str) -> str | None:
        return await project.branch(Path(folder))

    async def warm_up(self, folder: str) -> None:
        """Read the folder ahead, so that a turn's first checkpoint is quick."""
        from tiller.workspace.checkpoints import Checkpoints

        await Checkpoints(Path(folder)).warm_up()

    def writers(self, folder: str) -> list[Task]:
        """The tasks that are writing there, if a worktree could keep a new task apart from them."""
        from tiller.changes.overlap import writers_in

        resolved = Path(folder).resolve()
        self._ownership.recover()
        if not project.repository_of(resolved):
            return []
        return writers_in(self._stores.tasks, str(resolved))

    def slash_commands(
        self, folder: str, providers: Iterable[str]
    ) -> dict[str, list[SlashCommand]]:
        from tiller.turn.prompts import SlashCommands

        known = SlashCommands(self._stores.memos)
        return {provider: known.of(provider, folder) for provider in providers}
