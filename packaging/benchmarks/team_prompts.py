"""Whether plain words get the lanes that they ask for, on packaging/sets/team-prompts."""

import json
from collections.abc import Iterator
from pathlib import Path

from measure import Row

from tiller.teams import prompt_parts
from tiller.teams.roles import shipped_roles
from tiller.teams.staffing import order_for

SET = Path(__file__).parents[1] / "sets/team-prompts/held-out.jsonl"


def is_right(row: dict) -> bool:
    """As many lanes, each with its own job and no other's, and the same ones waiting."""
    order = order_for(row["prompt"], shipped_roles())
    if not order or order.count != len(row["jobs"]):
        return not order and not row["jobs"]
    jobs = prompt_parts.parts_for(row["prompt"], order.count) or [""] * order.count
    holders = [[job for job in jobs if word in job] for word in row["jobs"] if word]
    waiting = [n for n, job in enumerate(jobs, 1) if prompt_parts.waits(job, jobs[: n - 1])]
    return holders == [[job] for job in jobs if job] and waiting == row["wait"]


def run() -> Iterator[Row]:
    rows = [*map(json.loads, SET.read_text().splitlines())]
    for what, asks in (("prompts that ask for a team", True), ("prompts that do not", False)):
        own = [row for row in rows if bool(row["jobs"]) == asks]
        yield Row(f"{what}: right", "", f"{sum(map(is_right, own))} of {len(own)}", None)
