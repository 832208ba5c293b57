import pytest

from support.acp_rig import END, say, update
from tiller.model.events import Diff, Plan, PlanEntry, Text, Thought, ToolCall, Usage
from tiller_providers.acp.tool_calls import MAX_OUTPUT


def cost(amount, currency="USD"):
    return update("usage_update", used=5, size=10, cost={"amount": amount, "currency": currency})


def ends_with(**tokens):
    return {"result": {"stopReason": "end_turn", "usage": tokens}}


async def last_call(rig, *pieces, id="mine"):
    rig.script([*(update("tool_call_update", toolCallId="c", **p) for p in pieces), END], id=id)
    await rig.turn()
    return rig.of(ToolCall)[-1]


async def test_thoughts_plans_and_other_content(rig):
    entries = [{"content": "Look", "status": "completed"}, {"content": "Fix", "status": "later"}]
    rig.script(
        [
            update("user_message_chunk", content={"type": "text", "text": "an echo"}),
            update("agent_thought_chunk", content={"type": "text", "text": "Hm."}),
            update("plan", entries=entries),
            update("agent_message_chunk", content={"type": "image", "data": "AAAA"}),
            END,
        ]
    )
    await rig.turn()
    plan = Plan([PlanEntry("Look", "completed"), PlanEntry("Fix")])
    assert rig.events == [Thought("Hm."), plan, Text("[image]")]


async def test_pieces_merge_and_earlier_events_stay_as_they_were(rig):
    diff = {"type": "diff", "path": "a.txt", "oldText": None, "newText": "x"}
    call = await last_call(
        rig,
        {"title": "Preparing", "kind": "edit", "rawInput": {}},
        {"title": "Write", "content": [diff], "locations": [{"path": "a.txt"}]},
        {"_meta": {}},
        {"status": "completed", "title": None, "rawOutput": "Done"},
    )
    path = str(rig.workspace / "a.txt")
    diffs = [Diff(path, None, "x")]
    assert call == ToolCall(
        "c", "Write", "edit", "completed", paths=[path], diffs=diffs, output="Done"
    )
    assert rig.events[0] == ToolCall("c", "Preparing", "edit") and len(rig.events) == 3


@pytest.mark.parametrize(
    ("id", "piece", "command"),
    [
        ("mine", {"kind": "execute", "rawInput": {"command": "ls -l"}}, "ls -l"),
        (
            "mine",
            {"kind": "execute", "rawInput": {"command": ["sh", "-c", "a; b"]}},
            "sh -c 'a; b'",
        ),
        ("gemini", {"kind": "execute", "title": "ls -l"}, "ls -l"),
        ("codex", {"kind": "execute", "title": "ls", "rawInput": {"server": "mcp"}}, None),
        ("mine", {"kind": "other", "rawInput": {"command": "ls"}}, None),
    ],
)
async def test_only_a_shell_command_is_a_command(rig, id, piece, command):
    call = await last_call(rig, piece, id=id)
    assert call.command == command and bool(call.input) == (command is None)


async def test_a_long_command_in_a_title_is_never_cut(rig):
    command = f"echo {'x' * 5000}; rm important; echo {'y' * 5000}"
    assert (
        await last_call(rig, {"kind": "execute", "title": command}, id="gemini")
    ).command == command


async def test_streamed_output_keeps_its_start_and_its_end(rig):
    parts = ["first", *["x" * 30_000] * 5, "last"]
    call = await last_call(rig, *({"_meta": {"terminal_output_delta": {"data": p}}} for p in parts))
    assert call.output.startswith("firstx") and call.output.endswith("xlast")
    assert len(call.output) < MAX_OUTPUT + 50


async def test_cost_is_this_turns_share_also_after_a_resume(rig):
    can = {"sessionCapabilities": {"resume": {}}}
    rig.script([cost(0.25), cost(1), END], [cost(1.5), END], can=can)
    async with rig.opened() as provider:
        for share in (1, 0.5):
            await provider.run("go", rig)
            assert rig.of(Usage)[-1] == Usage(context_used=5, context_size=10, cost=share)
    for session, total, share in [("s", 1.75, 0.25), ("s", 0.5, 0.5), ("unseen", 9, None)]:
        rig.script([cost(total), END], can=can, session_resume=[{"result": {}}])
        await rig.turn(resume=session)
        assert rig.of(Usage)[-1].cost == share


@pytest.mark.parametrize("report", [cost(0), cost(3, "EUR"), cost(-1), cost("1")])
async def test_an_unknown_cost_is_not_zero(rig, report):
    rig.script([report, END])
    await rig.turn()
    assert rig.of(Usage)[-1].cost is None


CACHED = {"outputTokens": 1, "cachedReadTokens": 90, "totalTokens": 96}
PER_REQUEST = update(
    "agent_message_chunk",
    content={"type": "text", "text": ""},
    _meta={"usage": {"inputTokens": 7, "outputTokens": 2}},
)


@pytest.mark.parametrize(
    ("id", "steps", "tokens"),
    [
        ("mine", [PER_REQUEST, PER_REQUEST, END], [Usage(14, 4)]),
        ("mine", [ends_with(inputTokens=5, **CACHED)], [Usage(95, 1, 90)]),
        ("mine", [ends_with(inputTokens=95, **CACHED)], [Usage(95, 1, 90)]),
        ("opencode", [ends_with(inputTokens=5, outputTokens=1)], []),
        ("mine", [say("hi"), END], []),
    ],
)
async def test_tokens_are_the_turns_or_unknown(rig, id, steps, tokens):
    rig.script(steps, id=id)
    await rig.turn()
    assert rig.of(Usage)[-1:] == tokens
