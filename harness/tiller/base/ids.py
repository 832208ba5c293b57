"""Ids and timestamps for stored rows."""

import hashlib
import os
from datetime import UTC, datetime, timedelta

import msgspec

# The prefix of a comparison's task ids. Receipts outlive their task, so the id must show it.
TRIAL = "trial"


def new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(6).hex()}"


def digest_of(value: object) -> str:
    """A short id that follows from the content, in whatever order its keys are."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:12]


def now() -> str:
    """The time in UTC, in a form that sorts as text."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def days_ago(days: int) -> str:
    """Where a period of that many UTC days starts, with today as its last."""
    return str(datetime.now(UTC).date() - timedelta(days - 1))
