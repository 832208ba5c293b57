"""No apply, archive or delete takes away work that only the user's folder had."""

import os
import pty
import random
import shutil
import subprocess
import unicodedata
from contextlib import suppress

import pytest

from support import teams
from support.folders import GIT_IDENTITY, plant, repository
from support.host import NORMAL
from support.review import contents
from support.terminal import TILLER, configure, tiller
from tiller.changes.worktrees.apply import Options, preview
from tiller.changes.worktrees.cleanup import WouldLoseWork
from tiller.errors import TillerError
from tiller.model.task import Message, NewTask

WIPE = "git checkout -q -- . ; git clean -qfd"
MINE = "def total(rows):\n    return sum(row.price for row in rows)\n"


def shell(folder, command):
    env = os.environ | GIT_IDENTITY
    subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True)


def files_of(worktree):
    return {name: file for name, file in contents(worktree).items() if name != ".git"}


@pytest.fixture
def dirty(project):
    plant(project, {"a.txt": (project / "a.txt").read_text() + MINE, "notes/todo.md": "Call Ana\n"})
    (project / "gone.txt").unlink()
    return project


@pytest.mark.parametrize("wipe", [WIPE, "git reset -q --hard; rm -r notes", "git stash -qu"])
async def test_a_wipe_stays_in_the_worktree_and_the_rest_is_applied(
    wipe, dirty, branch_off, apply, host
):
    before = (dirty / "a.txt").read_text()
    id, copy = await branch_off(dirty)
    shell(copy, f"{wipe}; echo new > b.txt; (echo top; cat a.txt) > c; mv c a.txt")
    steps = {step.path: step.action for step in (await apply(id)).steps}
    assert steps == {
        "a.txt": "merge",
        "b.txt": "create",
        "gone.txt": "keep",
        "notes/todo.md": "keep",
    }
    assert await host.tasks.archive(id) == "" and not copy.exists()
    assert (dirty / "a.txt").read_text() == f"top\n{before}"
    assert (dirty / "notes/todo.md").exists() and not (dirty / "gone.txt").exists()


@pytest.mark.parametrize(
    "command",
    ["git checkout -q a.txt; echo other >> a.txt", f"{WIPE}; mkdir notes; echo b > notes/todo.md"],
)
async def test_other_text_in_its_place_needs_a_yes(command, dirty, branch_off, apply):
    before = contents(dirty)
    id, copy = await branch_off(dirty)
    shell(copy, command)
    assert len((await apply(id)).conflicts) == 1 and contents(dirty) == before
    await apply(id, overwrite=True)
    assert contents(dirty) == files_of(copy)
    await apply(id, undo=True)
    assert contents(dirty) == before


@pytest.mark.parametrize(
    "command",
    [
        "mv notes docs",
        "mv a.txt b.txt",
        "tail -2 a.txt > total.py; git checkout -q a.txt",
        "echo more >> notes/todo.md; git add -A; git commit -qm All",
    ],
)
async def test_work_that_is_moved_or_extended_is_applied(command, dirty, branch_off, apply, home):
    id, copy = await branch_off(dirty)
    shell(copy, command)
    await apply(id)
    assert contents(dirty) == files_of(copy)


async def test_work_that_an_apply_has_moved_outlasts_a_later_wipe(dirty, branch_off, apply):
    id, copy = await branch_off(dirty)
    shell(copy, "mv notes docs; echo scratch > tmp.txt")
    await apply(id)
    shell(copy, WIPE)
    await apply(id)
    assert (dirty / "docs/todo.md").exists() and not (dirty / "tmp.txt").exists()


async def test_an_edit_that_nobody_saw_leaves_a_copy(dirty, branch_off, host):
    before = (dirty / "a.txt").read_text()
    id, copy = await branch_off(dirty)
    plant(copy, {"a.txt": before.replace("row.price", "row.cost")})
    done = tiller("tasks", "apply", id)
    await host.tasks.delete(id)
    assert done.returncode == 0 and "row.cost" in (dirty / "a.txt").read_text()
    folder = done.stderr.partition("replaced are in ")[2].partition(". `")[0]
    assert [text for _, text in contents(folder).values()] == [before.encode()]


