"""The wheel holds all that the main job needs."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from support.terminal import configure, flood_entry

ROOT = Path(__file__).parents[2]
UV = shutil.which("uv", path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.skipif(not UV, reason="uv is not installed")
def test_a_routed_task_runs_from_the_wheel_alone(shared_models, home, workspace, tmp_path):
    build = [UV, "build", "-q", "--python", sys.executable, "--wheel"]
    subprocess.run([*build, "--out-dir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    configure(home, flood_entry("small", tier="cheap"), flood_entry("large"))

    # -S skips the .pth file through which the checkout is installed.
    path = os.pathsep.join([str(tmp_path / "site"), sysconfig.get_path("purelib")])
    program = "import sys; from tiller_app.cli.main import main; sys.exit(main())"
    done = subprocess.run(
        [sys.executable, "-S", "-c", program, "run", "Fix the failing parser test", "--json"],
        cwd=workspace,
        env=os.environ | {"PYTHONPATH": path},
        input=b"",
        capture_output=True,
    )
    receipt, *_, result = map(json.loads, done.stdout.splitlines())
    assert (receipt["status"], result["route"], result["status"]) == ("selected", "large", "done")


def test_every_imported_library_is_declared():
    """One that merely comes along with another can vanish from a fresh install."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    extras = project["project"]["optional-dependencies"].values()
    declared = {
        canonicalize_name(Requirement(line).name)
        for line in chain(project["project"]["dependencies"], *extras)
    }
    brought = {"anthropic", "openai", "shiboken6", "llama_cpp"}  # by an extra, or as part of Qt
    rooms = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    imported = {
        name
        for room in rooms
        if "resources" not in room
        for file in (ROOT / room).rglob("*.py")
        for name in re.findall(r"^\s*(?:from (\w+)\S* import|import (\w+))", file.read_text(), re.M)
    }
    libraries = {"".join(name) for name in imported} - sys.stdlib_module_names - brought
    owners = packages_distributions()
    undeclared = [
        name
        for name in libraries
        if not name.startswith("tiller")
        and not declared & set(map(canonicalize_name, owners.get(name, [name])))
    ]
    assert len(libraries) > 10 and undeclared == []
