"""Opening a session: resuming, models, reasoning levels and the asking mode."""

import pytest

from support.acp_rig import END, say, select, update
from tiller.turn.provider import ProviderError

REFUSED = [{"error": {"code": -32603, "message": "No such session"}}]
OPTIONS = [
    select("mode", "auto", "auto", "default", "plan"),
    select("model", "big", {"group": "all", "options": [{"value": "big"}, {"value": "v/small"}]}),
    select("thought_level", "low", "low", "high"),
]
OLDER = {
    "modes": {"currentModeId": "yolo", "availableModes": [{"id": "yolo"}, {"id": "default"}]},
    "models": {"currentModelId": "a", "availableModels": [{"modelId": "a"}, {"modelId": "b"}]},
}


def settings_sent(rig):
    return [(p["configId"], p["value"]) for p in rig.sent("session/set_config_option")]


async def test_model_then_reasoning_then_asking(rig):
    rig.script(id="claude", session={"configOptions": OPTIONS})
    await rig.turn("claude/V/Small#HIGH")
    expected = [("the-model", "v/small"), ("the-thought_level", "high"), ("the-mode", "default")]
    assert settings_sent(rig) == expected


async def test_an_option_of_another_type_hides_no_list_of_models(rig):
    switch = {"id": "fast", "category": "model", "type": "boolean", "currentValue": False}
    rig.script(session={"configOptions": [switch, *OPTIONS]})
    await rig.turn("mine/v/small")
    assert settings_sent(rig) == [("the-model", "v/small")]


async def test_the_older_modes_and_models(rig):
    rig.script([say("ok"), END], id="gemini", session=OLDER)
    await rig.turn("gemini/b")
    assert rig.sent("session/set_model") == [{"sessionId": "s", "modelId": "b"}]
    assert rig.sent("session/set_mode") == [{"sessionId": "s", "modeId": "default"}]


@pytest.mark.parametrize(
    ("route", "error"),
    [
        ("mine/huge", "model 'huge'. Pick one of: big, v/small"),
        ("mine#max", "reasoning level 'max'"),
    ],
)
async def test_what_is_not_offered_is_never_replaced_in_silence(rig, route, error):
    rig.script(session={"configOptions": OPTIONS})
    with pytest.raises(ProviderError, match=error):
        await rig.turn(route)
    assert not rig.sent("session/prompt")


@pytest.mark.parametrize(
    "methods",
    [
        {"session": {"configOptions": [select("mode", "auto", "auto")]}},
        {"session": {"configOptions": OPTIONS}, "session_set_config_option": REFUSED},
    ],
)
async def test_no_prompt_goes_to_an_agent_that_cannot_be_made_to_ask(rig, methods):
    rig.script(id="claude", **methods)
    with pytest.raises(ProviderError):
        await rig.turn()
    assert not rig.sent("session/prompt")


@pytest.mark.parametrize(
    "leave", [update("current_mode_update", currentModeId="yolo"), say("[MODE_UPDATE] yolo")]
)
async def test_asking_is_turned_on_again_in_mid_turn(rig, leave):
    rig.script([leave, {"await": "session/set_mode"}, say("ok"), END], id="gemini", session=OLDER)
    await rig.turn()
    assert len(rig.sent("session/set_mode")) == 2 and rig.text == "ok"


async def test_plan_mode_lasts_until_the_next_turn(rig):
    planning = [update("current_mode_update", currentModeId="plan"), END]
    rig.script(planning, id="claude", session={"configOptions": OPTIONS})
    async with rig.opened() as provider:
        for count in (1, 2):
            await provider.run("go", rig)
            assert settings_sent(rig) == [("the-mode", "default")] * count


async def test_a_load_drops_the_replay_and_sets_everything_again(rig):
    load = [say("an old reply"), {"result": {"configOptions": OPTIONS}}]
    rig.script([say("new"), END], id="claude", can={"loadSession": True}, session_load=load)
    await rig.turn("claude/v/small", resume="old")
    assert (rig.session.id, rig.session.resumed, rig.text) == ("old", True, "new")
    assert settings_sent(rig) == [("the-model", "v/small"), ("the-mode", "default")]


@pytest.mark.parametrize("steps", [REFUSED, [{"exit": 1}]])
async def test_a_failed_resume_gives_a_new_session(rig, steps):
    can = {"loadSession": True, "sessionCapabilities": {"resume": {}}}
    rig.script([say("hi"), END], can=can, session_resume=steps, session_load=steps)
    await rig.turn(resume="old")
    assert (rig.session.id, rig.session.resumed, rig.text) == ("s", False, "hi")
    assert len(rig.sent("session/resume")) == 1


@pytest.mark.parametrize(
    ("methods", "error"),
    [
        ({"initialize": [{"result": {"protocolVersion": 2}}]}, "speaks ACP version 2"),
        ({"initialize": [{"stderr": "no node\n"}, {"exit": 127}]}, "(?s)status 127.*no node"),
        ({"session_new": [{"result": None}]}, "opened no session"),
    ],
)
async def test_a_failed_handshake_says_why(rig, methods, error):
    rig.script(**methods)
    with pytest.raises(ProviderError, match=error):
        await rig.turn()


async def test_a_program_that_is_no_agent(rig):
    rig.configure(providers={"mine": {"command": ["yes"]}}, agents={"silence_seconds": 0.3})
    with pytest.raises(ProviderError, match="did not answer `initialize`"):
        await rig.turn()
