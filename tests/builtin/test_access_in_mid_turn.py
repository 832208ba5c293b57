import asyncio

import pytest

from model_server import Call, Run, ScriptedModel
from support.builtin_rig import configure, play, running
from tiller.model.events import Permission
from tiller.turn.inbox import Reply

WRITES = [Call("write", {"path": name, "content": "x"}) for name in "ab"]


async def test_allowing_edits_for_the_task_allows_no_command(home, workspace):
    def answer(request):
        return Reply(allowed=request.offers_edits, edits=True)

    rig = await play(home, workspace, [*WRITES, Run("touch c")], access="ask", answer=answer)
    assert [request.offers_edits for request in rig.asked] == [True, False]
    assert rig.result.changed_files == ["a", "b"] and "Access is now edit." in rig.notices


@pytest.mark.parametrize(
    ("level", "state", "files"), [("edit", "allowed", ["a", "b"]), ("read-only", "denied", [])]
)
async def test_a_change_of_access_answers_a_waiting_request(home, workspace, level, state, files):
    with ScriptedModel(WRITES) as model:
        configure(home, model.url)
        async with running(workspace, answer=lambda _: None) as rig:
            rig.host.turns.reply = lambda *_: None  # the user never clicks
            turn = asyncio.create_task(rig.send(access="ask"))
            await rig.until(lambda: rig.asked)
            rig.host.turns.set_access(rig.task, level)
            assert (await turn).changed_files == files
            assert rig.host.tasks.get(rig.task).access == level
    [asked] = rig.asked
    last = [each for each in rig.of(Permission) if each.id == asked.id][-1]
    assert (last.state, last.by) == (state, "host")
