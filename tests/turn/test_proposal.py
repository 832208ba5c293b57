import pytest

from tiller.model.events import FileChange
from tiller.turn.check_commands import propose
from tiller.turn.verification import changed_tests


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({}, None),
        ({"Makefile": "all:\r\ntest:\r\n"}, "make test"),
        ({"package.json": '\ufeff{"scripts": {"test": "vitest"}}', "yarn.lock": ""}, "yarn test"),
        ({"package.json": '{"scripts": {"test": "echo \\"Error: no test\\""}}'}, None),
        ({"pyproject.toml": "[tool.pytest.ini_options]"}, "pytest -q"),
    ],
)
def test_a_check_is_proposed_from_the_projects_files(workspace, files, command):
    for name, text in files.items():
        (workspace / name).write_text(text)
    assert propose(workspace) == command


def test_tests_and_the_checks_own_script_are_told_from_other_files():
    tests = ["tests/a.py", "test_a.py", "a_test.go", "a.spec.ts", "ATest.java", "check.sh"]
    others = ["contest.py", "latest.ts", "src/attest/a.py"]
    changes = [FileChange(path, "modified") for path in tests + others]
    assert changed_tests(changes, "sh ./check.sh") == tests


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("grep -q fixed app.py", []),
        ("test -f app.py && ruff check app.py", []),
        ("python3 -m py_compile app.py", []),
        ("CI=1 ./check.sh app.py", ["check.sh"]),
        ("cat app.py | /bin/bash -e 'check.sh'", ["check.sh"]),
        ("uv run python -B app.py", ["app.py"]),
    ],
)
def test_a_file_that_the_check_only_examines_is_no_test(command, named):
    changes = [FileChange(path, "modified") for path in ("app.py", "check.sh")]
    assert changed_tests(changes, command) == named
