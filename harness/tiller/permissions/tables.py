"""The data files in tiller_resources/permissions, which explain their own fields."""

import tomllib
from functools import cache
from typing import TypeVar

import msgspec
from msgspec import Struct

from tiller_resources import FOLDER

T = TypeVar("T")


class Protected(Struct, forbid_unknown_fields=True):
    secrets: list[str]
    mixed: list[str]
    keys: list[str]
    samples: list[str]
    public: list[str]
    folders: list[str]
    stores: list[str]
    logins: list[str]


class Reader(Struct, forbid_unknown_fields=True):
    unless: list[str] = []
    only: list[str] | None = None
    operands: int | None = None
    pattern: bool = False
    script: str | None = None
    text: bool = False


class UnconfinedReader(Struct, forbid_unknown_fields=True):
    names: str
    flags: str | None = None
    values: str = ""
    unless: str = ""


class Unconfined(Struct, forbid_unknown_fields=True):
    asked: str
    git_settings: str
    git_converters: str
    git_listings: str
    readers: list[UnconfinedReader]


class Wrapper(Struct, forbid_unknown_fields=True):
    flags: list[str] = []
    values: list[str] = []
    operands: int = 0
    plain: list[str] | None = None


class Programs(Struct, forbid_unknown_fields=True):
    irreversible: list[str]
    deleters: list[str]
    writers: list[str]
    checkers: list[str]
    changes: list[str]
    shells: list[str]
    interpreters: list[str]
    runners: list[str]
    harmless_variables: list[str]
    git_values: list[str]
    wrappers: dict[str, Wrapper]


class Grammar(Struct, forbid_unknown_fields=True):
    options: list[str] = []
    rewrites: dict[str, str] = {}
    doubts: dict[str, str] = {}
    subcommands: bool = False
    abbreviates: bool = False
    single_dash: bool = False
    defaults: bool = False


class Synonyms(Struct, forbid_unknown_fields=True):
    git_commands: str
    aliases: dict[str, list[str]]
    commands: dict[str, Grammar]


class GrantScopes(Struct, forbid_unknown_fields=True):
    open: list[str]
    unusual: list[str]
    templates: list[str]
    launchers: list[str]
    jobs: str
    job_scripts: str
    runners: list[str]
    package_options: list[str]
    never: list[str]
    never_variables: str


@cache
def synonyms() -> Synonyms:
    return _load("synonyms", Synonyms)


@cache
def grant_scopes() -> GrantScopes:
    return _load("grants", GrantScopes)


@cache
def protected() -> Protected:
    return _load("protected", Protected)


@cache
def readers() -> dict[str, Reader]:
    return _load("readers", dict[str, Reader])


@cache
def unconfined() -> Unconfined:
    return _load("unconfined", Unconfined)


@cache
def programs() -> Programs:
    return _load("programs", Programs)


def _load(name: str, shape: type[T]) -> T:
    text = (FOLDER / f"permissions/{name}.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), shape)
