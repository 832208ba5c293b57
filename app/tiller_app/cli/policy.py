"""`tiller policy`."""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec

from tiller.base.formatting import local_time, sentence_case
from tiller.errors import UsageError
from tiller.record.policy.document import as_toml, propose_text, sync_policy_file
from tiller.record.policy.history import Change, Entry, PolicyInForce
from tiller.record.policy.proposals import Proposal, Replay, Review
from tiller.record.policy.replay import finding_lines
from tiller.record.policy.scenarios import Scenario
from tiller.record.policy.scenarios import keep as keep_scenario
from tiller.settings.documents import read_bytes
from tiller.settings.file import SettingsFile
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_app.cli.stores import open_stores


def show(*, json: JsonFlag = False) -> None:
    """Print the policy in force, as TOML that can be edited and proposed."""
    review = open_review()
    policy, waiting = review.policy.snapshot(), review.proposals()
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
    proposal = propose_text(open_review(), read_bytes(file), str(file), "From a file.")
    if json:
        say_json([proposal])
    else:
        say_proposal(proposal)


def proposals(*, json: JsonFlag = False) -> None:
    """List the proposals that wait for a review."""
    waiting = open_review().proposals()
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

    review = open_review()

    async def compare() -> Replay:
        selectors, settings = Selectors(DownloadBar().show), review.policy.settings.current
        try:
            return await review.replay(
                id, lambda mode: selectors.get(mode, settings), hosted=hosted
            )
        finally:
            await selectors.close()

    report = asyncio.run(compare())
    if json:
        say_json([report])
        return
    say(f"Proposal {id}: version {report.old} → {report.new}")
    _say_changes(report.changes)
    kept = {scenario.id: scenario for scenario in review.scenarios.all()}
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
    review = open_review()
    _say_act(review, review.approve(id, by), json)


def reject(id: str, /, *, by: str | None = None, json: JsonFlag = False) -> None:
    """Close a proposal without putting it in force.

    Args:
        id: The proposal.
        by: Who rejects it. By default, your login name.
    """
    review = open_review()
    _say_act(review, review.reject(id, by), json)


def rollback(*, by: str | None = None, json: JsonFlag = False) -> None:
    """Take back the latest approval that still stands.

    Args:
        by: Who takes it back. By default, your login name.
    """
    review = open_review()
    _say_act(review, review.rollback(by), json)


def history(*, json: JsonFlag = False) -> None:
    """List all that has happened to the policy, the oldest first."""
    entries = open_review().history.entries()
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
    _say_scenarios([keep_scenario(*open_stores(), receipt, expect)], json)


def import_scenarios(file: Path, /, *, json: JsonFlag = False) -> None:
    """Add the scenarios of a TOML file: all of them, or none if one has a mistake.

    Args:
        file: A TOML file of scenarios.
    """
    from tiller_app.callers_menu import read_scenarios

    review = open_review()
    review.scenarios.add(written := read_scenarios(file, review.policy.current()))
    _say_scenarios(written, json)


def scenarios(*, json: JsonFlag = False) -> None:
    """List the scenarios."""
    _say_scenarios(open_review().scenarios.all(), json)


def forget(id: str, /) -> None:
    """Delete a scenario.

    Args:
        id: The scenario, as `tiller policy scenarios` shows it.
    """
    open_review().scenarios.remove(id)


def open_review() -> Review:
    tasks, receipts = open_stores()
    _ = (settings := SettingsFile()).current  # a broken file is an error here too
    review = Review(PolicyInForce(receipts.database, settings), tasks.database)
    try:
        sync_policy_file(review)
    except UsageError as error:
        tell(f"{error} The edit has no effect. Correct the file, or delete it.")
    return review


def say_proposal(proposal: Proposal) -> None:
    say(f"Proposal {proposal.id}")
    _say_changes(proposal.changes)
    tell(f"Nothing has changed yet. Next: tiller policy replay {proposal.id}")


def _say_changes(changes: list[Change]) -> None:
    lines = [change.in_words() for change in changes] or ["No change from the policy in force."]
    say("\n".join(f"  {line}" for line in lines))


def _say_act(review: Review, entry: Entry, json: bool) -> None:
    with suppress(UsageError):  # it has been told of already
        sync_policy_file(review)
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
