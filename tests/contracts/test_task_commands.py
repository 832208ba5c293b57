"""`tiller task`, the page that teaches it, and tasks as an agent's tools."""

import json
import re
import shlex
from pathlib import Path

import pytest

from model_server import Call, Say, ScriptedModel
from support import builtin_rig
from support.authored import COUNTS, SENDS, task_file
from support.host import NORMAL
from support.terminal import configure, json_lines, tiller
from tiller.settings.file import SettingsFile

PAGE = (Path(__file__).parents[2] / "docs/authored-tasks.md").read_text()


def test_the_example_of_the_docs(shared_models, workspace):
    (workspace / "lookup.py").write_text(re.search("```python\n(.*?)```", PAGE, re.S)[1])
    for name in re.findall(r"`([a-z ]+\.txt)`", PAGE):
        (workspace / name).write_text(f"A note.\nThe password of {name}\n")
    commands = re.search("```sh\n(.*?)```", PAGE, re.S)[1].splitlines()
    checked, ran = (tiller(*shlex.split(line)[1:], cwd=workspace) for line in commands)
    assert "importing a task runs it" in checked.stderr and "read(name)" in checked.stdout
    assert (ran.returncode, ran.stdout) == (0, "The password of wireless network.txt\n")


def test_init_writes_what_spec_shows_and_it_runs_as_people_save_it(home, workspace):
    configure(home, NORMAL)
    file = workspace / "My Task.py"
    tiller("task", "init", file)
    assert file.read_text().strip() in tiller("task", "spec").stdout
    file.write_bytes(saved := b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert (tiller("task", "init", file).returncode, file.read_bytes()) == (2, saved)
    given = '\ufeff{"target": 4}\r\n'
    lines = json_lines("task", "run", file, "--goal", "4", "--inputs", "-", input=given)
    assert (lines[-1]["type"], lines[-1]["status"], lines[-1]["steps"]) == ("result", "done", 2)


@pytest.mark.parametrize(
    ("task", "inputs", "reason", "said"),
    [
        ("counter", "{target: 3}", "bad_inputs", "JSON object"),
        ("counter", '{"target": -1}', "bad_inputs", "$.target"),
        ("countr", "{}", None, "Did you mean counter?"),
    ],
)
def test_a_wrong_call_still_ends_with_a_result(task, inputs, reason, said):
    done = tiller("task", "run", task, "--goal", "Go", "--inputs", inputs, "--json")
    last = json.loads(done.stdout.splitlines()[-1])
    assert (done.returncode, last["status"], last["reason"]) == (2, "failed", reason)
    assert said in last["error"] and said in done.stderr


async def test_deleting_a_run_deletes_its_artifacts(run_body, runs):
    result = (await run_body(COUNTS + "        self.save('notes.md', 'Mine')")).result
    (artifact,) = map(Path, result.artifacts)
    assert artifact.read_text() == "Mine"
    await runs.host.tasks.delete(result.task)
    assert not artifact.parent.exists()


async def test_an_agent_calls_the_users_tasks(home, workspace):
    (own := home / "tasks").mkdir()
    task_file(own, SENDS, name="mail.py")
    task_file(own, "def (", name="broken.py")
    tiller("task", "share", "counter")
    entry = (home / "config.toml").read_text()
    calls = [
        Call("tasks__counter", {"goal": "Reach 2", "inputs": {"target": 2}}),
        Call("tasks__mail", {"goal": "Send it"}),
    ]
    with ScriptedModel([*calls, Say("ok")]) as model:
        builtin_rig.configure(home, model.url, rest=entry)
        SettingsFile().update({("max_parallel",): 1})  # which the calling turn holds
        async with builtin_rig.running(workspace) as rig:
            await rig.send()
    names = [tool["function"]["name"] for tool in model.requests[0].body["tools"]]
    assert [name for name in names if "__" in name] == ["tasks__counter", "tasks__mail"]
    counted, mailed = builtin_rig.results(model.requests[-1])
    assert json.loads(counted)["answer"] == "The counter is at 2 of 2."
    assert "needs_confirmation" in mailed and not (workspace / "sent").exists()
