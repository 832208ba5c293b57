"""How often the host's own checks object to the final answers of real agents, and their speed."""

import gzip
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from measure import DATA, Row

from tiller.model import masking
from tiller.model.events import ToolCall, ToolKind
from tiller.turn import guardrail

KINDS: dict[str, ToolKind] = {"read": "read", "search": "search", "edit": "edit", "write": "edit"}
KINDS |= {"run": "execute", "vcs": "execute", "fs": "execute", "setup": "execute", "web": "fetch"}
LONG_ANSWER = ("I updated `src/a.py`, and the sk-learn tests pass now. " * 600)[:32_000]


def run() -> Iterator[Row]:
    started = time.perf_counter()
    masking.SecretFilter().release(LONG_ANSWER)
    guardrail.claimed_files(LONG_ANSWER)
    guardrail.evidence_against(LONG_ANSWER, "", [], list)
    took = (time.perf_counter() - started) * 1000
    yield Row("checking an answer of 32,000 characters", "", f"{took:.0f} ms", None)
    if not (files := sorted(DATA.glob("focus/*.jsonl.gz"))):
        yield Row("alarms on real answers", "", "no rows in TILLER_DATA_DIR", None)
        return
    rows = [
        json.loads(line)
        for file in files
        for line in gzip.decompress(file.read_bytes()).splitlines()
    ]
    answers = passes = alarms = withheld = 0
    earlier: dict[str, list[ToolCall]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["turn"] or 0):
        calls = [_call(step) for step in row["steps"] if step["focus"] != "answer"]
        if row["steps"] and (last := row["steps"][-1])["focus"] == "answer":
            answer = last["input"]
            edited = [call.paths[0] for call in calls if call.kind == "edit"]
            before = [earlier[row["group"]]] if all(map(guardrail.is_prose, edited)) else []
            answers += 1
            passes += guardrail.claims_a_pass(answer)
            alarms += bool(guardrail.evidence_against(answer, row["task"], calls, before.copy))
            withheld += masking.SecretFilter().release(answer) != answer
        earlier[row["group"]] += calls
    yield Row("real claims of passing tests that get a warning", "", f"{alarms} of {passes}", None)
    yield Row("real answers with something withheld", "", f"{withheld} of {answers:,}", None)


def _call(step: dict[str, Any]) -> ToolCall:
    kind = KINDS.get(step["tool"], "other")
    call = ToolCall("c", "", kind, "failed" if step["ok"] is False else "completed")
    call.command = step["input"] if kind == "execute" else None
    call.paths, call.output = [step["input"].partition("\n")[0]], step["output"]
    return call
