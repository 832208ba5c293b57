import asyncio
import json

import pytest

from support.host import NORMAL, finish, receipts, seen, start
from support.review import scripted_entry, tool
from support.terminal import configure, flood_entry
from tiller.errors import UsageError
from tiller.model.events import CheckRun, FailedAttempt, Started
from tiller.permissions import sandbox
from tiller.turn import verification
from tiller.turn.check_output import is_about, is_progress
from tiller_app.evaluation.route import Player, Row, replayed
from tiller_selectors.rows import Attempt

needs_sandbox = pytest.mark.skipif(bool(sandbox.problem()), reason="checks run in the sandbox")
GOOD = "grep good a.txt"
# Three tests, which pass once a file of their name exists.
COUNTING = 'n=$(ls t? 2>/dev/null | wc -l); echo "$((3 - n)) failed, $n passed"; test $n = 3'


@pytest.fixture
def agents(home, tmp_path):
    """Each runs its command for the prompt, and does nothing for the repair."""

    def set_up(**commands):
        entries = [
            scripted_entry(
                tmp_path / name, name, [tool("c"), {"run": command}, tool("c", "completed")], []
            )
            for name, command in commands.items()
        ]
        configure(home, NORMAL, '[permissions]\naccess = "full"', *entries)

    return set_up


def first_prompt(folder):
    received = map(json.loads, (folder / "received.jsonl").read_text().splitlines())
    return str(next(each for each in received if each.get("method") == "session/prompt"))


def passes(host):
    return {id: record.passed for id, record in host.stores.receipts.route_records().items()}


@needs_sandbox
async def test_three_rungs_start_clean_and_the_users_work_survives(
    host, agents, workspace, tmp_path
):
    file, lines = workspace / "a.txt", "1\n2\n3\n4\n5\n"
    file.write_text(f"old\n{lines}")
    (workspace / "doomed.txt").write_text("never committed")
    agents(
        one="sed -i.bak s/old/bad/ a.txt; rm doomed.txt a.txt.bak; echo x > junk",
        two=f"cp -R . {tmp_path}/seen-by-two; echo worse > junk2",
        three=f"cp -R . {tmp_path}/seen-by-three; sed -i.bak s/old/good/ a.txt; rm a.txt.bak",
    )
    check = f"while test -f junk -a ! -f mine; do sleep 0.05; done; {GOOD}"
    id, turn = await start(host, workspace, verify=check)
    async with asyncio.timeout(30):
        while all(run.baseline for run in seen(host, CheckRun)):
            await asyncio.sleep(0.02)
    await asyncio.sleep(0.05)
    file.write_text(file.read_text() + "my line\n")
    (workspace / "mine").write_text("my file")
    result = await turn

    assert (result.status, result.route) == ("done", "three"), result.error
    mine = {"a.txt": f"old\n{lines}my line\n", "doomed.txt": "never committed", "mine": "my file"}

    def files(folder=workspace):
        return {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}

    assert files(tmp_path / "seen-by-two") == files(tmp_path / "seen-by-three") == mine
    assert "were taken back" in first_prompt(tmp_path / "two")
    assert passes(host) == {"one": 0, "two": 0, "three": 1}

    solved = files()
    await host.review.carry_out(id, await host.review.propose_undo(id, attempt=2))
    assert files() == mine | {"junk2": "worse\n"}
    await host.review.carry_out(id, await host.review.propose_undo(id, redo=True))
    assert files() == solved
    await host.review.carry_out(id, await host.review.propose_undo(id))
    assert files() == mine
    with pytest.raises(UsageError, match="Those it has: 1, 2"):
        await host.review.propose_undo(id, attempt=3)


@needs_sandbox
async def test_a_rung_builds_on_the_best_so_far_and_there_is_no_fourth(host, agents, workspace):
    agents(one="touch t1", two="rm t1; touch junk", three="touch t2", four="touch t3")
    result = await finish(host, workspace, verify=COUNTING)
    assert [event.route for event in seen(host, Started)] == ["one", "two", "three"]
    assert [event.is_kept for event in seen(host, FailedAttempt)] == [True, False]
    assert (result.status, result.changed_files) == ("failed", ["t1", "t2"])


@needs_sandbox
async def test_a_green_pass_is_no_success_and_is_remembered(host, agents, workspace):
    (workspace / "a.txt").write_text("good")
    agents(one="touch new", two="true")
    result = await finish(host, workspace, verify=GOOD)
    await host.turns.send(result.task, "and now?")
    assert (receipts(host)[0].outcome, passes(host)) == ("check passed", {"one": 0})
    assert [run.baseline for run in seen(host, CheckRun) if run.seconds is not None].count(
        True
    ) == 1


