"""What the Changes pane shows and does, without the window."""

import asyncio
import os
from contextlib import aclosing

import pytest

from support.folders import git, plant, repository
from support.review import contents, numbered
from tiller.changes.diffs import changed_words, hunks_and_text
from tiller.changes.scopes import review
from tiller.changes.undo import propose_revert
from tiller.changes.watcher import changes_in
from tiller.errors import TillerError


async def counts(bench, scope):
    return {file.path: (file.added, file.removed) for file in (await bench.review(scope)).files}


async def test_each_scope_shows_its_own(bench, workspace):
    repository(workspace, {"a": "1\n", "mine": "m\n", "clean": "c\n"})
    plant(workspace, {"mine": "m\nm\n"})
    await bench.turn({"a": "1\n2\n", "first": "f\n"})
    async with bench.running():
        assert (await bench.review("turn")).turn == 1
        await bench.call({"a": "1\n2\n3\n"})
        assert await counts(bench, "turn") == {"a": (1, 0)}
    assert await counts(bench, 1) == {"a": (1, 0), "first": (1, 0)}
    assert await counts(bench, "task") == {"a": (2, 0), "first": (1, 0)}
    assert await counts(bench, "uncommitted") == {"a": (2, 0), "first": (1, 0), "mine": (1, 0)}


async def test_an_ended_turn_is_compared_again_only_once_it_has_changed(bench, workspace):
    async def again(known):
        return await review(bench.task, bench.history, "turn", known)

    await bench.turn({"a": "1\n", "b": "2\n"})
    first = await again(None)
    assert await again(first) is first
    await bench.do(await propose_revert(workspace, first.files[0]))
    second = await again(first)
    assert [file.path for file in second.files] == ["b"]
    await bench.turn({"c": "3\n"})
    assert [file.path for file in (await again(second)).files] == ["c"]


async def test_renames_modes_and_binary_files_are_told_and_reverted(bench, workspace):
    plant(workspace, {"old": numbered(), "run": "x\n", "image": b"\0a"})
    before = contents(workspace)

    def work():
        (workspace / "old").unlink()
        (workspace / "run").chmod(0o755)
        plant(workspace, {"new": numbered(_3="three"), "image": b"\0b"})

    await bench.turn(work)
    files = (await bench.review("turn")).files
    said = [["A binary file."], ["Renamed from old."], ["Now executable."]]
    assert [file.remarks for file in files] == said
    for file in files:
        await bench.do(await propose_revert(workspace, file))
    assert contents(workspace) == before and await counts(bench, "turn") == {}


async def test_a_hunk_goes_alone_and_comes_back_unless_the_file_moved_on(bench, workspace):
    def text(**changed):
        return numbered(**changed).replace("\n", "\r\n").encode()[:-2] + b"\xff"

    plant(workspace, {"a": text()})
    await bench.turn({"a": text(_1="one\nmore", _15="two", _30="three")})
    for index, left in [(1, text(_1="one\nmore", _30="three")), (1, text(_1="one\nmore"))]:
        (file,) = (await bench.review("turn")).files
        hunk = (await hunks_and_text(workspace, file))[0][index]
        await bench.do(await propose_revert(workspace, file, hunk))
        assert (workspace / "a").read_bytes() == left
    await bench.redo()
    assert await counts(bench, "turn") == {"a": (3, 2)}
    plant(workspace, {"a": text(_1="one\nmore", _8="user", _30="three")})
    with pytest.raises(TillerError, match="has changed since"):
        await propose_revert(workspace, file, hunk)


def test_only_the_words_that_differ_are_marked():
    assert changed_words("x = round(a, 2)", "x = round(b, 2)") == ([(10, 11)], [(10, 11)])
    assert changed_words("import os", "return [1, 2]") == ([], [])


async def test_uncommitted_runs_no_filter_and_knows_checked_out_endings(bench, workspace, tmp_path):
    rules = "*.bat eol=crlf\n*.big filter=mark\n"
    repository(workspace, {".gitattributes": rules, "a.bat": "1\r\n2\r\n", "b.big": "b\n"})
    git(workspace, "config", "filter.mark.clean", f"touch {tmp_path}/ran; cat")
    plant(workspace, {"a.bat": "1\r\ntwo\r\n", "b.big": "B\n"})
    assert await counts(bench, "uncommitted") == {"a.bat": (1, 1), "b.big": (None, None)}
    assert not (tmp_path / "ran").exists()


async def test_the_watch_hears_new_folders_and_not_ignored_ones(bench, workspace):
    repository(workspace, {".gitignore": "build/\n*.log\n", "src/a": "a\n"})
    plant(workspace, {"build/deep/o": "o", "src/node_modules/m/i": "i", "dev.log": ""})
    await bench.review("uncommitted")
    async with asyncio.timeout(30), aclosing(changes_in(workspace)) as changes:
        await anext(changes)
        heard = asyncio.ensure_future(anext(changes))
        plant(workspace, {"build/deep/o": "O", "src/node_modules/m/i": "I", "dev.log": "x"})
        await bench.review("uncommitted")
        assert not (await asyncio.wait([heard], timeout=0.6))[0]
        os.mkdir(workspace / "new")
        await heard
        plant(workspace, {"new/file": "n"})
        await anext(changes)
