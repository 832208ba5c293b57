"""Reads JSON in which any field may be missing or of the wrong type."""

import math
from typing import Any, TypeVar

Json = dict[str, Any]
T = TypeVar("T")


def at(value: object, place: str, kind: type[T]) -> T | None:
    """What lies at a dotted path, if it is of that type."""
    for key in place.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value if type(value) is kind else None


def text_at(value: object, *places: str) -> str:
    """The first text found, or an empty one."""
    return next((text for place in places if (text := at(value, place, str))), "")


def table_at(value: object, place: str) -> Json:
    return at(value, place, dict) or {}


def tables_at(value: object, place: str) -> list[Json]:
    return [item for item in at(value, place, list) or [] if isinstance(item, dict)]


def count_at(value: object, place: str) -> int | None:
    count = at(value, place, int)
    return count if count is not None and 0 <= count < 1 << 53 else None


def amount_at(value: object, place: str) -> float | None:
    amount = at(value, place, float)
    if amount is None:
        return count_at(value, place)
    return amount if math.isfinite(amount) and amount >= 0 else None
