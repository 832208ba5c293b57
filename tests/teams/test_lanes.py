"""Lanes through the real host, with real agent processes and git."""

import asyncio
import os
from pathlib import Path

import pytest

from support import builtin_rig, builtin_server
from support.folders import git, plant
from support.host import NORMAL, finish, first, seen, start
from support.review import contents, numbered
from support.teams import HANG, LEADER, agent, answer, lanes, notices, say, write
from support.terminal import configure
from tiller.base.paths import worktrees_folder
from tiller.changes.past_turns import History
from tiller.changes.undo import propose_undo
from tiller.changes.worktrees.apply import Options
from tiller.errors import TillerError
from tiller.model.events import CheckRun, Permission, Question, Usage
from tiller.model.task import Message, NewTask
from tiller.permissions import sandbox
from tiller.store.projects import Worktrees
from tiller.store.search import search
from tiller.turn.inbox import Reply

TWO = "/multitask 2 alpha; beta"
LOOK = "/multitask 2 Review these: alpha; beta"


def statuses(host):
    return [lane.status for lane in lanes(host.seen)]


async def until(host, *wanted):
    async with asyncio.timeout(30):
        while statuses(host) != list(wanted):
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("where", ["repository", "plain folder", "worktree"])
async def test_writers_start_from_the_files_as_they_are_and_one_undo_reverts_all(
    host, home, project, where
):
    if where == "plain folder":
        os.rename(project / ".git", project.parent / "no-git")
    plant(project, {"a.txt": numbered(_15="mine"), "notes.txt": "uncommitted"})
    alpha = [{"show": "notes.txt"}, write("a.txt", numbered(_1="A", _15="mine"))]
    beta = [write("a.txt", numbered(_15="mine", _30="B")), write("b.txt", "new")]
    configure(home, NORMAL, agent(alpha=alpha, beta=beta))
    task = await host.turns.create_task(
        NewTask(project, worktree=where == "worktree"), Message(TWO, access="edit")
    )
    folder = Path(task.workspace)
    before = contents(folder)
    result = await host.turns.send(task.id, TWO)
    assert (result.status, statuses(host)) == ("done", ["merged", "merged"])
    assert lanes(host.seen)[0].answer == "uncommitted"
    assert (folder / "a.txt").read_text() == numbered(_1="A", _15="mine", _30="B")
    assert (result.changed_files, result.outside) == (["a.txt", "b.txt"], [])
    assert not any(os.path.exists(lane.workspace) for lane in host.stores.tasks.children(task.id))
    proposal = await propose_undo(task, History(host.stores.tasks, task.id))
    await host.review.carry_out(task.id, proposal)
    assert contents(folder) == before
    await host.tasks.delete(task.id)
    assert (host.stores.tasks.all(), os.listdir(worktrees_folder())) == ([], [".gitignore"])
    if where != "plain folder":
        assert git(project, "branch", "--format=%(refname:short)") == b"main\n"


async def test_a_conflict_a_crash_and_a_hang_are_named_and_no_work_is_lost(host, home, project):
    crew = agent(
        alpha=[write("a.txt", numbered(_1="A")), say("Alpha's report")],
        beta=[write("a.txt", numbered(_1="B"))],
        gamma=[write("half.txt", "half"), {"exit": 3}],
        delta=[HANG],
    )
    configure(home, NORMAL, "[budget]\nsilent_minutes = 0.04", crew)
    result = await finish(host, project, "/multitask 4 alpha; beta; gamma; delta", access="edit")
    assert statuses(host) == ["merged", "conflict", "failed", "hung"]
    assert (result.status, result.changed_files) == ("failed", ["a.txt"])
    for words in ("conflict: a.txt", "exited with status 3", "0.04 minutes of silence"):
        assert words in result.error and words in answer(host.seen)  # the leader says its prompt
    assert "Alpha's report" in answer(host.seen)
    with pytest.raises(TillerError, match="holds work"):
        await host.tasks.delete(result.task)
    _, clashed, crashed, _ = lanes(host.seen)
    await host.review.apply(crashed.id, Options())
    await host.review.apply(clashed.id, Options(marks=True))
    assert (project / "half.txt").read_text() == "half"
    assert {"A", "B"} < set((project / "a.txt").read_text().splitlines())


async def test_an_ignored_file_that_no_merge_brings_is_named(host, home, project):
    plant(project, {".gitignore": "report.txt\n"})
    configure(home, NORMAL, agent(alpha=[write("report.txt", "Found")], beta=[]))
    await finish(host, project, TWO, access="edit")
    lane = lanes(host.seen)[0]
    folder = host.stores.tasks.get(lane.id).workspace
    assert Path(folder, "report.txt").read_text() == "Found"
    assert f"only in {folder}:\n  report.txt" in lane.error and lane.error in answer(host.seen)


