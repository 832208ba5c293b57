"""Telling a failure that the sandbox caused from one that the agent did."""

import pytest

from support.folders import plant
from tiller.permissions.shell import missing_variable, obstacle

THE_SANDBOXES = [
    "error: gpg failed to sign the data",
    "sandbox-exec: sandbox_apply: Operation not permitted",
    "mktemp: mkstemp failed on /var/folders/x/T/tmp.abc: Operation not permitted",
    "error: You don’t have permission to save the file “Logs” in the folder “App-abc”.",
    "CoreSimulatorService connection became invalid.",
    "Error: listen EPERM: operation not permitted 127.0.0.1",
    "E   OSError: [Errno 30] Read-only file system: '/home/me/.tool'",
    "socket.gaierror: [Errno 8] nodename nor servname provided, or not known",
    "Error: connect ECONNREFUSED 127.0.0.1:5432",
    "PermissionError: [Errno 13] Permission denied: '.env'",
    "E   KeyError: 'DATABASE_URL'",
    "error: Environment variable not found: DATABASE_URL.",
]
THE_AGENTS = [
    "DEBUG user not found",
    "E   assert 1 == 2",
    "E   KeyError: 'PORT'",
    "bash: ./build.sh: Permission denied",
    '    with pytest.raises(OSError, match="Operation not permitted"):',
    "warning: unable to write the cache: Operation not permitted",
    "Error: connect ECONNREFUSED 127.0.0.1:3000",
]


@pytest.mark.parametrize("line", THE_SANDBOXES + THE_AGENTS)
def test_whose_failure_it_is(workspace, line):
    plant(
        workspace,
        {".env": "\ufeffexport DATABASE_URL=planted\r\nDEBUG=1", ".env.example": "PORT=1"},
    )
    found = obstacle(f"collected 3 items\n{line}\n[Exit status 1]", workspace, network=False)
    assert bool(found) == (line in THE_SANDBOXES)
    assert "planted" not in str(found)


def test_the_network_is_no_excuse_where_it_was_allowed(workspace):
    assert obstacle("curl: (6) Could not resolve host: x", workspace, network=True) is None


def test_a_withheld_key_is_named():
    assert "A_TOKEN" in missing_variable("A_TOKEN is not set", {"A_TOKEN"})
    assert missing_variable("B_TOKEN is not set", {"A_TOKEN"}) is None
