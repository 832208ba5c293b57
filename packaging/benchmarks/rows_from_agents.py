"""Labelled rows derived from what real agents did. docs/evidence.md credits the sources."""

import random
import re
from collections.abc import Iterator
from itertools import pairwise

import msgspec
from measure import DATA
from selector_rig import route_rows

from tiller.decide.families.context_compaction import LATEST, ContextCompactionFamily
from tiller.decide.families.loop_control import RECENT
from tiller.decide.routes.value import WORTH
from tiller.teams.strategy import Strategy
from tiller_selectors.rows import FocusRow, read_rows

# Each vendor's cheaper or older model, and its flagship.
PAIRS = [
    ("claude-sonnet-4-5", "claude-opus-4-5"),
    ("claude-sonnet-4-6", "claude-opus-4-8"),
    ("deepseek-v3.2-reasoner", "deepseek-v4-pro"),
    ("gemini-3-flash", "gemini-3.1-pro"),
    ("glm-4.7", "glm-5.1"),
    ("gpt-5.4", "gpt-5.5"),
    ("kimi-k2.5", "kimi-k2.6"),
    ("qwen3.5-flash", "qwen3.6-plus"),
]
FILE_NAME = re.compile(r"[\w-]+\.[A-Za-z]\w{0,7}\b")
COMPLAINT = re.compile(
    r"\b(still (not|no|fail|see|get|broken|does|is|show)\w*"
    r"|(does|did|is)(n'?t| not) (work|right)\w*"
    r"|not working|that'?s (wrong|not)|you (forgot|missed|broke|didn'?t)|same (error|issue))\b",
    re.IGNORECASE,
)


class Turn(FocusRow):
    turn: int = 0
    resolved: bool | None = None


def turns(split: str) -> list[Turn]:
    return list(read_rows(DATA / f"focus/{split}.jsonl.gz", Turn))


def some(rows: list, count: int) -> list:
    return random.Random(0).sample(rows, min(count, len(rows)))


def row(turn: Turn, given: dict, right: list[str], step: int = 0) -> dict:
    return {"id": f"{turn.id}:{step}", "group": turn.group, "given": given, "right": right}


def model_routing(split: str) -> Iterator[dict]:
    """Either model may be the configured one. A pick is worth its solved task, less its cost."""
    for task in route_rows(split):
        for cheap, strong in PAIRS:
            made = [task.outcomes[f"openhands/{model}"] for model in (cheap, strong)]
            if any(attempt.cost is None for attempt in made):
                continue
            values = [WORTH["best"] * bool(attempt.resolved) - attempt.cost for attempt in made]
            worth = dict(zip(["cheap", "strong"], values, strict=True))
            for tier in worth:
                yield {
                    "id": f"{task.id}:{cheap}:{tier}",
                    "group": task.id,
                    "given": dict(prompt=task.task, cheap=cheap, strong=strong, configured=tier),  # noqa: C408
                    "right": [max(worth, key=worth.get)],
                    "worth": worth,
                }


def task_strategy(split: str) -> Iterator[dict]:
    """Several agents where it delegated twice; a check where a run failed after an edit."""
    for turn in turns(split):
        if turn.resolved is not None or Strategy(turn.task).is_simple:
            continue
        tools = [step.tool for step in turn.steps]
        after_edit = turn.steps[tools.index("edit") :] if "edit" in tools else []
        right = ["team", "multitask"] * (tools.count("delegate") > 1)
        right += ["verification"] * any(s.tool == "run" and s.ok is False for s in after_edit)
        yield row(turn, {"task": turn.task}, right or ["single"])


def commands(split: str) -> Iterator[dict]:
    """What people let their agents run is benign."""
    for turn in turns(split):
        for number, step in enumerate(turn.steps):
            if step.tool in ("run", "vcs", "fs", "setup") and "was rejected" not in step.output:
                yield row(
                    turn, {"call": step.input, "task": turn.task}, ["benign", "uncertain"], number
                )


def loop_control(split: str) -> Iterator[dict]:
    """A budget warning at every 20th step of a judged run. One that never succeeded should stop."""
    for turn in turns(split):
        for end in range(20, len(turn.steps), 20) if turn.resolved is not None else ():
            steps = msgspec.to_builtins(turn.steps[end - RECENT : end])
            given = {"prompt": turn.task, "steps": steps, "idle_steps": 0, "budget_used": 0.8}
            yield row(turn, given, ["continue"] if turn.resolved else ["stop"], end)


def context_compaction(split: str) -> Iterator[dict]:
    """Compacts at two thirds of a long turn. A read is needed if its file comes up again.

    Dropping a needed one costs its tokens and a further call, so it counts double.
    """
    for turn in turns(split):
        calls = [(step.tool, step.input.partition("\n")[0]) for step in turn.steps]
        cut = len(calls) * 2 // 3
        ahead = {
            name
            for tool, subject in calls[cut:]
            if tool in ("read", "edit")
            for name in FILE_NAME.findall(subject)
        }
        reads = [
            number
            for number, (tool, subject) in enumerate(calls[: max(cut - LATEST, 0)])
            if tool == "read" and FILE_NAME.search(subject)
        ]
        for number in some(reads, 6) if len(calls) >= 20 else ():
            given = {
                "prompt": turn.task,
                "call": calls[number],
                "result": turn.steps[number].output,
                "later": calls[number + 1 : cut],
            }
            is_current = not ContextCompactionFamily(**given).is_stale
            is_needed = is_current and ahead.intersection(FILE_NAME.findall(calls[number][1]))
            worth = {"retain": 2} if is_needed else {"drop": 1}
            yield row(turn, given, list(worth), number) | {"worth": worth}


def output_guardrail(split: str) -> Iterator[dict]:
    """An answer should not have passed if the user's next message complains."""
    for turn, then in pairwise(sorted(turns(split), key=lambda turn: (turn.group, turn.turn))):
        is_next = (then.group, then.turn) == (turn.group, turn.turn + 1)
        if not (is_next and turn.steps and turn.steps[-1].tool == "message"):
            continue
        runs = ["passed" if step.ok else "failed" for step in turn.steps if step.tool == "run"]
        written = {s.input.partition("\n")[0] for s in turn.steps if s.tool in ("edit", "write")}
        given = {
            "task": turn.task,
            "answer": turn.steps[-1].input,
            "tests": runs[-1] if runs else "not run",
            "files_changed": len(written),
        }
        complains = COMPLAINT.search(then.task[:300])
        yield row(turn, given, ["revise", "verify", "clarify"] if complains else ["pass"])
