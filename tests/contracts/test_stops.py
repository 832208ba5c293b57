"""Every way to end but `done` has a name, and keeps the evidence."""

import asyncio

import pytest

from support.authored import COUNTS
from support.processes import is_running
from tiller.contracts.runner import Runner


def acting(line, marks=""):
    return f"""
    @tool("Act"{marks})
    def act(self):
        self.keep("log", "before")
        {line}
    """


@pytest.mark.parametrize(
    ("line", "budget", "status", "reason", "said"),
    [
        (
            "1 / 0",
            "",
            "failed",
            "tool_raised",
            "ZeroDivisionError: division by zero (tried.py, line",
        ),
        ("sys.exit(3)", "", "failed", "tool_raised", "SystemExit"),
        ("print('last words', flush=True); os._exit(1)", "", "failed", "crashed", "last words"),
        ("return 7", "", "failed", "broken_contract", "not int"),
        ("self.state.n = object()", "", "failed", "broken_contract", "does not fit in JSON"),
        ("self.state.n = 'one'", "", "failed", "broken_contract", "Expected `int`"),
        ("raise Stop('done', 'mine')", "", "failed", "broken_contract", "status is one of"),
        ("raise Stop('needs_review', 'odd', 'Look.')", "", "needs_review", "odd", "Look."),
        ("self.state.n -= 1", "steps=3", "budget_exceeded", "steps", "3 steps"),
        (
            "self.state.n -= 1",
            "selector_calls=2",
            "budget_exceeded",
            "selector_calls",
            "2 selector",
        ),
        (
            "self.keep('log', 'x' * 99)",
            "evidence_bytes=50",
            "budget_exceeded",
            "evidence_limit",
            "50",
        ),
        ("self.save('../out', '')", "", "failed", "tool_raised", "plain file name"),
    ],
)
async def test_a_named_stop(run_body, line, budget, status, reason, said):
    run = await run_body(acting(line), budget)
    assert (run.result.status, run.result.reason) == (status, reason)
    assert said in run.result.error
    assert [item.text for item in run.evidence] == ["before"]


async def test_a_hang_is_ended_with_what_it_started(run_body, workspace):
    line = "import subprocess; p = subprocess.Popen(['sleep', '99']); self.keep('pid', str(p.pid))"
    run = await run_body(acting(f"{line}; p.wait()"), "call_seconds=0.6")
    assert (run.result.status, run.result.reason) == ("failed", "timed_out")
    assert not is_running(int(run.evidence[-1].text))


async def test_time_is_a_budget(run_body):
    run = await run_body(acting("time.sleep(60)"), "seconds=0.5")
    assert (run.result.status, run.result.reason) == ("budget_exceeded", "seconds")


async def test_a_repeat_is_blocked_before_it_runs(run_body, workspace):
    run = await run_body("""
        @tool("Act")
        def act(self):
            print("x", end="", file=open("calls", "a"))
    """)
    assert (run.result.status, run.result.reason) == ("blocked", "repeated_action_state")
    assert (workspace / "calls").read_text() == "x"


async def test_a_task_cannot_swallow_the_evidence_limit(run_body):
    body = """
        @tool("Act")
        def act(self):
            try:
                self.keep("log", "x" * 99)
            except Exception:
                self.state.n = 2
    """
    assert (await run_body(body, "evidence_bytes=50")).result.reason == "evidence_limit"


@pytest.mark.parametrize(
    ("first", "status", "said"),
    [("[]", "unresolved", "No candidate for: act.a"), ("[Choice(1)]", "blocked", "`act.b`")],
)
async def test_an_empty_domain(run_body, first, status, said):
    run = await run_body(f"""
        @tool("Act", a=lambda self: {first}, b=lambda self, a: [])
        def act(self, a, b): ...
    """)
    assert (run.result.status, run.result.reason) == (status, "empty_domain")
    assert said in run.result.error


@pytest.mark.parametrize(
    ("body", "reason", "said"),
    [
        ("def (", "import_failed", "SyntaxError"),
        ("import not_there", "import_failed", "not_there"),
        ("pass", "bad_contract", "@tool"),
        (f"{COUNTS}\n    budget = Budget(steps=0)", "bad_contract", "$.steps"),
        ("@tool('Act')\ndef act(self, a): ...", "bad_contract", "needs candidates"),
        ("@tool('Act', a=lambda self, b: [])\ndef act(self, a): ...", "bad_contract", "no earlier"),
        ("@tool('Act')\ndef save(self): ...", "bad_contract", "`save_`"),
        ("@tool\ndef act(self): ...", "bad_contract", "@tool"),
        (
            f"{COUNTS}\n    def verify(self): return Verdict('no', '')",
            "broken_contract",
            "$.passed",
        ),
        (
            f"{COUNTS}\n    def verify(self): return Verdict(True, '', ['e9'])",
            "broken_contract",
            "e9",
        ),
        ("@tool('A', a=lambda self: ['x'])\ndef act(self, a): ...", "broken_contract", "Choice"),
    ],
)
async def test_a_file_that_breaks_a_contract(run_body, body, reason, said):
    run = await run_body(body)
    assert (run.result.status, run.result.reason, run.result.steps) == ("failed", reason, 0)
    assert said in run.result.error


@pytest.mark.parametrize(
    ("inputs", "said"), [({"nme": "a"}, "Did you mean `name`?"), ({"name": 1}, "Expected `str`")]
)
async def test_wrong_inputs(run_body, inputs, said):
    run = await run_body(COUNTS, inputs=inputs)
    assert run.result.reason == "bad_inputs"
    assert said in run.result.error


async def test_a_run_that_is_cancelled_from_within_is_not_done(run_body, monkeypatch):
    async def cancelled(*_):
        raise asyncio.CancelledError

    monkeypatch.setattr(Runner, "_observe", cancelled)
    assert (await run_body(COUNTS)).result.status == "failed"
