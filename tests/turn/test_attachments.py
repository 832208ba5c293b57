import json
import os
import subprocess
from base64 import b64encode

import pytest

from acp import schema
from support import builtin_rig
from support.builtin_server import RawModel, refuse, say
from support.conversation import PNG, SEES, Agent, copies
from support.host import finish
from support.terminal import tiller
from tiller.errors import UsageError
from tiller.model.task import Message, NewTask
from tiller.turn.attachments import NEW_TASK, attach_bytes, attach_file, check_limits
from tiller.turn.file_search import FileIndex, FileSearch
from tiller.turn.prompts import mentioned, spell

ENCODED = b64encode(PNG).decode()


def image():
    return attach_bytes(NEW_TASK, "shot.jpg", PNG)


def make(workspace, *names):
    for name in names:
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text("x")


def test_files_go_by_the_agents_capabilities_and_their_copies_with_the_task(
    home, workspace, tmp_path
):
    agent = Agent(home, can=SEES)
    make(workspace, "a.py")
    files = {"shot.png": PNG, "log.txt": b"\xef\xbb\xbfboom\r\n", "paper.pdf": b"%PDF-1.4"}
    options = []
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        options += ["--attach", tmp_path / name]
    done = tiller("run", "See @a.py.", "--cwd", workspace, "--json", *options)
    (sent,) = agent.sent("session/prompt")
    checked = schema.PromptRequest.model_validate(sent)
    assert checked.model_dump(mode="json", by_alias=True, exclude_unset=True) == sent
    _, shot, log, paper, link = sent["prompt"]
    assert (shot["data"], shot["mimeType"]) == (ENCODED, "image/png")
    assert log["resource"]["text"] == "boom\r\n" and "blob" in paper["resource"]
    assert link["uri"] == (workspace / "a.py").as_uri() and len(copies(home)) == 3
    tiller("tasks", "delete", json.loads(done.stdout.splitlines()[-1])["task"])
    refused = tiller("run", "go", "--cwd", workspace, *options, "--attach", "~nobody-at-all/x")
    assert refused.returncode == 2 and "no file" in refused.stderr and copies(home) == []


async def test_a_route_without_images_says_so_and_is_not_blamed(host, home, workspace):
    agent = Agent(home)
    result = await finish(host, workspace, attachments=[image()])
    assert result.status == "failed" and "cannot take images" in result.error
    assert agent.prompts == [] and host.stores.receipts.route_records()["mine"].failed == 0
    await host.turns.send(
        result.task, Message("go", attachments=[attach_bytes(NEW_TASK, "a.log", b"boom")])
    )
    assert "boom" in agent.sent("session/prompt")[0]["prompt"][1]["text"]


async def test_the_built_in_agent_sends_images_and_drops_those_that_are_refused(home, workspace):
    with RawModel(say("Seen."), refuse(400, "not multimodal"), say("Fine.")) as model:
        builtin_rig.configure(home, model.url)
        async with builtin_rig.running(workspace) as rig:
            rig.task = (await rig.host.turns.create_task(NewTask(workspace), Message("go"))).id
            files = [image(), attach_bytes(NEW_TASK, "a.log", b"boom")]
            assert (
                await rig.host.turns.send(rig.task, Message("go", attachments=files))
            ).status == "done"
        task = rig.task
        async with builtin_rig.running(workspace) as rig:
            rig.task = task
            assert "may not take images" in (await rig.send()).error
            assert (await rig.send()).status == "done"
    bodies = [json.dumps(request.body) for request in model.requests]
    assert [f"data:image/png;base64,{ENCODED}" in body for body in bodies] == [True, True, False]
    assert all("boom" in body for body in bodies)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(PNG + bytes(4_000_000), "3.75 MB"), (b"x" * 1_000_001, "1 MB"), (b"PK\3\4\0", "not a PNG")],
    ids=["image", "text", "binary"],
)
def test_what_cannot_be_sent_is_refused_with_its_cause(content, cause, home):
    with pytest.raises(UsageError, match=cause):
        attach_bytes(NEW_TASK, "file", content)
    assert copies(home) == []


def test_count_and_pipes_are_refused(workspace, tmp_path):
    with pytest.raises(UsageError, match="at most 10"):
        check_limits([image() for _ in range(11)])
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UsageError, match="no file"):
        attach_file(NEW_TASK, workspace, tmp_path / "pipe")


def test_a_mention_names_only_what_an_agent_may_read(workspace, tmp_path):
    make(workspace, "a.py", "my notes.md", "src/b.py", ".env", "example.com")
    (tmp_path / "outside").touch()
    (workspace / "way").symlink_to(tmp_path / "outside")
    prompt = (
        f"(@a.py), {spell('my notes.md')} @src/ @.env @../outside @way me@example.com @no @. @\0"
    )
    assert [each.name for each in mentioned(prompt, workspace)] == ["a.py", "my notes.md", "src"]


@pytest.mark.parametrize("is_repository", [True, False])
def test_search_is_fuzzy_and_prefers_the_name(is_repository, workspace):
    make(workspace, "billing/totals.py", "totals_old/x.py", "tests/test_totals.py", ".env")
    make(workspace, "node_modules/totals.js")
    if is_repository:
        subprocess.run(["git", "init", "-q", workspace], check=True)
        (workspace / ".gitignore").write_text("node_modules\n")
    index = FileIndex(workspace)
    assert index.search("btot")[0] == index.search("Totals.")[0] == "billing/totals.py"
    assert index.search("env") == index.search("totals.js") == []
    assert "billing/" in index.search("")


async def test_a_refresh_finds_new_files(workspace):
    search = FileSearch()
    assert await search.search(workspace, "new") == []
    make(workspace, "new.py")
    await search.refresh(workspace)
    assert await search.search(workspace, "new") == ["new.py"]
