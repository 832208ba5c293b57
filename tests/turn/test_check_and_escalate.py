import asyncio
import sys

import pytest

from support.host import NORMAL, finish, first, receipts, seen, start
from support.review import scripted
from support.terminal import configure, flood_entry
from tiller.model.events import CheckRun, Question, Started
from tiller.model.task import Message
from tiller.permissions import sandbox
from tiller.turn.forks import fork
from tiller.turn.inbox import Reply
from tiller.turn.verification import has_unchecked_work

pytestmark = pytest.mark.skipif(bool(sandbox.problem()), reason="checks run in the sandbox")

CHECK = "grep good a.txt"
WEAK = flood_entry("weak", "--write", "a.txt", "bad\n", tier="cheap")
ABLE = flood_entry("able", "--write", "a.txt", "good\n")
WEAK_FIRST = 'default_route = "weak"'
EDIT = '[permissions]\naccess = "edit"'


def checks(host):
    return [(run.baseline, run.status) for run in seen(host, CheckRun) if run.status != "running"]


def record(host):
    return {id: (r.passed, r.failed) for id, r in host.stores.receipts.route_records().items()}


async def test_one_repair_then_the_stronger_route(host, home, workspace):
    configure(home, NORMAL, EDIT, WEAK, flood_entry("other", tier="cheap"), ABLE)
    result = await finish(host, workspace, verify=CHECK)
    assert (result.status, result.route, result.changed_files) == ("done", "able", ["a.txt"])
    assert [status for _, status in checks(host)] == ["failed", "failed", "failed", "passed"]
    assert [(r.applied, r.outcome) for r in receipts(host)] == [
        ("weak", "check failed"),
        ("able", "check passed"),
    ]
    assert record(host) == {"weak": (0, 1), "able": (1, 0)}


async def test_a_pinned_task_is_repaired_and_never_moved(host, home, workspace):
    configure(home, WEAK_FIRST, NORMAL, EDIT, WEAK, ABLE)
    result = await finish(host, workspace, verify=CHECK, route="weak")
    assert (result.status, len(checks(host))) == ("failed", 3)
    assert [event.route for event in seen(host, Started)] == ["weak"]


async def test_a_strong_route_does_not_escalate_to_a_cheap_one(host, home, workspace):
    configure(home, NORMAL, EDIT, ABLE, WEAK)
    result = await finish(host, workspace, verify="false")
    assert (result.status, result.route) == ("failed", "able")


async def test_a_goal_is_checked_even_if_nothing_changed(host, home, workspace):
    configure(home, flood_entry())
    assert (await finish(host, workspace, verify="test -f a.txt")).status == "failed"


@pytest.mark.parametrize(
    "command",
    ["no-such-program", "sh gone.sh", f"{sys.executable} gone.py", f"{sys.executable} -m gone"],
)
async def test_a_check_that_cannot_run_blames_no_route(host, home, workspace, command):
    configure(home, WEAK_FIRST, NORMAL, EDIT, WEAK, ABLE)
    result = await finish(host, workspace, verify=command)
    assert (result.status, checks(host)[1:]) == ("failed", [(False, "cannot_run")])
    assert record(host) == {"weak": (0, 0)}


async def test_a_standing_check_that_failed_before_blames_no_route(host, home, workspace):
    configure(home, WEAK_FIRST, NORMAL, EDIT, WEAK, ABLE)
    host.projects.checks.set(str(workspace), f"sleep 0.3; {CHECK}")
    assert (await finish(host, workspace)).status == "failed"
    assert checks(host) == [(True, "failed"), (False, "failed_before")]
    assert record(host) == {"weak": (0, 0)}
    assert not has_unchecked_work(host.stores.tasks, host.stores.tasks.all()[0].id)


async def test_a_standing_check_that_the_turn_broke_stays_owed(host, home, workspace):
    configure(home, EDIT, WEAK)
    (workspace / "a.txt").write_text("good\n")
    host.projects.checks.set(str(workspace), f"sleep 0.3; {CHECK}")
    result = await finish(host, workspace)
    assert checks(host) == [(True, "passed"), (False, "failed"), (False, "failed")]
    assert (await host.turns.send(result.task, "and now?")).status == "failed"
    configure(home, EDIT, WEAK, flood_entry("talker"))
    assert (
        await host.turns.send(fork(host.stores.tasks, result.task).id, Message("?", route="talker"))
    ).status == "failed"
    (workspace / "a.txt").write_text("good\n")
    assert (
        await host.turns.send(result.task, Message("and now?", route="talker"))
    ).status == "done"


