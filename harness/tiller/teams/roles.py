"""The catalog of roles: those that Tiller ships, and the user's in the data folder."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tiller.base.paths import data_folder
from tiller.errors import UsageError
from tiller.settings.documents import convert, parse_toml, read_bytes
from tiller_resources import FOLDER

#: Files: A role, in bytes. It is named and left out.
MAX_BYTES = 100_000
MATCHED_CHARACTERS = 4000  # of a prompt


class RoleFile(Struct, forbid_unknown_fields=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"\A\S[^\r\n]*\Z", max_length=60)]
    summary: Annotated[str, Meta(pattern=r"\S", max_length=500)]
    instructions: str = ""
    keywords: list[Annotated[str, Meta(pattern=r"\w", max_length=60)]] = []  # `*` ends a stem
    writes: bool = True
    member: bool = True
    leader: bool = False
    rank: int = 100  # the lower wins a tie
    general: bool = False  # it gives way to a specialist with as many matches
    route: str | None = None
    enabled: bool = True


class Role(RoleFile, kw_only=True):
    id: str
    file: str | None = None  # where the user wrote or changed it

    @property
    def public_id(self) -> str:
        """The id to put in a receipt. The name of a user's own role is hashed."""
        if self.id in _shipped_tables():
            return self.id
        return "own-" + hashlib.sha256(self.id.encode()).hexdigest()[:8]

    def matches(self, text: str) -> int:
        """How many of its keywords the text holds."""
        words = f" {_words(text[:MATCHED_CHARACTERS])} "
        return sum(
            (f" {_words(key)}" if key.endswith("*") else f" {_words(key)} ") in words
            for key in self.keywords
        )


class Catalog(Struct):
    roles: list[Role]
    problems: list[str]  # one for each file that was left out


def by_keywords(roles: Iterable[Role], text: str) -> list[Role]:
    """The best match first."""

    def order(role: Role) -> tuple[int, bool, int, str]:
        matches = role.matches(text)
        return -matches, role.general and matches > 0, role.rank, role.id

    return sorted(roles, key=order)


def shipped_roles() -> list[Role]:
    return [_role(id, table) for id, table in _shipped_tables().items()]


def load_catalog() -> Catalog:
    """A user's file with the name of a shipped one changes only the keys that it sets."""
    roles, problems = {role.id: role for role in shipped_roles()}, []
    for file in sorted(data_folder("roles").iterdir()):
        if file.suffix.lower() != ".toml" or file.name.startswith("."):
            continue
        id = file.stem.casefold()
        try:
            roles[id] = _role(id, _shipped_tables().get(id, {}) | _read(file), str(file))
        except (UsageError, ValueError) as error:
            cause = str(error).removesuffix(".")
            problems.append(f"The role file {file} was left out: {cause}. Correct or remove it.")
    enabled = (role for role in roles.values() if role.enabled)
    return Catalog(sorted(enabled, key=lambda role: (role.rank, role.id)), problems)


@lru_cache(maxsize=1024)
def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold()))


@cache
def _shipped_tables() -> dict[str, dict[str, Any]]:
    return {file.stem: _read(file) for file in sorted((FOLDER / "roles").glob("*.toml"))}


def _read(file: Path) -> dict[str, Any]:
    if not file.is_file():
        raise ValueError("it is not a plain file")
    return {key.lower(): value for key, value in parse_toml(read_bytes(file), MAX_BYTES).items()}


def _role(id: str, table: dict[str, Any], file: str | None = None) -> Role:
    return Role(id=id, file=file, **msgspec.structs.asdict(convert(table, RoleFile)))
