from typing import get_args

import pytest
from markdown_it import MarkdownIt

from tiller.model import events as e
from tiller.model.enums import TurnStatus
from tiller.model.receipt import Receipt
from tiller_app import wording
from tiller_app.acp_server.updates import Updates
from tiller_app.cli.transcript import Transcript

TRAP = "<img src=x> ![a](b)"
CALL = e.ToolCall("c", TRAP, "execute", "failed", command=TRAP)
SAMPLES = [
    e.Prompt(TRAP, ""),
    e.Steer(TRAP),
    e.Started("r", TRAP, "ask"),
    Receipt(id="d_1", time="", family="route", mode="local", stage="active", policy="p"),
    e.Text(TRAP),
    e.Thought(TRAP),
    e.Plan([e.PlanEntry(TRAP)]),
    e.ProposedPlan("p", TRAP, "revised", answer=TRAP),
    CALL,
    e.BackgroundProcess("b", TRAP, ""),
    e.Permission("p", CALL, "denied", reason=TRAP),
    e.Question("q", TRAP, state="answered", answer=TRAP),
    e.Usage(cost=0.5),
    e.Notice(TRAP),
    e.Compacted("c", "t", 1, 2),
    e.Limited("r", TRAP, None),
    e.CheckRun("k", TRAP, "failed", changed_tests=[TRAP]),
    e.FailedAttempt(1, TRAP, "c", paths=[TRAP], left=[TRAP]),
    e.Opinion("t", "r", TRAP, "done", [e.Finding(1, TRAP, 1, 2, TRAP)]),
    e.Evidence("e1", TRAP, TRAP),
    e.Lane("t", 1, TRAP, TRAP, "chat", "d_1"),
    e.Result("t", "done", "r", "/w", reason=TRAP),
    e.Undone("u", "", "undo", [TRAP], ("a", "b"), turn=1),
]


@pytest.mark.parametrize("kind", get_args(e.Event), ids=lambda kind: kind.__name__)
def test_every_kind_of_event_has_a_text_that_stays_text_in_markdown(kind):
    (event,) = (sample for sample in SAMPLES if type(sample) is kind)
    assert wording.describe(event).strip()
    assert "<img" not in MarkdownIt().render(wording.describe(event, wording.MARKDOWN))


def test_every_status_has_a_label():
    of_lanes = {status for part in get_args(e.LaneStatus) for status in get_args(part)}
    assert {*get_args(TurnStatus), *of_lanes} <= wording.STATUSES.keys()
    assert {*get_args(e.CheckRun.__annotations__["status"])} == wording.CHECK_STATUSES.keys()


@pytest.mark.parametrize("kind", [e.Started, Receipt, e.Permission, e.Compacted, e.Limited])
def test_the_terminal_and_an_editor_say_the_same(kind, capsys):
    (event,) = (sample for sample in SAMPLES if type(sample) is kind)
    Transcript(live=False).show([event])
    (notice,) = Updates(takes_notices=True).of(event)
    assert capsys.readouterr().out.startswith(f"• {notice['title']}")
