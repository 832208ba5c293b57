import asyncio

import pytest

from support.host import NORMAL, finish, seen
from support.reviewer import reviewer
from support.terminal import configure, flood_entry, json_lines, tiller
from tiller.errors import TillerError
from tiller.model.events import Notice, Opinion
from tiller.permissions import sandbox
from tiller.store.tasks import TaskStore
from tiller.turn.opinion.findings import findings_in

needs_sandbox = pytest.mark.skipif(bool(sandbox.problem()), reason="a reviewer is sandboxed")
AUTHOR = flood_entry("author", "--write", "a.py", "one\ntwo\n")
EDIT = '[permissions]\naccess = "edit"'


@needs_sandbox
def test_a_review_cannot_write_and_its_findings_go_back(home, workspace, tmp_path):
    configure(home, NORMAL, EDIT, AUTHOR, reviewer(tmp_path, {"run": "echo x > a.py || true"}))
    id = json_lines("run", "Count to two", "--cwd", workspace, "--route", "author")[-1]["task"]
    (opinion,) = json_lines("tasks", "review", id)
    assert (opinion["route"], opinion["status"]) == ("critic", "done"), opinion["error"]
    assert [(f["line"], f["text"]) for f in opinion["findings"]] == [
        (2, "Off by one."),
        (1, "Unused."),
    ]
    assert (workspace / "a.py").read_text() == "one\ntwo\n"

    sent = tiller("tasks", "review", id, "--send", "1", "--dismiss", "2")
    assert sent.returncode == 0 and "agreed with 1 of 2 findings" in sent.stderr
    last_prompt = [*TaskStore().events_of_type(id, "prompt")][-1][1].text
    assert "a.py:2: Off by one." in last_prompt and "Unused" not in last_prompt


@needs_sandbox
async def test_the_setting_reviews_a_turn_that_changed_files(host, home, workspace, tmp_path):
    configure(home, "second_opinion = true", NORMAL, EDIT, AUTHOR, reviewer(tmp_path))
    result = await finish(host, workspace, route="author")
    assert (await host.turns.send(result.task, "the same again")).status == result.status == "done"
    assert [(each.status, len(each.findings)) for each in seen(host, Opinion)] == [
        ("running", 0),
        ("done", 2),
    ]


@needs_sandbox
async def test_a_review_can_be_stopped(host, home, workspace, tmp_path):
    configure(home, NORMAL, EDIT, AUTHOR, reviewer(tmp_path, {"await": "session/cancel"}))
    id = (await finish(host, workspace, route="author")).task
    asking = asyncio.create_task(host.opinions.ask(id))
    async with asyncio.timeout(30):
        while not host.turns.services.children:
            await asyncio.sleep(0.01)
    host.opinions.stop(*host.turns.services.children)
    assert (await asking).status == "cancelled"


async def test_code_goes_to_no_reviewer_that_is_refused(host, home, workspace):
    refusal = NORMAL + 'refuse = ["critic"]'
    configure(home, "second_opinion = true", refusal, EDIT, AUTHOR, flood_entry("critic"))
    result = await finish(host, workspace, route="author")
    assert result.status == "done" and "another vendor" in seen(host, Notice)[-1].text
    with pytest.raises(TillerError, match="another vendor"):
        await host.opinions.ask(result.task)


@pytest.mark.parametrize(
    ("line", "place"),
    [
        ("src/a b.py:3: Wrong.", "src/a b.py:3"),
        ("1. **`src/a b.py:3-5`** — Wrong.", "src/a b.py:3-5"),
        ("- [P1] `./src/a b.py:3:14`: Wrong.", "src/a b.py:3"),
        ("**a b.py:3:** Wrong.", "src/a b.py:3"),
        ("* [src/a b.py:3](/somewhere/a.py#L3): Wrong.", "src/a b.py:3"),
        ("{workspace}/src/a b.py, line 3: Wrong.\r", "src/a b.py:3"),
        ("../outside.py:3: Wrong.", None),
        ("At 10:30 it fails.", None),
        ("No findings.", None),
    ],
)
def test_findings_as_models_write_them(workspace, line, place):
    (workspace.parent / "outside.py").touch()
    found = findings_in(
        f"Here goes.\n{line.format(workspace=workspace)}", workspace, ["src/a b.py"]
    )
    assert [(each.place, each.text) for each in found] == [(place, "Wrong.")] * bool(place)
