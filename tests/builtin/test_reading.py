import fnmatch
import os
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from model_server import Call
from support.builtin_rig import play, play_raw, results
from support.builtin_server import calls, say
from tiller_providers.builtin.tools.search import compile_glob
from tiller_providers.builtin.tools.tool import ToolError

needs_ripgrep = pytest.mark.skipif(not shutil.which("rg"), reason="ripgrep is not installed")


def plant(workspace, files):
    for name, text in files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_bytes(text if isinstance(text, bytes) else text.encode())


async def test_read_numbers_a_range_and_says_how_to_go_on(home, workspace):
    plant(workspace, {"a.txt": b"\xef\xbb\xbfone\r\ntwo\r\nthree\r\nfour", "empty": ""})
    rig = await play(
        home,
        workspace,
        [
            Call("read", {"path": "a.txt"}),
            Call("read", {"path": str(workspace / "a.txt"), "offset": "2", "limit": 2}),
            Call("read", {"path": "a.txt", "offset": 9, "limit": None}),
            Call("read", {"path": "empty"}),
        ],
        access="ask",
    )
    assert rig.result.status == "done"
    assert results(rig.requests[-1]) == [
        "1\tone\n2\ttwo\n3\tthree\n4\tfour",
        "2\ttwo\n3\tthree\n[The file has 4 lines. Go on with offset 4.]",
        "The file has only 4 lines.",
        "The file is empty.",
    ]


async def test_what_cannot_be_read_gets_a_clear_message(home, workspace):
    plant(workspace, {"image.png": b"\x89PNG\0\0", "src/parser.py": "", "wide": "x" * 5_000_000})
    with (workspace / "huge.log").open("wb") as file:
        file.truncate(1 << 30)
    os.mkfifo(workspace / "pipe")
    expected = {
        "image.png": "binary",
        "huge.log": "too large",
        "pipe": "not a regular file",
        "src": "a folder",
        "src/parsre.py": "Did you mean src/parser.py?",
        "x" * 300: "",
        "a\0b": "",
    }
    steps = [Call("read", {"path": path}) for path in [*expected, "wide"]]
    rig = await play(home, workspace, steps)
    assert rig.result.status == "done"
    for call, words in zip(rig.calls, expected.values(), strict=False):
        assert call.status == "failed" and words in call.output
    assert len(results(rig.requests[-1])[-1]) < 2100


@needs_ripgrep
async def test_search_finds_what_git_would_keep(home, workspace):
    plant(
        workspace,
        {
            ".gitignore": "build/\n*.gen.py\n",
            "src/a.py": "x = 1\r\nNeedle = 2\r\n",
            "src/deep/b.ts": "needle\n",
            "src/c.gen.py": "needle\n",
            "build/d.py": "needle\n",
            ".github/e.yml": "--needle\n",
        },
    )
    searches = [
        ("glob", {"pattern": "*.py"}, "src/a.py"),
        ("glob", {"pattern": "./src/**.ts"}, "src/deep/b.ts"),
        ("glob", {"pattern": "src/**"}, "src/a.py\nsrc/deep/b.ts"),
        ("glob", {"pattern": "deep/*.{ts,tsx}", "path": "src"}, "src/deep/b.ts"),
        ("glob", {"pattern": "*", "path": "build"}, "build/d.py"),
        ("grep", {"pattern": "needle"}, ".github/e.yml:1:--needle\nsrc/deep/b.ts:1:needle"),
        ("grep", {"pattern": "--needle", "files_only": True}, ".github/e.yml"),
        ("grep", {"pattern": "needle.*2$", "ignore_case": True}, "src/a.py:2:Needle = 2"),
        (
            "grep",
            {"pattern": "Needle", "context": 1, "glob": "*.py"},
            "src/a.py:1-x = 1\nsrc/a.py:2:Needle = 2",
        ),
        ("grep", {"pattern": "x", "path": "src/a.py"}, "src/a.py:1:x = 1"),
        ("list", {"path": "src"}, "a.py\nc.gen.py\ndeep/"),
    ]
    misses = [Call("grep", {"pattern": "("}), Call("glob", {"pattern": "*.rs"})]
    rig = await play(home, workspace, [Call(n, args) for n, args, _ in searches] + misses)
    assert rig.outputs[:-2] == [found for *_, found in searches]
    assert "unclosed group" in rig.outputs[-2]
    assert rig.outputs[-1].startswith("No files match.")


@needs_ripgrep
async def test_a_search_with_many_hits_stops_and_says_so(home, workspace):
    plant(workspace, {"a.txt": "hit\n" * 500_000})
    rig = await play(home, workspace, [Call("grep", {"pattern": "hit"})])
    lines = results(rig.requests[-1])[0].split("\n")
    assert len(lines) == 201 and lines[-1].startswith("[Stopped at 200.")


