"""The form task on real programs. The truth is what the server stored.

`python real_forms.py local django:0,2 trac` runs some cases, with the readers or with `hints`.
"""

import asyncio
import sqlite3
import sys
import tomllib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from authored_rig import rig
from measure import Row
from real_programs import PICKS, Outcome, chosen, rows, serving
from selector_rig import scratch_home

CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
UNSEEN = ("appbuilder", "flaskadmin", "fossil", "gitea")  # first run once the task was written


def run() -> Iterator[Row]:
    for pick in PICKS:
        yield from rows("forms", play(pick, list(CASES)), UNSEEN)


def play(pick: str, programs: list[str]) -> list[Outcome]:
    async def outcomes(workspace: Path) -> list[Outcome]:
        found = []
        async with rig() as host:
            for program, cases in chosen(CASES, programs):
                with serving(program) as (url, folder):
                    for case in cases:
                        inputs = {k: case[k] for k in ("values", "button", "expect") if k in case}
                        inputs["url"] = url + case["path"]
                        given = {"pick": pick, "workspace": workspace, "access": "full"}
                        ran = await host.run("form", "Fill in the form.", inputs, **given)
                        is_true, possible = _is_stored(case, folder), case.get("possible", True)
                        found.append(Outcome.of(program, pick, ran, is_true, possible))
        return found

    with scratch_home() as home:
        (workspace := home / "workspace").mkdir()
        return asyncio.run(outcomes(workspace))


def _is_stored(case: dict, folder: Path) -> bool:
    if "mail" in case:
        return any(case["mail"] in file.read_text() for file in folder.glob("mail/*"))
    with closing(sqlite3.connect(folder / "db")) as store:
        return bool(store.execute(f"select 1 from {case['stored']}").fetchone())


if __name__ == "__main__":
    print(*rows("forms", play(sys.argv[1], sys.argv[2:]), UNSEEN), sep="\n")
