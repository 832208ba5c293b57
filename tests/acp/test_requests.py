"""What an agent asks of Tiller: permission, and files."""

import asyncio
import os

import pytest

from support.acp_rig import ANSWERED, END, ask, request, until, update
from tiller.model.events import Notice, ToolCall
from tiller.turn.provider import ProviderError

CANCELLED = {"outcome": {"outcome": "cancelled"}}
TAKE_BACK = {"method": "$/cancel_request", "params": {"requestId": "r"}}
STOPPED = {"result": {"stopReason": "cancelled"}}


def write(path, content="new\n"):
    return [request("fs/write_text_file", path=str(path), content=content), ANSWERED]


def read(path, **window):
    return [request("fs/read_text_file", path=str(path), **window), ANSWERED]


async def test_a_request_is_judged_on_the_whole_call(rig):
    diff = {"type": "diff", "path": "a", "newText": "x"}
    earlier = update("tool_call", toolCallId="c", kind="edit", title="Edit", content=[diff])
    rig.script([earlier, ask(locations=[{"path": "../b"}]), ANSWERED, END])
    await rig.turn()
    [call] = rig.asked
    assert call.diffs[0].new == "x" and call.paths == [
        f"{rig.workspace}/{n}" for n in ("a", "../b")
    ]
    assert rig.answers == [{"outcome": {"outcome": "selected", "optionId": "id-allow_once"}}]


@pytest.mark.parametrize(
    "call", [{"kind": "teleport", "rawInput": {"to": "Mars"}}, {"toolCallId": 5}]
)
async def test_an_unfamiliar_request_is_shown_in_generic_form(rig, call):
    rig.script([ask(id=0, **call), ANSWERED, END])
    await rig.turn()
    assert [(call.kind, call.title) for call in rig.asked] == [("other", "Tool call")]
    assert rig.asked[0].input == ('{"to":"Mars"}' if "kind" in call else "")


@pytest.mark.parametrize("allow", [True, False])
async def test_always_is_never_the_answer(rig, allow):
    rig.allow = allow
    rig.script([ask(kinds=["allow_always", "reject_always"]), ANSWERED, END])
    await rig.turn()
    assert rig.answers == [CANCELLED] and len(rig.of(Notice)) == allow


async def test_stop_answers_an_open_request(rig):
    rig.allow = None
    rig.script([ask(), ANSWERED, ask("late"), ANSWERED, STOPPED])
    async with rig.opened() as provider:
        running = asyncio.create_task(provider.run("go", rig))
        await until(lambda: rig.asked)
        running.cancel()
        await asyncio.wait([running])
        assert running.cancelled() and provider.alive and rig.withdrawn == rig.asked
    assert rig.answers == [CANCELLED] * 2 and rig.sent("session/cancel") == [{"sessionId": "s"}]


async def test_stop_ends_an_agent_that_leaves_its_command_running(rig):
    call = update("tool_call", toolCallId="c", kind="execute", status="in_progress")
    rig.script([call, {"await": "session/cancel"}, STOPPED])
    async with rig.opened() as provider:
        running = asyncio.create_task(provider.run("go", rig))
        await until(lambda: rig.events)
        running.cancel()
        await asyncio.wait([running])
        assert running.cancelled() and not provider.alive


@pytest.mark.parametrize(
    "then",
    [[{"exit": 1}], [END], [TAKE_BACK, ANSWERED, END]],
    ids=["crash", "end of turn", "taken back"],
)
async def test_no_request_outlives_its_turn(rig, then):
    rig.allow = None
    rig.script([ask(), *then])
    async with rig.opened() as provider:
        await asyncio.gather(provider.run("go", rig), return_exceptions=True)
        assert len(rig.withdrawn) == 1


async def test_unknown_requests_and_those_outside_a_turn_are_refused(rig):
    opening = [ask(), ANSWERED, *write(rig.workspace / "a"), {"result": {"sessionId": "s"}}]
    rig.script([request("craft/drain"), ANSWERED, END], session_new=opening)
    await rig.turn()
    assert [answer.get("code") for answer in rig.answers] == [None, -32800, -32601]
    assert rig.answers[0] == CANCELLED and not rig.asked and not os.listdir(rig.workspace)


async def test_a_stop_that_follows_a_refusal_is_no_failure(rig):
    rig.script([ask(), ANSWERED, STOPPED])
    with pytest.raises(ProviderError, match="stopped the turn by itself"):
        await rig.turn()
    rig.allow = False
    await rig.turn()


async def test_reading(rig):
    (file := rig.workspace / "a.txt").write_bytes("\ufeffone\r\ntw\fo\r\nthree\r\n".encode())
    os.mkfifo(pipe := rig.workspace / "pipe")
    rig.script([*read(file), *read(file, line=2, limit=1), *read(f"{file}.not"), *read(pipe), END])
    await rig.turn()
    assert rig.answers[:2] == [{"content": "one\ntw\fo\nthree\n"}, {"content": "tw\fo\n"}]
    assert rig.answers[2]["code"] == -32002 and "not a regular file" in rig.answers[3]["message"]
    assert (rig.asked[0].kind, rig.asked[0].paths) == ("read", [str(file)])


async def test_a_write_keeps_line_endings_and_shows_its_diff(rig):
    (file := rig.workspace / "a.txt").write_bytes(b"one\r\ntwo\r\n")
    rig.script([*write(file, "one\n2\n"), *write(rig.workspace / "new/b.txt"), END])
    await rig.turn()
    assert file.read_bytes() == b"one\r\n2\r\n"
    assert (rig.workspace / "new/b.txt").read_text() == "new\n"
    assert [call.diffs[0].old for call in rig.asked] == ["one\ntwo\n", None]
    assert [call.status for call in rig.of(ToolCall)] == ["completed"] * 2


async def test_a_refused_request_touches_nothing(rig):
    (file := rig.workspace / "a.txt").write_text("mine")
    rig.allow = False
    rig.script([*write(file), *read(file), END])
    await rig.turn()
    assert file.read_text() == "mine"
    assert [answer["message"] for answer in rig.answers] == ["Permission denied. Not that."] * 2


@pytest.mark.parametrize("path", ["../secret", "link", "up/secret", "{outside}", "a\0b", ""])
async def test_requests_stay_inside_the_workspace(rig, path):
    (outside := rig.workspace.parent / "secret").write_text("mine")
    (rig.workspace / "link").symlink_to(outside)
    (rig.workspace / "up").symlink_to("..")
    path = path.format(outside=outside)
    rig.script([*read(path), *write(path), END])
    await rig.turn()
    assert all("outside the workspace" in answer["message"] for answer in rig.answers)
    assert len(rig.answers) == 2 and outside.read_text() == "mine" and not rig.asked


async def test_an_approved_edit_covers_one_write_of_its_file(rig):
    a, b = rig.workspace / "a", rig.workspace / "b"
    approved = [ask(kind="edit", title="Edit", locations=[{"path": "a"}]), ANSWERED]
    rig.script([*approved, *write(b), *write(a, "1"), *write(a, "2"), END])
    await rig.turn()
    assert [call.title for call in rig.asked] == ["Edit", "Write b", "Write a"]
    assert rig.asked[2].diffs[0].old == "1"