@needs_ripgrep
async def test_a_search_leaves_out_what_a_rule_denies(home, workspace):
    plant(workspace, {"private/a.txt": "needle one", "b.txt": "needle two"})
    steps = [Call("grep", {"pattern": "needle"})]
    rig = await play(home, workspace, steps, rest='[permissions]\ndeny = ["Read(./private/**)"]')
    assert "needle two" in rig.outputs[0] and "private" not in rig.outputs[0]


@needs_ripgrep
async def test_no_tool_reveals_a_protected_file(home, workspace, tmp_path):
    secret = "planted-value"
    plant(workspace, {".env": secret, "deploy/id_rsa": secret, ".git/config": secret, "a": "x"})
    (tmp_path / "outside.txt").write_text(secret)
    (workspace / "notes.txt").symlink_to(".env")
    (workspace / "out").symlink_to(tmp_path)
    (workspace / "AGENTS.md").symlink_to(tmp_path / "outside.txt")
    steps = [Call("glob", {"pattern": "**/*"}), Call("list"), Call("list", {"path": "deploy"})]
    steps += [Call("grep", {"pattern": "planted", "glob": glob}) for glob in ("*", ".env")]
    for path in (".env", "notes.txt", "out/outside.txt", ".git/config", "../outside.txt"):
        steps += [
            Call("read", {"path": path}),
            Call("grep", {"pattern": "planted", "path": path}),
            Call("edit", {"path": path, "old": "planted-valu3", "new": ""}),
        ]
    rig = await play(home, workspace, steps)
    assert secret not in f"{rig.events}{rig.requests[-1].body}"
    assert not any(name in "".join(rig.outputs[:3]) for name in (".env", "id_rsa", ".git"))
    assert all(output.startswith("Not allowed.") for output in rig.outputs[5:])


async def test_without_ripgrep_the_user_gets_the_cure_once(home, workspace, tmp_path, monkeypatch):
    shell = tmp_path / "shell"
    shell.write_text("#!/bin/sh\n")
    shell.chmod(0o755)
    plant(workspace, {"bin/rg": "#!/bin/sh\n: > ran\n"})
    (workspace / "bin/rg").chmod(0o755)
    (tmp_path / "git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("SHELL", str(shell))
    monkeypatch.setenv("PATH", f"{workspace}/bin:{tmp_path}")
    rig = await play(home, workspace, [Call(name, {"pattern": "x"}) for name in ("grep", "glob")])
    assert sum("brew install ripgrep" in notice for notice in rig.notices) == 1
    assert all("in the shell" in output for output in rig.outputs)
    assert not (workspace / "ran").exists()


async def test_reads_overlap_and_an_edit_keeps_its_place(home, workspace):
    plant(workspace, {"a": "old", "b": "b"})
    read_a, read_b = ("read", {"path": "a"}), ("read", {"path": "b"})
    edit = ("edit", {"path": "a", "old": "old", "new": "new"})
    rig = await play_raw(home, workspace, calls(read_a, read_b, edit, read_a), say("done"))
    assert results(rig.requests[-1]) == ["1\told", "1\tb", "Changed a.", "1\tnew"]
    states = [event.status for event in rig.events if getattr(event, "kind", "") == "read"]
    assert states[:4].count("in_progress") == 2 and "completed" not in states[:4]


async def test_project_instructions_are_read_once_each_and_bounded(home, workspace):
    plant(
        workspace,
        {
            "AGENTS.md": b"\xef\xbb\xbfUse tabs. $HOME\r\n",
            "Claude.md": "Run make.\n" + "x" * 1_000_000,
            "pkg/AGENTS.md": "Here, use spaces.",
            "pkg/CLAUDE.md": "Here, use spaces.",
            "pkg/a.py": "a",
            "pkg/b.py": "b",
        },
    )
    rig = await play(home, workspace, [Call("read", {"path": f"pkg/{n}.py"}) for n in "ab"])
    system = rig.requests[0].body["messages"][0]["content"]
    assert "Use tabs. $HOME" in system and "Run make." in system and len(system) < 45_000
    assert [text.count("use spaces") for text in results(rig.requests[-1])] == [1, 0]


@given(
    st.text("ab*?.", max_size=6),
    st.from_regex(r"\.?[ab][ab.]{0,4}", fullmatch=True),
)
def test_a_glob_without_a_slash_matches_names_as_fnmatch_does(glob, name):
    expected = fnmatch.fnmatchcase(name, glob)
    assert bool(compile_glob(glob)(name)) == expected
    assert compile_glob(glob)(f"x/{name}") or not expected


@given(st.text("a*?/[]{},!^-\\", max_size=12))
def test_any_glob_compiles_or_is_refused_in_words(glob):
    try:
        assert not compile_glob(glob)("\n") or set(glob) & set("*?[")
    except ToolError as error:
        assert "glob" in str(error)
