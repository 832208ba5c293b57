"""Random commands of an agent in random repositories, beside the user and a second task."""

import asyncio
import gzip
import os
import random
import re
import shlex
from itertools import count

import pytest

from support.folders import git, plant, repository
from support.review import Bench, contents, shell
from tiller.model.events import Permission, ToolCall
from tiller.workspace import disk, ignored_files, seeding, snapshot

SEEDS = int(os.environ.get("TILLER_TEST_SEEDS", "12"))
LARGE = 2_000  # bytes, in place of the real limit
FILES = ["a.txt", "Button.js", "cafe\u0301.md", "src/b.py", "src/deep/c.py", "local.json", "data/d"]
PLACES = ["moved", "src/moved", "data/moved", "a.txt", "datasets"]
COMMANDS = [
    "mv {0} {1}",
    "mv {0} {1}",
    "mv {0} swap; mv swap {2}",
    "git mv {0} {2}",
    "cp -R {0} {1}",
    "gzip -r {0}",
    "tar cf pack{3}.tar {0}; rm -r {0}",
    "echo agent >> {0}",
    "git add -A; git commit -m Agent",
    "git checkout other",
    "git checkout -b new{3}",
    "git stash -u",
    "git reset --hard",
    "git clean -fd -e '*.big' -e '*.gz' -e '*.tar' -e 'moved' -e datasets -e many",
    ": > .gitignore",
]


def owned_lines(folder):
    """The lines that the agent did not write, also inside archives."""
    found = set()
    for file in contents(folder).values():
        content = file[1]
        while content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        found.update(re.findall(rb"owned \d+\.", content))
    return found


@pytest.mark.parametrize("seed", range(SEEDS))
async def test_an_undo_loses_nothing_that_the_turn_left(bench, workspace, monkeypatch, seed):
    for module in (disk, ignored_files, snapshot):
        monkeypatch.setattr(module, "MAX_FILE_BYTES", LARGE)
    monkeypatch.setattr(ignored_files, "MAX_FOLDER_ENTRIES", 4)
    monkeypatch.setattr(seeding, "MAX_FILE_BYTES", LARGE)
    if seed % 2:
        monkeypatch.setattr(seeding, "FROM_BYTES", 0)
    chance, serial, other = random.Random(seed), count(), Bench(workspace)

    def line():
        return f"owned {next(serial)}.\n"

    def command():
        names = {str(path.relative_to(workspace)) for path in workspace.rglob("*")}
        name = chance.choice(sorted(name for name in names if not name.startswith(".git")))
        folder, leaf = os.path.split(name)
        words = name, chance.choice(PLACES), os.path.join(folder, leaf.swapcase()), next(serial)
        print(text := chance.choice(COMMANDS).format(*(shlex.quote(str(w)) for w in words)))
        return shell(workspace, text, check=False)

    rules = "\n".join(["many/", *chance.sample(["local.json", "data/", "*.big", "*.gz"], 3)])
    tracked = {name: f"committed {name}\n" for name in chance.sample(FILES[:5], 3)}
    repository(workspace, {".gitignore": rules, **tracked})
    shell(workspace, "git checkout -b other; echo o > o; git add o; git commit -m O")()
    git(workspace, "checkout", "main")
    plant(workspace, {name: line() for name in chance.sample(FILES, 5)})
    plant(workspace, {f"many/{number}": line() for number in range(6)})
    plant(workspace, {name: line() + " " * LARGE for name in ("x.big", "data/y.big")})
    await asyncio.sleep(0.03)
    start, is_alone = contents(workspace), True
    unheld = {text for name, (_, text) in start.items() if re.search(r"many/|\.big", name)}
    held = owned_lines(workspace) - {text.strip() for text in unheld}
    async with bench.running() as activity:
        for number in range(chance.randint(1, 4)):
            if (roll := chance.random()) < 0.15:
                plant(workspace, {f"notes{number}": line()})
                await asyncio.sleep(0.02)
            elif roll < 0.3:
                call = ToolCall(f"long{number}", "Run", "execute")
                activity.note(Permission(call.id, call, "allowed"))
                async with other.running():
                    await other.call(
                        {f"theirs{number}": line()}, chance.choice(["edit", "execute"])
                    )
                activity.note(ToolCall(call.id, "Run", "execute", "completed"))
            is_alone &= roll >= 0.3
            await bench.call(command())
    if not bench.result.changes:
        return
    before, lines, proposal = contents(workspace), owned_lines(workspace), await bench.propose()
    if conflicts := [step.path for step in proposal.plan.conflicts]:
        proposal = await bench.propose(keep=conflicts)
    if not proposal.plan.writes:
        return
    event = await bench.do(proposal)
    assert lines <= owned_lines(workspace)
    if is_alone and not event.kept:
        assert held <= owned_lines(workspace)
    await bench.redo()
    assert contents(workspace) == before
