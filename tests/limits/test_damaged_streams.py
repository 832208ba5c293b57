"""Damage to what agents, editors, services and test runners send."""

import json
import re
from contextlib import suppress

from markdown_it import MarkdownIt

from acp_client import AgentError
from support.acp_rig import ANSWERED, END, ask, request, say, select, update
from support.damage import damaged_texts, damaged_values
from support.editor import NORMAL, editing, script
from support.terminal import configure, flood_entry, json_lines, reply, tiller
from tiller.changes import diffs
from tiller.contracts.api import Stop
from tiller.diagnosis.repository.failures import failures_in
from tiller.diagnosis.service.blockers import Survey
from tiller.diagnosis.service.reader import Reply
from tiller.model.events import ToolCall
from tiller.permissions.access import rule_on
from tiller.workspace.text_diff import unified
from tiller_app import export
from tiller_app.window.rows.items import show_patch
from tiller_app.window.rows.markdown import to_html

JSON_ONLY = [None, "\ud800"]
CONTENT = [
    {"type": "diff", "path": "a.py", "oldText": "a", "newText": "b"},
    {"type": "content", "content": {"type": "text", "text": "out"}},
]
CALL = {"toolCallId": "c", "title": "T", "kind": "execute", "status": "pending", "content": CONTENT}
DETAIL = {"rawInput": {"command": ["ls"], "cwd": "."}, "locations": [{"path": "a.py", "line": 1}]}
UPDATES = [
    update("tool_call", **CALL, **DETAIL),
    update("tool_call_update", toolCallId="c", status="completed", rawOutput={"exit_code": 0}),
    update("plan", entries=[{"content": "a", "status": "pending", "priority": "high"}]),
    update("usage_update", used=1, size=9, cost={"amount": 0.0, "currency": "USD"}),
    update("available_commands_update", availableCommands=[{"name": "a", "input": {"hint": "b"}}]),
    update("config_option_update", configOptions=[select("model", "a", "a", "b")]),
    update("agent_thought_chunk", content={"type": "resource_link", "uri": "a", "name": "a"}),
]
FORM = {
    "properties": {"a": {"type": "integer", "minimum": 1}, "b": {"enum": ["c"], "default": "c"}}
}
REQUESTS = [
    ask(**CALL, **DETAIL),
    request("fs/read_text_file", path="a.py", line=1, limit=1),
    request("elicitation/create", mode="form", message="M", requestedSchema=FORM),
]
MARKDOWN = """# A *b* `<i>` ``a`<u>``
> - [c](http://a.test "t") ![d](http://a.test/e.png) <img src="f"> <http://a.test>

| g | h |
|:--|--:|
| ~~i~~ | &lt;s&gt; https://a.test/?j="k" |

```py
<script>
```
"""
LOG = """___ TestA.test_b[1] ___
>       assert f(1) == 2
E       assert 1 == 2
tests/test_a.py:12: in test_b
    f(1)
a.py:3: AssertionError
ERROR: test_c (test_a.T.test_c)
  File "/ci/a.py", line 3, in f
    raise ValueError
ValueError: no
=== short test summary info ===
FAILED tests/test_a.py::TestA::test_b[1] - assert 1 == 2
"""
PAGE = {
    "data": [{"id": "1", "state": "blocked", "needs": [2, {"type": "t", "id": "3"}], "at": 5}],
    "included": [{"type": "t", "id": "3", "href": "/t/3", "attributes": {"name": "n"}}],
    "links": {"related": "/a{?b}"},
    "meta": {"page": 1, "total_pages": 2, "next_cursor": "c", "offset": 0, "total": 9},
}


def with_damaged_params(messages, count):
    for message in messages:
        for params in damaged_values(message["params"], count, JSON_ONLY):
            yield message | {"params": params}


def test_an_agents_turn_ends_and_can_be_shown(home, workspace):
    (workspace / "a.py").write_text("a\n")
    asked = [step for each in with_damaged_params(REQUESTS, 15) for step in (each, ANSWERED)]
    # So large a cost rightly ends a turn.
    told = [
        each for each in with_damaged_params(UPDATES, 30) if "'amount': 1e+308" not in str(each)
    ]
    script(home, [*told, *asked, say("The end."), END])
    with (home / "config.toml").open("a") as settings:
        settings.write("\n[budget]\nsteps = 1000000\ndollars = 1e308")
    lines = json_lines("run", "Go", "--cwd", workspace, "--access", "full")
    assert reply(lines).endswith("The end."), lines[-1]
    assert "The end." in tiller("tasks", "export", lines[-1]["task"]).stdout


