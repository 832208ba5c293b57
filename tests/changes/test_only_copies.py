"""Undo with ignored files, moves, archives, other spellings, other tasks and a HEAD that moved."""

import asyncio
import os
import random
import unicodedata

import pytest

from support.folders import git, plant, repository
from support.review import Bench, actions, contents, numbered, shell
from tiller.errors import TillerError
from tiller.model.events import Permission, ToolCall
from tiller.workspace import disk, ignored_files, snapshot
from tiller.workspace.checkpoints import Checkpoints

MAX_FILE_BYTES = 100_000  # in place of the real limit
DECOMPOSED = unicodedata.normalize("NFD", "café.txt")


@pytest.fixture
async def project(workspace, monkeypatch):
    """`many/` has too many files to hold, and `big.log` and `data/big.db` are too large."""
    for module in (disk, ignored_files, snapshot):
        monkeypatch.setattr(module, "MAX_FILE_BYTES", MAX_FILE_BYTES)
    monkeypatch.setattr(ignored_files, "MAX_FOLDER_ENTRIES", 5)
    rules = "data/\nmany/\ndist/\nlocal.json\n*.out\n"
    repository(workspace, {".gitignore": rules, "button.js": numbered(), "lib/a": "a\n"})
    plant(workspace, {"local.json": "secret\n", "data/rows": "1,2\n", DECOMPOSED: "menu\n"})
    plant(workspace, {f"many/{n}": f"item {n}\n" for n in range(8)})
    for name in ("big.log", "data/big.db"):
        plant(workspace, {name: name})
        os.truncate(workspace / name, MAX_FILE_BYTES + 1)
    await asyncio.sleep(0.03)
    return workspace


