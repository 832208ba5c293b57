"""A download resumes, and holds to the revision at which it began."""

import asyncio
import random

import psutil
import pytest

from support.hub import serving
from tiller.turn.provider import ProviderError
from tiller_providers.builtin.device.catalog import fetch, locate

OLD, NEW = "a" * 40, "b" * 40
WEIGHTS = random.Random(0).randbytes(3_500_000)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serving({"model.safetensors": WEIGHTS, "config.json": b"{}"}, OLD) as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
        yield hub


async def kill_midway(hub, location):
    hub.stall_after = 2_200_000
    fetching = asyncio.create_task(fetch(location, print))
    draft = location.path / "model.safetensors.part"
    while not (draft.exists() and draft.stat().st_size == 2_000_000) and not fetching.done():
        await asyncio.sleep(0.01)
    children = psutil.Process().children()
    (downloader,) = [child for child in children if "device.downloader" in str(child.cmdline())]
    downloader.kill()
    with pytest.raises(ProviderError):
        await fetching
    hub.stall_after = None
    hub.gets.clear()


async def test_after_a_kill_it_goes_on_at_the_same_revision(hub):
    await kill_midway(hub, location := locate("mlx", "a/b"))
    hub.revision = NEW  # main has moved on
    hub.branches = {OLD}
    await fetch(location, print)
    assert hub.gets == [("model.safetensors", 2_000_000), ("config.json", 0)]
    assert (location.path / "model.safetensors").read_bytes() == WEIGHTS


async def test_a_revision_that_is_gone_is_never_mixed_with_its_successor(hub):
    await kill_midway(hub, location := locate("mlx", "a/b"))
    hub.revision, hub.branches = NEW, {NEW, "main"}
    hub.files["model.safetensors"] = WEIGHTS[::-1]
    with pytest.raises(ProviderError, match="does not match its pinned hash"):
        await fetch(location, print)
    assert not location.is_here
    (location.path / "model-00002-of-00002.safetensors").write_bytes(b"of the old revision")
    await fetch(location, print)
    assert [file.read_bytes() for file in location.path.glob("model*")] == [WEIGHTS[::-1]]


async def test_dropped_connections_are_outlasted_while_each_gets_further(hub):
    hub.cut_after = 500
    with pytest.raises(ProviderError, match="Check the network"):
        await fetch(location := locate("mlx", "a/b"), print)
    hub.cut_after = 1_200_000
    await fetch(location, print)
    assert (location.path / "model.safetensors").read_bytes() == WEIGHTS


async def test_a_named_commit_is_fetched_with_the_token_into_a_folder_of_its_own(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    await fetch(location := locate("mlx", f"a/b@{OLD}"), print)
    assert location.is_here and not locate("mlx", "a/b").is_here
    assert set(hub.authorizations) == {"Bearer hf_made_up"}
    with pytest.raises(ProviderError, match="404"):
        await fetch(locate("mlx", f"a/b@{NEW}"), print)


async def test_what_an_earlier_release_downloaded_is_kept(hub):
    (folder := locate("mlx", "a/b").path).mkdir()
    (folder / "model.safetensors").write_bytes(WEIGHTS)
    await fetch(locate("mlx", "a/b"), print)
    assert hub.gets == [("config.json", 0)]
