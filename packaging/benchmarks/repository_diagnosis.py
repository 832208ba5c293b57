"""Repository diagnosis on the held-out failures of real_failures.py.

`python repository_diagnosis.py` takes those that were developed on.
"""

import asyncio
from collections.abc import Iterator
from pathlib import Path

import msgspec
from authored_rig import rig
from measure import Row
from real_failures import FOLDER, PYTHON, Failure, drawn
from selector_rig import scratch_home

from tiller.diagnosis.repository.failures import failures_in
from tiller.diagnosis.repository.ranking import Clues
from tiller.diagnosis.repository.report import Diagnosis
from tiller.diagnosis.repository.source import Revision, Source, Symbol
from tiller.diagnosis.repository.suspects import candidates
from tiller.diagnosis.repository.tracing import NoResult, Sandboxed
from tiller.model.authored import Stop

GOAL = "Find out why the test fails."

Answer = tuple[bool, list[Symbol]]  # whether it is `done`, and the suspects


def run(held_out: bool = True) -> Iterator[Row]:
    if not FOLDER.is_dir():
        yield Row("repository diagnosis", "", f"no clones in {FOLDER}", None)
        return
    failures = drawn(held_out)
    with scratch_home():
        for runs in (True, False):
            answers = [asyncio.run(diagnose(failure, runs=runs)) for failure in failures]
            said, holds = scored(answers, failures)
            what = "repository diagnosis, " + ("with a run" if runs else "reading only")
            target = "half done and right, a tenth of done wrong, 80% among three"
            yield Row(what, target * runs, said, holds if runs else None)
        yield Row("the rule", "", scored([*map(by_rule, failures)], failures)[0], None)


def scored(answers: list[Answer], failures: list[Failure]) -> tuple[str, bool]:
    hits = [
        (is_done, [(each.path, each.name) in failure.fixed for each in suspects[:3]])
        for (is_done, suspects), failure in zip(answers, failures, strict=True)
    ]
    done = [own[0] for is_done, own in hits if is_done]
    right, wrong, count = sum(done), done.count(False), len(hits)
    first, among = sum(any(own[:1]) for _, own in hits), sum(any(own) for _, own in hits)
    said = (
        f"of {count}: {right} done and right, {wrong} done and wrong, {first} first, {among} of 3"
    )
    return said, right >= count / 2 and wrong <= len(done) / 10 and among >= 0.8 * count


async def diagnose(failure: Failure, *, runs: bool, pick: str = "local") -> Answer:
    inputs = {"log": str(failure.output), "trace": runs, "python": str(PYTHON)}
    options = {"workspace": failure.repository, "access": "full", "pick": pick}
    async with rig() as host:
        result = (await host.run("repository-diagnosis", GOAL, inputs, **options)).result
    saved = [Path(file).read_bytes() for file in result.artifacts if file.endswith(".json")]
    findings = msgspec.json.decode(saved[0], type=Diagnosis).findings if saved else []
    return result.status == "done", [finding.symbol for finding in findings]


def by_rule(failure: Failure) -> Answer:
    """The traceback from its end, then coverage by Ochiai's measure. Done if it has a frame."""
    source = Source(Revision(failure.repository, None))
    try:
        clues = Clues(source, failures_in(failure.output.read_text(), source.files)[0])
    except Stop:
        return False, []
    try:
        traces = (
            Sandboxed(source, clues.test, str(PYTHON)).trace(clues.failure) if clues.test else []
        )
    except NoResult:
        traces = []
    found = sorted(
        candidates(clues, traces), key=lambda s: (-s.signs["frame"], -s.signs.get("fit", 0))
    )
    return bool(found and found[0].signs["frame"]), [each.symbol for each in found]


if __name__ == "__main__":
    print(*run(held_out=False), sep="\n")
