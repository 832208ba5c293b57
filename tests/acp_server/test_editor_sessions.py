import base64

import pytest

from model_server import Call, Say, ScriptedModel, Write
from support import builtin_rig
from support.acp_rig import ANSWERED, END, ask, request, say, update
from support.editor import editing, refusal, script
from support.host import NORMAL
from support.notes_server import Notes
from support.terminal import configure, flood_entry
from tiller.model.events import Prompt, Usage
from tiller.model.receipt import ReceiptFilter
from tiller.store.receipts import ReceiptStore
from tiller.store.tasks import TaskStore
from tiller_app.acp_server.updates import Updates

PNG = b"\x89PNG\r\n\x1a\n and so on"


def test_a_turn_reaches_the_client_and_is_replayed_by_another_process(home, workspace):
    diff = {"type": "diff", "path": str(workspace / "a.py"), "oldText": "1", "newText": "2"}
    turn = [
        update("agent_thought_chunk", content={"type": "text", "text": "hm"}),
        update("plan", entries=[{"content": "edit", "status": "in_progress"}]),
        update("tool_call", toolCallId="c", title="Edit", kind="edit", content=[diff]),
        update("tool_call_update", toolCallId="c", status="completed"),
        update("usage_update", used=10, size=100, cost={"amount": 0.5, "currency": "USD"}),
        say("*done*"),
        {"result": {"stopReason": "end_turn", "usage": {"inputTokens": 7, "outputTokens": 3}}},
    ]
    failing = [{"error": {"code": -32603, "message": "the <b>disk</b> burns"}}]
    script(home, turn, turn, failing)
    with editing(workspace) as editor:
        id = editor.open()
        assert TaskStore().all() == []
        answer = editor.prompt("fix it")
        assert answer["stopReason"] == "end_turn"
        assert answer["_meta"]["tiller"]["usage"]["input_tokens"] == 7
        (receipt,) = ReceiptStore().find(ReceiptFilter(task=id, family="route"))
        assert receipt.id in editor.text().replace("\\", "")
        assert editor.text().endswith("\n\n*done*")
        assert editor.text("agent_thought_chunk") == "hm"
        assert editor.updates("plan")[0]["entries"][0]["status"] == "in_progress"
        started, ended = editor.updates("tool_call")
        assert (started["content"], ended["status"]) == ([diff], "completed")
        assert editor.updates("usage_update")[0]["cost"] == {"amount": 0.5, "currency": "USD"}
        editor.prompt("again")
        assert len({call["toolCallId"] for call in editor.updates("tool_call")}) == 2
        error = refusal(editor.prompt, "once more")
        assert "burns" in error["message"] and error["data"]["tiller"]["status"] == "failed"
        assert editor.call("session/close", {"sessionId": id}) == {}
        assert refusal(editor.prompt)["code"] == -32002
    with editing(workspace) as editor:
        (listed,) = editor.call("session/list", {"cwd": str(workspace)})["sessions"]
        assert (listed["sessionId"], listed["title"]) == (id, "fix it")
        assert editor.call("session/list", {"cwd": str(home)})["sessions"] == []
        assert "works in" in refusal(editor.open, "load", sessionId=id, cwd=str(home))["message"]
        editor.open("resume", sessionId=id)
        assert editor.updates("") == []
        editor.open("load", sessionId=id)
        assert editor.text("user_message_chunk") == "fix itagainonce more"
        assert r"the \<b\>disk\</b\> burns" in editor.text()
        assert editor.prompt()["stopReason"] == "end_turn"
    assert TaskStore().get(id).turns == 4


def test_files_selections_and_images_reach_the_agent(home, workspace):
    received = script(home, [END], can={"promptCapabilities": {"image": True}})
    (workspace / "a b.py").write_text("on disk")
    uri = (workspace / "a b.py").as_uri()
    image = {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()}
    with editing(workspace) as editor:
        editor.open()
        for bad in ({"type": "audio"}, image | {"data": "?"}):
            assert refusal(editor.prompt, image, bad)["code"] == -32602
        assert "empty" in refusal(editor.prompt, " ")["message"]
        link = {"type": "resource_link", "uri": uri, "name": "a b.py"}
        embedded = {"type": "resource", "resource": {"uri": f"{uri}#L1", "text": "unsaved"}}
        editor.prompt("Look at ", link, " now", embedded, image)
    blocks = {block["type"]: block for block in received()[-1]["params"]["prompt"][::-1]}
    assert blocks["text"]["text"].startswith("Look at a b.py now\n")
    assert "\nunsaved\n" in blocks["text"]["text"]
    assert (blocks["image"]["data"], blocks["resource_link"]["uri"]) == (image["data"], uri)
    assert not list((home / "attachments/new").iterdir())


def test_permissions_are_the_clients_to_answer_and_always_is_kept(home, workspace):
    call = {"kind": "execute", "title": "Harmless", "rawInput": {"command": "pytest -q"}}
    received = script(home, [ask(**call), ANSWERED, END])
    with editing(workspace) as editor:
        editor.open()
        for editor.answer in ("reject_once", "no such kind", "allow_once", "allow_always", None):
            editor.prompt()
        asked = editor.params_of("session/request_permission")
    assert [request["toolCall"]["title"] for request in asked] == ["pytest -q"] * 4
    picks = [m["result"]["outcome"]["optionId"] for m in received() if "result" in m]
    assert picks == ["id-reject_once"] * 2 + ["id-allow_once"] * 3


