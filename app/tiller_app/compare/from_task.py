"""A finished task as a suite's entry, starting from the files that its first prompt met."""

import asyncio
import os
import re
from datetime import datetime
from pathlib import Path

from tiller.base import redaction
from tiller.base.files import locked, write_atomically
from tiller.base.paths import data_folder
from tiller.changes.worktrees.repository import UserGit, with_git
from tiller.errors import TillerError, UsageError
from tiller.host.host import Host
from tiller.model.events import Prompt, Result
from tiller.model.task import ACTIVE, Task
from tiller.permissions.paths import protection
from tiller.settings.documents import MAX_BYTES, read_bytes
from tiller.workspace.git import Argument, Git, split
from tiller.workspace.project import Repository, repository_of
from tiller.workspace.shadow import MAX_FILE_BYTES, Shadow, tree_of
from tiller_app.compare.starts import MAX_PATCH_BYTES
from tiller_app.compare.suite import MAX_TASKS, SHIPPED, Entry, find_start, read_entries

#: Suites: Files in a task's `patch`.
MAX_NAMES = 2000
_SUBMODULE = b"160000"


class SuiteService:
    """For the window, which offers a project's last suite again."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def defaults(self, task: Task) -> tuple[str, str]:
        """The task's check, and the file to add it to."""
        file = self._host.memos.get(_last_suite_key(task), str) or str(Path.home() / "suite.toml")
        return known_check(self._host, task), file

    async def add(self, task: Task, file: str, check: str, *, held_out: bool) -> str:
        message = await add_task(self._host, task.id, Path(file), check=check, held_out=held_out)
        self._host.memos.put(_last_suite_key(task), file)
        return message


def _last_suite_key(task: Task) -> str:
    return f"last-suite:{task.project}"


def known_check(host: Host, task: Task) -> str:
    return task.verify or host.projects.checks.get(task.project) or ""


async def add_task(
    host: Host, id: str, suite: Path, *, check: str | None = None, held_out: bool = False
) -> str:
    """Appends to the file, or makes it. Returns what was done, in words."""
    task, suite = host.tasks.get(id), suite.expanduser().resolve()
    if suite.parent == SHIPPED:
        raise UsageError("That suite is part of Tiller. Name a file of your own.")
    prompt, checkpoint = _opening(host, task)
    if not (check := (known_check(host, task) if check is None else check).strip()):
        raise UsageError("The task has no check. Give the command that shows it to be done.")
    commit, patch = await origin(task, checkpoint, datetime.fromisoformat(prompt.time))
    project = Path(task.project)
    is_near = suite.is_relative_to(project) or project.is_relative_to(suite.parent)
    entry = Entry(
        name="-".join(re.findall(r"\w{1,14}", task.title.lower())[:4]) or "task",
        repository=os.path.relpath(project, suite.parent) if is_near else str(project),
        commit=commit,
        prompt=redaction.mask_secrets(prompt.text, typed=True),
        check=check,
        held_out=held_out,
    )
    try:
        with locked(data_folder("locks") / "suites", wait=False):
            await _append(suite, entry, patch)
    except BlockingIOError:
        raise TillerError("Another task is being added to a suite. Try again.") from None
    except OSError as error:
        raise TillerError(f"Cannot write beside {suite}: {error.strerror}.") from error
    message = f"Added `{entry.name}` to {suite}, at commit {commit[:10]}."
    if patch:
        message += f" The uncommitted work that it started from is in {entry.patch}."
    if task.turns > 1:
        message += " Only its first prompt was taken."
    return message


def _opening(host: Host, task: Task) -> tuple[Prompt, str]:
    """The first prompt, and the checkpoint before it."""
    prompt = result = None
    for _, event in host.tasks.events(task.id):
        if isinstance(event, Prompt):
            prompt = prompt or event
        elif isinstance(event, Result):
            result = event
            break
    if task.status in ACTIVE or not (prompt and result):
        raise UsageError("The task has not finished a turn. Add it once it has.")
    if any(not Path(each.path).is_relative_to(task.workspace) for each in prompt.attachments):
        raise UsageError("Its prompt came with an attachment, and a suite holds only text.")
    if not result.checkpoints:
        raise UsageError("Tiller has no checkpoint of the files that this task started from.")
    return prompt, result.checkpoints[0]


