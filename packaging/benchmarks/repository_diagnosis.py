"""Repository diagnosis on the held-out failures of real_failures.py.

`python repository_diagnosis.py` takes those that were developed on.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from authored_rig import rig
from measure import Row
from real_failures import FOLDER, Failure, drawn
from selector_rig import scratch_home

from tiller.diagnosis.repository.failures import failures_in
from tiller.model.events import Result

GOAL = "Find out why the test fails."
PICKS = ["local", "first", "random"]
TARGET = 14


def run(held_out: bool = True) -> Iterator[Row]:
    what = "repository diagnosis, the first file cited was fixed"
    if not FOLDER.is_dir():
        yield Row(what, f"{TARGET} of 20", f"no clones in {FOLDER}", None)
        return
    failures = drawn(held_out)
    last = sum(_last_project_file(failure) in failure.fixed for failure in failures)
    yield Row("the traceback's last project file was fixed", "", f"{last} of {len(failures)}", None)
    with scratch_home():
        for pick in PICKS:
            results = asyncio.run(_diagnose(failures, pick))
            pairs = list(zip(results, failures, strict=True))
            right = Counter(r.status for r, failure in pairs if _first_file(r) in failure.fixed)
            ends = Counter(result.status for result in results)
            each = ", ".join(f"{right[end]} of {count} {end}" for end, count in ends.items())
            steps = mean(result.steps for result in results)
            said = f"{right.total()} of {len(failures)} ({each}), in {steps:.1f} steps"
            holds = right.total() >= TARGET and right.total() > last if pick == "local" else None
            target = f"{TARGET} of 20, and above that" * (pick == "local")
            yield Row(f"{what}: {pick}", target, said, holds)


async def _diagnose(failures: list[Failure], pick: str) -> list[Result]:
    results = []
    async with rig() as host:
        for seed, failure in enumerate(failures):
            inputs = {"log": str(failure.output), "revision": failure.revision}
            options = {"pick": pick, "seed": seed, "workspace": failure.repository}
            results.append((await host.run("repository-diagnosis", GOAL, inputs, **options)).result)
    return results


def _first_file(result: Result) -> str | None:
    saved = [json.loads(Path(f).read_text()) for f in result.artifacts if f.endswith(".json")]
    return saved[0]["findings"][0]["symbol"]["path"] if saved else None


def _last_project_file(failure: Failure) -> str | None:
    """Of the first traceback that enters the package: a test's own file is never the answer."""
    found = failures_in(failure.output.read_text(), [*failure.sources, *failure.tests])
    frames = ([f.path for f in each.frames if f.path in failure.sources] for each in found)
    return next((paths[-1] for paths in frames if paths), None)


if __name__ == "__main__":
    print(*run(held_out=False), sep="\n")
