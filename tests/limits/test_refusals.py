"""Input past a limit, through the real command and under a cap on memory and CPU time."""

import gzip
import json
import sys
from pathlib import Path

import pytest

from support.acp_rig import ANSWERED, END, Rig, ask, say
from support.capped import capped
from support.editor import script
from support.json_service import serving_pages
from support.terminal import TILLER, configure, flood_entry
from tiller.turn.provider import ProviderError

NORMAL = ("--selector", "normal")
DEEP = "[" * 100_000
DEEP_TABLES = "a = " + ("{" + "a." * 30 + "a = ") * 100 + "1" + "}" * 100
LONG_KEY = "a." * 40_000 + "a = 1"


@pytest.fixture(autouse=True)
def in_workspace(home, workspace, monkeypatch):
    monkeypatch.chdir(workspace)
    configure(home, flood_entry())


def refusal(*arguments, input=b""):
    status, said = capped(TILLER, *arguments, input=input)
    assert status in (1, 2) and len(said) < 5000, said[:5000]
    return said


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def menu(size):
    return json.dumps({"state": {}, "candidates": [{"id": "a", "summary": ""}] * size})


RUN = ("run", "-", *NORMAL)
DECIDE = ("decide", "choice", *NORMAL)
COUNT = ("task", "run", "counter", "--goal", "Count", "--inputs", "-", *NORMAL)
PIPED = {
    "a prompt cut within a character": (RUN, "a" + "語" * 2_000_000, "1,000,000 characters"),
    "a prompt with a long gap": (RUN, f"Do{' ' * 5_000_000}not", "1,000,000 characters"),
    "lanes": (RUN, "/multitask 13 Review", "from 1 to 12"),
    "a question": (DECIDE, " " * 4_000_001, "4,000,000 bytes"),
    "a deep question": (DECIDE, f'{{"state": {{"a": {DEEP}', "200 levels"),
    "a menu": (DECIDE, menu(1001), "1000"),
    "inputs": (COUNT, "{}" + " " * 5_000_000 + "x", "1,000,000 characters"),
    "deep inputs": (COUNT, f'{{"target": {"[" * 900}{"]" * 900}}}', "200 levels"),
}


@pytest.mark.parametrize("case", PIPED)
def test_standard_input(case):
    arguments, input, cause = PIPED[case]
    assert cause in refusal(*arguments, input=input)


@pytest.mark.parametrize(
    ("start", "size", "count", "cause"),
    [
        (b"\x89PNG\r\n", 1 << 32, 1, "images is 3.75 MB"),
        (b"%PDF-", 7_000_000, 3, "20 MB of attachments"),
        (b"%PDF-", 10, 11, "10 attachments"),
    ],
)
def test_attachments_and_no_copy_stays(home, tmp_path, start, size, count, cause):
    with (file := tmp_path / "file").open("wb") as sparse:
        sparse.write(start)
        sparse.truncate(size)
    assert cause in refusal("run", "Look", *NORMAL, *["--attach", file] * count)
    assert not list(home.glob("attachments/*/*"))


TASK = '[[tasks]]\nname = "a"\nfolder = "."\nprompt = "a"\ncheck = "true"\n'
FILES = {
    "large settings": ("config.toml", "#" * 1_000_001, ["routes"], "1,000,000 bytes"),
    "deep settings": ("config.toml", f"a = {DEEP}", ["routes"], "nested too deeply"),
    "a policy's key": ("new.toml", LONG_KEY, ["policy", "propose", "{}"], "over 32 parts"),
    "deep scenarios": ("s.toml", DEEP_TABLES, ["policy", "import", "{}"], "200 levels"),
    "a suite": ("suite.toml", TASK * 1001, ["compare", "{}"], "1,000"),
    "a task file": ("big.py", "#" * 1_000_001, ["task", "check", "{}"], "1,000,000 bytes"),
}


@pytest.mark.parametrize("case", FILES)
def test_files(home, case):
    name, content, arguments, cause = FILES[case]
    file = save(home / name, content)
    assert cause in refusal(*(argument.format(file) for argument in arguments))
    assert file.read_text() == content


def test_roles(home):
    save(home / "roles/large.toml", "#" * 100_001)
    save(home / "roles/long.toml", LONG_KEY)
    said = refusal("roles")
    assert "larger than 100,000 bytes" in said and "over 32 parts" in said