def test_each_request_of_an_editor_gets_a_result_or_a_cause(home, workspace):
    configure(home, NORMAL, flood_entry())
    with editing(workspace) as editor:
        session = {"sessionId": editor.open()}
        server = {
            "name": "a",
            "command": "true",
            "args": ["b"],
            "env": [{"name": "C", "value": ""}],
        }
        place = {"cwd": str(workspace), "mcpServers": [server]}
        blocks = [
            {"type": "resource_link", "uri": f"file://{workspace}/a"},
            {"type": "resource", "resource": {"uri": "a:b", "text": "c"}},
            {"type": "image", "data": "YQ=="},
            {"type": "audio"},  # refused, so that few of these start a turn
        ]
        calls = [
            {"method": "session/new", "params": place},
            {"method": "session/list", "params": {"cwd": str(workspace), "cursor": ""}},
            {"method": "session/set_mode", "params": session | {"modeId": "ask"}},
            {
                "method": "session/set_config_option",
                "params": session | {"configId": "route", "value": "flood"},
            },
            {"method": "session/prompt", "params": session | {"prompt": blocks}},
            {"method": "session/load", "params": session | place},
        ]
        for call in with_damaged_params(calls, 15):
            id = editor.start(call["method"], call["params"])
            with suppress(AgentError):
                editor.wait(id, 60)
            answer = editor.received[-1]
            assert answer["id"] == id, call
            assert "result" in answer or answer["error"]["code"] in (-32602, -32002), (call, answer)


def test_nothing_after_a_denied_command_gets_it_allowed(workspace):
    line = """A=1 ls -l "$B" 'c d' | (cat <<E\n$(ls)\nE\n) && for e in *; do sh -c 'ls'; done"""
    for text in damaged_texts(line, 150):
        call = ToolCall("c", "", "execute", command=f"touch a\n{text}")
        rules = {"allow": ["ls", "cat"], "deny": ["touch"], "sandboxed": True}
        ruling = rule_on(call, access="full", workspace=workspace, **rules)
        assert ruling.verdict != "allow", text


def test_markdown_yields_only_tillers_own_tags():
    own = "p h1 h2 h3 h4 h5 h6 em strong s code pre a br hr ul ol li blockquote"
    allowed = {*own.split(), "table", "thead", "tbody", "tr", "th", "td"}
    for text in damaged_texts(MARKDOWN, 150):
        assert {*re.findall(r"</?([^\s>]+)", to_html(text))} <= allowed, text


def test_exported_markdown_loads_nothing():
    reader = MarkdownIt().enable("table")
    crossing = ["`a\n` <img src=b> `", "|a|b|\n|-|-|\n|`c|![d](e)`|", "[a](b`) <img src=c> `"]
    for text in [*crossing, *damaged_texts(MARKDOWN, 100)]:
        assert "<img" not in reader.render(export._contained(text)), text


def test_a_diff_turns_the_old_text_into_the_new():
    old = (LOG * 3).split("\n")
    for text in damaged_texts(LOG * 3, 150):
        patch, result = "\n".join(unified("a", old, new := text.split("\n"))), [*old]
        for hunk in reversed(diffs.parse(patch)):
            lines = [line[1:] for line in hunk.body.split("\n") if line[0] != "-"]
            assert lines == new[slice(*hunk.new)], text
            result[slice(*hunk.old)] = lines
        shown = show_patch(patch)
        assert result == new and shown.added - shown.removed == len(new) - len(old), text


def test_a_test_log_gives_frames_of_the_repository_or_a_cause():
    paths = ["a.py", "tests/test_a.py"]
    for text in damaged_texts(LOG, 200):
        with suppress(Stop):
            found = failures_in(text, paths)
            assert found and {f.path for each in found for f in each.frames} <= {*paths}, text


def test_a_page_gives_records_that_can_be_stored():
    url = "http://service.invalid/jobs"
    for body in map(json.dumps, damaged_values(PAGE, 150, JSON_ONLY)):
        records = (survey := Survey()).add(url, Reply(url, 200, body, []))
        assert all(record.key in survey.records for record in records), body
