"""The API task on real programs. The truth is the step that was made to fail.

`python real_services.py airflow:0,2 luigi` runs some cases.
"""

import asyncio
import json
import os
import sys
import tomllib
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from unittest.mock import patch

from authored_rig import Rig, rig
from measure import Row
from real_programs import PICKS, Outcome, chosen, rows, serving
from selector_rig import scratch_home

CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
UNSEEN = ("gitea", "roundup_rest")  # first run once the task was written


def run() -> Iterator[Row]:
    return rows("API diagnosis", play(list(CASES)), UNSEEN)


def play(programs: list[str]) -> list[Outcome]:
    async def outcomes(workspace: Path) -> list[Outcome]:
        found = []
        async with rig() as host:
            for program, cases in chosen(CASES, programs):
                with serving(program) as served:
                    for pick, case in product(PICKS, cases):
                        found.append(await _play(host, pick, program, case, *served, workspace))
        return found

    with scratch_home() as home:
        (workspace := home / "workspace").mkdir()
        return asyncio.run(outcomes(workspace))


async def _play(
    host: Rig, pick: str, program: str, case: dict, url: str, folder: Path, workspace: Path
) -> Outcome:
    files = (folder / "run", folder / "token")
    notes = {file.name: file.read_text().strip() for file in files if file.exists()}
    inputs = {name: case[name] for name in ("job", "description") if name in case}
    inputs["url"] = url + case["path"].format_map(notes)
    inputs["token_env"] = "TILLER_TOKEN_CI" if "token" in notes else ""
    with patch.dict(os.environ, TILLER_TOKEN_CI=notes.get("token", "")):
        goal = "Find out what blocks the job."
        ran = await host.run("api-diagnosis", goal, inputs, pick=pick, workspace=workspace)
    saved = [Path(file).read_text() for file in ran.result.artifacts if file.endswith(".json")]
    blamed = [json.loads(text)["chain"][-1]["name"].split()[-1] for text in saved]  # "task Schema"
    is_true = case.get("cause") in blamed
    return Outcome.of(program, pick, ran, is_true, "cause" in case)


if __name__ == "__main__":
    print(*rows("API diagnosis", play(sys.argv[1:]), UNSEEN), sep="\n")
