"""Checkpoints that release 0.2.0 took, with its own code, still undo."""

from support.folders import plant, repository
from support.released import unpack
from support.review import Bench, contents, scripted, tool
from support.terminal import json_lines

COMMAND = "git mv button.js Button.js; echo 2 >> Button.js; rm gone; echo n > new; : > .gitignore"


async def test_a_turn_of_the_last_release_is_undone(home, workspace, tmp_path):
    repository(workspace, {".gitignore": "local.json\n", "button.js": "1\n", "gone": "g\n"})
    plant(workspace, {"local.json": "mine\n"})
    before = contents(workspace)
    scripted(home, [tool("c"), {"run": COMMAND}, tool("c", "completed")])
    unpack("0.2.0", tmp_path)("run", "Go", "--cwd", workspace, "--route", "scripted")
    after = contents(workspace)
    assert "Button.js" in after
    bench = Bench(workspace, json_lines("tasks", "list")[0]["id"])
    await bench.turn({"local.json": "lost\n"})
    assert [(await bench.undo()).turn for _ in range(2)] == [2, 1]
    assert contents(workspace) == before
    await bench.redo()
    assert contents(workspace) == after