def head(folder):
    return git(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")


@pytest.mark.parametrize(
    "command",
    [
        "git mv button.js Button.js",
        "mv button.js x; mv x BUTTON.js; echo more >> BUTTON.js",
        "mv lib x; mv x Lib; echo b > Lib/b",
        f"echo more >> {DECOMPOSED}",
        f"mv {DECOMPOSED} x; mv x café.txt",
        "echo lost > local.json",
        "mv local.json x; mv x Local.json",
        "rm local.json data/rows",
        "gzip local.json",
        "mv data datasets",
        "mv many items",
        "mkdir deep; mv many big.log deep",
        "mv big.log button.js",
        "mv big.log x; mv x Big.log",
        "mv button.js data/",
    ],
)
@pytest.mark.mac_disk
async def test_it_all_comes_back_and_goes_again(bench, project, command):
    before = contents(project)
    await bench.turn(shell(project, command))
    after = contents(project)
    await bench.undo()
    assert contents(project) == before
    await bench.redo()
    assert contents(project) == after


@pytest.mark.parametrize(
    ("command", "copy"),
    [
        ("gzip -1 big.log", "big.log.gz"),
        ("tar cf all.tar many; rm -r many", "all.tar"),
        ("gzip -1c data/big.db > db.gz; : > data/big.db", "db.gz"),
        ("mv many/3 three", "three"),
        ("cat many/* > all; rm -r many", "all"),
        ("mv ../download .", "download"),
    ],
)
async def test_what_may_be_the_only_copy_stays_unless_included(bench, project, command, copy):
    plant(project.parent, {"download": "mine\n"})
    await asyncio.sleep(0.03)
    await bench.turn(shell(project, f"{command}; echo more >> button.js"))
    assert list((await bench.propose()).marked) == [copy]
    assert (await bench.undo()).paths == ["button.js"] and (project / copy).exists()
    assert (await bench.undo(1, include=[copy])).paths == [copy]


async def test_an_archive_stays_when_its_source_went_later(bench, project):
    await bench.turn(shell(project, "gzip -1c big.log > log.gz; echo n > new"))
    (project / "big.log").unlink()
    assert actions(await bench.propose()) == {"log.gz": "keep", "new": "delete"}


async def test_a_move_never_replaces_a_newer_file(bench, project):
    await bench.turn(shell(project, "mv big.log old.log; echo n > new"))
    plant(project, {"big.log": "newer\n"})
    assert (await bench.undo()).paths == ["new"] and (project / "old.log").exists()


async def test_output_and_the_logs_of_others_are_not_the_turns(bench, project):
    plant(project, {"server.out": "1\n", "test.out": "1\n"})
    async with bench.running():
        plant(project, {"server.out": "1\n2\n"})
        await bench.call({"dist/app": "x", "node_modules/x": "x", "test.out": "2\n", "new": "n"})
    assert bench.result.changed_files == ["new", "test.out"]
    plant(project, {"test.out": "3\n"})
    assert actions(await bench.propose()) == {"new": "delete", "test.out": "keep"}


async def test_ignored_content_reaches_no_patch(bench, project):
    command = "cp local.json copy; cp local.json lib/a; echo x >> local.json; : > .gitignore"
    result = await bench.turn(shell(project, command))
    assert {"local.json", "copy", "lib/a"} <= set(result.changed_files)
    diff = await bench.changes.task_diff([result])
    assert "-local.json" in diff and "secret" not in diff and "1,2" not in diff


async def test_a_key_in_a_source_file_is_masked_in_the_diff_for_a_model(bench, project):
    key = "ghp_" + "a1B2c3D4e5F6" * 3
    result = await bench.turn({"client.py": f'token = "{key}"\n'})
    diff = await bench.changes.task_diff([result])
    assert "+token" in diff and key not in diff


@pytest.mark.parametrize("kind", ["edit", "execute"])
async def test_what_another_task_wrote_during_a_command_stays(bench, project, kind):
    other, command = Bench(project), ToolCall("long", "Run", "execute")
    async with bench.running() as activity:
        activity.note(Permission("long", command, "allowed"))
        plant(project, {"mine": "a\n"})
        await asyncio.sleep(0.03)
        async with other.running():
            await other.call({"theirs": "b\n"}, kind)
        await other.turn({})
        activity.note(ToolCall("long", "Run", "execute", "completed"))
    assert (await bench.undo()).paths == ["mine"] and (project / "theirs").exists()
    assert actions(await other.propose()) == {"theirs": "delete" if kind == "edit" else "keep"}


@pytest.fixture
def branches(workspace):
    repository(workspace, {"a": "first\n", "mine": "1\n"})
    shell(workspace, "echo main > a; git commit -qam Main; git checkout -qb other")()
    shell(workspace, "echo other | tee a > b; git add .; git commit -qm B; git checkout -q main")()
    plant(workspace, {"mine": "uncommitted\n"})
    return workspace


@pytest.mark.parametrize(
    "command",
    [
        "git checkout other",
        "git checkout --detach other",
        "git reset --hard HEAD~",
        "git checkout -b new; echo x > a; git commit -m X a",
        "echo x > a; git commit --amend -m X a",
    ],
)
async def test_head_goes_back_with_the_files(bench, branches, command):
    def state():
        return head(branches), contents(branches), git(branches, "status", "-s")

    before = state()
    await bench.turn(shell(branches, command))
    after = state()
    assert "goes back" in (await bench.undo()).git_note and state() == before
    await bench.redo()
    assert state() == after


@pytest.mark.parametrize(
    "command", ["git mv a A", "echo x | tee a > n; git add a n", "git rm a", "git checkout -- mine"]
)
async def test_what_the_turn_staged_goes_and_what_the_user_staged_stays(bench, branches, command):
    shell(branches, "git add mine; echo more >> mine; sleep 0.03")()
    before = contents(branches), git(branches, "ls-files", "-s")
    await bench.turn(shell(branches, command))
    await bench.undo()
    assert (contents(branches), git(branches, "ls-files", "-s")) == before


async def test_the_pieces_of_a_large_file_stay(bench, project):
    (project / "big.log").write_bytes(b"a line\n" * (MAX_FILE_BYTES // 6))
    await bench.turn(shell(project, "split -n 2 big.log part; rm big.log"))
    assert set((await bench.propose()).marked) == {"partaa", "partab"}


async def test_a_commit_stays_and_the_undo_says_so(bench, branches):
    await bench.turn(shell(branches, "echo x > a; git commit -m X a"))
    committed = head(branches)
    assert "stay" in (await bench.undo()).git_note and head(branches) == committed


async def test_one_branchs_files_are_not_put_on_another(bench, branches):
    await bench.turn(shell(branches, "git checkout other"))
    git(branches, "commit", "-qam", "Mine")
    with pytest.raises(TillerError, match="git checkout main"):
        await bench.propose()


async def test_the_users_own_switch_stays(bench, branches):
    async with bench.running():
        git(branches, "checkout", "-qb", "mine")
        await asyncio.sleep(0.03)
        await bench.call({"a": "x\n"})
    await bench.undo()
    assert head(branches).endswith(b"/mine\n")


@pytest.mark.parametrize("setting", ["true", "input", "attribute"])
async def test_converted_line_endings_are_no_change(
    bench, workspace, tmp_path, monkeypatch, setting
):
    rules = "* text=auto\n" if setting == "attribute" else ""
    repository(workspace, {"a": numbered(), "b": numbered(), ".gitattributes": rules})
    plant(tmp_path, {"settings": "" if rules else f"[core]\nautocrlf = {setting}\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "settings"))
    texts = {"a": numbered(_2="edit"), "b": numbered()}
    plant(workspace, {name: text.replace("\n", "\r\n") for name, text in texts.items()})
    files = (await bench.review("uncommitted")).files
    assert [(file.path, file.added, file.removed) for file in files] == [("a", 1, 1)]


@pytest.mark.parametrize("rules", ["", "*.log\n"])
async def test_a_growing_log_costs_its_growth_and_is_freed(workspace, home, rules):
    def stored():
        return sum(file.stat().st_size for file in home.glob("checkpoints/*/objects/*/*"))

    plant(workspace, {".gitignore": rules})
    await Checkpoints(workspace, "stays").take()
    checkpoints, noise = Checkpoints(workspace, "goes"), random.Random(0)
    plant(workspace, {"run.log": noise.randbytes(500_000)})
    for _ in range(17):
        await checkpoints.take()
        with open(workspace / "run.log", "ab") as log:
            log.write(noise.randbytes(100))
    assert stored() < 3 * 500_000
    await checkpoints.release()
    assert stored() < 50_000


async def test_what_left_a_folder_that_is_not_held_keeps_its_only_copy(project):
    bench = Bench(project)
    result = await bench.turn(shell(project, "cat many/1 > one.txt; rm many/1; echo b > lib/a"))
    assert "many/" in result.changed_files
    proposal = await bench.propose()
    assert actions(proposal) == {"lib/a": "change", "many/": "skip", "one.txt": "keep"}
    await bench.do(proposal)
    assert (project / "one.txt").read_text() == "item 1\n"


@pytest.mark.parametrize(
    ("command", "saved"),
    [
        ("sleep 1; echo b > lib/a", "keep"),
        ("cd lib && sed -i s/a/b/ a && uv run pytest -q | tail", "keep"),
        ("cp x lib; python -m pytest; npm test", "keep"),
        ("touch lib/a; jest -u", "change"),
        ("touch lib/a *.js", "change"),
        ("./format.sh", "change"),
    ],
)
async def test_a_save_during_a_command_that_should_not_write_it_stays(project, command, saved):
    bench, call = Bench(project), ToolCall("c", "Run", "execute", "completed", command)
    async with bench.running() as activity:
        activity.note(Permission("r", call, "allowed"))
        plant(project, {"lib/a": "b\n", "button.js": "saved\n", "local.json": "saved\n"})
        activity.note(call)
    planned = actions(await bench.propose())
    assert planned == {"lib/a": "change", "button.js": saved, "local.json": saved}


async def test_a_popped_stash_comes_back_and_a_new_one_stays(project):
    plant(project, {"lib/a": "mine\n"})
    bench = Bench(project)
    await bench.turn(shell(project, "git stash push -m 'my work'"))
    assert "stays in `git stash list`" in (await bench.propose()).git_note
    await bench.turn(shell(project, "git stash pop"))
    await bench.do(await bench.propose())
    assert (project / "lib/a").read_text() == "a\n"
    assert b"my work" in git(project, "stash", "list")
    assert git(project, "show", "stash:lib/a").strip() == b"mine"
