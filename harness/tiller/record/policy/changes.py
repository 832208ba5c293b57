"""The difference between two policies, key by key."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from tiller.decide.policy import Rules

Key = tuple[str, ...]


class Change(Struct):
    key: Key
    old: Any  # None where the key is absent
    new: Any

    @property
    def name(self) -> str:
        return ".".join(self.key)

    def in_words(self) -> str:
        return f"{self.name}: {value_text(self.old)} → {value_text(self.new)}"


def value_text(value: object) -> str:
    return "not set" if value is None else msgspec.json.encode(value).decode()


def flat(document: object, place: Key = ()) -> dict[Key, Any]:
    """Each value by its path of keys. A list is one value."""
    tables = msgspec.to_builtins(document)
    if not isinstance(tables, dict):
        return {place: tables}
    return {k: v for key, item in tables.items() for k, v in flat(item, (*place, key)).items()}


def differences(old: object, new: object, place: Key = ()) -> list[Change]:
    before, after = flat(old, place), flat(new, place)
    changes = [Change(key, before.get(key), after.get(key)) for key in before | after]
    return [change for change in changes if change.old != change.new]


def effective_differences(old: Rules, new: Rules) -> list[Change]:
    """Like `differences`, but a backend without thresholds counts as having the default ones."""

    def filled(rules: Rules, other: Rules) -> object:
        document = msgspec.to_builtins(rules)
        for name, family in other.families.items():
            tables = document["families"][name]["thresholds"]
            tables |= {id: tables["default"] for id in family.thresholds if id not in tables}
        return document

    return differences(filled(old, new), filled(new, old))


def changed(rules: Rules, changes: Iterable[Change]) -> Rules:
    """Apply the changes. A new backend's thresholds start as a copy of the default ones."""
    document = msgspec.to_builtins(rules)
    for change in changes:
        if change.key[1] not in document[change.key[0]]:
            continue  # an upgrade has removed that family or head
        *parents, key = change.key
        table = document
        for parent in parents:
            table = table.setdefault(parent, msgspec.to_builtins(table.get("default", {})))
        if change.new is None:
            table.pop(key, None)
        else:
            table[key] = change.new
    return msgspec.convert(document, Rules)
