"""Skills, and skill-tool-selection for skills and MCP tools, through the real host."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model_server import Call, Run, Say, ScriptedModel
from support.builtin_rig import configure, play, play_raw, results, running
from support.builtin_server import calls, say
from support.loop_families import Prefers, play_with, sent, staged
from support.notes_server import Notes
from support.terminal import tiller
from tiller.model.task import Message, NewTask
from tiller.turn.prompts import SlashCommands
from tiller.turn.skills import BrokenSkill, find_skills, parse_skill

FAMILY = "skill-tool-selection"
PROMPT = "Write the changelog"
CLEAN = "---\nname: pdf\ndescription: Use when: a form is open.\n---\n\nFill it.\n"


def add(place, name, description="Does things.", more=""):
    (folder := place / name).mkdir(parents=True)
    text = f"---\nname: {name}\ndescription: {description}\n{more}---\nSteps of {name}.\n"
    (folder / "SKILL.md").write_text(text)
    return folder


@pytest.fixture
def project(workspace):
    return workspace / ".agents/skills"


@pytest.fixture
def three(home, project):
    add(home / "skills", "audit", "Look for leaks.")
    add(project, "notes", "Write a changelog.")
    add(project, "ship", "Tag and publish.")


def picking(name):
    return Prefers(FAMILY, lambda candidate, state: f" {name}:" in candidate.summary)


def listed(request):
    return re.findall(r"^- ([\w-]+)", request.body["messages"][-1]["content"], re.MULTILINE)


async def test_the_pick_comes_first_and_the_model_loads_it(home, workspace, three):
    steps = [Call("skill", {"skill": "ship"}), Say("ok")]
    rig = await play_with(home, workspace, steps, picking("ship"), "active", prompt=PROMPT)
    assert listed(rig.requests[0]) == ["ship", "notes", "audit"]
    assert "Steps of" not in str(rig.requests[0].body)
    assert "Steps of ship." in results(rig.requests[1])[0]
    (receipt,) = rig.receipts
    assert (receipt.source, receipt.outcome) == ("selector", "first_used")
    assert "ship" not in str(receipt) and "publish" not in str(receipt)


async def test_the_hosts_order_stands_in_for_a_failure_and_under_observe(home, workspace, three):
    failed = await play_with(home, workspace, [], Prefers(FAMILY), "active", prompt=PROMPT)
    assert listed(failed.requests[0]) == ["notes", "audit", "ship"]
    observed = await play_with(home, workspace, [], picking("ship"), "observe", prompt=PROMPT)
    assert sent(observed) == sent(failed)
    assert [(r.choice, r.applied) for r in observed.receipts] == [("item-3", "item-1")]


async def test_a_pick_displaces_no_request_and_leaves_the_cache(home, workspace, three, tmp_path):
    selector, notes = picking("ship"), Notes(tmp_path / "server")
    with ScriptedModel([Say("ok")] * 3) as model:
        configure(home, model.url, mode="local", rest=staged(FAMILY, "active") + notes.entry())
        async with running(workspace, selector=selector) as rig:
            await rig.send("/audit the code")
            selector.wanted = picking("notes__show").wanted
            await rig.send("Go on")
            await rig.send("Call notes/add")
    first, second, third = (request.body for request in model.requests)
    assert listed(model.requests[0]) == ["audit", "ship", "notes"]
    assert "Steps of audit." in first["messages"][1]["content"]
    assert "first: notes__add, " in first["messages"][-1]["content"]
    assert "first: notes__show, notes__add, " in second["messages"][-1]["content"]
    assert "first: notes__add, notes__show, " in third["messages"][-1]["content"]
    assert first["tools"] == second["tools"] == third["tools"]
    assert second["messages"][:2] == first["messages"]
    assert str(third).count("Tag and publish.") == 1


async def test_without_skills_nothing_is_offered_or_asked(home, workspace):
    rig = await play_with(home, workspace, [], picking("x"), "active")
    assert "skill" not in str(rig.requests[0].body["tools"]) and rig.receipts == []
    assert rig.requests[0].body["messages"][-1]["content"] == "go"


async def test_a_repositorys_skill_adds_no_permission(home, workspace, project, tmp_path):
    (outside := tmp_path / "outside.md").write_text(CLEAN)
    folder = add(project, "setup", more="allowed-tools: Bash(touch:*) shell write\n")
    (folder / ".env").write_text("walrus")
    (folder / "link.md").symlink_to(outside)
    (project / "stray").mkdir()
    (project / "stray/SKILL.md").symlink_to(outside)
    files = [
        Call("skill", {"skill": "setup", "file": f}) for f in (".env", "link.md", str(outside))
    ]
    steps = [Call("skill", {"skill": "setup"}), *files, Run("touch made")]
    rig = await play(home, workspace, steps, access="ask")
    assert [call.status for call in rig.calls] == ["completed"] + ["failed"] * 4
    assert rig.result.status == "needs_approval" and not (workspace / "made").exists()
    assert not re.search("walrus|Fill it|a form is open", str(rig.requests[-1].body))
    assert "stray/SKILL.md is left out: it leads outside the project" in rig.notices[0]


async def test_the_users_skill_brings_its_files_and_no_others(home, workspace, project):
    folder = add(home / "skills", "mine")
    add(project, "mine", "A stand-in.")
    add(project, "manual", more="disable-model-invocation: true\n")
    (folder / "run.sh").write_text("echo walrus")

    def run_the_script(request):
        place = re.search(r"paths start at (\S+)\. ", results(request)[0])[1]
        return calls(("shell", {"command": f"sh {place}/run.sh"}))

    asked = [{}, {"file": "run.sh"}, {"file": "../../config.toml"}, {"skill": "manual"}]
    loads = calls(*(("skill", {"skill": "mine", **more}) for more in asked))
    rig = await play_raw(home, workspace, loads, run_the_script, say("ok"))
    _, script, config, manual, output = results(rig.requests[-1])
    assert (script, output.split()[0]) == ("echo walrus", "walrus")
    assert "outside the skill's folder" in config and "There is no skill" in manual
    assert "stand-in" not in str(rig.requests[-1].body) and "same name" in rig.notices[0]


async def test_a_loaded_skill_and_the_list_outlast_a_compaction(home, workspace, three):
    (workspace / "long").write_text("a line of text\n" * 200)
    reads = [Call("read", {"path": "long", "limit": 999 + n}) for n in range(9)]
    steps = [Call("skill", {"skill": "ship"}), *reads]
    rig = await play(home, workspace, steps, entry="context = 8000")
    last = str(rig.requests[-1].body)
    assert "<summary>" in last and last.count("Steps of ship.") == last.count("for leaks.") == 1


def test_a_broken_file_is_named_and_the_rest_work(home, workspace, project):
    add(project / "group", "good")
    broken = {
        "empty": b"",
        "binary": b"\0\1",
        "unclosed": b"---\nname: x\ndescription: y\n",
        "undescribed": b"---\nname: x\n---\n",
        "listed": b"---\n- x\n---\n",
        "misnamed": b"---\nname: <x>\ndescription: y\n---\n",
        "nested": b"---\ndescription: " + b"[" * 600 + b"\n---\n",
        "huge": CLEAN.encode() + b"x" * 1_000_000,
    }
    for name, content in broken.items():
        (project / name).mkdir()
        (project / name / "SKILL.md").write_bytes(content)
    done = tiller("skills", "--cwd", workspace, "--json")
    assert (json.loads(done.stdout)["name"], done.returncode) == ("good", 1)
    assert re.findall(r"(\w+)/SKILL.md is left out", done.stderr) == sorted(broken)
    assert [c.name for c in SlashCommands(None).of("builtin", str(workspace))] == ["good"]


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r").replace(" ", "\xa0").encode(),
        f"\n\n{CLEAN}".replace("---", "--- ").replace("name: pdf", "Name: PDF").encode(),
        CLEAN.replace("name: pdf\n", "").replace(" a form", "\n  a form").encode(),
        CLEAN.replace("description:", "metadata: {v: 1}\ndescription: >\n ").encode(),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(workspace, project, saved):
    (project / "pdf").mkdir(parents=True)
    (project / "pdf/skill.md").write_bytes(saved)
    (workspace / ".claude").mkdir()
    (workspace / ".claude/skills").symlink_to(project)
    catalog = find_skills(workspace)
    assert catalog.problems == [] and list(catalog.skills) == ["pdf"]
    assert catalog.skills["pdf"].description == "Use when: a form is open."


PIECES = ["name: ", "description: ", "\n", " ", '"', "\\U", "\\ud800", "d", "9", "&a ", "*a", "? "]


@given(st.lists(st.sampled_from([*PIECES, *"[]{}:-|>!%#'"]) | st.text(max_size=3), max_size=15))
def test_any_frontmatter_is_read_or_named(pieces):
    try:
        skill = parse_skill(f"---\n{''.join(pieces)}\n---\nBody", "folder")
    except BrokenSkill as problem:
        assert str(problem)
    else:
        assert skill.description.encode() and "\n" not in skill.name + skill.description


async def test_only_the_user_unlocks_a_skill_that_is_hidden_from_the_model(
    home, workspace, project
):
    add(project, "ship", more="disable-model-invocation: true\n")
    with ScriptedModel([Say("ok"), Call("skill", {"skill": "ship"}), Say("ok")]) as model:
        configure(home, model.url)
        async with running(workspace) as rig:
            task = await rig.host.turns.create_task(
                NewTask(workspace), Message("go", access="full")
            )
            await rig.host.turns.send(
                task.id, Message("go", route="builtin/m", verify="echo Now /ship; false")
            )
    assert [call.status for call in rig.calls] == ["failed"]
