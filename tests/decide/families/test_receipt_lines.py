import pytest

from tiller.decide import receipt_text
from tiller.model.events import Text
from tiller.model.family import (
    family_names,
)
from tiller.model.menu import Candidate
from tiller.model.receipt import Receipt
from tiller_app.cli.transcript import Transcript as Terminal
from tiller_app.window.chat.transcript import Entry, Transcript

NEW = [name for name in family_names() if name not in ("route", "focus")]
ACTED = {"status": "selected", "choice": "b", "applied": "b", "source": "selector"}


def receipt(family, stage="active", **fields):
    menu = [Candidate("a", "", "Opus"), Candidate("b", "", "Haiku")]
    fixed = {"id": "d_1", "time": "", "mode": "local", "policy": "p", "candidates": menu}
    return Receipt(
        family=family, stage=stage, **fixed, **{"fallback": "a", "applied": "a"} | fields
    )


def lines(event, capsys):
    """In the chat and in the terminal, with the reply going on around it."""
    events, chat = [Text("One "), event, Text("reply.")], Transcript()
    for each in events:
        chat.apply(each)
    Terminal(live=True).show(events)
    return sum(isinstance(item, Entry) for item in chat.items), capsys.readouterr().err


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"status": "unavailable"},
        {"stage": "observe", "status": "selected", "choice": "b"},
        ACTED | {"choice": "a", "applied": "a"},
    ],
)
def test_a_decision_that_changed_nothing_takes_no_line(fields, capsys):
    assert {lines(receipt(family, **fields), capsys) for family in NEW} == {(0, "")}


def test_a_pick_that_took_effect_says_who_chose_what(capsys):
    line = "• Model routing: the local selector chose Haiku over Opus. Receipt d_1.\n"
    assert lines(receipt("model-routing", **ACTED), capsys) == (1, line)


def test_the_viewer_tells_an_observed_pick_from_what_was_done():
    observed = receipt("model-routing", "observe", status="selected", choice="b")
    assert receipt_text.action(observed) == "Fallback: Opus (observed: Haiku)"
