"""The denials in an untrusted project's `.codex/rules`."""

import pytest

from tiller.permissions.denials import command_denial
from tiller_providers.acp.agent_settings import forbidden_commands
from tiller_providers.acp.prefix_rules import forbidden

RULES = """
# prefix_rule(pattern=["ls"], decision="forbidden")
TOOLS = ["npm", "pnpm"]
prefix_rule(pattern=["make"], decision="allow", justification="not forbidden")
prefix_rule(pattern=["touch"])
prefix_rule(["git", "push"], "forbidden")
prefix_rule(
    pattern = [TOOLS, ["publish", "un publish"]],
    decision = "forbidden",
    match = ["npm publish"],
)
"""


@pytest.mark.parametrize(
    ("command", "is_denied"),
    [
        ("git push origin main", True),
        ("cd a && pnpm publish", True),
        ("npm 'un publish'", True),
        ("git status; ls; make; touch a; npm test", False),
    ],
)
def test_only_what_is_forbidden_is_denied(command, is_denied, workspace):
    (file := workspace / ".codex/rules/team.rules").parent.mkdir(parents=True)
    file.write_text(RULES, "utf-8-sig", newline="\r\n")
    rules, unread = forbidden_commands(".codex/rules/*.rules", workspace / "inner")
    assert (bool(command_denial(command, rules)), unread) == (is_denied, [])


@pytest.mark.parametrize(
    "source",
    [
        '[prefix_rule(pattern=[each], decision="forbidden") for each in ["a"]]',
        'prefix_rule(**{"pattern": ["a"], "decision": "forbidden"})',
        'prefix_rule(pattern=[], decision="forbidden")',
        'prefix_rule(pattern=["a"], decision="forbidden"',
        f'prefix_rule(pattern={[["a", "b"]] * 64}, decision="forbidden")',
    ],
    ids=["loop", "table", "empty", "broken", "endless"],
)
def test_a_rule_that_cannot_be_read_is_reported(source):
    assert forbidden(source)[1] is False
