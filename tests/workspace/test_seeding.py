"""A first checkpoint that starts from the user's index equals one that read every file."""

import os
import shutil
import time

import pytest

from support.folders import git, plant, repository
from tiller.workspace import seeding
from tiller.workspace.checkpoints import Checkpoints
from tiller.workspace.shadow import Shadow

FILES = {
    ".gitattributes": "*.crlf text\n*.rot filter=rot\n",
    ".gitignore": "*.log\n",
    "sub/plain": "plain\n",
    "sub/lines.crlf": "one\r\ntwo\r\n",
    "sub/same-size.rot": "abc\n",
    "sub/tracked.log": "log\n",
    **{f"sub/{name}": "old\n" for name in ("edited", "gone", "assumed", "skipped", "private")},
    **{f"sub/{name}/file": "file\n" for name in ("linked", "nested", "Case")},
    "outside": "outside\n",
}


@pytest.fixture
def read(monkeypatch):
    """The names that a checkpoint has read from the disk."""
    names, add_files = set(), Shadow.add_files

    def noting(shadow, sizes, *rest):
        names.update(map(os.fsdecode, sizes))
        add_files(shadow, sizes, *rest)

    monkeypatch.setattr(Shadow, "add_files", noting)
    return names


def awkward(top):
    plant(top, FILES)
    (top / "sub/link").symlink_to("plain")
    (top / "sub/private").chmod(0o600)
    for name in FILES:
        os.utime(top / name, (time.time() - 60,) * 2)
    git(top, "init", "-q")
    git(top, "config", "filter.rot.clean", "tr a-z n-za-m")
    repository(top, {})
    git(top, "update-index", "--assume-unchanged", "sub/assumed")
    git(top, "update-index", "--skip-worktree", "sub/skipped")
    plant(top / "sub", dict.fromkeys(["edited", "assumed", "skipped", "new", "meant"], "new\n"))
    git(top, "add", "--intent-to-add", "sub/meant")
    (top / "sub/gone").unlink()
    (top / "sub/Case").rename(top / "sub/case")
    (top / "sub/linked").rename(top / "moved")
    (top / "sub/linked").symlink_to("../moved")
    git(top / "sub/nested", "init", "-q")


@pytest.mark.parametrize("inner", ["", "sub"])
@pytest.mark.parametrize("tidying", ["version", "gc -q", "update-index --split-index"])
async def test_it_holds_the_bytes_on_disk(workspace, monkeypatch, read, inner, tidying):
    awkward(workspace)
    git(workspace, *tidying.split())
    checkpoints = Checkpoints(workspace / inner)
    thorough = await checkpoints.take()
    await checkpoints.release()
    read.clear()
    monkeypatch.setattr(seeding, "FROM_BYTES", 0)
    seeded = await checkpoints.take()
    assert seeded.id.split("-")[:2] == thorough.id.split("-")[:2]
    assert (seeded.permissions, seeded.unheld) == (thorough.permissions, thorough.unheld)
    assert any(name.endswith("plain") for name in read) == ("split" in tidying)


@pytest.mark.mac_disk
async def test_it_outlives_the_repository(workspace, monkeypatch, read):
    monkeypatch.setattr(seeding, "FROM_BYTES", 0)
    repository(workspace, {"packed": "packed\n"})
    git(workspace, "gc", "-q")
    repository(workspace, {"loose": "loose\n"})
    checkpoints = Checkpoints(workspace)
    before = await checkpoints.take()
    assert not read
    git(workspace, "gc", "-q", "--prune=now")
    shutil.rmtree(workspace / ".git")
    plant(workspace, {"packed": "", "loose": ""})
    after = await checkpoints.take()
    for name in ("packed", "loose"):
        assert f"-{name}\n" in await checkpoints.patch(before.id, after.id, name)


async def test_deleting_a_task_leaves_the_other_files_known(workspace, read):
    plant(workspace, {"same": "same", "edited": "1"})
    first = await Checkpoints(workspace, "a").take()
    plant(workspace, {"edited": "22", "new": "new"})
    second = await Checkpoints(workspace, "b").take()
    await Checkpoints(workspace, "b").release()
    read.clear()
    third = await Checkpoints(workspace, "c").take()
    assert read == {"edited", "new"}
    assert third.id[:40] == second.id[:40] != first.id[:40]
