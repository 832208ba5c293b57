import os
import shutil
import time

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.folders import git, plant, repository
from support.mac import not_utf8
from tiller.errors import TillerError
from tiller.model.events import FileChange
from tiller.workspace import differences
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.project import branch


async def changed_by(workspace, work):
    checkpoints = Checkpoints(workspace)
    before = await checkpoints.take()
    plant(workspace, work) if isinstance(work, dict) else work()
    changes = await checkpoints.changes(before, await checkpoints.take())
    return {change.path: change.change for change in changes}


@pytest.mark.mac_disk
async def test_a_folder_without_a_repository_gets_changes_and_a_patch(workspace):
    plant(workspace, {"kept": "1\n", "edited": "a\nb\n", "gone": "x\n"})
    checkpoints = Checkpoints(workspace)
    before = await checkpoints.take()
    plant(workspace, {"edited": "a\nc\nd\n", "deep/image": b"\0\1"})
    (workspace / "gone").unlink()
    after = await checkpoints.take()
    assert await checkpoints.changes(before, after) == [
        FileChange("deep/image", "added", None, None),
        FileChange("edited", "modified", 2, 1),
        FileChange("gone", "deleted", 0, 1),
    ]
    assert sorted(os.listdir(workspace)) == ["deep", "edited", "kept"]
    shutil.rmtree(workspace)
    assert (await checkpoints.patch(before.id, after.id, "edited")).endswith(" a\n-b\n+c\n+d\n")
    with pytest.raises(TillerError, match="folder is gone"):
        await checkpoints.take()


async def test_the_repository_is_untouched_and_nothing_that_it_names_runs(
    workspace, tmp_path, monkeypatch
):
    attributes = "* filter=mark diff=mark text=auto eol=lf ident\n"
    repository(workspace, {"a": "one\n", ".gitattributes": attributes})
    program = tmp_path / "mark"
    program.write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\ncat\n")
    program.chmod(0o755)
    for key in ("filter.mark.clean", "diff.mark.textconv", "diff.external", "core.fsmonitor"):
        git(workspace, "config", key, program)
    shutil.copy(program, workspace / ".git/hooks/post-index-change")
    monkeypatch.setenv("GIT_INDEX_FILE", str(workspace / ".git/index"))

    def internals():
        return {file: file.read_bytes() for file in workspace.glob(".git/**/*") if file.is_file()}

    was, checkpoints = internals(), Checkpoints(workspace)
    before = await checkpoints.take()
    plant(workspace, {"a": "one\r\n"})
    after = await checkpoints.take()
    assert (await checkpoints.patch(before.id, after.id, "a")).endswith("-one\n+one\r\n")
    assert internals() == was
    assert not (tmp_path / "ran").exists()


@pytest.mark.mac_disk
async def test_ignore_rules_hold_except_for_tracked_files(workspace):
    repository(workspace, {".gitignore": "*.log\n", "tracked.log": "1"})
    plant(workspace, {".git/info/exclude": "notes\n"})
    work = {"tracked.log": "2", "new.log": "", "notes": "", "__pycache__/a.pyc": "", "b": ""}
    assert await changed_by(workspace, work) == {"tracked.log": "modified", "b": "added"}
    assert await changed_by(workspace, (workspace / "tracked.log").unlink) == {
        "tracked.log": "deleted"
    }
    assert await changed_by(workspace, {"tracked.log": "3"}) == {"tracked.log": "added"}


async def test_a_new_ignore_rule_neither_adds_nor_deletes_a_file(workspace):
    plant(workspace, {".gitignore": "results\n", "results": "mine", "cache": "1"})
    time.sleep(0.02)
    work = {".gitignore": "cache\n", "new": ""}
    assert await changed_by(workspace, work) == {".gitignore": "modified", "new": "added"}
    assert await changed_by(workspace, {"cache": "22"}) == {}


async def test_edits_within_nested_repositories_and_submodules_are_seen(workspace, tmp_path):
    library = repository(tmp_path / "library", {"lib.py": "1", "kept.log": "1"})
    repository(workspace, {".gitignore": "*.log\n"})
    git(workspace, "submodule", "add", library, "module")
    repository(workspace / "nested", {"a": "1"})
    repository(workspace / "nested/deeper", {"b": "1"})
    plant(workspace, {"nested/.git/info/exclude": "private\n"})
    git(workspace, "init", "-q", "empty")
    edited = ["module/lib.py", "module/kept.log", "nested/a", "nested/deeper/b"]
    work = dict.fromkeys([*edited, "nested/x/private", "empty/first"], "2")
    expected = dict.fromkeys(edited, "modified") | {"empty/first": "added"}
    assert await changed_by(workspace, work) == expected


async def test_a_subfolder_keeps_its_repositorys_rules_and_only_its_own_files(workspace):
    repository(workspace, {".gitignore": "*.log\n/a b/out\nscratch\n", "a b/t.log": "1"})
    work = {"t.log": "2", "u.log": "", "out": "", "new": "", "../other": ""}
    assert await changed_by(workspace / "a b", work) == {"t.log": "modified", "new": "added"}
    for name in ("scratch", "empty"):
        (workspace / name).mkdir()
        assert await changed_by(workspace / name, {"new": ""}) == {"new": "added"}


