"""The built-in agent is shown no secret, and writes no mask into a file."""

import base64
import json
import random
import subprocess

import pytest

from model_server import Call, Run, Say, ScriptedModel, Write
from support.builtin_rig import configure, play, running
from support.exports import markdown
from support.folders import plant
from tiller.base.redaction import MASK
from tiller_providers.builtin.masks import masked

TOKEN = "ghp_" + "q7Zk2LmX9vB4nR8tW1yH6cJ3sD5fG0aPeUiO"
PASSWORD = "Tr0ub4dor-x91"
KEY_LINES = base64.encodebytes(random.Random(2).randbytes(400)).decode().split()
KEY = "\n".join(["-----BEGIN PRIVATE " + "KEY-----", *KEY_LINES, "-----END PRIVATE KEY-----"])
SETTINGS = f'host = "db1"\r\npassword = "{PASSWORD}"\r\nport = 1\r\n'
SEEN = masked(SETTINGS).replace("\r\n", "\n")
TAGGED = SEEN.split('"')[3]


def stored(home):
    return b"".join(file.read_bytes() for file in home.glob("tasks.db*")).decode(errors="replace")


def edit(old, new, **more):
    return Call("edit", {"path": "db.py", "old": old, "new": new, **more})


async def test_no_secret_reaches_the_model_or_the_store(home, workspace):
    files = {"db.py": SETTINGS, "deploy.txt": KEY, "AGENTS.md": f"Push with {TOKEN}."}
    plant(workspace, files | {"app/database.yml": "password: tigerlily\n"})
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    remote = ["git", "remote", "add", "origin", f"https://jo:{TOKEN}@example.com/a.git"]
    subprocess.run(remote, cwd=workspace, check=True)
    steps = [
        Run("git remote -v; cat db.py deploy.txt app/database.yml; tail -3 deploy.txt"),
        Call("read", {"path": "deploy.txt", "offset": 3, "limit": 2}),
        Call("read", {"path": "app/database.yml"}),
        Call("grep", {"pattern": "password|" + KEY_LINES[2][:5].replace("+", ".")}),
        edit('password = "x"', "y"),
    ]
    rig = await play(home, workspace, steps)
    everything = json.dumps(rig.requests[-1].body) + stored(home)
    assert not [each for each in (TOKEN, PASSWORD, "tigerlily", *KEY_LINES) if each in everything]
    assert "example.com/a.git" in rig.outputs[0]
    assert rig.outputs[1].startswith("3\t[redacted:")
    assert "deploy.txt:4:[redacted:" in rig.outputs[3]
    assert TAGGED in rig.outputs[4]


@pytest.mark.parametrize(
    ("step", "old", "new"),
    [
        (edit(f'{TAGGED}"\nport = 1', f'{TAGGED}"\nport = 2'), "port = 1", "port = 2"),
        (Write("db.py", SEEN.replace("db1", "db2")), "db1", "db2"),
        (edit("1", "2", replace_all=True), 'db1"|port = 1', 'db2"|port = 2'),
        (edit(f'"{PASSWORD}"', '""'), PASSWORD, ""),
    ],
)
async def test_an_edit_beside_a_secret_keeps_its_bytes(home, workspace, step, old, new):
    (workspace / "db.py").write_bytes(SETTINGS.encode())
    await play(home, workspace, [step])
    expected = SETTINGS
    for before, after in zip(old.split("|"), new.split("|"), strict=True):
        expected = expected.replace(before, after)
    assert (workspace / "db.py").read_bytes() == expected.encode()


async def test_a_secret_stays_hidden_when_an_edit_renames_it(home, workspace, monkeypatch):
    monkeypatch.setattr("tiller.base.redaction._secrets", [])
    (workspace / "db.py").write_text(SETTINGS)
    rig = await play(home, workspace, [edit("password", "word"), Call("read", {"path": "db.py"})])
    assert f'word = "{TAGGED}"' in rig.outputs[1]


async def test_a_mask_is_written_nowhere(home, workspace):
    (workspace / "db.py").write_bytes(SETTINGS.encode())
    steps = [
        Write("copy.py", SEEN),
        Write("copy.py", SEEN.replace(TAGGED, MASK)),
        Write("db.py", SEEN.replace(TAGGED, "[redacted:00000000]")),
        Run(f"cat > db.py <<'END'\n{SEEN}END"),
        Run(f"echo 'password={MASK}' > db.py"),
    ]
    own_word = Write("log.py", f'HIDDEN = "{MASK}"')
    rig = await play(home, workspace, [Call("read", {"path": "db.py"}), *steps, own_word])
    assert all("mask for a secret" in output for output in rig.outputs[1:-1])
    assert (workspace / "db.py").read_bytes() == SETTINGS.encode()
    assert rig.result.changed_files == ["log.py"]


async def test_a_pasted_key_reaches_the_agent_and_nothing_else(home, workspace):
    with ScriptedModel([Run(f"echo {TOKEN} > key.txt"), Say(f"Saved {TOKEN}.")]) as model:
        configure(home, model.url)
        async with running(workspace) as rig:
            await rig.send(f"Save {TOKEN} in key.txt")
            assert rig.host.stores.tasks.get(rig.task).title == f"Save {MASK} in key.txt"
            assert TOKEN not in markdown(rig.host.stores.tasks, rig.task) + stored(home)
    assert TOKEN in json.dumps(model.requests[0].body)
    assert (workspace / "key.txt").read_text() == f"{TOKEN}\n"
