"""The access table, for calls that are not commands."""

import pytest

from support.folders import plant
from tiller.model.events import Diff, ToolCall
from tiller.permissions.access import rule_on
from tiller.workspace.checkpoints import Checkpoints

LEVELS = ("read-only", "ask", "edit", "full")


def verdicts(workspace, deny=(), **fields):
    call = ToolCall("1", "A call", **fields)
    rules = {"workspace": workspace, "allow": ["rm"], "deny": deny, "sandboxed": False}
    return " ".join(rule_on(call, access=access, **rules).verdict for access in LEVELS)


@pytest.mark.parametrize(
    ("kind", "paths", "expected"),
    [
        ("read", ["a.py"], "allow allow allow allow"),
        ("search", ["."], "allow allow allow allow"),
        ("read", [], "ask ask ask allow"),
        ("edit", ["a.py"], "deny ask allow allow"),
        ("edit", [], "deny ask ask allow"),
        ("move", ["a.py", "../a.py"], "deny deny deny deny"),
        ("read", ["../a.py"], "deny deny deny deny"),
        ("read", [".env"], "deny deny deny deny"),
        ("edit", [".git/hooks/pre-commit"], "deny deny deny deny"),
        ("think", [], "allow allow allow allow"),
        ("fetch", [], "ask ask ask allow"),
        ("other", ["a.py"], "deny ask ask allow"),
        ("never-heard-of", [], "deny ask ask allow"),
        ("execute", [], "deny ask ask allow"),
        ("switch_mode", [], "deny deny deny deny"),
    ],
)
def test_the_access_table(workspace, kind, paths, expected):
    assert verdicts(workspace, kind=kind, paths=[str(workspace / p) for p in paths]) == expected


def test_a_call_is_judged_by_what_it_carries_and_not_by_its_label(workspace):
    assert verdicts(workspace, kind="read", command="touch x") == "deny ask ask allow"
    assert verdicts(workspace, kind="think", diffs=[Diff("a", None, "")]) == "deny ask ask allow"
    outside = [Diff("../a", None, "")]
    assert verdicts(workspace, kind="edit", paths=["a"], diffs=outside) == "deny deny deny deny"
    assert verdicts(workspace, kind="execute", deny=["git push"]) == "deny ask ask ask"


async def test_overwriting_asks_where_no_checkpoint_has_room(workspace, monkeypatch):
    monkeypatch.setattr("tiller.workspace.ignored_files.MAX_FOLDER_ENTRIES", 1)
    names = ["local.json", "data/a", "data/b", "node_modules/a"]
    plant(workspace, {".gitignore": "data/\nlocal.json\n", **dict.fromkeys(names, "x")})
    await Checkpoints(workspace).take()
    assert verdicts(workspace, kind="edit", paths=["data/a"]) == "deny ask ask allow"
    for name in ("local.json", "data/new", "node_modules/a"):
        assert verdicts(workspace, kind="edit", paths=[name]) == "deny ask allow allow"


async def test_deleting_asks_unless_a_checkpoint_holds_it(workspace):
    plant(workspace, {".gitignore": "*.db\n", "src/a": "", "data/only.db": "", "b": ""})
    plant(workspace, {"clone/.git/HEAD": "ref: refs/heads/main\n", "clone/a": ""})
    for folder in ("objects", "refs"):
        (workspace / "clone/.git" / folder).mkdir()
    assert verdicts(workspace, kind="delete", paths=["b"]) == "deny ask ask allow"
    await Checkpoints(workspace).take()
    assert verdicts(workspace, kind="delete", paths=["b"]) == "deny ask allow allow"
    assert verdicts(workspace, command="rm -rf src b missing") == "deny allow allow allow"
    assert verdicts(workspace, kind="delete", paths=["data/only.db"]) == "deny ask ask allow"
    for target in ("data", "data/*.db", "*", ".", ".git", "../x", "~", "$DIR", "clone"):
        assert verdicts(workspace, command=f"rm -rf {target}") == "deny ask ask allow", target