def test_skills(workspace):
    for name, fields in {"a": "#" * 1_000_000, "b": "#" * 20_001, "c": f"x: {DEEP[:9000]}"}.items():
        save(workspace / f".agents/skills/{name}/SKILL.md", f"---\n{fields}\n---\n")
    said = refusal("skills")
    assert all(each in said for each in ("1,000,000 bytes", "20,000 characters", "100 brackets"))


ROW = b'{"id": 1, "given": {"call": "%s", "task": "", "kind": "execute"}, "right": ["benign"]}\n'


@pytest.mark.parametrize(
    ("megabyte", "cause"),
    [
        (b"a" * 10**6, "longer than 32,000,000 bytes"),
        (ROW % b"ls" * 10**4, "over 200,000 lines"),
        (ROW % (b"a" * 10**6), "over 256,000,000 bytes"),
    ],
    ids=["one line", "many rows", "long rows"],
)
def test_rows_that_unpack_to_gigabytes(tmp_path, megabyte, cause):
    file = save(tmp_path / "rows.gz", gzip.compress(megabyte) * 4000)
    assert cause in refusal("selector", "train", "tool-review", file)


def test_a_message_from_an_agent(home):
    configure(home, flood_entry("flood", "--huge-line", "65"))
    assert "limit of 64 MB" in refusal("run", "Go", *NORMAL)


async def test_an_agent_that_never_stops_talking(tmp_path, workspace, monkeypatch):
    monkeypatch.setattr("tiller_providers.acp.updates.MAX_SAID", 100)
    (rig := Rig(tmp_path, workspace)).script([*[say("ten of it.")] * 11, END])
    with pytest.raises(ProviderError, match="over 100 characters in one turn"):
        await rig.turn()


def test_no_rule_allows_a_command_past_a_limit_and_a_deep_message_ends_the_turn(home):
    commands = ["ls|" * 60_000, "ls " * 70_000, "$(" * 90_000, "ls;" * 501, "env " * 9 + "ls", "ls"]
    steps = [
        step
        for command in commands
        for step in (ask(kind="execute", rawInput={"command": command}), ANSWERED)
    ]
    deep = {"raw": f'{{"method": "a", "params": {DEEP}\n'.encode().hex()}
    received = script(home, [*steps, deep])
    with (home / "config.toml").open("a") as settings:
        settings.write('\n[permissions]\nallow = ["ls", "env"]')
    status, said = capped(TILLER, "run", "Go")
    assert status == 1 and "limit of 200 levels" in said
    answers = [each["result"]["outcome"]["optionId"] for each in received() if "result" in each]
    assert answers == ["id-reject_once"] * 5 + ["id-allow_once"]


def test_an_editor_is_told_and_served_on(workspace):
    def call(id, method, **params):
        return json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params})

    lines = [
        "x" * (65 << 20),
        f'{{"method": "a", "params": {DEEP}',
        f'{{"method": "a", "params": [{"[]," * 15_000_000}[]]}}',
        call(1, "initialize", protocolVersion=1),
        call(2, "session/new", cwd=str(workspace), mcpServers=[{"name": "a"}] * 101),
    ]
    status, said = capped(TILLER, "acp", input="\n".join(lines))
    assert status == 0
    for each in ("64 MB", "200 levels", "2,000,000 brackets", '"protocolVersion":1', "100 MCP"):
        assert each in said


@pytest.mark.parametrize(
    ("page", "cause"),
    [({"a": "a" * (4 << 20)}, "over 4 MB"), ({"id": 1, "needs": [1] * 10**6}, "50,000 links")],
    ids=["bytes", "links"],
)
def test_a_page_of_a_service(page, cause):
    with serving_pages({"/job": page}) as served:
        inputs = json.dumps({"url": f"{served.url}/job"})
        run = ("task", "run", "api-diagnosis", "--goal", "Why?", "--inputs", inputs, *NORMAL)
        assert cause in refusal(*run)


def test_awkward_input_below_the_limits_is_read_within_the_caps():
    status, said = capped(sys.executable, Path(__file__).with_name("growth_cases.py"))
    assert (status, said.split()[-1]) == (0, "sources")
