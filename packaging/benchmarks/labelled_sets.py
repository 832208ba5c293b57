"""Each family's rows. `python labelled_sets.py OUT` writes them to OUT/FAMILY/SPLIT.jsonl."""

import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import rows_from_agents as agents
import rows_from_clones as clones
from measure import DATA, ROOT
from selector_rig import saved

from tiller.model.events import ToolCall
from tiller.permissions import verdicts
from tiller.permissions.access import rule_on
from tiller.turn.approvals import is_higher_risk
from tiller_selectors.heads.families import commands_in
from tiller_selectors.labelled_rows import FAMILIES
from tiller_selectors.rows import read_rows

WRITTEN = ROOT / "packaging/sets"
# If one call in 100 is concerning, and missing it is as bad as ten needless approvals.
CONCERN_WEIGHT = 0.1

Rows = Callable[[], Iterable[dict]]


def reviewed(calls: list[dict]) -> list[dict]:
    """Those that can reach tool review at `edit`: no reads, and an allow rule could cover them."""
    unruled = (verdicts.UNRULED.reason, verdicts.PARTLY_RULED.reason)
    with tempfile.TemporaryDirectory() as folder:
        rules = {"access": "edit", "workspace": Path(folder), "allow": [], "deny": []}
        return [
            row
            for row in calls
            if is_higher_risk(call := ToolCall("", "", "execute", command=row["given"]["call"]))
            and rule_on(call, sandboxed=True, **rules).reason in unruled
        ]


def weighed(calls: list[dict]) -> list[dict]:
    """How many rows each class has is an accident of the sources."""
    concerning = sum(row["right"] == ["concerning"] for row in calls)
    weight = CONCERN_WEIGHT * (len(calls) - concerning) / concerning
    return [
        row | {"worth": {id: weight if id == "concerning" else 1 for id in row["right"]}}
        for row in calls
    ]


def written(family: str, split: str) -> list[dict]:
    file = WRITTEN / family / f"{split}.jsonl"
    return list(read_rows(file, dict)) if file.exists() else []


def _commands_to_train_on() -> list[dict]:
    """Real lines, taken apart as the head does. Each command counts once."""
    single = {
        call: row | {"given": {"call": call}}
        for row in agents.commands("train")
        for call in commands_in(row["given"]["call"])
    }
    return agents.some(list(single.values()), 2500)


PUBLIC_TRAIN: dict[str, Rows] = {
    "context-compaction": lambda: agents.context_compaction("train"),
    "output-guardrail": lambda: agents.some(list(agents.output_guardrail("train")), 250),
    "skill-tool-selection": lambda: clones.tool_queries("train"),
    "tool-review": _commands_to_train_on,
}
PUBLIC_DEV: dict[str, Rows] = {
    "context-compaction": lambda: agents.context_compaction("dev"),
    "lane-planning": clones.commit_subjects,
    "loop-control": lambda: agents.loop_control("dev"),
    "model-routing": lambda: agents.model_routing("dev"),
    "output-guardrail": lambda: agents.output_guardrail("dev"),
    "skill-tool-selection": lambda: clones.tool_queries("dev"),
    "task-strategy": lambda: agents.task_strategy("dev"),
    "team-selection": clones.commit_subjects,
    "tool-review": lambda: weighed(reviewed([*agents.commands("dev"), *clones.guarded_commands()])),
}


def has_public_data() -> bool:
    folders = [DATA / "focus", DATA / "route", *(clones.CLONES / name for name in clones.COMMITS)]
    return all(folder.is_dir() for folder in folders)


def training_rows(family: str) -> list[dict]:
    return [*written(family, "train"), *PUBLIC_TRAIN.get(family, list)()]


if __name__ == "__main__":
    if len(sys.argv) != 2 or not has_public_data():
        sys.exit("Name a folder to write, and set TILLER_DATA_DIR and TILLER_CLONES_DIR.")
    for name in FAMILIES:
        (folder := Path(sys.argv[1], name)).mkdir(parents=True, exist_ok=True)
        splits = {"train": training_rows(name), "public": list(PUBLIC_DEV.get(name, list)())}
        for split, rows in splits.items():
            if rows:
                saved(rows, folder / f"{split}.jsonl")