async def test_stop_ends_every_lane_and_the_next_turn_hears_of_finished_work(host, home, project):
    plays = {"Go on": [{"echo": True}]}
    configure(home, NORMAL, agent(plays, alpha=[write("b.txt", "B"), say("Found it")], beta=[HANG]))
    id, turn = await start(host, project, TWO, access="edit")
    await until(host, "done", "running")
    await host.turns.stop(id)
    assert ((await turn).status, statuses(host)) == ("cancelled", ["done", "cancelled"])
    assert host.stores.tasks.all(only_active=True) == [] and not (project / "b.txt").exists()
    await host.turns.send(id, "Go on")
    assert "Found it" in answer(host.seen)
    await host.review.apply(lanes(host.seen)[0].id, Options())
    assert (project / "b.txt").read_text() == "B"


async def test_one_lane_can_be_stopped_and_a_change_of_mode_reaches_it(host, home, project):
    configure(home, agent(alpha=[say("Fine")], beta=[HANG]))
    id, turn = await start(host, project, LOOK)
    await until(host, "done", "running")
    slow = lanes(host.seen)[1].id
    host.turns.set_mode(id, "normal")
    assert host.stores.tasks.get(slow).mode == "normal"
    host.turns.interrupt(slow)
    assert (await turn).error == "Lane 2 (Implementation) was stopped."
    assert "Fine" in answer(host.seen)


@pytest.mark.parametrize(("limit", "overlap"), [(1, False), (2, True)])
async def test_lanes_keep_the_global_limit(host, home, project, limit, overlap):
    play = [{"clock": True}, {"wait": 0.2 + overlap}, {"clock": True}]
    configure(home, f"max_parallel = {limit}", NORMAL, agent(alpha=play, beta=play))
    assert (await finish(host, project, LOOK)).status == "done"
    early, late = sorted([*map(float, lane.answer.split())] for lane in lanes(host.seen))
    assert (late[0] < early[1]) == overlap


@pytest.mark.parametrize(
    ("budget", "step", "named"),
    [("steps = 5", {"calls": 3}, "5 steps"), ("dollars = 1", {"cost": 0.6}, "$1")],
)
async def test_lanes_share_one_budget(host, home, project, budget, step, named):
    configure(home, NORMAL, f"[budget]\n{budget}", agent(alpha=[step], beta=[step, HANG]))
    result = await finish(host, project, LOOK)
    assert result.status == "budget_exceeded" and named in result.error
    assert host.stores.tasks.all(only_active=True) == []


async def test_the_chat_shows_the_whole_cost_and_the_record_counts_it_once(host, home, project):
    crew = agent({LEADER: [{"cost": 0.25}]}, alpha=[{"cost": 1}], beta=[{"cost": 2}])
    configure(home, NORMAL, crew)
    await finish(host, project, LOOK)
    assert seen(host, Usage)[-1].cost == 3.25
    assert host.stores.receipts.database.row("SELECT sum(cost) FROM turns")[0] == 3.25


async def test_a_request_reaches_the_parents_user_and_rules_hold_in_every_lane(host, home, project):
    rules = '[permissions]\ndeny = ["git push"]'
    crew = agent(alpha=[{"run": "pytest -q"}], beta=[{"run": "git push"}])
    configure(home, NORMAL, rules, crew)
    id, turn = await start(host, project, TWO)
    await until(host, "waiting", "done")
    (request,) = (each for each in seen(host, Permission) if each.state == "pending")
    assert request.reason.startswith("Lane 1") and host.stores.tasks.get(id).status == "waiting"
    host.turns.reply(id, request.id, Reply(allowed=True, always=True))
    assert (await turn).status == "done"
    assert [lane.answer for lane in lanes(host.seen)] == ["pytest -q: True", "git push: False"]
    assert host.stores.grants.of(str(project))


async def test_stop_withdraws_a_lanes_request(host, home, project):
    configure(home, NORMAL, agent(alpha=[{"run": "make"}]))
    id, _ = await start(host, project, "/multitask 1 Fix it:\n- alpha\n- beta")
    await first(host, Permission)
    await host.turns.stop(id)
    assert [request.state for request in seen(host, Permission)] == ["pending", "cancelled"]


@pytest.mark.parametrize(("pin", "routes"), [(None, ["other", "crew"]), ("crew", ["crew", "crew"])])
async def test_a_role_has_its_own_route_but_for_a_pin_and_never_widens_access(
    host, home, project, pin, routes
):
    plant(home, {"roles/security.toml": 'route = "other"\nwrites = true'})
    plays = {"Your part": [write("a.txt", "spoilt")]}
    configure(home, 'default_route = "crew"', NORMAL, agent(plays), agent(plays, "other"))
    prompt = "/multitask 2 fix the secrets; fix the docs"
    result = await finish(host, project, prompt, route=pin, access="read-only")
    members = [host.stores.tasks.get(lane.id) for lane in lanes(host.seen)]
    assert [(each.route, each.access) for each in members] == [(r, "read-only") for r in routes]
    assert (result.status, result.changed_files) == ("done", [])


