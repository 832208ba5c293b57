"""`tiller decisions`, for the record as a whole: figures, exports, the chain and its upkeep."""

import re
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from cyclopts import Parameter

from tiller.base.paths import data_folder
from tiller.errors import TillerError, UsageError
from tiller.model.enums import Mode
from tiller.model.receipt import Kind, ReceiptFilter, project_id
from tiller.record.figures import SectionName
from tiller_app.cli.decisions import TABLE_ROWS, Limit
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_app.wiring import build_host

_LATEST = datetime(8000, 1, 1, tzinfo=UTC)
_KINDS: dict[str, Kind] = {"receipts": "receipt", "approvals": "approval", "turns": "turn"}


@Parameter(name="*")
@dataclass
class Scope:
    """
    Args:
        since: From this day or time on, such as 2027-01-31. In UTC, unless it names an offset.
        until: Up to, and without, this day or time.
        project: Only this project: its folder, or its id in a receipt.
        family: Only this kind of decision, such as route or focus.
        mode: Only this selector mode.
        task: Only this task.
    """

    since: str | None = None
    until: str | None = None
    project: str | None = None
    family: str | None = None
    mode: Mode | None = None
    task: str | None = None

    def wanted(self) -> ReceiptFilter:
        since, until, project = _moment(self.since), _moment(self.until), self.project
        if since and until and since >= until:
            raise UsageError("The period is empty. Give an --until that is later than --since.")
        if project and not re.fullmatch("p_[0-9a-f]{12}", project):
            project = project_id(str(Path(project).expanduser().resolve()))
        family = self.family and self.family.lower()
        return ReceiptFilter(
            since=since, until=until, project=project, family=family, mode=self.mode, task=self.task
        )


def stats(
    *,
    scope: Scope | None = None,
    section: SectionName | None = None,
    limit: Limit = None,
    json: JsonFlag = False,
) -> None:
    """Insights: who decided, how fast, at what cost, and which rules fired.

    Args:
        section: Only this section.
        limit: At most this many tasks. By default the table has 50 and --json has all.
    """
    wanted = (scope or Scope()).wanted()
    most = TABLE_ROWS if limit is None and not json else limit
    found = build_host().record.insights(wanted, most if section in (None, "tasks") else 0)
    # Turns and approvals have no family, and must not hide that one was mistyped.
    matched = [each for each in found if each.name == "decisions" or not wanted.family]
    if not any(figure.size for each in matched for figure in each.figures):
        tell("No receipt matches." if wanted.given() else "No decisions yet.")
        return
    for each in found:
        if section not in (None, each.name):
            continue
        if json:
            say_json({"section": each.name} | figure.values for figure in each.figures)
        else:
            say(f"{each.title}. {each.note if each.figures else 'Nothing to show.'}".strip())
            if each.figures:
                say_table(each.headings, (figure.cells for figure in each.figures))
            say()


def export(
    *,
    format: Literal["csv", "jsonl", "html"],
    of: Literal["receipts", "approvals", "turns"] = "receipts",
    scope: Scope | None = None,
) -> None:
    """Write the record to standard output, oldest first, and its head to standard error.

    Args:
        format: csv for a spreadsheet, jsonl for a program, or html for a report in plain words.
        of: What csv and jsonl list. The report has all three.
    """
    wanted, out = (scope or Scope()).wanted(), sys.stdout.buffer
    try:
        report = build_host().record.export(format, out.write, wanted, _KINDS[of])
        out.flush()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise TillerError(f"The export is incomplete: {error.strerror}.") from error
    if report.problem:
        tell(f"The record is broken. {report.problem}")
    tell(f"Head: {report.head or 'none'}")


def verify(*, head: str | None = None, json: JsonFlag = False) -> int:
    """Check the hash chain. Exits 1 and names the first broken receipt.

    Args:
        head: The head that an earlier export printed, to find a cut tail too.
    """
    report = build_host().record.verify(head)
    if not (report.head or report.problem):
        tell(f"The record in {data_folder()} is empty, so there was nothing to check.")
    if json:
        say_json([report])
    else:
        say(report.problem or f"{report.in_words()} Head: {report.head or 'none'}")
    return 1 if report.problem else 0


def prune() -> None:
    """Remove what is older than retention_days now, and not after the next turn."""
    say(f"Pruned {build_host().record.prune():,} entries.")


def send() -> None:
    """Send the collector what it does not have yet."""
    say(f"Sent {build_host().record.send():,} spans.")


def _moment(text: str | None) -> str | None:
    try:
        if text is None:
            return None
        given = datetime.fromisoformat(text)
        given = given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
        return min(given, _LATEST).isoformat(timespec="milliseconds")
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is no day or time. Write it as 2027-01-31T09:00.") from None
