"""The families of decisions that Tiller has.

Each is declared by its file in `tiller_resources/policy`. The file's `[about]` table describes
the family, and the rest of it is the family's shipped policy.
"""

from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from tiller_resources import FOLDER


class About(Struct, forbid_unknown_fields=True, kw_only=True):
    code: str | None = None  # its `Family` subclass, as "module:Class"
    group: str  # its heading in Settings
    order: int  # its position in Settings
    purpose: str
    # The content that its selector reads. A hosted one gets that only with the user's consent.
    excerpts: str | None = None
    # The chat line for a pick that differs from the fallback. It may use {applied} and {fallback}.
    headline: str | None = None
    always_listed: bool = False  # a task lists its decisions even if no selector was asked
    picks_routes: bool = False  # its candidates' ids are route ids
    local_only: bool = False  # no hosted selector is ever asked
    labelled_rows: bool = True  # it can be trained and evaluated on rows of its class's arguments


def family_names() -> list[str]:
    return sorted(file.stem for file in (FOLDER / "policy").glob("*.toml"))


@cache
def families() -> dict[str, About]:
    """Every family by name, in the order in which Settings shows them."""
    found = {name: msgspec.convert(_file(name)["about"], About) for name in family_names()}
    return dict(sorted(found.items(), key=lambda item: item[1].order))


def about(family: str) -> About:
    """A family that only old receipts still name gets a blank description."""
    return families().get(family) or About(group="", order=0, purpose="")


def families_with_excerpts() -> list[str]:
    return [name for name, family in families().items() if family.excerpts]


def shipped_policy_table(family: str) -> dict[str, Any]:
    return {key: value for key, value in _file(family).items() if key != "about"}


@cache
def _file(family: str) -> dict[str, Any]:
    import tomllib  # the window's first screen does without

    return tomllib.loads((FOLDER / "policy" / f"{family}.toml").read_text("utf-8"))