async def test_git_init_in_mid_turn_changes_no_file(workspace):
    repository(workspace, {"app/a": "1"})
    assert await changed_by(workspace / "app", lambda: git(workspace / "app", "init")) == {}


async def test_a_data_folder_within_the_workspace_is_left_out(workspace, monkeypatch):
    monkeypatch.setenv("TILLER_HOME", str(workspace / "da[t]a *"))
    assert await changed_by(workspace, {"a": "", "da[t]a */tasks.db": "x"}) == {"a": "added"}


async def test_an_edit_that_keeps_the_size_and_the_time_is_seen(workspace):
    def write(text):
        (workspace / "a").write_text(text)
        os.utime(workspace / "a", (1e9, 1e9))

    write("0")
    for digit in "123":
        assert await changed_by(workspace, lambda d=digit: write(d)) == {"a": "modified"}


@pytest.mark.mac_disk
async def test_odd_names_are_listed_and_have_patches(workspace):
    names = ["-n", "a\nb", 'q"\t\\', "*", ":(glob)x", "é 日本", " end ", "git~1"]
    names.append(not_utf8(workspace))
    checkpoints = Checkpoints(workspace)
    before = await checkpoints.take()
    plant(workspace, {name: f"{number}\n" for number, name in enumerate(names)})
    after = await checkpoints.take()
    changes = msgspec.json.decode(msgspec.json.encode(await checkpoints.changes(before, after)))
    patches = [await checkpoints.patch(before.id, after.id, file["path"]) for file in changes]
    assert sorted(patch.split("@@\n")[1] for patch in patches) == [
        f"+{number}\n" for number in range(len(names))
    ]


async def test_modes_and_links_count_and_a_pipe_does_not_block(workspace, tmp_path):
    plant(workspace, {"run": "", "folder/a": "1", "piped": "1"})
    plant(tmp_path, {"outside/a": "secret"})

    def work():
        (workspace / "run").chmod(0o755)
        shutil.rmtree(workspace / "folder")
        (workspace / "folder").symlink_to(tmp_path / "outside")
        (workspace / "piped").unlink()
        os.mkfifo(workspace / "piped")

    expected = {"run": "modified", "folder": "added", "folder/a": "deleted", "piped": "deleted"}
    assert await changed_by(workspace, work) == expected
    assert await changed_by(workspace, {"folder/a": "other"}) == {}


async def test_a_long_patch_is_cut_at_a_line(workspace):
    checkpoints = Checkpoints(workspace)
    before = await checkpoints.take()
    plant(workspace, {"long": ("x" * 99 + "\n") * 60_000})
    patch = await checkpoints.patch(before.id, (await checkpoints.take()).id, "long")
    assert len(patch) < differences.MAX_PATCH_BYTES + 100
    assert patch.endswith("x\n\\ The rest of this diff is too long to show\n")


async def test_branch(workspace):
    assert await branch(workspace) is None
    repository(workspace, {"sub/a": ""})
    assert await branch(workspace / "sub") == "main"
    git(workspace, "checkout", "--detach")
    assert await branch(workspace) is None


NAMES = st.sampled_from(["a", "b", "a/a", "a/b", "b/a/a"])
STEPS = st.lists(st.tuples(NAMES, st.sampled_from(["1", "2", "remove", "init"])), max_size=4)


@settings(max_examples=25)
@given(st.lists(STEPS, min_size=1, max_size=4))
async def test_changes_are_exactly_what_differs_on_disk(tmp_path_factory, turns):
    workspace = tmp_path_factory.mktemp("random")

    def on_disk():
        files = [file for file in workspace.rglob("*") if ".git" not in file.parts]
        return {str(f.relative_to(workspace)): f.read_text() for f in files if f.is_file()}

    def play(steps):
        for name, action in steps:
            path = workspace / name
            shutil.rmtree(path, ignore_errors=True)
            for blocker in filter(os.path.isfile, [path, *path.parents]):
                blocker.unlink()
            if action == "init":
                git(workspace, "init", "-q", name)
            elif action != "remove":
                plant(workspace, {name: action})

    for steps in turns:
        was = on_disk()
        found = await changed_by(workspace, lambda steps=steps: play(steps))
        now = on_disk()
        assert found == {
            name: "added" if name not in was else "modified" if name in now else "deleted"
            for name in was | now
            if was.get(name) != now.get(name)
        }


async def test_the_users_own_ignore_file_counts(workspace, tmp_path, monkeypatch):
    plant(tmp_path, {"me/.gitconfig": "[core]\nexcludesFile = ~/ignore\n", "me/ignore": "*.swp\n"})
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    assert await changed_by(workspace, {"a": "", "a.swp": ""}) == {"a": "added"}
