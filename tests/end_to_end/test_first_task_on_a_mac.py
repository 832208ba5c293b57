"""Installed from a git URL and opened from Finder: route, edit, undo and read the receipt."""

import os
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import tomllib

import pytest

from support.mounts import can_mount
from support.real_agents import INSTALL, ISOLATE, ROOT
from support.terminal import configure

UV = shutil.which("uv", path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
ON_APFS = ROOT / "tests/kit/on_apfs.sh"
# The fallback is the cheap agent, so only the selector can have chosen the strong one.
SETTINGS = 'default_route = "qwen"\n[selector]\nallow = ["claude", "qwen"]'


@pytest.fixture
def prerequisites():
    """In CI a missing one is a failure, so that this test cannot be skipped unnoticed."""
    python = (ROOT / ".python-version").read_text().strip()
    found = {
        f"Python {python}": sys.version.startswith(f"{python}."),
        "SQLite 3.50": sqlite3.sqlite_version_info >= (3, 50),
        "uv": UV,
        "zsh": shutil.which("zsh"),
        "the real agents": INSTALL.is_dir(),
        "FUSE": os.path.exists("/dev/fuse"),
        "Linux's namespaces": can_mount(),
    }
    if missing := [name for name, is_there in found.items() if not is_there]:
        give_up = pytest.fail if os.environ.get("TILLER_CI") else pytest.skip
        give_up(f"needs {', '.join(missing)}")


def install_from_git(folder):
    """The files as they are now, committed or not. The libraries are those of this Python."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    repository, venv = folder / "tiller.git", folder / "venv"
    git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}"]
    who = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (
        ["git", "init", "-q", "--bare", repository],
        [*git, "add", "pyproject.toml", "README.md", "LICENSE", *packages],
        [*git, *who, "commit", "-qm", "Snapshot"],
        [UV, "venv", "-q", "--python", sys.executable, venv],
        [UV, "pip", "install", "-q", "--python", venv, "--no-deps", f"git+file://{repository}"],
    ):
        subprocess.run(command, cwd=ROOT, check=True)
    (next(venv.glob("lib/*/site-packages")) / "libraries.pth").write_text(
        "\n".join([sysconfig.get_path("purelib"), str(ROOT / "tests"), str(ROOT / "tests/kit")])
    )
    return venv / "bin/python"


def test_the_selector_routes_to_claude_code_and_undo_restores_its_edit(
    prerequisites, weights, mac, home, tmp_path
):
    (mac.programs / "mktemp").unlink()  # only Seatbelt makes room for one that ignores TMPDIR
    python = install_from_git(tmp_path)
    data = mac.home / ".local/share/Tiller"
    data.mkdir(parents=True)
    (data / "models").symlink_to((home / "models").resolve())
    configure(data, SETTINGS)
    bare = [f"{name}={value}" for name, value in mac.finder.items()]
    script = [python, "-P", ROOT / "tests/support/first_task.py", tmp_path]
    hide_node = []  # options for the bwrap in on_apfs.sh
    for node in filter(os.path.exists, ["/usr/bin/node", "/bin/node"]):
        hide_node += [
            "--ro-bind",
            os.devnull,
            os.path.realpath(node) if os.path.islink(node) else node,
        ]
    done = mac.open(
        *(ISOLATE, ON_APFS, *hide_node),
        *("env", "-i", *bare, f"TILLER_AGENTS_DIR={INSTALL}", *script),
        env=os.environ | {"PYTHON": sys.executable},
    )
    assert (done.returncode, done.stdout) == (0, "All was seen.\n"), done.stderr