async def test_work_whose_check_was_stopped_is_checked_by_the_next_turn(host, home, workspace):
    configure(home, EDIT, WEAK, flood_entry("talker"))
    (workspace / "a.txt").write_text("good\n")
    host.projects.checks.set(str(workspace), f"{CHECK} || sleep 600")
    id, turn = await start(host, workspace, route="weak")
    async with asyncio.timeout(30):
        while all(run.baseline for run in seen(host, CheckRun)):
            await asyncio.sleep(0.01)
    await host.turns.stop(id)
    assert (await turn).status == "cancelled"
    host.projects.checks.set(str(workspace), CHECK)
    assert (await host.turns.send(id, Message("why?", route="talker"))).status == "failed"
    assert checks(host)[-2:] == [(False, "failed"), (False, "failed")]


async def test_a_run_that_the_agent_spoiled_is_no_failure_before_the_turn(host, home, workspace):
    scripted(home, [{"run": "echo bad > a.txt"}])
    host.projects.checks.set(str(workspace), "until test -f a.txt; do sleep 0.05; done; false")
    await finish(host, workspace)
    assert checks(host) == [(True, "cancelled"), (False, "failed"), (False, "failed")]


async def test_a_pass_before_a_turn_holds_while_the_files_do(host, home, workspace):
    (workspace / "a.txt").write_text("good\n")
    configure(home, EDIT, ABLE)  # it waits for the check, then writes what is there already
    host.projects.checks.set(str(workspace), CHECK)
    await host.turns.send((await finish(host, workspace)).task, "and now?")
    assert checks(host) == [(True, "passed")]


async def test_a_question_does_not_wait_for_a_standing_check(host, home, workspace):
    configure(home, flood_entry())
    host.projects.checks.set(str(workspace), "sleep 600")
    assert (await finish(host, workspace)).status == "done"
    assert checks(host) == [(True, "cancelled")]


async def test_the_turn_says_that_the_tests_were_changed(host, home, workspace):
    configure(home, EDIT, flood_entry("flood", "--write", "test_a.py", "pass\n"))
    await finish(host, workspace, verify="true")
    assert seen(host, CheckRun)[-1].changed_tests == ["test_a.py"]


async def test_a_check_has_loopback_and_cannot_write_outside(host, home, workspace, tmp_path):
    configure(home, flood_entry())
    serve = (
        "import socket; s = socket.create_server(('127.0.0.1', 0));"
        "socket.create_connection(s.getsockname())"
    )
    command = f'touch {tmp_path}/escaped; {sys.executable} -c "{serve}"'
    assert (await finish(host, workspace, verify=command)).status == "done"
    assert not (tmp_path / "escaped").exists()


async def test_a_route_is_not_blamed_for_what_another_had_failed(host, home, workspace):
    configure(home, WEAK_FIRST, NORMAL, EDIT, WEAK, ABLE)
    assert (await finish(host, workspace, verify="false")).status == "failed"
    assert record(host) == {"weak": (0, 1), "able": (0, 0)}


async def test_a_failing_checks_own_files_do_not_put_the_blame_on_a_route(host, home, workspace):
    configure(home, WEAK_FIRST, NORMAL, EDIT, WEAK, ABLE)
    host.projects.checks.set(str(workspace), "sleep 0.1; echo report > junit.xml; false")
    await finish(host, workspace)
    assert checks(host)[-1] == (False, "failed_before") and record(host) == {"weak": (0, 0)}


@pytest.mark.parametrize(("option", "status"), [(0, "done"), (1, "failed")])
async def test_a_check_that_the_sandbox_stops_leaves_it_only_with_a_yes(
    host, home, workspace, option, status
):
    configure(home, WEAK_FIRST, NORMAL, EDIT, WEAK, ABLE)
    (workspace / ".env").write_text("A=1")
    id, turn = await start(host, workspace, verify="source .env && test \"$A\" = '1'")
    question = await first(host, Question)
    host.turns.reply(id, question.id, Reply(text=question.options[option]))
    assert (await turn).status == status
    assert record(host) == {"weak": (0, 0)}
    if status == "done":  # the answer is kept
        assert (await asyncio.wait_for(host.turns.send(id, "again"), 30)).status == "done"


@pytest.mark.parametrize(
    ("command", "status"),
    [
        ("false 2>&1 | tail -5", "failed"),
        ("(seq 99999; false) | head -1 && true", "failed"),
        ("seq 99999 | head -1", "done"),
        ("yes | true", "done"),
        ("(echo refused; false) | grep -q refused", "done"),
        ("! (echo error; false) | grep error", "failed"),
    ],
)
async def test_a_pipe_does_not_hide_a_failure(host, home, workspace, command, status):
    configure(home, flood_entry())
    assert (await finish(host, workspace, verify=command)).status == status
