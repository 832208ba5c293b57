"""Scenarios written by hand: the questions of `tiller decide`, each with an expected pick."""

import hashlib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tiller.decide.policy import Policy
from tiller.decide.routes.evidence import PRIORS_FILE
from tiller.decide.state import redact_state, redact_text
from tiller.errors import UsageError
from tiller.record.policy.scenarios import Scenario
from tiller.settings.documents import known, read_toml
from tiller_app.callers_menu import CallersMenu, Offered


class _Written(Struct):
    family: str
    state: dict[str, Any]
    candidates: Annotated[list[Offered], Meta(min_length=2)]
    fallback: str | None = None
    expect: str | None = None
    title: str = ""


class _File(Struct):
    scenarios: Annotated[list[_Written], Meta(min_length=1)]


def read_scenarios(file: Path, policy: Policy) -> list[Scenario]:
    scenarios = []
    for number, written in enumerate(read_toml(file, _File).scenarios, 1):
        try:
            scenarios.append(_scenario(written, policy, f"{file.stem} #{number}"))
        except (UsageError, ValueError) as error:
            cause = str(error).partition(" Send {")[0].rstrip(".")
            raise UsageError(f"{file} has a mistake in [scenarios #{number}]: {cause}.") from error
    return scenarios


def _scenario(written: _Written, policy: Policy, title: str) -> Scenario:
    name = known(written.family, policy.families, "family")
    question = {key: getattr(written, key) for key in ("state", "candidates", "fallback")}
    family = CallersMenu(name, question)
    family.policy, fields = policy, policy.families[name].state_fields
    if unseen := family.unseen_fields:
        raise ValueError(f"the state cannot hold `{unseen[0]}`. It may hold: {', '.join(fields)}")
    menu = family.menu()
    # From its question, so that reading the file again adds no scenario twice.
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
