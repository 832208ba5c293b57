"""How many of real agents' commands Tiller asks about, at `edit` and with no sandbox.

The rows are those of the focus family. Each command is ruled on in an empty repository, with the
author's own folder replaced by that one. "Always allow" is clicked wherever it is offered, and
lasts for the source's project. No command runs, except the searches and diffs that Tiller previews.
"""

import gzip
import json
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from measure import DATA, Row

from tiller.model.events import ToolCall
from tiller.permissions.access import rule_on

DEV = DATA / "focus/dev.jsonl.gz"
# A file tool's input is a path or a pattern, which the rows do not mark.
COMMAND = re.compile(r"(\w+=\S+ +)*[a-z][\w.-]* +\S|(ls|pwd)\Z")
SHELL_TOOLS = ("run", "vcs", "fs", "setup")
CUT_AT = 200
READERS = re.compile(r"(git|ls|cat|sed|rg|grep|find|head|tail|wc|nl|cd|pwd|echo|jq|gh)\b")


def commands(rows: Path, workspace: Path) -> list[tuple[str, str]]:
    found = []
    with gzip.open(rows, "rt") as lines:
        for row in map(json.loads, lines):
            own = re.compile(rf"(?<![\w.])/[\w./-]*?/{re.escape(row['source'].split('/')[1])}\b")
            for step in row["steps"]:
                text = step.get("input") or ""
                is_command = step["tool"] in SHELL_TOOLS or READERS.match(text)
                if is_command and COMMAND.match(text) and len(text) < CUT_AT:
                    found.append((row["source"], own.sub(str(workspace), text)))
    return found


def run() -> Iterator[Row]:
    if not DEV.exists():
        yield Row("commands that are asked, on dev", "", "no rows in TILLER_DATA_DIR", None)
        return
    with tempfile.TemporaryDirectory() as folder:
        workspace = Path(folder).resolve()
        subprocess.run(["git", "init", "-q", folder], check=True)
        counts: Counter[str] = Counter()
        grants: defaultdict[str, list[str]] = defaultdict(list)
        for project, command in commands(DEV, workspace):
            call = ToolCall("", "", "execute", command=command)
            ruling = rule_on(
                call,
                access="edit",
                workspace=workspace,
                allow=[],
                deny=[],
                sandboxed=False,
                grants=grants[project],
            )
            counts.update(["commands", ruling.verdict])
            if ruling.rule:
                grants[project].append(ruling.rule)
    figure = f"{counts['ask']:,} of {counts['commands']:,}"
    yield Row("commands that are asked, on dev", "", figure, None)
