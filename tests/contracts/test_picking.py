"""What a selector is shown, and what the local one makes of it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.authored import COUNTS, task_file
from support.builtin_rig import configure as configure_model
from support.builtin_server import RawModel, refuse, say
from support.system_one import hosted_settings, picking, serving
from support.terminal import configure, json_lines, of_type
from tiller.base import redaction
from tiller.contracts.catalog import fields_of
from tiller.contracts.work import MAX_LINE, MAX_LINES, plain_lines
from tiller.errors import UsageError
from tiller.model.receipt import ReceiptFilter

SHOP = """
    def observe(self):
        return Observation("Nothing is chosen.", ["something warm for the feet"])

    def items(self, aisle):
        hats = [Choice(n, f"straw hat no. {n}") for n in range(150)]
        return {"clothes": [*hats, Choice("socks", "woolly socks for feet")], "fruit": []}[aisle]

    @tool("Buy", aisle=lambda self: [Choice("fruit"), Choice("clothes")], item=items)
    def buy(self, item, aisle):
        self.state.n = 2 * (item == "socks")
"""


async def test_the_local_selector_picks_by_meaning_and_hint(shared_models, run_body, runs):
    run = await run_body(SHOP, pick="local")
    assert run.trace == ["buy: clothes → woolly socks for feet"]
    assert [receipt.source for receipt in run.receipts] == ["selector"] * 3
    assert run.receipts[-1].excluded[0].label == "51 more options"
    stored = list(runs.host.stores.receipts.find(ReceiptFilter(task=run.result.task)))
    assert {receipt.outcome for receipt in stored} == {"executed"}
    assert "socks" not in repr(stored)

    run = await runs.run("counter", "Reach 5", {"target": 5})
    assert (run.result.status, run.trace) == ("done", ["add 2"] * 2 + ["add 1"])

    idles = "@tool('Try', n=lambda self: map(Choice, range(30)))\ndef attempt(self, n): ..."
    run = await run_body(idles, "steps=20", pick="local")
    assert (run.result.reason, run.result.steps) == ("selector_stopped", 11)


async def test_with_no_selector_the_hints_decide(runs):
    run = await runs.run("counter", "Reach 3", {"target": 3}, pick="hints")
    assert (run.answer, run.result.cites) == ("The counter is at 3 of 3.", ["e1", "e2"])
    assert {receipt.source for receipt in run.receipts} == {"fallback"}


@pytest.mark.parametrize("asked", [["--selector", "hosted"], []])
def test_only_naming_hosted_sends_the_run_there(home, tmp_path, workspace, asked):
    body = COUNTS + "        self.keep('private', 'kept back')\n        return 'admitted'"
    with serving(picking("c1")) as server:
        configure(home, hosted_settings(server.url).replace("\n", '\nbackend = "absent"\n', 1))
        file = task_file(tmp_path, body)
        lines = json_lines("task", "run", file, "--goal", "Count", *asked, cwd=workspace)
    assert lines[-1]["status"] == "done"
    assert {line["mode"] for line in of_type(lines, "decision")} == {"hosted" if asked else "local"}
    sent = repr(server.posts)
    assert ("admitted" in sent, "kept back" in sent) == (bool(asked), False)


SEARCHES = """
    @tool("Search", query=lambda self: self.generate("Queries, please", str.islower))
    def search(self, query):
        self.state.n += 1
"""


async def test_generated_text_is_validated_and_asked_for_once(home, run_body):
    assert (await run_body(SEARCHES)).result.reason == "empty_domain"
    with RawModel(say("```\nSURE!\n\x1b[2J\n  red fox \n```"), refuse(400)) as model:
        configure_model(home, model.url)
        run = await run_body(SEARCHES)
        assert (run.trace, len(model.requests)) == (["search: red fox"] * 2, 1)
        assert "tools" not in model.requests[0].body
        assert (await run_body(SEARCHES)).result.reason == "generator_failed"


@given(st.text() | st.lists(st.text(max_size=4), max_size=50).map("\r\n".join))
def test_generated_lines_are_plain(reply):
    lines = plain_lines(reply)
    assert len(set(lines)) == len(lines) <= MAX_LINES
    assert all(s.isprintable() and s in reply and 0 < len(s) <= MAX_LINE for s in lines)


@pytest.mark.parametrize(
    ("part", "typed", "value"),
    [
        ({"type": "integer"}, " 3 ", 3),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, " 3 ", "3"),
        ({"type": "array", "items": {"type": "string"}}, "a\r\n\r\n b ", ["a", "b"]),
        ({"type": "array", "items": {"type": "integer"}}, "[1]", [1]),
        (
            {
                "type": "object",
                "additionalProperties": {"anyOf": [{"type": "string"}, {"type": "boolean"}]},
            },
            "a = x=y\nb=True",
            {"a": "x=y", "b": True},
        ),
    ],
)
def test_typed_inputs(part, typed, value):
    (field,) = fields_of({"properties": {"it": part}})
    assert json.dumps(field.read(typed)) == json.dumps(value)


async def test_no_key_is_stored(run_body, runs, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", key := "made-up-0123456789")
    monkeypatch.setattr(redaction, "_secrets", [key])
    body = """
        @tool("Use", key=lambda self: [Choice(os.environ["SHOP_TOKEN"])])
        def use(self, key):
            self.state.n = 2 * (key == os.environ["SHOP_TOKEN"])
            return self.keep(key, key).text
    """
    assert (await run_body(body)).result.status == "done"
    for table in ("run_records", "events", "decision_states"):
        assert key not in repr(
            [*map(tuple, runs.host.stores.tasks.database.rows(f"SELECT * FROM {table}"))]
        )
    with pytest.raises(UsageError, match="hold a key"):
        await run_body(body, inputs={"name": key})