async def test_a_terminal_shows_the_diff_and_asks(project, branch_off):
    id, copy = await branch_off(project)
    plant(copy, {"b.txt": "fresh\n"})
    assert "+fresh" in tiller("tasks", "apply", id, "--dry-run").stdout
    for answer, status in ((b"n\n", 1), (b"y\n", 0)):
        assert not (project / "b.txt").exists()
        ours, theirs = pty.openpty()
        os.write(ours, answer)
        command = [TILLER, "tasks", "apply", id]
        done = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=subprocess.PIPE)
        os.close(ours), os.close(theirs)
        assert done.returncode == status and b"+fresh" in done.stdout
    assert (project / "b.txt").exists()


async def test_only_what_was_shown_is_applied(project, branch_off, host):
    id, copy = await branch_off(project)
    plant(copy, {"b.txt": "shown"})
    shown = (await preview(host.stores.tasks, id, Options())).plan
    plant(copy, {"b.txt": "not shown"})
    with pytest.raises(TillerError, match="changed since"):
        await host.review.apply(id, Options(), shown)
    assert not (project / "b.txt").exists()


async def test_an_apply_is_taken_back_also_after_an_archive(project, branch_off, apply, host, home):
    id, copy = await branch_off(project)
    plant(copy, {"b.txt": "b", "a.txt": "top\n" + (lines := (copy / "a.txt").read_text())})
    for options in ({}, {"undo": True}, {}):
        assert len((await apply(id, **options)).writes) == 2
    await host.tasks.archive(id)
    plant(project, {"a.txt": f"top\n{lines}later\n"})
    await apply(id, undo=True)
    assert (project / "a.txt").read_text() == f"{lines}later\n" and not (project / "b.txt").exists()
    assert [path.read_text() for path in home.glob("replaced/*/b.txt")] == ["b"]
    with pytest.raises(TillerError, match="no apply"):
        await apply(id, undo=True)
    await host.tasks.delete(id)
    assert not any(path.is_dir() for path in (home / "checkpoints").iterdir())


async def test_the_last_copy_of_an_ignored_file_keeps_the_worktree(project, branch_off, host):
    plant(project, {".worktreeinclude": ".env", ".env": "K=1"})
    id, _ = await branch_off(project)
    (project / ".env").unlink()
    assert ".env" in await host.tasks.archive(id)


async def test_apply_names_ignored_work_and_leaves_links_to_the_folder(project, branch_off, host):
    plant(project, {"out/built": "1"})
    id, copy = await branch_off(project)
    plant(copy, {".env": "K=2", "b.txt": "b"})
    (copy / "out").symlink_to(project / "out")  # `out/` ignores a folder, and no link
    done = await host.review.apply(id, Options())
    assert [step.path for step in done.plan.steps] == ["b.txt"]
    assert "stay in the worktree: .env." in done.summary


@pytest.mark.parametrize("is_repository", [True, False])
async def test_a_lane_s_wipe_is_not_merged(is_repository, dirty, host, home):
    if not is_repository:
        shutil.rmtree(dirty / ".git")
    before = contents(dirty)
    crew = teams.agent(
        alpha=[{"shell": f"{WIPE}; echo a > alpha"}], beta=[teams.write("beta", "b")]
    )
    configure(home, NORMAL, crew)
    task = await host.turns.create_task(
        NewTask(dirty), Message(prompt := "/multitask 2 alpha; beta", access="edit")
    )
    result = await host.turns.send(task.id, prompt)
    assert (result.status, result.changed_files) == ("done", ["alpha", "beta"])
    assert before.items() <= contents(dirty).items()
    assert "notes/todo.md" in teams.lanes(host.seen)[0].error


COMPOSED, DECOMPOSED = (unicodedata.normalize(form, "café.txt") for form in ("NFC", "NFD"))


