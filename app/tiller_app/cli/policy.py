"""`tiller policy`."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from tiller.base.formatting import local_time, sentence_case
from tiller.host.policy import (
    Change,
    Entry,
    PolicyService,
    Proposal,
    Replay,
    Scenario,
    as_toml,
    finding_lines,
)
from tiller.settings.documents import read_bytes
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_app.wiring import build_host

if TYPE_CHECKING:
    from tiller_selectors.registry import Selectors


def show(*, json: JsonFlag = False) -> None:
    """Print the policy in force, as TOML that can be edited and proposed."""
    service = open_policy()
    policy, waiting = service.snapshot(), service.proposals()
    if json:
        chosen = {"settings": policy.settings, "managed": policy.managed, "release": policy.release}
        rules, ids = msgspec.to_builtins(policy.rules), [each.id for each in waiting]
        say_json([{"version": policy.version, **rules, **chosen, "proposals": ids}])
        return
    say(as_toml(policy), end="")
    for proposal in waiting:
        tell(f"Proposal {proposal.id} waits for a review. {proposal.note}")


def propose(file: Path, /, *, json: JsonFlag = False) -> None:
    """Propose the changes in a file. The policy in force stays as it is.

    Args:
        file: What `tiller policy show` printed, edited; or only the keys to change.
    """
    proposal = open_policy().propose(read_bytes(file), str(file), "From a file.")
    if json:
        say_json([proposal])
    else:
        say_proposal(proposal)


def proposals(*, json: JsonFlag = False) -> None:
    """List the proposals that wait for a review."""
    waiting = open_policy().proposals()
    if json:
        say_json(waiting)
        return
    rows = [
        [p.id, local_time(p.time), p.by, len(p.changes), "yes" if p.replay else "no", p.note]
        for p in waiting
    ]
    header = ["id", "time", "by", "changes", "replayed", "note"]
    say_table(header, rows, empty="No proposal waits for a review.")


def replay(id: str, /, *, hosted: bool = False, json: JsonFlag = False) -> None:
    """Decide every scenario under the policy in force and under a proposal. Nothing is run.

    Args:
        id: The proposal.
        hosted: Put the scenarios to the hosted service, which may charge for them.
    """
    from tiller_app.cli.selector import DownloadBar
    from tiller_selectors.registry import Selectors

    service = open_policy(selectors := Selectors(DownloadBar().show))

    async def compare() -> Replay:
        try:
            return await service.replay(id, hosted=hosted)
        finally:
            await selectors.close()

    report = asyncio.run(compare())
    if json:
        say_json([report])
        return
    say(f"Proposal {id}: version {report.old} → {report.new}")
    _say_changes(report.changes)
    kept = {scenario.id: scenario for scenario in service.scenarios()}
    for finding in report.findings:
        if scenario := kept.get(finding.scenario):
            say(f"\n{sentence_case(finding.verdict)}: {scenario.title} ({scenario.id})")
            say("\n".join(f"  {line}" for line in finding_lines(finding, scenario)))
    say(f"\n{report.in_words()}")
    tell(f"Next: tiller policy approve {id} --by NAME, or tiller policy reject {id}")


def approve(id: str, /, *, by: str, json: JsonFlag = False) -> None:
    """Put a proposal in force. It needs a replay against the policy that is in force now.

    Args:
        id: The proposal.
        by: The name of the person who approves it.
    """
    service = open_policy()
    _say_act(service, service.approve(id, by), json)


def reject(id: str, /, *, by: str | None = None, json: JsonFlag = False) -> None:
    """Close a proposal without putting it in force.

    Args:
        id: The proposal.
        by: Who rejects it. By default, your login name.
    """
    service = open_policy()
    _say_act(service, service.reject(id, by), json)


def rollback(*, by: str | None = None, json: JsonFlag = False) -> None:
    """Take back the latest approval that still stands.

    Args:
        by: Who takes it back. By default, your login name.
    """
    service = open_policy()
    _say_act(service, service.rollback(by), json)


def history(*, json: JsonFlag = False) -> None:
    """List all that has happened to the policy, the oldest first."""
    entries = open_policy().history()
    if json:
        say_json(entries)
        return
    for entry in entries:
        said = f"{entry.headline} by {entry.actor}. {entry.note}".strip()
        say(f"{local_time(entry.time)}  {entry.version}  {said}")
        for change in entry.changes:
            say(f"    {change.in_words()}")


def keep(receipt: str, /, *, expect: str | None = None, json: JsonFlag = False) -> None:
    """Keep a receipt as a scenario for replays.

    Args:
        receipt: Its id, from `tiller decisions list`.
        expect: The candidate that should be applied, or none to leave it to the fallback.
    """
    _say_scenarios([build_host().policy.keep_scenario(receipt, expect)], json)


def import_scenarios(file: Path, /, *, json: JsonFlag = False) -> None:
    """Add the scenarios of a TOML file: all of them, or none if one has a mistake.

    Args:
        file: A TOML file of scenarios.
    """
    from tiller_app.callers_menu import read_scenarios

    service = open_policy()
    service.add_scenarios(written := read_scenarios(file, service.current()))
    _say_scenarios(written, json)


def scenarios(*, json: JsonFlag = False) -> None:
    """List the scenarios."""
    _say_scenarios(open_policy().scenarios(), json)


def forget(id: str, /) -> None:
    """Delete a scenario.

    Args:
        id: The scenario, as `tiller policy scenarios` shows it.
    """
    open_policy().remove_scenario(id)


def open_policy(selectors: "Selectors | None" = None) -> PolicyService:
    host = build_host(selectors=selectors)
    _ = host.settings.current  # a broken file is an error here too
    if problem := host.policy.sync_file():
        tell(problem)
    return host.policy


def say_proposal(proposal: Proposal) -> None:
    say(f"Proposal {proposal.id}")
    _say_changes(proposal.changes)
    tell(f"Nothing has changed yet. Next: tiller policy replay {proposal.id}")


def _say_changes(changes: list[Change]) -> None:
    lines = [change.in_words() for change in changes] or ["No change from the policy in force."]
    say("\n".join(f"  {line}" for line in lines))


def _say_act(service: PolicyService, entry: Entry, json: bool) -> None:
    service.sync_file()  # a mistake in the file has been reported already
    if json:
        say_json([entry])
        return
    say(f"{entry.headline}. Version {entry.version} is in force.")
    if entry.changes:
        _say_changes(entry.changes)


def _say_scenarios(kept: list[Scenario], json: bool) -> None:
    if json:
        say_json(kept)
        return
    rows = [[each.id, each.family, each.expect or "–", each.title] for each in kept]
    empty = "No scenarios yet. Keep one with `tiller policy keep RECEIPT`."
    say_table(["id", "family", "expected", "title"], rows, empty=empty)
