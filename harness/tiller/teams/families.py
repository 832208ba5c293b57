"""The decisions that teams make: whether to form one, and which roles take part."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from tiller.decide.family import Family
from tiller.model.events import Chooser
from tiller.model.lanes import CHOOSERS
from tiller.model.menu import Candidate, Menu
from tiller.model.receipt import FallbackBy
from tiller.teams import prompt_parts
from tiller.teams.roles import Role, by_keywords, shipped_roles

OWN_ROLE = "Your own role"  # the label of each, since its name is the user's text


class RoleChoice(Family):
    """The menu is in order of keyword matches, so a shortlist keeps the likeliest."""

    def __init__(self, task: str, roles: Sequence[Role], suggested: str | None = None) -> None:
        """`suggested` is the chat model's role, which then is the fallback."""
        self._task = task
        self.roles = {role.public_id: role for role in by_keywords(roles, task)}
        self._suggested = next((id for id, r in self.roles.items() if r.id == suggested), None)
        self.fallback_chooser: Chooser = "keywords"

    def menu(self) -> Menu:
        return Menu([self._candidate(id, role) for id, role in self.roles.items()])

    def _candidate(self, id: str, role: Role) -> Candidate:
        own = ("One of the user's own roles.", OWN_ROLE)
        summary, label = own if role.file else (role.summary, role.name)
        return Candidate(id, summary, label, facts={"keywords": role.matches(self._task)})

    def excerpts(self) -> dict[str, str]:
        return {id: f"{role.name}. {role.summary}" for id, role in self.roles.items() if role.file}

    def state(self) -> dict[str, Any]:
        return {"task": self._task}

    def fallback(self, menu: Menu) -> str | None:
        chooser: FallbackBy = "chat" if self._suggested in menu.ids else "keywords"
        self.fallback_chooser = self.fallback_by = chooser
        self.reason_prefix = f"Without the selector, {CHOOSERS[chooser]} chooses."
        return self._suggested if self._suggested in menu.ids else next(iter(menu.ids), None)


class LanePlanningFamily(RoleChoice):
    name = "lane-planning"

    def __init__(self, task: str, roles: Sequence[Role] | None = None) -> None:
        """`task` is the lane's part of the prompt, or all of it."""
        roles = shipped_roles() if roles is None else roles
        super().__init__(task, [role for role in roles if role.member])


Seat = Literal["member", "leader"]


class TeamSelectionFamily(RoleChoice):
    name = "team-selection"

    def __init__(
        self,
        task: str,
        seat: Seat = "member",
        roles: Sequence[Role] | None = None,
        suggested: str | None = None,
    ) -> None:
        """`task` is the seat's part of the prompt, or all of it."""
        roles = shipped_roles() if roles is None else roles
        super().__init__(task, [role for role in roles if getattr(role, seat)], suggested)


STRONG = 3  # listed parts for lanes, or roles whose keywords occur for a team

_SUMMARIES = {
    "single": "One agent does one coherent job: a feature, a fix, a refactoring or a question.",
    "team": (
        "Specialists take one large job from several sides, such as design, security and tests."
    ),
    "multitask": "Several separate, independent jobs are done in parallel, each in its own lane.",
    "verification": "A change must be proved: verify it, and make sure that the tests pass.",
}
_PROOF = re.compile(
    r"\b(?:verif\w+|prove|make sure|ensure|regress\w+|pass(?:es|ing)?|failing|green)\b", re.I
)


class TaskStrategyFamily(Family):
    name = "task-strategy"

    def __init__(
        self,
        task: str,
        roles: Sequence[Role] | None = None,
        *,
        has_check: bool = True,
        has_budget: bool = True,
    ) -> None:
        self._task = task
        roles = shipped_roles() if roles is None else roles
        members = [role for role in roles if role.member]
        short = None if has_budget else "the budget is too small for several agents"
        if len(members) < STRONG:
            short = "there are too few roles"
        is_broad = sum(role.matches(task) > 0 for role in members) >= STRONG
        is_listed = len(prompt_parts.parts_named(task)) >= STRONG
        wants_proof = _PROOF.search(
            task[: prompt_parts.READ_CHARACTERS]
        ) and not prompt_parts.only_looks(task)
        self._exclusions = {
            "team": short
            or _unless(any(role.leader for role in roles), "no role can lead")
            or _unless(is_broad, "the task calls for too few roles"),
            "multitask": short or _unless(is_listed, "the task lists too few parts"),
            "verification": _unless(has_check, "there is no check to run")
            or _unless(bool(wants_proof), "the task asks for no proof"),
        }

    @classmethod
    def fixed_menu(cls) -> Menu:
        return cls("").menu()

    def menu(self) -> Menu:
        every = [Candidate(id, summary, id.capitalize()) for id, summary in _SUMMARIES.items()]
        return Menu.of(every, self._exclusions)

    def state(self) -> dict[str, Any]:
        return {"task": self._task}

    def fallback(self, menu: Menu) -> str:
        return "single"


def _unless(holds: bool, reason: str) -> str | None:
    return None if holds else reason
