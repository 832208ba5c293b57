import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.acp_rig import END, Rig, say, update
from tiller.base.untrusted import MAX_NESTING
from tiller.turn.provider import ProviderError
from tiller_providers.acp.definition import definitions
from tiller_providers.acp.options import Options
from tiller_providers.acp.updates import RunningCost, Updates
from tiller_providers.rpc.framing import Framer, FramingError

NOISE = st.binary().map(lambda junk: b"log " + junk.replace(b"\n", b"")) | st.sampled_from(
    [b"", b"42", b"[" * 5000, b'{"level": "info"}', b'{"method": "session/upd', b"{\xff}"]
)
WORDS = st.sampled_from(
    "toolCallId kind title status content type text diff path oldText newText locations rawInput "
    "command cwd rawOutput entries used size cost amount currency USD _meta usage inputTokens "
    "execute edit configOptions options category mode model modes models currentModeId".split()
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5),
    max_leaves=12,
)
KINDS = "agent_message_chunk agent_thought_chunk plan tool_call tool_call_update usage_update"


def line(message, **options):
    return json.dumps(message, **options).encode() + b"\n"


def read(*pieces):
    framer = Framer()
    messages = [message for piece in pieces for message in framer.feed(piece)]
    return [one for m in messages for one in (m if isinstance(m, list) else [m])]


@given(st.lists(st.text() | st.integers(0, 99) | NOISE), st.booleans(), st.integers(1, 300))
def test_any_cut_of_any_mix_gives_the_same_messages(items, is_ascii, size):
    stream, expected = b"", []
    for item in items:
        if isinstance(item, bytes):
            stream += item + b"\n"
        else:
            message = say(item) if isinstance(item, str) else {"id": item, "result": None}
            stream += line(message, ensure_ascii=is_ascii)
            expected.append(item if isinstance(item, str) else message)
    assert read(*(stream[at : at + size] for at in range(0, len(stream), size))) == expected


@given(st.lists(st.tuples(st.integers(0, 120), st.binary(max_size=3)), max_size=4))
def test_a_damaged_line_does_not_spoil_the_next(damage):
    broken = bytearray(line(say("héllo 😀")))
    for at, patch in damage:
        broken[at : at + 1] = patch
    messages = read(bytes(broken) + b"\n" + line(say("next")))
    assert messages[-1] == "next" and msgspec.json.encode(messages)


def test_updates_of_any_shape_give_events_that_can_be_stored(rig: Rig):
    agent = definitions(rig.settings)["claude"]

    @settings(max_examples=150)
    @given(
        st.lists(
            st.tuples(st.sampled_from(KINDS.split()), st.dictionaries(WORDS, VALUES)), max_size=3
        )
    )
    def check(updates):
        turn, options = Updates(agent, rig.workspace, rig, RunningCost(0)), Options()
        for kind, fields in updates:
            options.read(fields)
            turn.read({"toolCallId": "c", **fields, "sessionUpdate": kind})
        while rig.events:
            event = rig.events.pop()
            assert msgspec.json.decode(msgspec.json.encode(event), type=type(event)) == event

    check()


def test_nesting_has_a_limit():
    def nested(levels):
        return b'{"result":' + b"[" * (levels - 1) + b"]" * (levels - 1) + b"}\n"

    assert len(read(nested(MAX_NESTING))) == 1
    for levels in (MAX_NESTING + 1, 1_000_000):
        with pytest.raises(FramingError, match="200 levels"):
            read(nested(levels))


async def test_odd_but_readable_output(rig):
    saved_on_windows = b"\xef\xbb\xbf" + line(say("a")).replace(b"\n", b"\r\n")
    not_utf8 = line(say("b?")).replace(b"?", b"\xff")
    halves = [say("c\ud83d"), update("tool_call", toolCallId="c", title="\udc00😀")]
    rig.script([{"raw": (saved_on_windows + not_utf8).hex()}, *halves, END])
    await rig.turn()
    assert (rig.text, rig.events[-1].title) == ("ab\ufffdc\ufffd", "\ufffd😀")


async def test_an_endless_line_is_refused(rig):
    rig.script([{"run": "yes | tr -d '\\n'"}])
    with pytest.raises(ProviderError, match="limit of 64 MB"):
        await rig.turn()
