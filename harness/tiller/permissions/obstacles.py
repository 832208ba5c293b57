"""Tells from a failed command's output whether the sandbox stopped it."""

import re
from pathlib import Path

from tiller.permissions.paths import protection
from tiller.workspace.project import read_small

_SIGNS = {
    "it cannot start its own sandbox inside Tiller's": r"sandbox_apply|^(bwrap|sandbox-exec): ",
    "it may not change protected files, or files outside the workspace": (
        r"Tiller's sandbox stopped|read-only file system|\bEROFS\b|You don.t have permission to"
        r"|(unlink|remove|rename|move|write).*resource busy"
    ),
    "it may not use the Keychain, a simulator or another service of the system": (
        r"CoreSimulatorService|Attempted to create a NULL object|bootstrap_(check_in|look_up)"
        r"|Cannot connect to the Docker daemon|connect to the docker API"
    ),
    "it has no signing key": r"gpg failed to sign|Couldn't (load public key|sign message)",
    # All that Seatbelt ever says.
    "it may not write outside the workspace, read secrets, or open a port or a connection": (
        r"operation not permitted|\bEPERM\b"
    ),
}
_NO_NETWORK = (
    r"Could not resolve (host|proxy)|failure in name resolution|Name or service not known"
    r"|nodename nor servname|Network is unreachable|\b(ENOTFOUND|EAI_AGAIN|ENETUNREACH)\b"
    r"|UnknownHostException|failed to lookup address|dial tcp: lookup"
    # The ports of the user's own MySQL, PostgreSQL, Redis and MongoDB.
    r"|\b(3306|5432|6379|27017)\b.*refused|refused.*\b(3306|5432|6379|27017)\b"
)
_REFUSED = re.compile(r"permission denied|\bEACCES\b", re.IGNORECASE)
_UNSET = re.compile(
    r"KeyError|not (set|defined|found|present)|unset|unbound|undefined|missing|required|must be",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"""\b\w+_\w+|(?<=['"])\w+(?=['"])""")  # a bare DEBUG is a log level
_ASSIGNED = re.compile(r"(?m)^\W*(?:export +)?([A-Z][A-Z0-9_]{2,}) *=")
# Warnings, and source code that a test runner quotes, are not why a command failed.
_INCIDENTAL = re.compile(r"warn(ing)?\b|\b(assert\w*|expect|raise|raises|throw)\b", re.IGNORECASE)


def obstacle(output: str, workspace: Path, *, network: bool) -> str | None:
    """What the sandbox does not allow and the line that shows it, or None if no line does."""
    signs = _SIGNS if network else {"it has no network": _NO_NETWORK} | _SIGNS
    lines = _lines(output)
    for cause, sign in signs.items():
        if line := next(filter(re.compile(sign, re.IGNORECASE).search, lines), None):
            return f"{cause} ({line[:200]})"
    is_protected = protection(workspace)
    for line in filter(_REFUSED.search, lines):
        if any(map(is_protected, re.findall(r"[^\s'\"‘’`:,()]+", line))):
            return f"it may not read secrets ({line[:200]})"
    # A dotenv library passes over a file that it cannot read, and the program fails later.
    text = b"\n".join(map(read_small, filter(is_protected, workspace.glob(".env*"))))
    return missing_variable(output, set(_ASSIGNED.findall(text.decode(errors="replace"))))


def missing_variable(output: str, withheld: set[str]) -> str | None:
    """Like `obstacle`, for a command that says it lacks a variable that was kept from it."""
    for line in filter(_UNSET.search, _lines(output)):
        if wanted := withheld.intersection(_VARIABLE.findall(line)):
            return f"it does not get the variable {min(wanted)} ({line[:200]})"
    return None


def _lines(output: str) -> list[str]:
    return [line.strip()[:500] for line in output.splitlines() if not _INCIDENTAL.search(line)]
