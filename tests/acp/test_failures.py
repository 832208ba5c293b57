import pytest

from support.acp_rig import END, say, update
from support.processes import is_running
from tiller.turn.provider import ProviderError, UsageLimit

KEY = "sk-made-up-0123456789"
SYSTEM_ERROR = update(
    "session_info_update", _meta={"codex": {"threadStatus": {"type": "systemError"}}}
)


def error(code, message="Internal error", **data):
    return {"error": {"code": code, "message": message, "data": data or None}}


@pytest.mark.parametrize(
    ("steps", "meaning"),
    [
        ([error(429, "Slow down")], "usage limit"),
        ([error(-32003, "Out of credit")], "usage limit"),
        ([error(-32603, errorKind="rate_limit")], "usage limit"),
        ([say("You've hit your usage limit. It resets at 3pm."), END], "usage limit.*3pm"),
        ([say("Claude AI usage limit reached|1799"), END], "usage limit"),
        ([say("last status: 429 Too Many Requests"), SYSTEM_ERROR, END], "usage limit"),
        ([say("The stream broke"), SYSTEM_ERROR, END], "failed.*The stream broke"),
        ([error(-32000, "Authentication required")], "not signed in"),
        ([error(401, "Who?")], "not signed in"),
        ([error(-32603, details="401 bad key")], "not signed in.*401 bad key"),
        ([error(-32603, "Incorrect API key provided")], "not signed in"),
        ([error(-32603, "Login expired · Run /login")], "not signed in"),
        ([error(-32603, errorKind="billing_error")], "usage limit"),
        ([error(-32603, "EDQUOT: disk quota exceeded")], "failed.*disk quota"),
        ([error(-32603, "Disk on fire")], "failed.*Disk on fire"),
        ([{"error": "only words"}], "failed.*only words"),
        ([{"result": {"stopReason": "max_tokens"}}], "limit of tokens"),
        ([{"result": {"stopReason": "refusal"}}], "refused"),
        ([{"result": {}}], "without finishing"),
        ([{"run": "kill -9 $PPID"}], "ended by signal 9"),
    ],
)
async def test_a_failure_is_never_success(rig, steps, meaning):
    rig.script(steps, id="codex")
    with pytest.raises(ProviderError, match=meaning):
        await rig.turn()
    assert ((await rig.offer()).problem == "not signed in") == ("signed in" in meaning)


@pytest.mark.parametrize(
    "reply", ["Rate limit exceeded.", "I added a check for when the usage limit is reached."]
)
async def test_a_reply_about_limits_is_a_reply(rig, reply):
    rig.script([say(reply), END])
    await rig.turn()
    assert rig.text == reply


async def test_a_blocked_reply_of_geminis_is_no_success(rig):
    rig.script([END], [update("tool_call", toolCallId="c", status="completed"), END], id="gemini")
    async with rig.opened() as provider:
        with pytest.raises(ProviderError, match="said and did nothing"):
            await provider.run("go", rig)
        await provider.run("go", rig)


async def test_signed_out_lasts_until_a_turn_succeeds(rig):
    rig.script([error(-32000)], [END])
    async with rig.opened() as provider:
        with pytest.raises(ProviderError, match="tiller agents login mine"):
            await provider.run("go", rig)
        assert (await rig.offer()).retry_when_pinned
        await provider.run("go", rig)
    assert (await rig.offer()).problem is None


@pytest.mark.parametrize(
    "steps",
    [
        [error(-32603, f"Bad key {KEY}")],
        [error(-32603, "x" * 790 + KEY)],
        [{"stderr": "Bad key ${MY_API_KEY}" + "x" * 590}, {"exit": 1}],
    ],
)
async def test_no_part_of_a_key_is_in_an_error(rig, steps):
    rig.script(steps, entry={"env": {"MY_API_KEY": KEY}})
    with pytest.raises(ProviderError) as raised:
        await rig.turn()
    assert "[redacted]" in str(raised.value)
    assert KEY[:7] not in str(raised.value) and KEY[-7:] not in str(raised.value)


async def test_a_crash_is_seen_while_a_grandchild_holds_the_output(rig):
    rig.script([{"run": "sleep 600 & echo $! > pid"}, say("last words"), {"exit": 4}])
    with pytest.raises(ProviderError, match="status 4"):
        await rig.turn()
    assert rig.text == "last words" and not is_running((rig.workspace / "pid").read_text())


@pytest.mark.parametrize(
    ("said", "kind"), [("402 You have no quota", UsageLimit), ("400 Bad request", ProviderError)]
)
async def test_an_error_that_copilot_sends_as_text_fails_the_turn(rig, said, kind):
    rig.script([say("Let me look."), say(f"Error: {said}"), END], id="copilot")
    with pytest.raises(ProviderError, match=said) as raised:
        await rig.turn()
    assert type(raised.value) is kind
