import pytest

from tiller.model.events import CheckRun, ToolCall
from tiller.turn import guardrail


@pytest.mark.parametrize(
    ("answer", "names"),
    [
        ("I created `src/a.py` and ran it.", ["src/a.py"]),
        ("- Updated **README.md**: new flag", ["README.md"]),
        ("Added a test to [a_test.go](x/a_test.go).", ["a_test.go"]),
        ("The report was saved to ./out/report.pdf.", ["out/report.pdf"]),
        ("`lib/b.ts` has been updated.", ["lib/b.ts"]),
        ("The fault is in lib/b.ts:40.", ["lib/b.ts"]),
        ("You could create `src/a.py`. I haven't updated a.py.", []),
        ("I created tmp.py and removed it again.", []),
        ("Updated Node.js, added `res.json()` and changed `os.path.join`.", []),
        ("See https://example.com/a/b.html:80", []),
        ("```\nCreated a.py\n```\n> Created b.py", []),
    ],
)
def test_files_that_an_answer_vouches_for(answer, names):
    assert guardrail.claimed_files(answer) == names


def test_a_shortened_path_is_found_and_nothing_outside_is_looked_for(workspace):
    (workspace / "deep/er").mkdir(parents=True)
    (workspace / "deep/er/A.py").touch()
    names = ["er/a.py", "b.py", "../c.py", str(workspace.parent / "d.py")]
    assert guardrail.missing_files(names, workspace) == ["b.py"]


def run(command, output="", status="completed", kind="execute"):
    return ToolCall("c", "A call", kind, status, command, output=output)


NONE, FAILED = "Tiller saw none run", "their last run failed"


@pytest.mark.parametrize(
    ("answer", "runs", "fact"),
    [
        ("All tests pass.", [], NONE),
        ("**Tests:** all passing", [run("cat tests/a.py", "def test(): pass")], NONE),
        ("The test suite is green.", [run("pytest", status="cancelled")], NONE),
        ("Tests pass, with 0 failures.", [run("pytest | tail", "2 failed, 9 passed")], FAILED),
        ("I fixed the failing case. Tests pass.", [run("cargo test", status="failed")], FAILED),
        ("The new tests pass. Two others still fail.", [run("pytest", status="failed")], None),
        ("Tests pass.", [run("pytest", status="failed"), CheckRun("c", "make", "passed")], None),
        ("Tests pass.", [run("./all.sh", "OK")], None),
        ("Tests pass.", [run(None, "The suite passed.", kind="other")], None),
        ("Run pytest to check that the tests pass.", [], None),
        ("The tests should pass now. Do the tests pass?", [], None),
        ("The test passes a list to `parse`.", [], None),
    ],
)
def test_a_claim_against_the_evidence(answer, runs, fact):
    assert guardrail.evidence_against(answer, "Fix it", runs, list) == fact


def test_the_user_s_own_word_may_be_repeated():
    assert not guardrail.evidence_against("All tests pass.", "Tests pass. Write it up.", [], list)
