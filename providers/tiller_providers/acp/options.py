"""A session's mode, model and reasoning level, in either of the protocol's two forms."""

import re
from typing import Literal

from msgspec import Struct

from tiller_providers.rpc.fields import Json, at, table_at, tables_at, text_at

Category = Literal["mode", "model", "thought_level"]
_CATEGORIES: tuple[Category, ...] = ("mode", "model", "thought_level")
_LISTED = 20
# Tiller's access level decides these, so no setting may.
_ABOUT_ACCESS = re.compile(r"(?<![a-z])mode\b(?<!fast.mode)|allow|approv|permission|sandbox|yolo")


class Value(Struct):
    id: str
    name: str
    description: str = ""


class Option(Struct):
    current: str
    values: list[Value]
    config_id: str | None = None  # None for the older `modes` and `models`


class Extra(Struct):
    """Any other option, such as fast mode."""

    id: str
    name: str
    current: str
    values: list[Value]
    description: str = ""


def find(values: list[Value], wanted: str) -> Value | None:
    """By id, or as people type it: in any letter case, or by name."""
    exact = (value for value in values if value.id == wanted)
    loose = (value for value in values if wanted.lower() in (value.id.lower(), value.name.lower()))
    return next(exact, None) or next(loose, None)


def word_for(setting: str | bool) -> str:
    return setting if isinstance(setting, str) else "on" if setting else "off"


def pick_one(offered: list[Value]) -> str:
    """Advice for a route that names a value which is not on offer."""
    if not offered:
        return "It offers no such choice: leave that part out of the route."
    more = ", …" if len(offered) > _LISTED else ""
    return f"Pick one of: {', '.join(value.id for value in offered[:_LISTED])}{more}."


class Options:
    def __init__(self) -> None:
        self._options: dict[Category, Option] = {}
        self.extras: dict[str, Extra] = {}

    def get(self, category: Category) -> Option | None:
        return self._options.get(category)

    def read(self, message: Json) -> None:
        """Take in whatever a result or an update says of them."""
        if at(message, "configOptions", list):
            self._options = {c: o for c, o in self._options.items() if o.config_id is None}
            self.extras = {each.id: each for each in _extras(tables_at(message, "configOptions"))}
        if modes := table_at(message, "modes"):
            values = _values(tables_at(modes, "availableModes"), "id")
            self._options["mode"] = Option(text_at(modes, "currentModeId"), values)
        if models := table_at(message, "models"):
            values = _values(tables_at(models, "availableModels"), "modelId")
            self._options["model"] = Option(text_at(models, "currentModelId"), values)
        for option in reversed(tables_at(message, "configOptions")):  # the first of a kind wins
            category = text_at(option, "category", "id")
            if category in _CATEGORIES and option.get("type", "select") == "select":
                current, id = text_at(option, "currentValue"), text_at(option, "id")
                self._options[category] = Option(current, _choices(option), id)
        if mode := text_at(message, "currentModeId"):
            self.note("mode", mode)

    def note(self, category: Category, value: str) -> None:
        if option := self._options.get(category):
            option.current = value

    def request(self, category: Category, value: str) -> tuple[str, Json]:
        """The method and the parameters that set one."""
        if config_id := self._options[category].config_id:
            return "session/set_config_option", {"configId": config_id, "value": value}
        return f"session/set_{category}", {f"{category}Id": value}


def _extras(options: list[Json]) -> list[Extra]:
    return [
        Extra(
            id,
            text_at(option, "name") or id,
            text_at(option, "currentValue"),
            values,
            text_at(option, "description"),
        )
        for option in options
        if (id := text_at(option, "id"))
        and (category := text_at(option, "category", "id")) not in _CATEGORIES
        and not _ABOUT_ACCESS.search(f"{id} {category}".lower())
        and (values := _choices(option))
    ]


def _choices(option: Json) -> list[Value]:
    items = tables_at(option, "options")
    flat = [item for group in items for item in tables_at(group, "options") or [group]]
    return _values(flat, "value")


def _values(items: list[Json], key: str) -> list[Value]:
    return [
        Value(id, text_at(item, "name") or id, text_at(item, "description"))
        for item in items
        if (id := text_at(item, key))
    ]