@pytest.mark.parametrize("through", ["apply", "lane"])
@pytest.mark.mac_disk
async def test_renames_of_case_or_unicode_form(through, workspace, branch_off, apply, host, home):
    repository(workspace, {"button.js": "b\n", "ui/card.js": "c\n", COMPOSED: "e\n"})
    plant(workspace, {"draft.md": "mine\n"})
    renames = {"button.js": "Button.js", "ui": "UI", COMPOSED: DECOMPOSED, "draft.md": "DRAFT.md"}
    command = "; ".join(f"mv {old} x; mv x {new}" for old, new in renames.items())
    if through == "apply":
        id, copy = await branch_off(workspace)
        shell(copy, command)
        await apply(id)
        assert await host.tasks.archive(id) == ""
    else:
        configure(home, NORMAL, teams.agent(alpha=[{"shell": command}]))
        task = await host.turns.create_task(
            NewTask(workspace), Message(prompt := "/multitask 2 alpha; b", access="edit")
        )
        assert (await host.turns.send(task.id, prompt)).status == "done"
    assert {name: text for name, (_, text) in contents(workspace).items()} == {
        "Button.js": b"b\n",
        "UI/card.js": b"c\n",
        DECOMPOSED: b"e\n",
        "DRAFT.md": b"mine\n",
    }


NAMES = ["a.txt", "b.txt", "src/c.py", "src/d.py", "notes.md", "out/data.csv", ".env"]
ACTIONS = [
    WIPE,
    "git reset -q --hard",
    "git clean -qfdx",
    "git checkout -q -- {name}",
    "git add -A; git commit -qm Work",
    "git checkout -qf --detach main",
    "rm -f {name}",
    "rm -rf src",
    "mv {name} {other}",
    "mv src lib",
    "mkdir -p out; mv {name} out/",
    "gzip -f {name}",
    "echo {line} > {name}",
    "echo {line} >> {name}",
    "tail -n +2 {name} > x; mv x {name}",
]


def lines_in(*folders):
    files = (file for folder in folders for file in contents(folder).values())
    return {line for _, text in files for line in text.splitlines()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILLER_TEST_SEEDS", 12))))
async def test_no_line_of_the_user_s_is_lost(seed, workspace, branch_off, apply, host, home):
    """Each saved line stays in the folder, or in the copies that an unattended apply names."""
    chance, saved = random.Random(seed), set()

    def line():
        return f"{chance.getrandbits(48):x}"

    def save():
        file, new = workspace / chance.choice(NAMES), line()
        lines = file.read_bytes().splitlines() if file.exists() else []
        lines.insert(chance.randint(0, len(lines)), new.encode())
        plant(workspace, {file: b"\n".join(lines) + b"\n"})
        saved.add(new.encode())

    files = {name: f"{line()}\n" * 6 for name in chance.sample(NAMES[:5], chance.randint(1, 4))}
    repository(workspace, files | {".gitignore": "out/\n.env\n", ".worktreeinclude": ".env\n"})
    for _ in range(chance.randint(1, 6)):
        save()
    id, copy = await branch_off(workspace)
    for _ in range(2):
        for action in chance.choices(ACTIONS, k=chance.randint(1, 4)):
            name, other = chance.sample(NAMES, 2)
            shell(copy, action.format(name=name, other=other, line=line()))
        if chance.random() < 0.5:
            save()
        before, plan = contents(workspace), await apply(id)
        assert saved <= lines_in(workspace, home / "replaced")
        if plan.writes and not plan.conflicts and chance.random() < 0.4:
            await apply(id, undo=True)
            assert contents(workspace) == before
    if chance.random() < 0.5:
        plant(copy, {chance.choice(NAMES): (new := line())})  # the user saves in the worktree
        saved.add(new.encode())
    with suppress(WouldLoseWork):
        await chance.choice([host.tasks.archive, host.tasks.delete])(id)
    assert saved <= lines_in(workspace, home / "replaced", copy)
