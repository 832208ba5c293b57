"""Questions that come from outside a task: from `tiller decide`, or from a file of scenarios."""

import hashlib
import pkgutil
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
from msgspec import Meta, Struct

from tiller.decide.families.focus import FocusFamily, Step
from tiller.decide.family import Family
from tiller.decide.policy import Policy, shipped_policy
from tiller.decide.routes.evidence import PRIORS_FILE, Evidence, prior_for
from tiller.decide.state import MAX_TEXT, redact_state, redact_text, scrub
from tiller.errors import UsageError
from tiller.model.enums import Focus, Tier
from tiller.model.family import about
from tiller.model.menu import Candidate, Excluded, Menu
from tiller.record.policy.scenarios import Scenario
from tiller.settings.documents import known, read_toml

#: Decisions: Candidates given to `tiller decide`.
MAX_CANDIDATES = 1000
SHAPE = '{"state": {…}, "candidates": [{"id": "…", "summary": "…"}]}'
DESKTOP_ACTION = "desktop-action"


class Offered(Struct):
    id: Annotated[str, Meta(min_length=1, max_length=200)]
    summary: Annotated[str, Meta(max_length=MAX_TEXT)]
    tier: Tier | None = None  # for `route`, whose head then weighs the model's benchmark figures
    risk: Any = None  # these two are for `desktop-action`
    reversible: Any = None


class Question(Struct):
    state: dict[str, Any]
    candidates: Annotated[list[Offered], Meta(max_length=MAX_CANDIDATES)]
    fallback: str | None = None


class CallersMenu(Family):
    """A caller's own state and candidates, decided as one of the policy's families."""

    def __init__(self, name: str, question: object) -> None:
        """Raises UsageError."""
        self.name = name = name.lower()
        policies = shipped_policy().families
        if name not in policies:
            known = ", ".join(policies)
            raise UsageError(f"This version of Tiller has no family {name!r}. It has: {known}.")
        try:
            self._question = asked = msgspec.convert(question, Question)
            self._state = _state(name, asked.state)
        except msgspec.ValidationError as error:
            raise UsageError(f"The question has a mistake: {error}. Send {SHAPE}.") from error
        ids = Counter(offered.id for offered in asked.candidates)
        if repeated := [id for id, count in ids.items() if count > 1]:
            raise UsageError(f"The id {repeated[0]!r} is there twice. Give each candidate its own.")
        if asked.fallback is not None and asked.fallback not in ids:
            raise UsageError(f"The fallback {asked.fallback!r} must be a candidate's id.")
        self._own = _own_candidates(name)
        self.unseen_fields = [key for key in self._state if key not in policies[name].state_fields]

    def menu(self) -> Menu:
        menu, head = Menu([], []), self.policy.heads.get(PRIORS_FILE)
        for offered in self._question.candidates:
            if self.name == DESKTOP_ACTION and (reason := _why_not_harmless(offered)):
                menu.excluded.append(Excluded(offered.id, "", reason))
            elif own := self._own.get(offered.id.lower()):
                summary = scrub(offered.summary)
                menu.candidates.append(Candidate(offered.id, summary, own.label, own.facts))
            else:
                menu.candidates.append(_candidate(self.name, offered, head))
        return menu

    def state(self) -> dict[str, Any]:
        return self._state

    def fallback(self, menu: Menu) -> str | None:
        """A route falls back to the first, and a focus to none."""
        if self._question.fallback in menu.ids:
            return self._question.fallback
        return next(iter(menu.ids), None) if about(self.name).picks_routes else None


class _FocusState(Struct):
    task: str = ""
    steps: list[Step] = []


def _state(family: str, state: dict[str, Any]) -> dict[str, Any]:
    if family in ("choice", DESKTOP_ACTION):
        return {"state": state}
    if family == "focus":
        given = msgspec.convert(state, _FocusState)
        rest = {key: value for key, value in state.items() if key not in {"task", "steps"}}
        return FocusFamily(given.task, given.steps, "full", str, "").state() | rest
    return state


def _candidate(family: str, offered: Offered, head: str | None) -> Candidate:
    facts = {}
    if family == "focus" and offered.id.lower() in get_args(Focus):
        facts = {"focus": offered.id.lower()}
    elif about(family).picks_routes and offered.tier:
        name, _, effort = offered.id.partition("#")
        prior = prior_for(name, offered.tier, head, effort)
        facts = msgspec.to_builtins(Evidence(offered.tier, prior))
    return Candidate(offered.id, scrub(offered.summary), facts=facts)


def _why_not_harmless(offered: Offered) -> str | None:
    if not (isinstance(offered.risk, str) and offered.risk.lower() == "low"):
        return 'it lacks "risk": "low"'
    return None if offered.reversible is True else 'it lacks "reversible": true'


def _own_candidates(family: str) -> dict[str, Candidate]:
    """The candidates of a family with a fixed menu, whose head needs their labels and facts."""
    code = about(family).code
    menu = pkgutil.resolve_name(code).fixed_menu() if code else Menu([])
    barred = [Candidate(each.id, "", each.label) for each in menu.excluded]
    return {candidate.id: candidate for candidate in [*menu.candidates, *barred]}


class _ScenarioEntry(Struct):
    family: str
    state: dict[str, Any]
    candidates: Annotated[list[Offered], Meta(min_length=2)]
    fallback: str | None = None
    expect: str | None = None
    title: str = ""


class _ScenarioFile(Struct):
    scenarios: Annotated[list[_ScenarioEntry], Meta(min_length=1)]


def read_scenarios(file: Path, policy: Policy) -> list[Scenario]:
    scenarios = []
    for number, written in enumerate(read_toml(file, _ScenarioFile).scenarios, 1):
        try:
            scenarios.append(_scenario(written, policy, f"{file.stem} #{number}"))
        except (UsageError, ValueError) as error:
            cause = str(error).partition(" Send {")[0].rstrip(".")
            raise UsageError(f"{file} has a mistake in [scenarios #{number}]: {cause}.") from error
    return scenarios


def _scenario(written: _ScenarioEntry, policy: Policy, title: str) -> Scenario:
    name = known(written.family, policy.families, "family")
    question = {key: getattr(written, key) for key in ("state", "candidates", "fallback")}
    family = CallersMenu(name, question)
    family.policy, fields = policy, policy.families[name].state_fields
    if unseen := family.unseen_fields:
        raise ValueError(f"the state cannot hold `{unseen[0]}`. It may hold: {', '.join(fields)}")
    menu = family.menu()
    # The id is a hash of the question, so reading the file again adds no duplicates.
    digest = hashlib.sha256(msgspec.json.encode([name, question])).hexdigest()
    return Scenario(
        id=f"s_{digest[:12]}",
        family=name,
        title=redact_text(written.title) or title,
        expect=written.expect,
        state=redact_state(family.state(), fields),
        candidates=menu.candidates,
        fallback=family.fallback(menu),
        priors=policy.heads.get(PRIORS_FILE),
    )
