"""Prompts and replies, in the formats that models use."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiller_providers.builtin.device.chat_format import ReplyReader, with_tools_as_text
from tiller_providers.builtin.device.engine import Dialect
from tiller_providers.builtin.device.process import Call

PARAMETERS = {"properties": {"path": {"type": "string"}, "start": {"type": "integer"}}}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": PARAMETERS}}]
CALL = '<tool_call>\n{"name": "read", "arguments": {"path": "a.py"}}\n</tool_call>'
READ = Call("read", '{"path": "a.py"}')


def read(pieces, dialect=None, prompt="", tools=TOOLS, whole=True):
    reader = ReplyReader(dialect or Dialect(), tools, prompt)
    replies = [reply for piece in pieces for reply in reader.feed(piece)]
    replies += reader.finish(whole=whole)
    said = {
        kind: "".join(r.text for r in replies if getattr(r, "kind", "") == kind)
        for kind in ("thought", "text")
    }
    return said["thought"], said["text"], [r for r in replies if isinstance(r, Call)]


@given(st.lists(st.integers(0, 220)))
def test_a_reply_reads_the_same_however_it_is_cut(cuts):
    text = f"<think>\nIs a <b?</think>\n\nSee <tool> and <think>.{CALL}\n{CALL}"
    cuts = [0, *sorted(cuts), len(text)]
    pieces = [text[start:end] for start, end in pairwise(cuts)]
    assert read(pieces) == ("Is a <b?", "See <tool> and <think>.", [READ, READ])


def test_a_template_may_open_the_thought_itself():
    assert read(["Hm.</think>Yes <"], prompt="assistant\n<think>\n") == ("Hm.", "Yes <", [])


def test_without_tools_a_call_is_text():
    assert read([CALL], tools=[]) == ("", CALL, [])


@pytest.mark.parametrize(
    ("text", "whole", "name"),
    [
        ('<tool_call>{"name": "read", "arguments": {"pa</tool_call>', True, "read"),
        ("<tool_call>[1]</tool_call>", True, "unknown"),
        ("<tool_call>", True, "unknown"),
        (CALL.removesuffix("</tool_call>"), False, "read"),
    ],
)
def test_a_broken_or_cut_off_call_cannot_pass_for_a_sound_one(text, whole, name):
    (call,) = read([text], whole=whole)[2]
    assert call.name == name
    with pytest.raises(json.JSONDecodeError):
        json.loads(call.arguments)


def test_the_xml_calls_of_the_offered_models():
    from mlx_lm.tool_parsers.qwen3_coder import parse_tool_call

    text = (
        "<tool_call>\n<function=read>\n<parameter=path>\n12\n</parameter>\n"
        "<parameter=start>\n3\n</parameter>\n</function>\n</tool_call>"
    )
    calls = read(text, Dialect(native=True, parse=parse_tool_call))[2]
    assert calls == [Call("read", '{"path": "12", "start": 3}')]


def test_a_template_without_tools_gets_them_as_text_in_the_form_that_is_read_back():
    call = {"function": {"name": "read", "arguments": {"path": "a.py"}}}
    messages = [
        {"role": "system", "content": "Help."},
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": "", "tool_calls": [call, call]},
        {"role": "tool", "content": "ONE"},
        {"role": "tool", "content": "TWO"},
    ]
    system, _, assistant, results = with_tools_as_text(messages, TOOLS)
    assert system["content"].startswith("Help.\n\nYou can use these tools:\n{")
    assert read([assistant["content"]]) == ("", "", [READ, READ])
    assert (results["role"], results["content"].count("<tool_response>")) == ("user", 2)
