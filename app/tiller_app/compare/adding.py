"""A finished task as a suite's entry, starting from the files that its first prompt met."""

import os
import re
from datetime import datetime
from pathlib import Path

import msgspec

from tiller.base import redaction
from tiller.base.files import locked, write_atomically
from tiller.base.paths import data_folder
from tiller.errors import TillerError, UsageError
from tiller.host.host import Host
from tiller.model.events import Prompt, Result
from tiller.model.task import ACTIVE, Task
from tiller.settings.documents import MAX_BYTES, read_bytes, read_toml
from tiller_app.compare.origins import origin
from tiller_app.compare.suite import MAX_TASKS, SHIPPED, Document, Entry, find_start


def known_check(host: Host, task: Task) -> str:
    return task.verify or host.review.checks.get(task.project) or ""


async def add_task(
    host: Host, id: str, suite: Path, *, check: str | None = None, held_out: bool = False
) -> str:
    """Appends to the file, or makes it. Returns what was done, in words."""
    task, suite = host.stores.tasks.get(id), suite.expanduser().resolve()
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
    words = f"Added `{entry.name}` to {suite}, at commit {commit[:10]}."
    if patch:
        words += f" The uncommitted work that it started from is in {entry.patch}."
    return words + " Only its first prompt was taken." * (task.turns > 1)


def _opening(host: Host, task: Task) -> tuple[Prompt, str]:
    """The first prompt, and the checkpoint before it."""
    prompt = result = None
    for _, event in host.stores.tasks.events(task.id):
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

    present = read_toml(suite, Document).tasks if suite.exists() else []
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
    document.setdefault(key, tomlkit.aot()).append(msgspec.to_builtins(entry))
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
