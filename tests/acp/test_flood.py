"""Every misbehaviour of the flood agent."""

import asyncio
import itertools
import sys

import pytest

from flood_agent import markdown
from support.acp_rig import FLOOD, until
from support.processes import is_running, write_program
from tiller.model.events import Text, ToolCall
from tiller.turn.provider import ProviderError


def expected(length):
    return "".join(itertools.islice(markdown(1), length // 50 + 8))[:length]


@pytest.mark.parametrize("noise", ["--seed=1", "--garbage", "--unknown-updates", "--stderr-flood"])
async def test_the_reply_arrives_whole(rig, noise):
    rig.flood("-n", 200, noise)
    await rig.turn()
    assert rig.text[:4000] == expected(4000) and rig.text.endswith("FLOOD-END\n")
    assert (rig.session.worker, rig.session.resumed) == ("flood 1", False)


async def test_many_chunks_make_few_events(rig):
    rig.flood("-n", 20000)
    await rig.turn()
    assert rig.text[:400_000] == expected(400_000)
    assert len(rig.of(Text)) < 5000


async def test_diffs_keep_their_place_in_the_text(rig):
    rig.flood("--tool-every", 10)
    await rig.turn()
    first = rig.events.index(rig.of(ToolCall)[0])
    assert "".join(event.text for event in rig.events[:first]) == expected(200)
    done = rig.of(ToolCall)[1]
    assert (done.title, done.kind, done.status) == ("Edit mod_10.py", "edit", "completed")
    assert done.paths == [done.diffs[0].path] == [str(rig.workspace / "mod_10.py")]


async def test_a_crash_keeps_the_text_and_ends_the_orphan(rig, tmp_path):
    rig.flood("--crash-after", 7, "--orphan", tmp_path / "pid", "--delay", 1)
    async with rig.opened() as provider:
        with pytest.raises(ProviderError, match="mine exited with status 3"):
            await provider.run("go", rig)
        assert not provider.alive
        assert sys.platform != "linux" or not is_running((tmp_path / "pid").read_text())
    assert rig.text == expected(140)


async def test_a_huge_line_works_up_to_the_limit(rig):
    rig.flood("--huge-line", 63)
    await rig.turn()
    assert rig.text.count("0123456789abcde ") == 63 * 65536
    rig.flood("--huge-line", 65)
    with pytest.raises(ProviderError, match="over Tiller's limit of 64 MB"):
        await rig.turn()


@pytest.mark.parametrize("obeys", [True, False])
async def test_stop_works_even_if_it_is_ignored(rig, obeys):
    rig.flood("--hang", *([] if obeys else ["--ignore-cancel"]))
    async with rig.opened() as provider:
        running = asyncio.create_task(provider.run("go", rig))
        await until(lambda: len(rig.text) == 600)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert provider.alive == obeys


async def test_silence_ends_the_turn(rig):
    rig.flood("--hang")
    async with rig.opened() as provider:
        rig.configure(agents={"silence_seconds": 0.3})
        with pytest.raises(ProviderError, match=r"sent nothing for 0\.3 s"):
            await provider.run("go", rig)


async def test_a_user_who_thinks_is_not_silence(rig):
    rig.flood("--ask", "make")
    async with rig.opened() as provider:
        rig.configure(agents={"silence_seconds": 1})
        rig.thinking_seconds = 1.5
        await provider.run("go", rig)
    assert "FLOOD-END" in rig.text


async def test_an_orphan_ends_with_the_agent(rig, tmp_path):
    rig.flood("--orphan", tmp_path / "pid")
    async with rig.opened() as provider:
        await provider.run("go", rig)
        assert is_running((tmp_path / "pid").read_text())
    assert not is_running((tmp_path / "pid").read_text())


async def test_a_quota_is_a_failure_that_shows_the_reset_time(rig):
    rig.flood("--quota")
    with pytest.raises(ProviderError, match=r"usage limit.*retry in 60s"):
        await rig.turn()
    assert (await rig.offer()).problem is None


@pytest.mark.parametrize(("allow", "answer"), [(True, "allow_once"), (False, "reject_once")])
async def test_an_answer_holds_for_once(rig, allow, answer):
    rig.flood("--ask", "git status && touch x")
    rig.allow = allow
    await rig.turn()
    assert [call.command for call in rig.asked] == ["git status && touch x"]
    assert f"PERMISSION: {answer}" in rig.text


async def test_opened_from_finder_the_shells_path_serves_lookup_and_child(
    rig, tmp_path, monkeypatch
):
    write_program(tmp_path / "nvm/my-node", f"exec {sys.executable} {FLOOD} -n 1")
    (agent := write_program(tmp_path / "npm/gemini", "")).write_text("#!/usr/bin/env my-node\n")
    rc = f'PATH={agent.parent}:{tmp_path}/nvm:$PATH; eval "$4"'
    monkeypatch.setenv("SHELL", str(write_program(tmp_path / "zsh", rc)))
    monkeypatch.setenv("PATH", "/usr/bin:/bin:/usr/sbin:/sbin")
    assert (await rig.offer("gemini")).problem is None
    await rig.turn("gemini")
    assert "FLOOD-END" in rig.text
