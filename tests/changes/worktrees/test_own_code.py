"""A check or a command in a worktree runs the worktree's code, however the project is installed."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from support import teams
from support.folders import plant, repository
from support.host import NORMAL, seen
from support.terminal import configure
from tiller.model.events import Notice
from tiller.model.task import Message, NewTask
from tiller.store.projects import Worktrees
from tiller.workspace.worktree_paths import WorktreePaths, environment_for

FINDER = """\
import sys, importlib.util
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {!r})
sys.meta_path.append(Finder)
"""
SHOW = "python -c 'import shop, library; print(shop.NAME)'"


@pytest.fixture
def project(workspace):
    files = {"src/shop/__init__.py": "NAME = 'main'\n", "src/shop/cart.py": "", "src/solo.py": ""}
    return repository(workspace, files | {".gitignore": ".venv/\n_version.py\nnode_modules/\nout/"})


@pytest.fixture
def install(project, monkeypatch):
    """Makes the project's .venv, with the package in it as an editable install would leave it."""

    def make(kind="pth", *, active=True):
        venv.create(folder := project / ".venv", symlinks=True)
        packages = next(folder.glob("lib/*/site-packages"))
        script = f"#!{folder}/bin/python\nimport shop; print(shop.NAME)\n"
        plant(folder, {"bin/shop": script, packages / "library.py": ""})
        (folder / "bin/shop").chmod(0o755)
        if kind == "pth":
            plant(packages, {"shop.pth": f"{project}/src\n"})
        elif kind == "finder":
            hook = FINDER.format(f"{project}/src/shop/__init__.py")
            plant(packages, {"shop.pth": "import shop_finder\n", "shop_finder.py": hook})
        elif kind == "link":
            (packages / "shop").symlink_to(project / "src/shop")
        else:
            monkeypatch.setenv("PYTHONPATH", f"{project}/src")
        if active:
            monkeypatch.setenv("VIRTUAL_ENV", str(folder))
            monkeypatch.setenv("PATH", f"{folder}/bin:{os.environ['PATH']}")

    return make


def output(folder, command):
    env = environment_for(folder, os.environ)
    done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
    return (done.stdout + done.stderr).strip()


async def turn(host, home, project, command, verify=None):
    configure(home, NORMAL, teams.agent(alpha=[{"shell": command}]))
    task = await host.turns.create_task(
        NewTask(project, worktree=True), Message("Your part: alpha", access="edit")
    )
    return await host.turns.send(task.id, Message("Your part: alpha", verify=verify)), Path(
        task.workspace
    )


def warnings(host):
    return " ".join(notice.text for notice in seen(host, Notice) if notice.level == "warning")


@pytest.mark.parametrize("kind", ["pth", "finder", "link", "variable"])
async def test_python_imports_the_worktree(kind, project, install, host, home):
    install(kind)
    plant(project, {"src/shop/_version.py": "N = 7"})
    edit = "echo \"NAME = 'worktree'\" > src/shop/__init__.py; rm src/shop/cart.py src/solo.py"
    check = "shop | grep worktree && python -c 'import shop._version'"
    result, copy = await turn(host, home, project, f"{edit}; shop > seen", check)
    assert result.status == "done" and (copy / "seen").read_text() == "worktree\n"
    for command in (SHOW, f".venv/bin/{SHOW}", f"{project}/.venv/bin/shop"):
        assert output(copy, command) == "worktree"
    if kind != "variable":
        assert output(copy, f"PYTHONPATH=. {SHOW}") == "worktree"
    assert output(copy, "python -c 'from shop._version import N; print(N)'") == "7"
    for deleted in ("shop.cart", "solo"):
        assert "No module named" in output(copy, f"python -c 'import {deleted}'")
    assert str(copy) in output(copy, "python -c 'import site; print(site.getsitepackages())'")
    assert "your folder" not in warnings(host)
    await host.tasks.delete(result.task, "discard")
    assert not copy.parent.exists() and output(project, SHOW) == "main"


@pytest.mark.parametrize(
    "check", [".venv/bin/shop", "cd {0} && {0}/.venv/bin/python src/shop/*t__.py"]
)
async def test_a_syntax_error_fails_the_check(check, project, install, host, home):
    install(active=False)
    command = "echo 'def (' > src/shop/__init__.py"
    result, _ = await turn(host, home, project, command, check.format(project))
    assert result.status == "failed" and "still fails" in result.error


async def test_variables_move_or_are_named(project, host, home, monkeypatch):
    plant(project, {"bin/tool": "", "out/tool": "", "node_modules/a/index.js": ""})
    (project / "absolute").symlink_to(project / "src")
    monkeypatch.setenv("RUBYLIB", f"{project}/bin:{project}-other:/usr/lib")
    monkeypatch.setenv("BUILT", f"{project}/out")
    _, copy = await turn(host, home, project, "rm -r bin")
    assert (
        output(copy, "echo $RUBYLIB $BUILT") == f"{copy}/bin:{project}-other:/usr/lib {project}/out"
    )
    assert all(word in warnings(host) for word in ("by BUILT.", "no node_modules", ": absolute."))
    command = f"cat '{project}/src/solo.py' {project}/out/tool {project}2"
    moved = f"cat '{copy}/src/solo.py' {project}/out/tool {project}2"
    assert WorktreePaths.of(copy).command(command) == moved


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize("way", ["linked", "included"])
async def test_a_node_workspace_is_the_worktree_s(way, project, host, home):
    plant(project, {"ui/index.js": "console.log('main')", "node_modules/@x/dep/index.js": ""})
    (project / "node_modules/@x/ui").symlink_to("../../ui" if way == "linked" else project / "ui")
    if way == "linked":
        command = 'ln -s "$TILLER_PROJECT/node_modules" .'
        Worktrees(host.stores.tasks.database).set_setup_command(str(project), command)
    else:
        plant(project, {".worktreeinclude": "node_modules"})
    result, copy = await turn(host, home, project, "echo \"console.log('new')\" > ui/index.js")
    assert output(copy, "node -r @x/dep -r @x/ui -e 0") == "new"
    await host.tasks.delete(result.task, "discard")
    assert output(project, "node -r @x/dep -r @x/ui -e 0") == "main"


async def test_the_user_s_own_sitecustomize_still_runs(project, branch_off, tmp_path, monkeypatch):
    plant(tmp_path, {"mine/sitecustomize.py": "print('mine')"})
    _, copy = await branch_off(project)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "mine"))
    assert output(copy, f"{sys.executable} -c 0") == "mine"


async def test_nothing_is_installed_into_an_active_conda_environment(
    project, branch_off, tmp_path, monkeypatch
):
    conda, version = tmp_path / "conda", "python{}.{}".format(*sys.version_info)
    where = "import library, shop, sysconfig; print(shop.__file__, sysconfig.get_path('purelib'))"
    plant(conda / "lib" / version / "site-packages", {"library.py": "", "a.pth": f"{project}/src"})
    plant(conda, {"bin/pip": f"#!{conda}/bin/python\n{where}\n"})
    (conda / "bin/pip").chmod(0o755)
    (conda / "bin/python").symlink_to(Path(sys.executable).resolve())
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("CONDA_PREFIX", str(conda))
    monkeypatch.setenv("PATH", f"{conda}/bin:{os.environ['PATH']}")
    _, folder = await branch_off(project)
    for command in ("pip", f'python -I -c "{where}"'):
        code, packages = map(Path, output(folder, command).split())
        assert code.is_relative_to(folder) and packages.is_relative_to(folder.parent)
