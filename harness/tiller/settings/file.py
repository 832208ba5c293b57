"""config.toml on disk: read when it changes, and edited without losing the user's comments."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import asdict, replace

from tiller.base import redaction
from tiller.base.files import locked, write_atomically
from tiller.base.paths import data_folder
from tiller.errors import StoreError, UsageError
from tiller.model.family import families_with_excerpts, family_names
from tiller.settings.documents import convert, known, parse_toml, read_bytes
from tiller.settings.managed import LEVELS, Managed, managed_or_locked, read_managed
from tiller.settings.schema import Config, Settings


class SettingsFile:
    def __init__(self) -> None:
        self.path = data_folder() / "config.toml"
        self.is_broken = False  # when `last_good` last looked
        self.around_update: Callable[[], object] = lambda: None  # records what has changed
        self._content = b""
        self._written = self._settings = Settings()

    @property
    def current(self) -> Settings:
        """The settings as the files have them now. Raises UsageError while one is broken."""
        managed = read_managed()
        self._reread()
        return self._under(managed)

    @property
    def last_good(self) -> Settings:
        """The latest valid settings.

        A running turn uses these, so a broken file loosens nothing.
        """
        try:
            self._reread()
            self.is_broken = False
        except UsageError:
            self.is_broken = True
        return self._under(managed_or_locked())

    def update(self, changes: Mapping[tuple[str, ...], Any]) -> None:
        """Set each value at its path of keys; None removes it. A wrong value changes nothing."""
        import tomlkit

        _refuse_managed(changes, read_managed())
        self.around_update()
        try:
            with locked(data_folder("locks") / "config"):
                self._parse(content := self._read())
                document = tomlkit.parse(content.decode("utf-8-sig"))
                for (*parents, key), value in changes.items():
                    table: Any = document
                    for parent in parents:
                        table.setdefault(_as_written(table, parent), {})
                        table = table[_as_written(table, parent)]
                    if value is None:
                        table.pop(_as_written(table, key), None)
                    else:
                        table[_as_written(table, key)] = value
                content = tomlkit.dumps(document).encode()
                self._parse(content, "Nothing was changed")
                write_atomically(self.path, content)
        except OSError as error:
            raise StoreError(f"Cannot save {self.path}: {error.strerror}.") from error
        self.around_update()

    def _reread(self) -> None:
        if (content := self._read()) != self._content:
            self._settings = self._written = self._parse(content)
            self._content = content
            _remember_keys(self._settings)

    def _under(self, managed: Managed) -> Settings:
        """The settings under the managed file. The same object is returned until either changes."""
        if managed != self._settings.managed:
            own = self._written
            self._settings = replace(
                own,
                selector=replace(own.selector, mode=managed.mode(own.selector.mode)),
                permissions=replace(own.permissions, access=managed.access(own.permissions.access)),
                managed=managed,
                **managed.fixed(),
            )
        return self._settings

    def _read(self) -> bytes:
        return read_bytes(self.path, optional=True)

    def _parse(self, content: bytes, lead: str = "") -> Settings:
        try:
            return parse_settings(content)
        except ValueError as error:
            lead = lead or f"{self.path} has a mistake"
            raise UsageError(f"{lead}: {error}.") from error


def _remember_keys(settings: Settings) -> None:
    for provider in settings.providers.values():
        redaction.remember_environment(provider.env)
    for model in settings.models.values():
        redaction.remember(os.environ.get(model.api_key_env or "", "").strip())


def _refuse_managed(changes: Mapping[tuple[str, ...], Any], managed: Managed) -> None:
    mode, access = changes.get(("selector", "mode")), changes.get(("permissions", "access"))
    managed.refuse(mode, access if access in LEVELS else None)
    for key in managed.fixed():
        if (key,) in changes:
            raise UsageError(f"Your organisation sets `{key}`. Ask your administrator.")


def _as_written(table: Mapping[str, Any], key: str) -> str:
    return next((written for written in table if written.lower() == key.lower()), key)


def parse_settings(content: bytes) -> Settings:
    """Raises ValueError."""
    settings = Settings(**asdict(convert(parse_toml(content), Config)))
    settings.families = {
        known(name, family_names(), "family"): stage for name, stage in settings.families.items()
    }
    settings.selector.share_excerpts = [
        known(name, families_with_excerpts(), "family in `share_excerpts`:")
        for name in settings.selector.share_excerpts
    ]
    providers = {name.lower(): entry for name, entry in settings.providers.items()}
    if len(providers) < len(settings.providers):
        raise ValueError("two [providers] entries differ only in letter case. Rename one")
    settings.providers = providers
    if "builtin" in settings.providers:
        raise ValueError("`builtin` is the built-in agent. Give [providers.builtin] another name")
    return settings
