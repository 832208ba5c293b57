"""An effect goes through permission, and is never repeated on a guess."""

import asyncio
import json
import subprocess

import pytest
from authored_rig import rig

from support.authored import SENDS, task_file
from support.host import NORMAL, first, seen
from support.terminal import TILLER, configure, json_lines, tiller, wait_for
from tiller.contracts.runs import create_run, resume
from tiller.errors import UsageError
from tiller.model.events import Permission, Question
from tiller.model.selector import Answer
from tiller.turn.inbox import Reply


async def test_with_nobody_to_ask_it_waits_and_then_resumes(run_body, runs, workspace):
    result = (await run_body(SENDS)).result
    assert (result.status, result.steps) == ("needs_confirmation", 1)
    assert not (workspace / "sent").exists()
    refused = await resume(runs.host, result.task, access="read-only")
    assert (refused.status, refused.reason) == ("blocked", "denied")
    result = await resume(runs.host, result.task, access="full")
    assert (result.status, result.steps, result.changed_files) == ("done", 2, ["sent"])
    assert len(runs.run_of(result).evidence) == 1
    with pytest.raises(UsageError, match="takes no messages"):
        await runs.host.turns.send(result.task, "Do something else")


async def begin(host, home, file, workspace, **options):
    configure(home, NORMAL)
    task = await create_run(host, file, workspace, "Send it", **options)
    return task.id, asyncio.create_task(host.turns.send(task.id, "Send it"))


async def test_what_changes_while_the_user_decides_is_stale(host, home, tmp_path, workspace):
    watches = "\n    def observe(self): return Observation('', facts=Path('moved').exists())"
    id, running = await begin(host, home, task_file(tmp_path, SENDS + watches), workspace)
    request = await first(host, Permission)
    assert request.call.input == 'Send\nto = "mira"'
    (workspace / "moved").touch()
    host.turns.reply(id, request.id, Reply(allowed=True))
    result = await running
    assert (result.status, result.reason) == ("stale", "observation_changed")
    assert not (workspace / "sent").exists()


async def test_stopped_in_mid_effect_the_user_is_asked(host, home, tmp_path, workspace):
    (workspace / "hold").touch()
    id, running = await begin(host, home, task_file(tmp_path, SENDS), workspace, access="full")
    await asyncio.to_thread(wait_for, (workspace / "sent").exists)
    await host.turns.stop(id)
    assert (await running).status == "execution_uncertain"
    (workspace / "hold").unlink()
    resumed = asyncio.create_task(resume(host, id))
    question = await first(host, Question)
    host.turns.reply(id, question.id, Reply(text="It did not: it may run again"))
    assert (await resumed).status == "done"
    assert [request.state for request in seen(host, Permission)] == ["allowed"] * 2


def test_after_a_kill_the_effect_is_not_repeated(home, tmp_path, workspace):
    configure(home, NORMAL)
    (workspace / "hold").touch()
    sent, file = workspace / "sent", task_file(tmp_path, SENDS)
    command = [TILLER, "task", "run", file, "--goal", "Send it", "--access", "full", "--json"]
    with subprocess.Popen(command, cwd=workspace, stdout=subprocess.PIPE) as process:
        wait_for(lambda: sent.exists() and sent.read_text())
        process.kill()
        id = next(filter(None, (json.loads(line).get("task") for line in process.stdout)))
    lines = json_lines("task", "resume", id)
    assert (lines[-1]["status"], lines[-1]["steps"]) == ("execution_uncertain", 1)
    done = tiller("task", "resume", id, "--effect", "happened")
    assert (done.returncode, "repeated_action_state" in done.stderr) == (1, True)
    assert sent.read_text() == "mira\n"


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ("raise OSError('the line dropped')", "tool_raised"),
        ("raise Stop('failed', 'page_hangs')", "page_hangs"),
        ("self.keep('reply', 'x' * 300_000)", "evidence_limit"),
    ],
)
async def test_the_verifier_settles_an_effect_in_doubt(run_body, runs, trouble, reason):
    body = SENDS.replace("self.state.n = 2", trouble)
    body += "\n    def verify(self): return Verdict(Path('sent').exists(), 'Sent.')"
    result = (await run_body(body, access="full")).result
    assert (result.status, result.reason) == ("execution_uncertain", reason)
    assert (await resume(runs.host, result.task)).status == "done"


async def test_a_changed_file_is_not_resumed(run_body, runs, tmp_path):
    result = (await run_body(SENDS)).result
    task_file(tmp_path, SENDS, "steps=9")
    result = await resume(runs.host, result.task, access="full")
    assert (result.status, result.reason) == ("stale", "task_changed")


async def test_an_effect_does_not_run_on_a_fallback(monkeypatch, tmp_path, workspace):
    async def abstain(self, query):
        return Answer(None, {c.id: 0.0 for c in query.candidates} | {"none": 1.0}, "unsure")

    monkeypatch.setattr("authored_rig.Baseline.choose", abstain)
    async with rig() as runs:
        file = task_file(tmp_path, SENDS)
        run = await runs.run(file, "Send it", pick="first", workspace=workspace, access="full")
    assert (run.result.status, run.result.steps) == ("needs_review", 1)
    assert not (workspace / "sent").exists()
