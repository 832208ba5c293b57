"""Runs a shell command to its end: by itself, by a limit, or by a stop."""

import asyncio
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from tiller.base import redaction
from tiller.permissions import bubblewrap, sandbox
from tiller.permissions.confinement import remove_redirections
from tiller.permissions.paths import protection
from tiller.system.child import Child, spawn
from tiller.system.environment import user_environment
from tiller.workspace.project import read_small, repository_of
from tiller.workspace.worktree_paths import environment_for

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
    # The only message that Seatbelt gives.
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


BASH = "/bin/bash"  # the permission rules parse bash, whatever the user's own shell is
#: Commands: A command's output, in bytes. The command is stopped.
MAX_OUTPUT = 100_000_000
GRACE_SECONDS = 1.0
STARTS = 5  # another program may remove a socket just as the sandbox is to hide it
# Each update is stored, so they come less often as a command goes on.
FIRST_UPDATE_SECONDS = 0.1
LONGEST_UPDATE_SECONDS = 3.0
UPDATE_LENGTH = 2000
SWEEP_SECONDS = 2.0
_EDITORS = "EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR GH_EDITOR HGEDITOR JJ_EDITOR SVN_EDITOR"
# Nobody is there to close an editor or a pager, or to type a password.
UNATTENDED = {
    **dict.fromkeys(_EDITORS.split(), "true"),
    **dict.fromkeys(["PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER", "AWS_PAGER"], "cat"),
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",  # overrides core.askPass
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GH_PROMPT_DISABLED": "1",
    "NO_COLOR": "1",
}
_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(\x07|\x1b\\)")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_CUT_WORD = re.compile(rb"\S{0,200}")


class Output:
    """A command's output: its start and its end, in bounded memory."""

    def __init__(self, limit: int) -> None:
        self._head_size, self._tail_size = limit // 4, limit // 2
        self._head = self._tail = b""
        self.size = self.lines = 0
        self.ends_a_line = True

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.lines += chunk.count(b"\n")
        self.ends_a_line = chunk.endswith(b"\n")
        room = self._head_size - len(self._head)
        self._head += chunk[:room]
        self._tail = (self._tail + chunk[room:][-self._tail_size :])[-self._tail_size :]

    def text(self) -> str:
        if self.size == len(self._head) + len(self._tail):
            return _plain(self._head + self._tail)
        # A word that was cut could be half of a key, which no mask would recognise.
        head = _CUT_WORD.sub(b"", self._head[::-1], count=1)[::-1]
        tail = _CUT_WORD.sub(b"", self._tail, count=1)
        left_out = self.size - len(head) - len(tail)
        return f"{_plain(head)}\n[… {left_out:,} bytes left out …]\n{_plain(tail)}"

    def latest(self, length: int) -> str:
        """The latest output, to show while the command runs."""
        text = redaction.mask_secrets(self.text())[-length:]  # the cut could hide a key's start
        return text[: len(text) - redaction.unfinished_secret(text)]


class Ending(Struct):
    status: int | None  # None where it was stopped at a limit
    text: str  # its output, bounded, and how it ended unless that was well
    obstacle: str | None = None  # what the sandbox did not allow, if that seems why it failed


async def run_command(
    command: str,
    *,
    workspace: Path,
    scratch: Path,
    confined: bool,
    write_workspace: bool,
    network: bool,
    seconds: float | None,
    limit: int,
    show: Callable[[str], None] | None = None,
    on_start: Callable[[Output], None] = lambda _: None,
    loopback: bool = False,
    deny: Sequence[str] = (),
    task: str = "",
    env: Mapping[str, str] | None = None,
) -> Ending:
    """It gets no input and no keys, and whatever it leaves running is ended."""
    repository = repository_of(workspace) if confined else None
    inherited = await asyncio.to_thread(environment_for, workspace, await user_environment())
    environment = sandbox.shell_environment(
        inherited, scratch, workspace, confined=confined, task=task
    )
    environment |= {**UNATTENDED, "PWD": str(workspace), **(env or {})}
    for _ in range(STARTS):
        argv = [BASH, "-c", command]
        if confined:
            argv = await asyncio.to_thread(
                sandbox.confine_shell,
                argv,
                workspace=workspace,
                scratch=scratch,
                write_workspace=write_workspace,
                network=network,
                loopback=loopback,
                deny=deny,
            )
        child = await spawn(argv, cwd=workspace, env=environment, stdin=False, merge_stderr=True)
        on_start(output := Output(limit))
        sweeping = asyncio.create_task(_sweep(repository.common_dir)) if repository else None
        try:
            status = await _follow(child, output, seconds, show)
        finally:
            if repository and sweeping:
                sweeping.cancel()
                remove_redirections(repository.common_dir)
        if not (status == 1 and bubblewrap.lost_a_mount(argv, output.text())):
            break
    if output.size > MAX_OUTPUT:
        status, note = None, f"[Stopped after {MAX_OUTPUT // 10**6} MB of output.]"
    elif status is None:
        note = f"[Timed out after {seconds:g} s and was stopped.]"
    else:
        note = f"[Exit status {status}]" if status else ""
    text = f"{output.text()}\n{note}".strip("\n")
    if status == 0:
        return Ending(status, text)
    stopped = obstacle(text, workspace, network=network) if confined else None
    return Ending(
        status, text, stopped or missing_variable(text, inherited.keys() - environment.keys())
    )


async def _follow(
    child: Child, output: Output, seconds: float | None, show: Callable[[str], None] | None
) -> int | None:
    reading = asyncio.create_task(_read(child, output))
    showing = asyncio.create_task(_show(output, show))
    exiting = asyncio.create_task(child.wait())
    try:
        await asyncio.wait([exiting, reading], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        return child.returncode
    finally:
        showing.cancel()
        try:
            await child.end(GRACE_SECONDS)
            await asyncio.wait([reading], timeout=GRACE_SECONDS)  # for what is still buffered
        finally:
            reading.cancel()
            exiting.cancel()


async def _read(child: Child, output: Output) -> None:
    """Returns when there is too much, or when the command has exited."""
    while chunk := await child.stdout.read(1 << 20):
        output.add(chunk)
        if output.size > MAX_OUTPUT:
            return
    await child.wait()


async def _sweep(common_dir: Path) -> None:
    """A background command may run for hours, while the user runs git."""
    while True:
        await asyncio.sleep(SWEEP_SECONDS)
        remove_redirections(common_dir)


async def _show(output: Output, show: Callable[[str], None] | None) -> None:
    pause, shown = FIRST_UPDATE_SECONDS, 0
    while show:
        await asyncio.sleep(pause)
        if output.size > shown:
            show(output.latest(UPDATE_LENGTH))
            pause, shown = min(pause * 1.2, LONGEST_UPDATE_SECONDS), output.size


def _plain(content: bytes) -> str:
    """As a terminal would leave it: no colours, and only the last state of a progress bar."""
    lines = _ESCAPES.sub("", content.decode(errors="replace")).split("\n")
    text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
    return redaction.mask(_CONTROLS.sub("", text).strip("\n"))
