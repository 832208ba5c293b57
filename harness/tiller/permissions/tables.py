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


class Wrapper(Struct, forbid_unknown_fields=True):
    flags: list[str] = []
    values: list[str] = []
    operands: int = 0
    plain: list[str] | None = None


class Programs(Struct, forbid_unknown_fields=True):
    irreversible: list[str]
    deleters: list[str]
    writers: list[str]
    changes: list[str]
    shells: list[str]
    interpreters: list[str]
    runners: list[str]
    single_purpose: list[str]
    groups: list[str]
    never_kept: list[str]
    harmless_variables: list[str]
    git_values: list[str]
    wrappers: dict[str, Wrapper]


@cache
def protected() -> Protected:
    return _load("protected", Protected)


@cache
def readers() -> dict[str, Reader]:
    return _load("readers", dict[str, Reader])


@cache
def programs() -> Programs:
    return _load("programs", Programs)


def _load(name: str, shape: type[T]) -> T:
    text = (FOLDER / f"permissions/{name}.toml").read_text("utf-8")
    return msgspec.convert(tomllib.loads(text), shape)
