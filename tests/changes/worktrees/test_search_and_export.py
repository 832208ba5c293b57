import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from support.exports import markdown
from support.folders import plant
from support.terminal import json_lines, tiller
from tiller.base import redaction
from tiller.base.ids import new_id, now
from tiller.errors import UsageError
from tiller.model.events import FileChange, Prompt, Result, Started, Text, Thought, ToolCall, Usage
from tiller.model.task import Task
from tiller.store.search import search
from tiller.store.tasks import TaskStore


@pytest.fixture
def store():
    with TaskStore.briefly() as tasks:
        yield tasks


def add(store, *events, title="Untitled"):
    times = {"created": now(), "updated": now()}
    task = Task(id=new_id("t"), title=title, workspace="/p", access="ask", mode="normal", **times)
    store.add(task)
    store.append(task.id, events)
    return task.id


def found(store, query):
    return {hit.task.id: hit.snippet for hit in search(store, query)}


def test_every_word_must_be_in_the_title_a_prompt_or_a_reply(store):
    one = add(
        store, Prompt("Fix apply_Discount", now()), Text("丸め誤差です, Ünïcode"), title="Billing"
    )
    two = add(store, Prompt("discount codes", now()), Thought("hidden"))
    add(store)
    assert found(store, "DISCOUNT") == {one: "Fix apply_Discount", two: "discount codes"}
    assert found(store, "billing") == {one: ""}
    for query in ("bill discount 誤差", "丸め誤差", "üNÏ", "fI"):
        assert list(found(store, query)) == [one]
    assert found(store, "hidden") == found(store, "billing codes") == {}
    with pytest.raises(UsageError, match="words"):
        search(store, " \n")


def test_a_word_is_found_across_chunks_and_as_the_reply_grows(store):
    id = add(store, Prompt("go", now()), Text("a " * 40 + "the quaran"), Usage(), Text("tine of"))
    assert found(store, "quarantine")[id].endswith("the quarantine of")
    store.append(id, [Text("fice"), Prompt("more", now()), Text("zebra")])
    assert list(found(store, "office zebra more quarantine")) == [id]
    assert found(store, "officemore") == {}


SYNTAX = [*"\"'*^-+:(){}%_\\,é\0", "NEAR", "OR", "NOT", "ab", "text:"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(SYNTAX), min_size=1))
def test_a_query_is_only_text(store, parts):
    query = "".join(parts[:8]) + "z"
    holder, other = add(store, Text(f"x{query}x")), add(store, Text("q"))
    assert holder in found(store, query) and other not in found(store, query)


def test_a_deleted_task_leaves_no_word_on_the_disk(store, home):
    kept = add(store, Text("common words"))
    doomed = add(store, Prompt("common 龘龖龗 zyzzyva", now()), Text("qxjqxj " * 5000))
    assert len(found(store, "common")) == 2
    store.delete(doomed)
    stored = b"".join(file.read_bytes() for file in home.glob("tasks.db*"))
    assert [
        word for word in ("龘", "龖", "龗", "zyz", "qxj", "xjq") if word.encode() in stored
    ] == []
    assert list(found(store, "common")) == [kept]


def test_an_export_keeps_its_shape_and_loads_nothing(store):
    key = "s3cr3t-value-0123456789"
    redaction.remember(key)
    id = add(
        store,
        Prompt("# not a heading\n<img src=x>", now()),
        Started("r", "Agent <b>", "ask"),
        Text("**Bo"),
        Usage(),
        Text(f"ld** ![a](http://host.invalid/) `vec![1]` {key}\n\n```rust\nvec![<T>]"),
        ToolCall("1", "Run", "execute", "failed", command="echo `x`"),
        Result("t", "done", "r", "/p", changes=[FileChange("a_b.py", "added")]),
        title="[x](y) *t*",
    )
    html = MarkdownIt().render(markdown(store, id))
    for part in (
        "<h1>[x](y) *t*</h1>",
        "<h2>Agent &lt;b&gt;</h2>",
        "<strong>Bold</strong>",
        "<code>vec![1]</code>",
        "vec![&lt;T&gt;]\n</code>",
        "Ran <code>echo `x`</code> (failed)",
        "added <code>a_b.py</code>",
    ):
        assert part in html
    assert "<img" not in html and key not in html


def test_the_commands(project, agent):
    tiller("tasks", "setup", "echo made > made.txt", cwd=project)
    result = json_lines("run", "Tidy the ledger", "--worktree", cwd=project)[-1]
    id = result["task"]
    assert result["status"] == "done" and not (project / "made.txt").exists()

    refusal = tiller("tasks", "delete", id)
    assert refusal.returncode == 1 and "made.txt (new)" in refusal.stderr
    plant(project, {"made.txt": "mine"})
    conflict = tiller("tasks", "apply", id)
    assert conflict.returncode == 1 and "made.txt" in conflict.stdout
    (project / "made.txt").unlink()
    assert json_lines("tasks", "apply", id) == [
        {"path": "made.txt", "action": "create", "why": None}
    ]

    tiller("tasks", "rename", id, "-Books")
    tiller("tasks", "archive", id)
    assert json_lines("tasks", "list") == []
    (hit,) = json_lines("tasks", "search", "LEDGER")
    assert (hit["title"], hit["snippet"], hit["archived"]) == ("-Books", "Tidy the ledger", True)
    assert "> Tidy the ledger" in tiller("tasks", "export", id).stdout
