"""Random edits by the agent and the user, during and after a turn."""

import asyncio
import tempfile
from itertools import count
from pathlib import Path

from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

from support.folders import plant
from support.review import Bench, contents, numbered

NAMES = ["a", "b", "deep/c", "new"]
edit = st.tuples(
    st.sampled_from(["insert", "insert", "replace", "replace", "cut", "delete", "move", "binary"]),
    st.sampled_from([*NAMES, "a", "a"]),
    st.integers(0, 20),
)
edits = st.lists(edit, max_size=3)
serial = count()


def perform(workspace, who, changes):
    """Every line that is written is unique, and names its writer."""
    for kind, name, at in changes:
        file, line = workspace / name, f"{who} {next(serial)}\n".encode()
        lines = file.read_bytes().splitlines(True) if file.exists() else []
        if kind == "delete":
            file.unlink(missing_ok=True)
        elif kind == "move" and lines:
            (workspace / "deep").mkdir(exist_ok=True)
            file.rename(workspace / NAMES[at % len(NAMES)])
        else:
            new = {"cut": [], "binary": [b"\0\n", line]}.get(kind, [line])
            lines[at : at + (kind != "insert")] = new
            plant(workspace, {name: b"".join(lines)})


def lines_by(who, files):
    return {line for _, text in files.values() for line in text.split(b"\n") if who in line}


async def play(workspace, during, later):
    plant(workspace, {name: numbered(20).replace("line", name) for name in NAMES[:3]})
    bench, start = Bench(workspace), contents(workspace)
    async with bench.running():
        for by_user, by_agent in during:
            perform(workspace, "user", by_user)
            await bench.call(lambda by_agent=by_agent: perform(workspace, "agent", by_agent))
    perform(workspace, "user", later)
    if not bench.result.changes:
        return
    before, proposal = contents(workspace), await bench.propose()
    if conflicts := [step.path for step in proposal.plan.conflicts]:
        assert later
        proposal = await bench.propose(keep=conflicts)
    if not proposal.plan.writes:
        return
    event = await bench.do(proposal)
    after = contents(workspace)
    assert lines_by(b"user", before) <= lines_by(b"user", after)
    assert all(after.get(path) == before.get(path) for path in event.kept)
    if not (later or any(by_user for by_user, _ in during)):
        assert after == start
    await bench.redo()
    assert contents(workspace) == before


@settings(max_examples=25, phases=[Phase.explicit, Phase.generate])
@example(during=[([("insert", "new", 0)], [("move", "new", 0)])], later=[])
@example(during=[([("insert", "a", 3)], [("move", "a", 3)])], later=[("insert", "a", 0)])
@given(during=st.lists(st.tuples(edits, edits), min_size=1, max_size=3), later=edits)
def test_undo_never_loses_a_byte_of_the_users(tmp_path, during, later):
    asyncio.run(play(Path(tempfile.mkdtemp(dir=tmp_path)).resolve(), during, later))
