"""What the vendors' documentation says that a server may send, and what it refuses to read."""

import json

import pytest

from support.builtin_rig import play_raw, results
from support.builtin_server import Response, calls, chunk, frames, say
from tiller_providers.builtin.tools.mcp import acceptable

OPENROUTER = {"api": "openrouter", "model": "anthropic/claude-sonnet-4.6"}
OK = say("ok", provider="x")
WRITE = ("write", {"path": "a", "content": "x"})


def refusal(status, message="Provider returned error", headers=None, **metadata):
    error = {"code": status, "message": message, "metadata": metadata}
    return Response(json.dumps({"error": error}), status, headers or {})


def listing(**delta):
    call = {"index": 0, "id": "c", "type": "function"}
    call["function"] = {"name": "list", "arguments": "{}"}
    reply = chunk({"tool_calls": [call], **delta}, provider="x")
    return Response(frames(reply, chunk({}, "tool_calls", provider="x")))


@pytest.mark.parametrize(
    ("response", "is_limit", "words"),
    [
        (refusal(402, "No credits"), True, "billing"),
        (refusal(403, "Budget exceeded", limit_source="openrouter_key_limit"), True, "billing"),
        (refusal(403, "Flagged", reasons=["x"]), False, "Reword it"),
        (refusal(400, raw='{"message": "top_k is unknown"}'), False, "top_k is unknown"),
        (refusal(400, raw="prompt is too long: 9 tokens > 8 maximum"), False, "does not fit"),
    ],
)
async def test_openrouters_refusals_get_their_own_cure(home, workspace, response, is_limit, words):
    rig = await play_raw(home, workspace, response, **OPENROUTER)
    assert (rig.result.limited, len(rig.requests)) == (is_limit, 1) and words in rig.result.error


async def test_a_passing_402_and_a_reply_that_ends_in_error_are_tried_again(home, workspace):
    busy, broken = refusal(402, "In flight", {"Retry-After": "0"}), say("", "error", provider="x")
    rig = await play_raw(home, workspace, busy, OK, **OPENROUTER)
    assert (rig.result.status, rig.text) == ("done", "ok")
    rig = await play_raw(home, workspace, broken, OK, **OPENROUTER)
    assert rig.text == "ok" and "stopped halfway" in rig.notices[0]


async def test_thinking_that_the_server_finds_stale_is_dropped_once(home, workspace):
    thought = {"type": "reasoning.text", "text": "Hm.", "signature": "sealed", "index": 0}
    thinking = listing(reasoning_details=[thought | {"format": "anthropic-claude-v1"}])
    stale = refusal(400, raw="The block is bound to a different conversation.")
    rig = await play_raw(home, workspace, thinking, stale, OK, **OPENROUTER)
    assert rig.text == "ok" and [b"sealed" in r.raw for r in rig.requests] == [False, True, False]
    rig = await play_raw(home, workspace, thinking, stale, **OPENROUTER)
    assert (rig.result.status, len(rig.requests)) == ("failed", 3)


async def test_no_call_runs_from_a_declined_reply_or_without_its_arguments(home, workspace):
    rig = await play_raw(home, workspace, calls(WRITE, finish="content_filter"))
    assert "declined" in rig.result.error and not rig.calls
    rig = await play_raw(home, workspace, calls(WRITE, ("list", ""), finish="length"), say("ok"))
    assert [call.status for call in rig.calls] == ["completed", "failed"]


async def test_blank_text_and_odd_names_are_not_sent_back(home, workspace):
    odd = calls(("functions.read", {}))
    rig = await play_raw(home, workspace, listing(content="\n\n"), odd, say("ok"))
    replies = [m for m in rig.requests[-1].body["messages"] if m["role"] == "assistant"]
    assert not replies[0]["content"] and "no tool 'functions.read'" in results(rig.requests[-1])[1]
    assert replies[1]["tool_calls"][0]["function"]["name"] == "functions_read"


def test_an_mcp_schema_has_no_choice_at_its_top_and_no_array_without_items():
    text, by_url = {"type": "string"}, {"properties": {"by": {"const": "url"}}, "required": ["by"]}
    schema = {
        "properties": {"default": {"type": ["array", "null"], "default": {"type": "array"}}},
        "allOf": [{"properties": {"id": text}, "required": ["id"]}],
        "oneOf": [{"$ref": "#/$defs/url"}, {"properties": {"by": {"const": "id"}}}],
        "$defs": {"url": by_url},
    }
    assert acceptable(schema) == {
        "type": "object",
        "properties": {
            "default": {"type": ["array", "null"], "default": {"type": "array"}, "items": {}},
            "id": text,
            "by": {"anyOf": [{"const": "url"}, {"const": "id"}]},
        },
        "required": ["id"],
        "$defs": {"url": by_url},
    }
