"""What the user enters in an agent's form, checked the same way in the window and the terminal."""

import math
from collections.abc import Mapping, Sequence

from tiller.base.redaction import MASK
from tiller.errors import UsageError
from tiller.model.events import Field, FieldValue


def read(field: Field, entered: Sequence[str]) -> FieldValue | None:
    """`entered` is the typed text, or the values of the picked options. None is left blank."""
    if not (
        entered := [text.strip() if not field.options else text for text in entered if text.strip()]
    ):
        if field.required:
            raise UsageError(f"“{field.title}” needs an answer.")
        return None
    if field.options and not {*entered} <= {option.value for option in field.options}:
        raise UsageError(f"“{field.title}” takes only the answers that it lists.")
    if field.kind == "several":
        _check_range(field, len(entered), " of the answers")
        return list(dict.fromkeys(entered))
    if len(entered) > 1:
        raise UsageError(f"“{field.title}” takes one answer.")
    if field.kind == "boolean":
        return entered[0] == "true"
    if field.kind == "text":
        _check_range(field, len(entered[0]), " characters")
        return entered[0]
    try:
        number = int(entered[0]) if field.kind == "integer" else float(entered[0])
    except ValueError:
        number = math.nan
    if not abs(number) < 1 << 53:
        wanted = "a whole number" if field.kind == "integer" else "a number"
        raise UsageError(f"“{field.title}” takes {wanted}.")
    _check_range(field, number, "")
    return number


def read_all(
    fields: Sequence[Field], entered: Mapping[str, Sequence[str]]
) -> dict[str, FieldValue]:
    """By each field's id, without those left blank."""
    values = {field.id: read(field, entered.get(field.id, [])) for field in fields}
    return {id: value for id, value in values.items() if value is not None}


def summary(fields: Sequence[Field], values: dict[str, FieldValue]) -> str:
    """The answers as text for the transcript, with secret fields masked."""
    parts = []
    for field in (field for field in fields if field.id in values):
        labels = {option.value: option.label for option in field.options}
        words = ", ".join(labels.get(text, text) for text in as_entered(values[field.id]))
        parts.append(f"{field.title}: {MASK if field.is_secret else words}")
    return "; ".join(parts) or "nothing"


def as_entered(value: object) -> list[str]:
    if isinstance(value, bool):
        return [str(value).lower()]
    return [] if value is None else list(map(str, value if isinstance(value, list) else [value]))


def _check_range(field: Field, size: float, unit: str) -> None:
    if field.least is not None and size < field.least:
        raise UsageError(f"“{field.title}” takes at least {field.least:g}{unit}.")
    if field.most is not None and size > field.most:
        raise UsageError(f"“{field.title}” takes at most {field.most:g}{unit}.")
