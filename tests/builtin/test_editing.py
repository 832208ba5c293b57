import pytest

from model_server import Call, Run, Say, ScriptedModel, Write
from support.builtin_rig import configure, play, results, running
from tiller.base import redaction
from tiller.turn.inbox import Reply


def edit(old, new, **more):
    return Call("edit", {"path": "a.txt", "old": old, "new": new, **more})


@pytest.mark.parametrize("step", [Write("a.txt", "one\n2\nthree\n"), edit("one\ntwo", "one\n2")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_fault_8_untouched_lines_keep_their_bytes(home, workspace, step, encoding):
    file = workspace / "a.txt"
    file.write_bytes("one\r\ntwo\r\nthree\r\n".encode(encoding))
    file.chmod(0o751)
    rig = await play(home, workspace, [step], access="edit")
    assert file.read_bytes() == "one\r\n2\r\nthree\r\n".encode(encoding)
    assert file.stat().st_mode & 0o777 == 0o751
    assert rig.result.changed_files == ["a.txt"]
    if encoding != "utf-16":  # which git takes for binary
        assert [(change.added, change.removed) for change in rig.result.changes] == [(1, 1)]


async def test_a_miss_says_how_to_hit(home, workspace):
    text = "def f():\n\treturn total + 1\n\ndef g():\n\treturn 0\n"
    (workspace / "a.txt").write_text(text)
    misses = [
        (edit("def f():\n    return total + 1", "x"), "whitespace only:\n1\tdef f():\n2\t\treturn"),
        (edit("return totals + 1", "x"), "nearest lines:\n2\t\treturn total + 1"),
        (edit("4\tdef g():", "x"), "line numbers"),
        (edit("def h():", "def g():"), "made already"),
        (edit("zzzzzzzz", "x"), "Nothing like it"),
        (edit("return", "yield"), "2 matches of the text to replace, at lines 2, 5"),
        (edit("def", "def"), "nothing would change"),
        (Call("edit", {"path": "b.txt", "old": "a", "new": "b"}), "does not exist"),
    ]
    steps = [step for step, _ in misses] + [edit("return", "yield", replace_all=True)]
    rig = await play(home, workspace, steps)
    for output, (_, words) in zip(rig.outputs, misses, strict=False):
        assert words in output
    assert (workspace / "a.txt").read_text() == text.replace("return", "yield")


@pytest.mark.parametrize("step", [Write("a.txt", "mine"), edit("one", "mine")])
async def test_a_file_that_changed_since_it_was_read_is_refused_even_after_a_restart(
    home, workspace, step
):
    file, read = workspace / "a.txt", Call("read", {"path": "a.txt"})
    file.write_text("one")
    with ScriptedModel([read, Say("seen"), step, Say("stale"), read, step, Say("done")]) as model:
        configure(home, model.url)
        async with running(workspace) as first:
            await first.send()
        file.write_text("one, and the user's")
        async with running(workspace) as rig:
            rig.task = first.task
            await rig.send()
            assert "changed since it was read" in rig.outputs[0]
            assert file.read_text() == "one, and the user's"
            await rig.send()
    assert file.read_text().startswith("mine")


async def test_the_agents_own_edits_do_not_make_a_file_stale(home, workspace):
    await play(home, workspace, [Write("a.txt", "1\r\n"), edit("1", "2"), edit("2", "3")])
    assert (workspace / "a.txt").read_text() == "3\n"


async def test_what_runs_is_what_the_user_approved(home, workspace):
    file = workspace / "a.txt"
    file.write_text("one\n")

    def save_then_allow(request):
        file.write_text("the user's\n")
        return Reply(allowed=True)

    rig = await play(home, workspace, [Write("a.txt", "2\n")], access="ask", answer=save_then_allow)
    assert [(diff.old, diff.new) for diff in rig.asked[0].call.diffs] == [("one\n", "2\n")]
    assert file.read_text() == "the user's\n"


async def test_the_diff_of_a_long_file_holds_only_the_change(home, workspace):
    (workspace / "a.txt").write_text("".join(f"line {n}\n" for n in range(50_000)))
    rig = await play(home, workspace, [edit("line 700\n", "x\n")])
    assert rig.calls[0].diffs[0].new == (
        "line 697\nline 698\nline 699\nx\nline 701\nline 702\nline 703\n"
    )


async def test_a_denial_reaches_the_model_in_the_users_words(home, workspace):
    rig = await play(
        home, workspace, [Write("a", "x")], access="ask", answer=lambda _: Reply(text="Use b.")
    )
    assert results(rig.requests[-1]) == ["Not allowed. The user denied it. Use b."]
    assert rig.result.status == "done" and not list(workspace.iterdir())


async def test_read_only_offers_no_edit_and_runs_none(home, workspace):
    steps = [Call("write", {"path": "a", "content": "x"}), Run("touch b")]
    rig = await play(home, workspace, steps, access="read-only")
    offered = set(rig.requests[0].tools)
    assert {"read", "grep", "shell"} <= offered and not {"write", "edit"} & offered
    assert all("read-only" in output for output in rig.outputs)
    assert not list(workspace.iterdir())


async def test_a_key_is_hidden_from_the_model_and_never_overwritten_by_its_mask(home, workspace):
    redaction.remember(key := "sk-planted-4c1d9e")
    (workspace / "a.txt").write_text(f"key = {key}\nx = 1\n")
    steps = [Call("read", {"path": "a.txt"}), Write("a.txt", "key = [redacted]\nx = 2\n")]
    rig = await play(home, workspace, [*steps, edit("x = 1", "x = 3")])
    assert key not in str(rig.requests[-1].body)
    assert (workspace / "a.txt").read_text() == f"key = {key}\nx = 3\n"


async def test_an_unread_file_that_no_checkpoint_holds_is_not_overwritten(home, workspace):
    (workspace / ".gitignore").write_text("*.csv\n")
    (workspace / "results.csv").write_text("a week of work")
    write = Write("results.csv", "new")
    rig = await play(home, workspace, [write, Call("read", {"path": "results.csv"}), write])
    assert "Read it first" in rig.outputs[0]
    assert rig.outputs[1:] == ["1\ta week of work", "Changed results.csv."]
