"""The user's own files: config.toml with its lists, skills and roles."""

import asyncio
from pathlib import Path
from typing import Any, NamedTuple

from tiller.base.paths import data_folder
from tiller.settings.file import SettingsFile
from tiller.settings.schema import Settings

KeyPath = tuple[str, ...]


class FoundFiles(NamedTuple):
    names: list[str]
    problems: list[str]


def value_at(settings: Settings, path: KeyPath) -> Any:
    """None for a key that a table of free names lacks."""
    value: Any = settings
    for key in path:
        value = value.get(key) if isinstance(value, dict) else getattr(value, key)
    return value


class ConfigService:
    def __init__(self, file: SettingsFile) -> None:
        self._file = file

    def check(self) -> None:
        """Raises UsageError while config.toml has a mistake."""
        _ = self._file.current

    def existing_path(self) -> Path:
        """Creates config.toml if it is missing, so that an editor can open it."""
        if not self._file.path.exists():
            self._file.update({})
        return self._file.path

    def folder(self, name: str) -> Path:
        """A folder in the data folder, created if it is missing."""
        return data_folder(name)

    def add_entry(self, path: KeyPath, entry: str) -> None:
        """Lists are changed as they are in the file now, so that no other edit is lost."""
        entries = value_at(self._file.current, path)
        self._file.update({path: list(dict.fromkeys([*entries, entry]))})

    def remove_entry(self, path: KeyPath, entry: str) -> None:
        entries = value_at(self._file.current, path)
        self._file.update({path: [each for each in entries if each != entry]})

    async def skills(self) -> FoundFiles:
        from tiller.turn.skills import user_skills

        catalog = await asyncio.to_thread(user_skills)
        return FoundFiles(sorted(catalog.skills), catalog.problems)

    async def roles(self) -> FoundFiles:
        from tiller.teams.roles import load_catalog

        catalog = await asyncio.to_thread(load_catalog)
        return FoundFiles([role.name for role in catalog.roles], catalog.problems)
