import asyncio
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiller.base import redaction
from tiller.model.events import Notice, Prompt, Result, Started, Text, Usage
from tiller.model.task import Task
from tiller.store.tasks import TaskStore
from tiller.turn import handover, journal

KEY = "sk-journal-0123456789"


@pytest.fixture
def store():
    store = TaskStore()
    fields = {"title": "", "workspace": "/", "created": "", "updated": ""}
    store.add(Task(id="t", access="ask", mode="normal", **fields))
    return store


@given(cuts=st.lists(st.integers(0, 80), max_size=8))
def test_a_key_is_masked_however_the_stream_is_cut(store, monkeypatch, cuts):
    monkeypatch.setattr(journal, "BATCH_SECONDS", 0)
    redaction.remember(KEY)
    text, shown = f"its sk-sk-key is {KEY}, yes {KEY} sk-jour", []

    async def stream():
        log = journal.Journal(store, "t", lambda *batch: shown.extend(batch[2]), pytest.fail)
        edges = [0, *sorted(cuts), len(text)]
        for start, end in pairwise(edges):
            log.emit(Text(text[start:end]))
            await asyncio.sleep(0.0001)
        log.flush()

    asyncio.run(stream())
    assert "".join(event.text for event in shown) == text.replace(KEY, "[redacted]")


async def test_an_event_is_stored_before_it_is_shown(store):
    stored_when_shown = []
    log = journal.Journal(
        store,
        "t",
        lambda *_: stored_when_shown.extend(e for _, e in store.events("t")),
        pytest.fail,
    )
    for event in (Text("a"), Text("b"), Notice("c")):
        log.emit(event)
    log.flush()
    assert stored_when_shown == [Text("ab"), Notice("c")]


def test_a_hand_over_keeps_the_goal_and_the_latest_turns_within_its_budget():
    events = []
    for number in range(100):
        events += [Prompt(f"ask {number}", ""), Text("x" * 9000), Result("t", "done", None, "/")]
    text = handover.briefing("now this", [*events, Prompt("now this", "")], "")
    assert "ask 0\n" in text and "ask 99\n" in text and "ask 50\n" not in text
    assert text.count("now this") == 1
    assert len(text) < handover.BUDGET + 500


@pytest.mark.parametrize(
    ("value", "event"),
    [("read-only", Started("a", "A", "read-only")), ("10000000", Usage(context_size=100000001))],
)
def test_a_key_that_spells_a_fixed_word_or_a_number_spoils_no_event(monkeypatch, value, event):
    monkeypatch.setattr(redaction, "_secrets", [])
    redaction.remember_environment({"AUTH_MODE": value})
    assert redaction.masked(event) == event
    assert redaction.masked(Notice(f"is {value}")) == Notice("is [redacted]")


async def test_an_emoji_that_is_cut_between_batches_stays_whole(store):
    shown = []
    log = journal.Journal(store, "t", lambda *batch: shown.extend(batch[2]), pytest.fail)
    for piece in ("a\ud83d", "\ude00b\ud83d"):
        log.emit(Text(piece))
        await asyncio.sleep(journal.BATCH_SECONDS * 2)
    log.flush()
    assert "".join(event.text for event in shown) == "a😀b\ufffd"