async def _append(suite: Path, entry: Entry, patch: bytes) -> None:
    import tomlkit

    present = read_entries(suite) if suite.exists() else []
    for other in present:
        if (other.commit, other.prompt, other.check) == (entry.commit, entry.prompt, entry.check):
            raise UsageError(f"The suite has this task already, as `{other.name}`.")
    taken, stem, number = {other.name.casefold() for other in present}, entry.name, 1
    while entry.name.casefold() in taken or os.path.lexists(_patch_file(suite, entry)):
        entry.name = f"{stem}-{(number := number + 1)}"
    entry.patch = _patch_file(suite, entry).name if patch else ""
    text = read_bytes(suite, optional=True).decode("utf-8-sig")
    document = tomlkit.parse(text.replace("\r\n", "\n"))
    key = next((key for key in document if key.lower() == "tasks"), "tasks")
    document.setdefault(key, tomlkit.aot()).append(entry.model_dump(exclude_defaults=True))
    content = tomlkit.dumps(document).replace("\n", "\r\n" if "\r\n" in text else "\n").encode()
    if len(present) >= MAX_TASKS or len(content) > MAX_BYTES:
        raise UsageError(
            f"A suite holds {MAX_TASKS:,} tasks and {MAX_BYTES:,} bytes. Start another."
        )
    try:
        if patch:
            write_atomically(_patch_file(suite, entry), patch)
        await find_start(entry, suite.parent)
        write_atomically(suite, content)
    except BaseException:
        _patch_file(suite, entry).unlink(missing_ok=True)
        raise


def _patch_file(suite: Path, entry: Entry) -> Path:
    return suite.with_name(f"{suite.stem}.{entry.name}.patch")


async def origin(task: Task, checkpoint: str, when: datetime) -> tuple[str, bytes]:
    """The commit, and the uncommitted work on top of it as a patch."""
    project = Path(task.project)
    if not (project.is_dir() and (repository := repository_of(project))):
        raise UsageError(f"{project} is not a git repository, so the task has no commit.")
    if not (commits := await with_git(project, lambda git: _heads_before(git, when))):
        raise UsageError("The repository had no commit when the task started.")

    def nearest() -> tuple[str, bytes]:
        git = Git(120)
        try:
            differ = _Differ(Shadow(Path(task.workspace), git), repository, project, checkpoint)
            names = {commit: differ.names(commit) for commit in commits}
            commit = next((commit for commit in commits if not names[commit]), commits[-1])
            return commit, differ.patch(commit, names[commit])
        finally:
            git.reap()

    return await asyncio.to_thread(nearest)


def _heads_before(git: UserGit, when: datetime) -> list[str]:
    """Git's times are whole seconds: those of the prompt's own second, then the one before it."""
    log = ("log", "--no-show-signature", "--date=unix")
    moves = git.ask(*log, "-g", "--format=%H %gd", "HEAD", "--")
    heads, second = [], int(when.timestamp())
    commits = git.ask(*log, "-1", f"--before=@{second}", "--format=%H {%cd}")
    for listing in (moves, commits):  # the log of moves may have expired
        for commit, moment in re.findall(r"^(\w+) .*\{(\d+)\}$", listing, re.MULTILINE):
            heads += [commit] if int(moment) <= second else []
            if int(moment) < second:
                break
        if heads:
            break
    return heads


class _Differ:
    """Compares a commit with a checkpoint, in the private git folder."""

    def __init__(self, shadow: Shadow, source: Repository, project: Path, checkpoint: str) -> None:
        if not (shadow.refs / checkpoint).exists():
            raise UsageError("The checkpoint of the files that this task started from is gone.")
        self._shadow = shadow
        self._objects = source.common_dir / "objects"
        self._prefix = "/".join(project.relative_to(source.top).parts)
        self._project = project
        self._tree = tree_of(checkpoint)

    def names(self, commit: str) -> list[bytes]:
        """Less secrets, and what only seems to differ: submodules, and files too large to keep."""
        base = f"{commit}:{self._prefix}"
        if not self._ask("rev-parse", "-q", "--verify", base, check=False):
            raise UsageError(f"{self._project} was not committed when the task started.")
        apart = set()
        for line in split(self._ask("ls-tree", "-rzl", base)):
            facts, _, name = line.partition(b"\t")
            if facts.startswith(_SUBMODULE) or int(facts.split()[3]) > MAX_FILE_BYTES:
                apart.add(name)
        inside_those = tuple(name + b"/" for name in apart)
        is_protected = protection(self._project)
        return [
            name
            for name in split(self._ask("diff-tree", "-r", "-z", "--name-only", base, self._tree))
            if not (name in apart or name.startswith(inside_those))
            and not is_protected(self._project / os.fsdecode(name))
        ]

    def patch(self, commit: str, names: list[bytes]) -> bytes:
        trees = (f"{commit}:{self._prefix}", self._tree)
        if len(names) <= MAX_NAMES:
            patch = self._ask("diff-tree", "-p", "--binary", *trees, "--", *names) if names else b""
            if len(patch) <= MAX_PATCH_BYTES:
                return patch
        raise UsageError(
            f"The task started from more uncommitted work than a suite takes ({MAX_NAMES:,} files, "
            f"{MAX_PATCH_BYTES >> 20} MB). Commit such work before a task that you want to keep."
        )

    def _ask(self, *arguments: Argument, check: bool = True) -> bytes:
        escaped = str(self._objects).replace("\\", "\\\\").replace('"', '\\"')
        env = {"GIT_DIR": ".", "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{escaped}"'}
        git = self._shadow.git
        return git.output(git.start(*arguments, cwd=self._shadow.folder, env=env), check=check)
