"""Reads the pools and meters of `quota/status` and of its updates."""

import re
from datetime import datetime, timedelta
from typing import Annotated

import msgspec

from tiller.base.formatting import clipped
from tiller.model.quota import QuotaWindow
from tiller_providers.acp.definition import QuotaPools
from tiller_providers.rpc.fields import Json, amount_at, tables_at, text_at

#: Agents: The windows of an agent's quota. The rest are not shown.
MAX_WINDOWS = 20
_LABEL_LENGTH = 40
_DAY = 86400


def windows_in(status: Json, names: QuotaPools) -> list[QuotaWindow]:
    windows = []
    for pool in tables_at(status, "pools"):
        if pool.get("state") not in (None, "available", "exhausted"):
            continue
        id, name = text_at(pool, "poolId"), text_at(pool, "label", "poolId")
        is_paid = id == names.paid
        is_for_one_model = names.plan and id != names.plan and not is_paid
        named = re.fullmatch(names.model_label, name)
        model = (named[1] if named else name)[:_LABEL_LENGTH] if is_for_one_model else None
        for meter in tables_at(pool, "meters"):
            seconds = _seconds(text_at(meter, "window"))
            span = _span(seconds) or text_at(meter, "label") or name
            label = name if is_paid else f"{model} {span.lower()}" if model else span
            window = QuotaWindow(
                label=clipped(" ".join(label.split()), _LABEL_LENGTH),
                used=_used(meter),
                resets=_time(text_at(meter, "resetsAt")),
                seconds=seconds,
                model=model,
                paid=is_paid,
            )
            if window.used is not None or window.resets:
                windows.append(window)
    return windows[:MAX_WINDOWS]


def _used(meter: Json) -> float | None:
    if meter.get("status") == "exceeded":
        return 1.0
    if (percent := amount_at(meter, "usedPercent")) is not None:
        return min(round(percent / 100, 4), 1.0)
    used, limit, left = (amount_at(meter, key) for key in ("used", "limit", "remaining"))
    if limit and used is None and left is not None:
        used = max(limit - left, 0)
    return min(used / limit, 1.0) if limit and used is not None else None


def _span(seconds: float | None) -> str | None:
    if not seconds:
        return None
    if name := {_DAY: "Daily", 7 * _DAY: "Weekly"}.get(round(seconds)):
        return name
    return f"{seconds / _DAY:.3g}-day" if seconds > _DAY else f"{seconds / 3600:.3g}-hour"


def _seconds(duration: str) -> float | None:
    try:
        return max(msgspec.convert(duration, timedelta).total_seconds(), 0) or None
    except msgspec.ValidationError:  # a month has no fixed length
        return None


def _time(stamp: str) -> datetime | None:
    try:
        when: datetime = msgspec.convert(stamp, Annotated[datetime, msgspec.Meta(tz=True)])
    except msgspec.ValidationError:
        return None
    return when if 2000 < when.year < 3000 else None
