"""Test failures from public projects' history, made from clones in TILLER_FAILURES_DIR.

The rule: walk a project's commits back from its `head`, merges apart. Take each whose message
speaks of a fix or a bug, that changes a test module and one to three existing Python files of the
package, and where a test of the changed modules fails on the parent's source and passes on the
commit. The first ten of each project count. The truth is the functions whose code the fix changed.
`python real_failures.py PROJECT…` prints the commits that it draws, for real_failures.toml.

The folder holds a clone for each project, under its name, and `venv`, an environment with pytest
and what the projects' tests import. The tests run with no network, so this needs Linux.
"""

import ast
import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from measure import KIT

FOLDER = Path(os.environ.get("TILLER_FAILURES_DIR", Path.home() / ".cache/tiller-failures"))
PYTHON = FOLDER / "venv/bin/python"
PROJECTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
MOST_FILES = 3
MOST_COMMITS = 400
FIXES = 10
SECONDS = 40
A_FIX = re.compile(r"\b(fix|bug)", re.IGNORECASE)
TESTS = re.compile(r"(^|/)tests?/")
AUTHOR = ["-c", "user.name=Tiller", "-c", "user.email=tiller@localhost"]


@dataclass(frozen=True)
class Failure:
    repository: Path  # the parent's source with the commit's tests; the fix is not in it
    output: Path
    fixed: set[tuple[str, str]]  # each function's file and name


def failure(project: str, commit: str) -> Failure | None:
    """Recorded once, and kept. None where the commit does not meet the rule."""
    copy = _copy(project)
    changes = _git(copy, "diff", "--name-status", "--no-renames", f"{commit}^", commit)
    changed = {path: kind for kind, path in (line.split("\t") for line in changes)}
    fixed = [path for path, kind in changed.items() if kind == "M" and _is_source(project, path)]
    tests = [path for path, kind in changed.items() if kind != "D" and TESTS.search(path)]
    modules = [path for path in tests if re.search(r"(^|/)(test_\w+|\w+_test)\.py$", path)]
    message = " ".join(_git(copy, "show", "--no-patch", "--format=%B", commit))
    if not (modules and 1 <= len(fixed) <= MOST_FILES and A_FIX.search(message)):
        return None
    output, revision = FOLDER / "recorded" / f"{project}-{commit}.txt", f"failing-{commit}"
    if not output.exists():
        _git(copy, "checkout", "--force", "--detach", commit)
        passing = _outcomes(copy, modules, "PASSED")
        _git(copy, "checkout", "--force", "--detach", f"{commit}^")
        _git(copy, "checkout", commit, "--", *tests)
        _git(copy, *AUTHOR, "commit", "--allow-empty", "--message", "Add tests")
        _git(copy, "tag", "--force", revision)
        broken = _outcomes(copy, modules, "FAILED|ERROR")
        # A module that cannot be imported fails as a whole.
        if not (failing := sorted(broken & (passing | {id.split("::")[0] for id in passing}))):
            return None
        output.parent.mkdir(exist_ok=True)
        whole = sorted({id.split("[")[0] for id in failing})
        output.write_text(_pytest(copy, *whole))
    if not (tree := output.with_suffix("")).exists():
        _git(FOLDER, "clone", "--depth=200", f"--branch={revision}", copy.as_uri(), str(tree))
    functions = set()
    for path in fixed:
        before, after = (_functions(copy, at, path) for at in (f"{commit}^", commit))
        functions |= {(path, name) for name, code in before.items() if after.get(name) != code}
    return Failure(tree, output, functions)


def _functions(copy: Path, commit: str, path: str) -> dict[str, str]:
    """The code of each function and method, without its comments and docstring."""
    found: dict[str, str] = {}

    def visit(parent: ast.AST, above: str) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                node.body = node.body[ast.get_docstring(node) is not None :]
                found[above + node.name] = found.get(above + node.name, "") + ast.dump(node)
            else:
                visit(node, f"{above}{node.name}." if isinstance(node, ast.ClassDef) else above)

    visit(ast.parse("\n".join(_git(copy, "show", f"{commit}:{path}"))), "")
    return found


def drawn(held_out: bool) -> list[Failure]:
    projects = {name: p for name, p in PROJECTS.items() if p["held_out"] == held_out}
    found = {(name, fix): failure(name, fix) for name, p in projects.items() for fix in p["fixes"]}
    if lost := [key for key, each in found.items() if not each]:
        sys.exit(f"These do not fail here as they did. Check the environment: {lost}")
    return list(filter(None, found.values()))


def draw(project: str) -> Iterator[str]:
    head = PROJECTS[project]["head"]
    for commit in _git(FOLDER / project, "rev-list", "--no-merges", f"-{MOST_COMMITS}", head):
        if failure(project, commit[:12]):
            yield commit[:12]


def _is_source(project: str, path: str) -> bool:
    inside = path.startswith(PROJECTS[project]["package"] + "/")
    return inside and path.endswith(".py") and not TESTS.search(path)


def _copy(project: str) -> Path:
    """The user's clone stays as it is."""
    if not (copy := FOLDER / "copies" / project).exists():
        _git(FOLDER, "clone", "--no-checkout", project, str(copy))
    return copy


def _outcomes(copy: Path, modules: list[str], kinds: str) -> set[str]:
    report = _pytest(copy, "-rA", "--tb=no", "--continue-on-collection-errors", *modules)
    return set(re.findall(rf"^(?:{kinds}) (\S+\.py(?:::.*?)?)(?: - .*)?$", report, re.MULTILINE))


def _pytest(copy: Path, *arguments: str) -> str:
    command = [KIT / "isolated.sh", "timeout", str(SECONDS), PYTHON]
    options = ["-B", "-m", "pytest", "-p", "no:cacheprovider", "-o", "addopts="]
    path = str(copy / "src") if (copy / "src").is_dir() else str(copy)
    environment = {"PATH": os.defpath, "PYTHONPATH": path, "LANG": "C.UTF-8"}
    return subprocess.run(
        [*command, *options, *arguments],
        cwd=copy,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ).stdout


def _git(folder: Path, *arguments: str) -> list[str]:
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    return done.stdout.decode().splitlines()


if __name__ == "__main__":
    for name in sys.argv[1:]:
        print(name, list(islice(draw(name), FIXES)), flush=True)
