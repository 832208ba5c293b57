import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from support.focus import EDIT, FAIL, GREP, PASS, PLAN, READ, family
from tiller.decide.families.focus import SUMMARIES, WINDOW, Step
from tiller.decide.policy import shipped_policy
from tiller.decide.state import redact_state

POLICY = shipped_policy().families["focus"]


def last(*steps):
    return family(steps).state()["recent"][-1]


@pytest.mark.parametrize(
    ("steps", "options", "off"),
    [
        ([READ], {}, []),
        ([], {}, ["answer"]),
        ([PLAN], {}, ["answer"]),
        ([READ], {"unfinished": True}, ["answer"]),
        ([READ], {"access": "read-only"}, ["implement"]),
        ([], {"access": "read-only"}, ["implement", "answer"]),
    ],
)
def test_what_is_off_the_menu(steps, options, off):
    menu = family(steps, **options).menu()
    assert [excluded.id for excluded in menu.excluded] == off
    assert menu.ids == [focus for focus in SUMMARIES if focus not in off]
    assert [candidate.facts["focus"] for candidate in menu.candidates] == menu.ids
    assert family(steps, **options).fallback(menu) is None


def test_the_policy_lists_the_state_and_a_bundle_for_each_focus():
    assert POLICY.state_fields == list(family([READ]).state())
    bundles = {focus: set(POLICY.bundles[focus]) for focus in SUMMARIES}
    assert bundles["implement"] - bundles["inspect"] == {"edit", "shell-change", "mcp-act"}
    assert bundles["verify"] - bundles["inspect"] == {"shell-run", "mcp-act"}
    assert bundles["implement"] & bundles["verify"] == bundles["inspect"] | {"mcp-act"}
    assert not bundles["answer"]


@pytest.mark.parametrize(
    ("focus", "tool", "input"),
    [
        ("inspect", "read", "notes.txt"),
        ("inspect", "grep", "zebra"),
        ("inspect", "search", "zebra src"),
        ("inspect", "zebra", "zebra"),
        ("implement", "edit", "a.py\nzebra = 1"),
        ("implement", "write", "a.py\nzebra"),
        ("implement", "edit", "*** Update File: a.py\n@@\n+zebra"),
        ("implement", "shell", "cat > a.py <<EOF\nzebra\nEOF"),
        ("implement", "shell", "cat > a.py <<< zebra"),
        ("implement", "shell", "echo zebra zebra > a.py"),
        ("implement", "shell", "echo a\\;zebra 'b > zebra' >> a.py"),
        ("implement", "shell", "printf 'a\nzebra' | tee a.py"),
        ("implement", "shell", "sed -i s/horse/zebra/ a.py"),
        ("implement", "shell", "sed -e s/horse/zebra/ -i a.py"),
        ("implement", "shell", "git commit -m 'token: x' -m 'zebra'"),
        ("verify", "shell", 'python -c "print(\\"zebra\\")"'),
        ("verify", "shell", "python -c '" + "zebra " * 200),
        ("verify", "shell", "DB=zebra pytest --name=zebra"),
        ("verify", "shell", "curl https://me:zebra@localhost/zebra"),
        ("verify", "shell", f"deploy '{'x' * 180}' sk-zebra{'a1' * 20}"),
        ("verify", "shell", f"deploy {'x ' * 42} sk-zebra{'a1' * 20}"),
        ("answer", "ask", "Is it a zebra?"),
    ],
)
def test_the_state_holds_no_contents(focus, tool, input):
    step = Step(focus, tool, input, True, "zebra.py:1: zebra_stripes = zebraCount")
    assert "zebra" not in json.dumps(family([step]).state())


def test_cutting_the_task_leaves_no_part_of_a_key():
    assert "zebra" not in family([], task=f"{'x ' * 294} sk-zebra{'a1' * 20}").state()["task"]


@pytest.mark.parametrize(
    ("focus", "tool", "input", "word"),
    [
        ("inspect", "list", "src", "inspect:search:code:ok"),
        ("inspect", "read", "echo/README.md", "inspect:read:doc:ok"),
        ("inspect", "glob", "**/*.md", "inspect:search:doc:ok"),
        ("inspect", "shell", "cd src && rg price", "inspect:search:code:ok"),
        ("inspect", "shell", "git diff", "inspect:read:diff:ok"),
        ("implement", "shell", "git commit -m 'Fix it'", "implement:vcs:commit:ok"),
        ("implement", "shell", "sed -i 's/a/b/' a.py", "implement:edit:code:ok"),
        ("implement", "shell", "echo hello > a.py", "implement:write:code:ok"),
        ("implement", "shell", "rm a.py", "implement:fs:remove:ok"),
        ("implement", "shell", "npm install 2>&1", "implement:setup:code:ok"),
        ("verify", "shell", "ruff check", "verify:run:lint:ok"),
    ],
)
def test_the_built_in_tools_get_the_kinds_that_the_head_learned(focus, tool, input, word):
    assert last(Step(focus, tool, input, True, ""))["step"] == word


def test_how_a_run_ended():
    assert last(FAIL)["step"] == "verify:run:test:fail"
    assert last(replace(FAIL, ok=True))["step"] == "verify:run:test:bad"  # as behind `| tail`
    assert last(replace(PASS, output="5 pass\n0 fail"))["step"] == "verify:run:test:ok"
    assert "last-passed" in last(replace(PASS, output="." * 10**6 + "\n5 passed"))["signals"]


def test_steps_are_linked_to_earlier_ones():
    assert {"file-in-task", "file-in-read", "same-file-1"} <= {*last(READ, EDIT)["signals"].split()}
    assert "file-shown-1" in last(GREP, READ)["signals"]
    rerun = last(FAIL, EDIT, PASS)["signals"].split()
    assert {"repeat", "failed-before", "new-output", "led-to-implement"} <= {*rerun}


def test_only_the_latest_steps_are_read():
    latest = [READ, EDIT, FAIL, PASS] * (WINDOW // 4)
    state = family([None] * 10_000 + latest).state()
    assert state == family(latest).state() | {"steps_taken": 10_000 + WINDOW}


steps = st.builds(
    Step,
    st.sampled_from(list(SUMMARIES)),
    st.sampled_from(["read", "grep", "edit", "shell", "plan", "delegate"]) | st.text(),
    st.text() | st.text("'\"\\\n =<>|;echo", max_size=300),
    st.none() | st.booleans(),
    st.text(),
    st.booleans(),
)


@given(st.text(), st.lists(steps, max_size=8), st.integers(1, 70))
def test_any_history_gives_a_small_state_that_the_service_does_not_cut(task, some, times):
    state = family(some * times, task=task).state()
    assert redact_state(state, POLICY.state_fields)["history"] == state["history"]
    assert len(json.dumps(state, ensure_ascii=False)) < 12_000