@needs_sandbox
async def test_a_slow_check_is_waited_for_once(host, agents, workspace, monkeypatch):
    monkeypatch.setattr(verification, "WAIT_SECONDS", 0.3)
    agents(one="touch new", two="true")
    check = "test -f new || sleep 600; sleep 0.3"
    for _ in range(2):
        assert (await finish(host, workspace, verify=check)).status == "done"
        (workspace / "new").unlink()
    before = [run.status for run in seen(host, CheckRun) if run.baseline and run.seconds]
    assert (before, passes(host)) == (["cancelled"], {"one": 0})


@needs_sandbox
async def test_a_red_standing_check_is_the_goal_of_a_prompt_that_names_it(host, agents, workspace):
    agents(one="echo bad > a.txt", two="echo good > a.txt")
    host.projects.checks.set(str(workspace), f"{GOOD} || ! echo FAILED t.py::test_total")
    result = await finish(host, workspace, "Totals are off, as test_total shows.")
    assert (result.status, passes(host)) == ("done", {"one": 0, "two": 1})


@needs_sandbox
async def test_a_red_standing_check_is_the_goal_once_the_agent_takes_it_up(
    host, home, workspace, tmp_path
):
    def writing(text):
        return [tool("c"), {"run": f"echo {text} > a.txt"}, tool("c", "completed")]

    one = scripted_entry(tmp_path / "one", "one", writing("bad"), writing("worse"))
    two = scripted_entry(tmp_path / "two", "two", writing("good"))
    aside = flood_entry("aside", "--write", "b.txt", "b", tier="cheap")
    configure(home, NORMAL, '[permissions]\naccess = "full"', one, two, aside)
    host.projects.checks.set(str(workspace), GOOD)
    await finish(host, workspace, "Añade un fichero", route="aside")
    assert seen(host, CheckRun)[-1].status == "failed_before"
    result = await finish(host, workspace, "Las pruebas no pasan, arréglalo")
    assert (result.status, result.route, passes(host)["two"]) == ("done", "two", 1)
    assert "failed before this turn" in (tmp_path / "one/received.jsonl").read_text()


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("Fix the failing test", True),
        ("CI is red", True),
        ("make the unit tests pass", True),
        ("`make check` complains", True),
        ("see test_total", True),
        ("修复test_total的错误", True),
        ("Write test_refund", False),
        ("Speed up test_slow", False),
        ("Add a test for the parser", False),
    ],
)
def test_which_prompts_are_about_a_red_check(prompt, expected):
    output = "t.py::test_slow PASSED\nFAILED t.py::test_total - assert 1 == 2"
    assert is_about(prompt, "make check", output) is expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("FAILED a\nFAILED b\n2 failed, 1 passed", "FAILED a\n1 failed, 2 passed", True),
        ("FAILED a\nFAILED b\n2 failed, 1 passed", "FAILED c\n1 failed, 2 passed", False),
        ("5 failed, 9 passed", "1 error in 0.1s", False),
        ("5 failed, 9 passed", "1 failed, 9 passed, 4 skipped", False),
        ("Ran 4 tests\nFAILED (failures=2, errors=1)", "Ran 4 tests\nFAILED (errors=1)", True),
        ("1 passing\n3 failing", "\x1b[32m3\x1b[0m passing\n1 failing", True),
        ("no", "nope", False),
    ],
)
def test_what_counts_as_progress(before, after, expected):
    assert is_progress(before, after) is expected


@pytest.mark.parametrize(
    ("models", "check", "expected"),
    [
        (["claude-opus-5"], "green", ["opus-5#high", "opus-5#high", "opus-5#xhigh"]),
        (["claude-opus-5"], "red", ["opus-5#medium", "opus-5#medium", "opus-5#high"]),
        (["claude-opus-5", "gpt-5-6-sol"], "red", ["opus-5#medium", "sol#", "opus-5#high"]),
    ],
)
async def test_the_ladder_starts_lower_only_on_red(home, models, check, expected):
    efforts = ("low", "medium", "high", "xhigh")
    outcomes = {f"{model}#{effort}": Attempt() for model in models for effort in efforts}
    player = Player(None, "best", check, "normal")
    receipt, rungs = await player.play(Row(1, "Add an export", outcomes))
    assert all(part in rung for part, rung in zip(expected, rungs, strict=True)), rungs
    assert ("starts low" in receipt.reason) == (check == "red")


async def test_models_with_no_efforts_start_cheap_and_end_with_the_strongest(home):
    models = ["claude-opus-4-8", "claude-opus-4-6", "minimax-m3"]
    row = Row(1, "Add an export", dict.fromkeys(models, Attempt()))
    _, rungs = await Player(None, "best", "red", "normal").play(row)
    assert rungs == ["minimax-m3", "claude-opus-4-8"]


def test_a_replayed_retry_is_another_run():
    row = Row(1, "", {"a": [Attempt(False, 2), Attempt(True, 4)]})
    assert replayed(row, ["a", "a"], 0) == (0.5, 3)
    assert replayed(row, ["a", "a"], 0.5) == (0.75, 4)