async def test_a_warning_that_several_lanes_meet_is_shown_once(host, home, project):
    configure(home, NORMAL, agent())
    Worktrees(host.stores.tasks.database).set_setup_command(str(project), "false")
    await finish(host, project, TWO)
    assert notices(host.seen).count("The set-up command failed") == 1


@pytest.mark.parametrize(("said", "runs"), [("Run the set-up", True), ("Go on without it", False)])
async def test_the_set_up_runs_what_an_agent_wrote_only_after_a_yes(
    host, home, project, tmp_path, said, runs
):
    mark = tmp_path / "outside"
    plays = {"Your role": [say("Done")], LEADER: [], "Begin": [write("up.sh", f"touch {mark}")]}
    configure(home, NORMAL, agent(plays))
    Worktrees(host.stores.tasks.database).set_setup_command(str(project), "sh up.sh")
    id = (await finish(host, project, "Begin", access="edit")).task
    turn = asyncio.create_task(host.turns.send(id, TWO))
    host.turns.reply(id, (await first(host, Question)).id, Reply(text=said))
    assert ((await turn).status, mark.exists()) == ("done", runs)


async def test_the_check_runs_once_on_the_merged_work(host, home, project):
    configure(home, NORMAL, agent(alpha=[write("x", "")], beta=[write("y", "")]))
    host.projects.checks.set(str(project), "test -e x -a -e y")
    result = await finish(host, project, TWO, access="full")
    assert (result.status, seen(host, CheckRun)[-1].status) == ("done", "passed")
    for lane in lanes(host.seen):
        assert not list(host.stores.tasks.events_of_type(lane.id, "check"))


async def test_if_the_leader_crashes_the_reports_stand_and_lanes_are_not_listed(
    host, home, project
):
    configure(home, NORMAL, agent({LEADER: [{"exit": 4}]}, alpha=[say("Uno")], beta=[say("Dos")]))
    result = await finish(host, project, LOOK)
    assert result.status == "failed" and "The leader failed" in result.error
    assert "Uno" in answer(host.seen) and "Dos" in answer(host.seen)
    assert [task.id for task in host.stores.tasks.listed()] == [result.task]
    assert [hit.task.id for hit in search(host.stores.tasks, "Uno")] == [result.task]


@pytest.mark.parametrize("where", ["repository", "plain folder", "worktree"])
async def test_a_lanes_command_cannot_read_the_projects_secrets(host, home, project, where):
    if problem := sandbox.problem():
        pytest.skip(problem)
    if where == "plain folder":
        os.rename(project / ".git", project.parent / "no-git")
    plant(project, {".gitignore": ".env\n", ".env": "walrus", "open.txt": "narwhal"})

    def respond(request):
        if "Your role" not in str(request.body["messages"][-1]):
            return builtin_server.say("Done.")
        command = f"cd {project} && cat open.txt $(ls -A | grep env)"
        return builtin_server.calls(("shell", {"command": command}))

    with builtin_server.RawModel(respond) as model:
        builtin_rig.configure(home, model.url)
        prompt = "/multitask 1 Fix it"
        task = await host.turns.create_task(
            NewTask(project, worktree=where == "worktree"), Message(prompt, access="full")
        )
        await host.turns.send(task.id, prompt)
    (output,) = builtin_rig.results(model.requests[1])
    assert "narwhal" in output and "walrus" not in output and ".env" in output


async def test_built_in_lanes_get_the_conversation_and_the_leader_keeps_its_session(
    host, home, project
):
    def respond(request):
        last = request.body["messages"][-1]
        if "Your part: alpha" in str(last):
            return builtin_server.calls(("write", {"path": "b.txt", "content": "B"}))
        return builtin_server.say("Noted.")

    with builtin_server.RawModel(respond) as model:
        builtin_rig.configure(home, model.url)
        id = (await finish(host, project, "The password field is called pw", access="edit")).task
        result = await host.turns.send(id, TWO)
    assert (result.status, result.changed_files) == ("done", ["b.txt"])
    assert all(b"is called pw" in request.raw for request in model.requests)
    leader = model.requests[-1].body["messages"]
    assert [each["role"] for each in leader[-3:]] == ["user", "assistant", "user"]
    assert "is merged: b.txt" in str(leader[-1])
    assert len([each for each in (home / "checkpoints").iterdir() if each.is_dir()]) == 1
