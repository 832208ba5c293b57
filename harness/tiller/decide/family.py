"""The base class of a kind of decision, and the query that is built from one."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from functools import cached_property, lru_cache
from typing import Any

from msgspec import Struct

from tiller.base import redaction
from tiller.decide.policy import Policy, shipped_policy
from tiller.decide.routes.catalog import is_forbidden
from tiller.decide.state import redact_state, redact_text
from tiller.model.enums import Mode
from tiller.model.family import about
from tiller.model.menu import Candidate, Menu
from tiller.model.receipt import FallbackBy, Receipt
from tiller.model.selector import Query, ReaderName, Reading
from tiller.settings.managed import FORBIDDEN


class Family(ABC):
    """One decision to make. To add a family, subclass this and add its policy file.

    After the selector answers, the service calls `menu`, `state`, `excerpts` and `tools` again,
    and rejects the pick if anything has changed.
    """

    name: str  # the name of its policy file
    promised: str | None = None  # the user was told so: it is applied if it is on the menu
    pin: str | None = None  # the user's own choice; no selector is asked
    reason_prefix: str = ""  # starts the receipt's reason, for example to explain a second try
    fallback_by: FallbackBy | None = None
    skip: str | None = None  # a reason to use the fallback without asking
    waits_for_model = True  # if not, it only observes until the local model is loaded
    waits_for_download = False  # even in the window, where other decisions fall back meanwhile
    reader: ReaderName | None = None  # answers in place of the local selector

    @cached_property
    def policy(self) -> Policy:
        """The service replaces this with the policy in force."""
        return shipped_policy()

    @classmethod
    def fixed_menu(cls) -> Menu:
        """The menu of a family whose candidates never vary, for `tiller decide`."""
        return Menu([])

    @abstractmethod
    def menu(self) -> Menu: ...

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """What the selector sees, once it is redacted and cut to the policy's `state_fields`."""

    def excerpts(self) -> dict[str, str]:
        """Untrusted text about candidates, by id. The selector sees it, but no receipt has it."""
        return {}

    def fallback(self, menu: Menu) -> str | None:
        """What the host does without a selector. It never grants more than is allowed already."""
        return None

    def note_readings(self, readings: dict[str, Reading]) -> None:
        """What a reader found, by candidate id. Called only if the family is active."""
        return

    def explain(self, receipt: Receipt) -> str | None:
        """Why the decision came out as it did, in one sentence that starts its reason."""
        return None

    def tools(self) -> str | None:
        """A hash of the tool definitions that the pick depends on."""
        return None

    def worker(self, applied: str | None) -> str | None:
        """The name and version of whatever acts on the decision."""
        return None


_redacted = lru_cache(1024)(redact_text)  # candidates mostly repeat from step to step


class Content(Struct):
    """The untrusted part of a question."""

    state: dict[str, Any]
    excerpts: dict[str, str]

    @classmethod
    def of(cls, family: Family) -> "Content":
        return cls(family.state(), family.excerpts())

    def redacted(self, fields: list[str]) -> "Content":
        excerpts = {id: _redacted(text) for id, text in self.excerpts.items()}
        return Content(redact_state(self.state, fields), excerpts)


def allowed_menu(family: Family) -> Menu:
    """The family's menu without the routes that the managed file forbids."""
    menu, managed = family.menu(), family.policy.managed
    if not about(family.name).picks_routes or not managed.forbid_routes:
        return menu
    return menu.without([id for id in menu.ids if is_forbidden(managed, id)], FORBIDDEN)


def query_for(family: Family, shown: Content, menu: Menu) -> Query:
    offered = []
    for number, candidate in enumerate(menu.candidates, 1):
        summary = " ".join(filter(None, [candidate.summary, shown.excerpts.get(candidate.id)]))
        offered.append(
            Candidate(f"c{number}", redaction.mask(summary), candidate.label, candidate.facts)
        )
    name, policy = family.name, family.policy
    return Query(name, policy.families[name].question, shown.state, offered, policy.head_of(name))


def preview_query(family: Family, policy: Policy) -> Query:
    """The query that a selector would get. Nothing is sent or recorded."""
    family.policy = policy
    rules, menu = policy.families[family.name], allowed_menu(family)
    menu = menu.shortlist(rules.bounds.max_candidates, family.fallback(menu))
    return query_for(family, Content.of(family).redacted(rules.state_fields), menu)


EXCERPTS_KEY = "excerpts"  # in the stored state, beside the policy's fields


def answering_mode(mode: Mode, family: str, sharing: Collection[str]) -> Mode:
    """A family's excerpts go to a hosted selector only if the family is in `sharing`."""
    is_private = about(family).local_only or (about(family).excerpts and family not in sharing)
    return "local" if mode == "hosted" and is_private else mode
