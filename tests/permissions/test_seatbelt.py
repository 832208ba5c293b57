"""The text of the macOS profile, which can be checked on any system."""

import re
import subprocess

import pytest

from support.folders import git, plant, repository
from tiller.permissions import sandbox, scratch, seatbelt
from tiller.permissions.paths import is_protected


@pytest.fixture(autouse=True)
def on_a_mac(monkeypatch):
    monkeypatch.setattr(sandbox, "system", seatbelt)


def profile(workspace, *, write=True, network=False):
    how = {"scratch": workspace.parent / "scratch", "write_workspace": write, "network": network}
    return spelled_out(sandbox.confine_shell(["ls", "-l"], workspace=workspace, **how))


def spelled_out(argv):
    """The rules, with each parameter's path in its place."""
    assert argv[:2] == ["/usr/bin/sandbox-exec", "-p"] and argv[-2:] == ["ls", "-l"]
    text = re.sub(r";.*", "", argv[2])
    bare = re.sub(r'"[^"]*"', "", text)
    assert bare.count("(") == bare.count(")") and '"' not in bare
    paths = dict(option.removeprefix("-D").split("=", 1) for option in argv[3 : argv.index("--")])
    assert not any(path in text for path in paths.values())
    return re.sub(r'\(param "(\w+)"\)', lambda found: paths[found[1]], text)


def test_paths_are_parameters_and_the_narrower_rule_comes_later(tmp_path, home):
    workspace = repository(tmp_path / 'odd") (allow default) ;=', {"a": ""})
    text = profile(workspace)
    assert text.split()[:4] == ["(version", "1)", "(deny", "default)"]
    opened = text.index(f"(allow file-write* file-link (subpath {workspace}))")
    for name in ("hooks", "config", "commondir"):
        assert (
            text.index(f"(deny file-write* file-link (subpath {workspace}/.git/{name}))") > opened
        )
    for place in (re.escape(str(home)), r"[^\n]*/\.ssh"):
        assert re.search(rf"\(deny file-read-data [^\n(]*\(subpath {place}\)\)", text)


def test_the_network_and_the_workspace_open_only_when_asked(workspace):
    assert "(allow network*" not in profile(workspace)
    assert "(allow network*" in profile(workspace, network=True)
    writable = re.findall(
        r"allow file-write\* file-link \(subpath (.*)\)\)", profile(workspace, write=False)
    )
    assert writable == [str(workspace.parent / "scratch")]


def test_a_worktree_may_write_its_repositorys_objects(workspace, tmp_path):
    git(repository(workspace, {"a": ""}), "worktree", "add", tmp_path / "tree")
    text = profile(tmp_path / "tree")
    assert f"(allow file-write* file-link (subpath {workspace}/.git))" in text
    assert f"(subpath {workspace})" not in text


def test_a_read_only_agent_cannot_write_a_workspace_in_the_temporary_folder(workspace):
    argv = sandbox.confine_agent(["ls", "-l"], workspace=workspace, write_workspace=False, state=[])
    text = spelled_out(argv)
    closed = text.index(f"(deny file-write* file-link (subpath {workspace}))")
    assert text.index("(allow file-write* file-link (subpath /private/tmp))") < closed


def test_only_an_agent_reaches_the_keychain(workspace):
    argv = sandbox.confine_agent(["ls", "-l"], workspace=workspace, write_workspace=True, state=[])
    assert "com.apple.SecurityServer" in spelled_out(argv)
    assert "com.apple.securit" not in profile(workspace, network=True).lower()


def test_no_folder_above_a_secret_or_a_hook_can_move(workspace):
    repository(workspace, {"a/b/.env": "", "tools/hooks/pre-push": "", "src/free.py": ""})
    git(workspace, "config", "core.hooksPath", "tools/hooks")
    plant(workspace, {"vendor/library/.git/config": ""})
    held = re.findall(r"deny file-write-unlink \(literal (.*)\)\)", profile(workspace))
    names = ["", ".git", "a", "a/b", "tools", "vendor", "vendor/library"]
    assert held == [*(str(workspace / name) for name in names), str(workspace.parent / "scratch")]


def test_the_profiles_patterns_agree_with_the_protected_names(workspace):
    rules = [line for line in profile(workspace).splitlines() if "REGULAR-FILE" in line]

    def is_hidden(path):
        for rule in rules:
            wanted, *unwanted = (
                any(re.search(regex, path) for regex in re.findall(r'#"([^"]*)"', clause))
                for clause in rule.split("require-not")
            )
            if wanted and not any(unwanted):
                return True
        return False

    names = [".env", "a/.Env.Local", ".env.example", "x.PEM", "tests/x.pem", "aenv", "id_rsa.pub"]
    assert [is_hidden(f"/w/{name}") for name in names] == [
        is_protected(workspace, n) for n in names
    ]


def test_apples_temporary_folders_open_only_the_commands_own_part(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "darwin_folder", lambda name: tmp_path / str(name))
    shared = tmp_path / str(scratch.DARWIN_USER_TEMP_DIR)
    (tmp_path / "scratch").mkdir()
    env = sandbox.shell_environment({}, tmp_path / "scratch", workspace, confined=True)
    text = profile(workspace, write=False)
    own = shared / env["DIRHELPER_USER_DIR_SUFFIX"]
    assert f"(allow file-write* file-link (subpath {own}))" in text
    assert f"(subpath {shared})" not in text
    assert env["xcrun_db"].startswith(env["TMPDIR"])
    opened = re.findall(r'\(allow file-write\* \(regex #"([^"]*)"', text)
    assert any(re.search(regex, "/private/var/tmp/sh-thd-1736019") for regex in opened)


def test_swift_is_told_not_to_start_a_second_sandbox(workspace, tmp_path):
    plant(tmp_path, {"bin/swift": '#!/bin/sh\necho "$@"'})
    (tmp_path / "bin/swift").chmod(0o755)
    env = {"PATH": f"{tmp_path / 'bin'}:/usr/bin:/bin"}
    env = sandbox.shell_environment(env, tmp_path, workspace, confined=True)
    said = subprocess.check_output("swift test --filter A; swift --version", shell=True, env=env)
    assert said == b"test --disable-sandbox --filter A\n--version\n"