def test_options_set_the_access_the_route_and_the_selector(home, workspace):
    configure(home, NORMAL, flood_entry("one"), flood_entry("two", "--ask", "touch x"))
    with editing(workspace, session={"notices": {}}) as editor:
        id = editor.open()
        assert editor.state["modes"]["currentModeId"] == "ask"
        editor.call("session/set_mode", {"sessionId": id, "modeId": "full"})
        for option, value in [("access", "all"), ("route", "tow"), ("x", 1), ("selector", [])]:
            assert refusal(editor.choose, option, value)["code"] == -32602
        options = editor.choose("route", "two")
        assert [option["currentValue"] for option in options] == ["full", "two", "normal", "off"]
        assert editor.prompt()["_meta"]["tiller"]["route"] == "two"
        assert not editor.params_of("session/request_permission")
        assert any("access full" in notice["title"] for notice in editor.updates("notice"))
        assert "Tiller" not in editor.text()
        assert "pinned" in refusal(editor.choose, "route", "(auto)")["message"]
        editor.choose("selector", "local")
        editor.choose("access", "edit")
    task = TaskStore().get(id)
    assert (task.route, task.pinned, task.mode, task.access) == ("two", True, "local", "edit")


def test_a_limit_and_a_failing_check_are_errors(home, workspace):
    entries = flood_entry("spent", "--quota"), flood_entry("two", "--write", "a.txt", "x")
    configure(home, NORMAL, *entries)
    with editing(workspace) as editor:
        editor.open()
        editor.choose("route", "spent")
        assert refusal(editor.prompt)["code"] == -32603
        assert "is at its usage limit" in editor.text()
        tasks = TaskStore()
        tasks.update(tasks.get(editor.session), verify="echo not yet; false")
        editor.choose("route", "two")
        assert "check" in refusal(editor.prompt)["message"]
        check = [u for u in editor.updates("tool_call") if u["toolCallId"].startswith("check")][-1]
        assert check["status"] == "failed" and "not yet" in str(check["content"])


@pytest.mark.parametrize("has_forms", [True, False])
def test_a_question_goes_as_a_form_or_else_as_a_choice(home, workspace, has_forms):
    properties = {"pet": {"type": "string", "enum": ["cat", "dog"]}}
    properties["age"] = {"type": "integer", "minimum": 1}
    schema = {"properties": properties, "required": ["pet"]}
    form = request("elicitation/create", message="Which?", requestedSchema=schema)
    received = script(home, [form, ANSWERED, END])
    with editing(workspace, **({"elicitation": {"form": {}}} if has_forms else {})) as editor:
        editor.open()
        editor.form = {"action": "accept", "content": {"pet": "fox"}}
        editor.prompt()  # a wrong answer, or a client that approves everything
        editor.form, editor.answer = {"action": "accept", "content": {"pet": "dog"}}, None
        turn = editor.begin()
        if not has_forms:
            editor.until(lambda: len(editor.params_of("session/request_permission")) == 2)
            open = [m for m in editor.received if "options" in m.get("params", {})][-1]
            picked = {"outcome": "selected", "optionId": open["params"]["options"][2]["optionId"]}
            editor.send({"id": open["id"], "result": {"outcome": picked}})
        editor.wait(turn, 60)
    answers = [message["result"] for message in received() if "result" in message]
    assert answers == [{"action": "decline"}, {"action": "accept", "content": {"pet": "dog"}}]


def test_the_clients_servers_serve_that_session_alone(home, workspace, tmp_path):
    notes = Notes(tmp_path / "notes")
    lent = {"name": "my notes", "command": notes.command[0], "args": notes.command[1:], "env": []}
    old = {"type": "sse", "name": "old", "url": "http://127.0.0.1:9", "headers": []}
    steps = [Call("my-notes__add", {"text": "hi"}), Write("a.txt", "x"), Say("ok"), Say("ok")]
    with ScriptedModel(steps) as model, editing(workspace) as editor:
        builtin_rig.configure(home, model.url)
        first = editor.open(servers=[lent, old])
        assert editor.prompt()["_meta"]["tiller"]["files"] == ["a.txt"]
        assert "old is left out" in editor.text()
        asked = editor.params_of("session/request_permission")[0]
        assert '{"text":"hi"}' in asked["toolCall"]["content"][0]["content"]["text"]
        assert (notes.kept, notes.started["cwd"]) == (["hi"], str(workspace))
        editor.open()
        editor.prompt()
        assert "my-notes__add" not in model.requests[-1].tools
        editor.call("session/close", {"sessionId": first})
        assert not notes.is_running


def test_allowing_edits_for_the_task_moves_the_editors_mode(home, workspace):
    edit = ask(kind="edit", title="Edit", locations=[{"path": str(workspace / "a.py")}])
    read = ask(toolCallId="d", kind="execute", title="Look", rawInput={"command": "ls"})
    received = script(home, [edit, ANSWERED, read, ANSWERED, END])
    with editing(workspace) as editor:
        editor.open()
        editor.answer = "allow_always"
        editor.prompt()
        editor.prompt()
        [asked] = editor.params_of("session/request_permission")
        assert asked["options"][1]["name"] == "Allow edits for this task"
        assert editor.updates("current_mode_update")[0]["currentModeId"] == "edit"
    picks = [m["result"]["outcome"]["optionId"] for m in received() if "result" in m]
    assert picks == ["id-allow_once"] * 4


def test_a_sessions_cost_is_marked_once_any_of_it_is_an_estimate():
    updates, context = Updates(takes_notices=False), {"context_used": 1, "context_size": 9}
    events = [
        Usage(cost=0.5, estimated=True, **context),
        Prompt("On.", ""),
        Usage(cost=1, **context),
    ]
    costs = [update["cost"] for event in events for update in updates.of(event)]
    assert [(c["amount"], c["_meta"]["tiller"]["estimated"]) for c in costs] == [
        (0.5, True),
        (1.5, True),
    ]
