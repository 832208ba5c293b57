import os
import pty
import subprocess

import pytest

from acp import schema
from support.acp_rig import ANSWERED, END, request
from support.conversation import FORM, Agent
from support.host import finish, first, seen, start
from support.terminal import TILLER
from tiller.errors import UsageError
from tiller.model.events import Field, Option, Question
from tiller.turn import forms
from tiller.turn.inbox import Reply


def asking(form=FORM, mode="form"):
    return [
        request("elicitation/create", mode=mode, message="Tell me.", requestedSchema=form),
        ANSWERED,
        END,
    ]


def test_a_form_is_filled_in_at_the_terminal(home, workspace):
    agent = Agent(home, asking())
    ours, theirs = pty.openpty()
    talk = [("A number", ""), ("needs an answer", "blue"), ("Numbers", "1, 3"), ("Count", "9")]
    talk += [("at most 5", "2"), ("Enter for true", ""), ("Note", "")]
    with subprocess.Popen([TILLER, "run", "go"], cwd=workspace, stdin=theirs, stderr=theirs):
        for awaited, typed in talk:
            screen = b""
            while awaited.encode() not in screen:
                screen += os.read(ours, 4096)
            os.write(ours, f"{typed}\n".encode())
    content = {"color": "b", "parts": ["head", "foot"], "count": 2, "sure": True}
    assert agent.answers == [{"action": "accept", "content": content}]
    schema.AcceptElicitationResponse.model_validate(agent.answers[0])


@pytest.mark.parametrize("action", ["decline", "cancel"])
async def test_no_form_stays_open(action, host, home, workspace):
    agent = Agent(home, asking())
    task, turn = await start(host, workspace)
    question = await first(host, Question)
    host.turns.reply(task, question.id, Reply()) if action == "decline" else host.turns.interrupt(
        task
    )
    await turn
    assert agent.answers == [{"action": action}] and seen(host, Question)[-1].state == "cancelled"


@pytest.mark.parametrize(
    "turn", [asking(mode="url"), asking({"properties": {str(n): None for n in range(51)}})]
)
async def test_what_is_no_form_is_refused(turn, host, home, workspace):
    agent = Agent(home, turn)
    assert (await finish(host, workspace)).status == "done"
    assert agent.answers[0]["code"] == -32602 and not seen(host, Question)


@pytest.mark.parametrize(
    ("field", "entered"),
    [
        (Field("a", "A", "number"), ["nan"]),
        (Field("a", "A", "integer"), ["1.5"]),
        (Field("a", "A", most=2), ["abc"]),
        (Field("a", "A", options=[Option("x", "X")]), ["y"]),
        (Field("a", "A", required=True), [" "]),
    ],
)
def test_a_wrong_entry_names_its_field(field, entered):
    with pytest.raises(UsageError, match="“A”"):
        forms.read(field, entered)


def test_a_secret_stays_out_of_the_transcript():
    assert "hunter" not in forms.summary([Field("a", "A", is_secret=True)], {"a": "hunter2"})
