"""`tiller task`: writing, checking and running authored tasks."""

import asyncio
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tiller.contracts import catalog
from tiller.contracts.messages import Finding, Halt
from tiller.errors import UsageError
from tiller.model.enums import Access, Mode
from tiller.model.events import Result
from tiller.model.family import about
from tiller.model.task import Message
from tiller_app.cli.output import JsonFlag, piped_text, say, say_json, say_table, tell
from tiller_resources import FOLDER

if TYPE_CHECKING:
    from tiller.host.host import Host

WRONG_CALLS = ("import_failed", "bad_contract", "bad_inputs")
RENEWED = ("steps", "seconds", "selector_calls", "dollars")  # by resuming
SHARED_SECONDS = 1800
_NEXT_STEP = {
    "budget_exceeded": "To grant the budget again: tiller task resume {task}",
    "cancelled": "To go on: tiller task resume {task}",
    "needs_confirmation": (
        "To be asked, go on in a terminal: tiller task resume {task}\n"
        "Or allow every effect, with `--access full`."
    ),
    "execution_uncertain": (
        "Check, then say which: tiller task resume {task} --effect happened|did-not-happen"
    ),
}


def spec() -> None:
    """Print the protocol, for a person or an agent to write a task against."""
    text = (FOLDER / "task-protocol.md").read_text("utf-8")
    say(text.replace("{counter}", _counter().strip()), end="")


def init(file: Path, /) -> None:
    """Write a runnable counter, to make a task from.

    Args:
        file: A new Python file.
    """
    if file.suffix.lower() != ".py":
        raise UsageError(f"A task is a Python file. Name it {file.stem}.py.")
    file = file.expanduser()
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("x", encoding="utf-8") as new:
            new.write(_counter())
    except FileExistsError:
        raise UsageError(f"{file} exists, and is left as it is. Choose another name.") from None
    tell(f"Wrote {file}. Try: tiller task run {file} --goal 'Reach 3' --inputs '{{\"target\": 3}}'")


def list_tasks(*, json: JsonFlag = False) -> None:
    """List the shipped tasks and your own. None of them is imported."""
    entries = catalog.entries()
    if json:
        say_json(entries)
        return
    rows = [(e.name, "shipped" if e.shipped else "yours", e.description) for e in entries]
    say_table(["name", "from", "what it does"], rows)
    tell(f"Your own go in {catalog.own_folder()}")


def check(file: str, /, *, json: JsonFlag = False) -> None:
    """Validate a task's contracts, with no model call. Importing a task runs its file.

    Args:
        file: A task file, or a name from `tiller task list`.
    """
    from tiller.contracts.catalog import fields_of
    from tiller.contracts.process import outline_of

    path = catalog.find(file)
    tell(f"Warning: importing a task runs it. {path.name} runs as you, outside the sandbox.")
    try:
        outline = asyncio.run(outline_of(path))
    except Halt as halt:
        raise UsageError(f"{halt} ({halt.reason})") from halt
    if json:
        say_json([outline])
        return
    say(f"{path.name} keeps its contracts. {outline.description}")
    for field in fields_of(outline.inputs):
        say(f"  input {field.name}: {field.shape}{', required' if field.required else ''}")
    for tool in outline.tools:
        effect = " It has an effect." if tool.effect else ""
        say(f"  tool {tool.name}({', '.join(tool.parameters)}): {tool.description}.{effect}")
    say(f"  {outline.budget}")


def run(
    file: str,
    /,
    *,
    goal: str,
    inputs: str = "",
    cwd: str = ".",
    selector: Mode | None = None,
    access: Access | None = None,
    json: JsonFlag = False,
) -> int:
    """Run a task: the selector picks each step, and the task's verifier says when it is done.

    Args:
        file: A task file, or a name from `tiller task list`.
        goal: What the run is for, in plain words.
        inputs: A JSON object, or - to read one from standard input.
        cwd: The workspace. By default, the current folder.
        selector: Who picks. Naming `hosted` agrees to send it the run's observations.
        access: `full` allows effects unasked, and `read-only` refuses them.
    """
    from tiller.contracts.runs import MAX_INPUTS, BadInputs, create_run

    path = catalog.find(file)
    if inputs == "-":
        inputs = piped_text("--inputs", MAX_INPUTS, "Name a file in it.", BadInputs)

    async def work(host: "Host", show: Callable[[str], None]) -> Result:
        is_hosted = selector == "hosted"
        host.settings.current.managed.refuse(selector)
        task = await create_run(
            host, path, Path(cwd), goal, inputs, access=access, shares_excerpts=is_hosted
        )
        show(task.id)
        return await host.turns.send(task.id, Message(goal, mode=selector))

    return _in_the_terminal(work, selector, json)


def resume(
    id: str,
    /,
    *,
    effect: Finding | None = None,
    selector: Mode | None = None,
    access: Access | None = None,
    json: JsonFlag = False,
) -> int:
    """Go on with a run from its last stored step.

    Args:
        id: The run, as `tiller tasks list` shows it.
        effect: What you found of an effect whose result is unknown.
        selector: Who picks. Naming `hosted` agrees to send it the run's observations.
        access: `full` allows effects unasked, and `read-only` refuses them.
    """
    from tiller.contracts import runs

    async def work(host: "Host", show: Callable[[str], None]) -> Result:
        show(id)
        return await runs.resume(host, id, finding=effect, access=access, mode=selector)

    return _in_the_terminal(work, selector, json)


def fix(
    id: str,
    /,
    *,
    route: str | None = None,
    access: Access | None = None,
    worktree: bool = False,
    verify: str | None = None,
    json: JsonFlag = False,
) -> int:
    """Start a task in which an agent gets a run's evidence, and fixes what it found.

    Args:
        id: The run, as `tiller tasks list` shows it.
        route: Pin the task to PROVIDER, PROVIDER/MODEL or builtin/NAME.
        access: What the agent may do unasked.
        worktree: Work in a copy of the folder.
        verify: A command that must pass for the task to be done.
    """
    from tiller.contracts.runs import fix_of
    from tiller_app.cli.run import run as run_agent
    from tiller_app.wiring import build_host

    host = build_host(attended=False)
    try:
        offer = fix_of(host, id)
    finally:
        asyncio.run(host.close())
    return run_agent(
        offer.prompt,
        cwd=offer.workspace,
        route=route,
        access=access,
        worktree=worktree,
        verify=verify,
        json=json,
    )


def serve(*tasks: str, access: Access | None = None) -> None:
    """Offer your own tasks as tools, as an MCP server on standard input and output.

    Args:
        tasks: More to offer: shipped tasks by name, or task files.
        access: `full` allows effects. Otherwise a run stops at one, for you to resume.
    """
    from tiller_app.cli.task_server import TaskServer
    from tiller_app.wiring import build_host

    files = [catalog.find(task) for task in tasks]

    async def main() -> None:
        host = build_host(attended=False, wait_for_selector=True)
        try:
            await TaskServer(host, files, access).serve()
        finally:
            await host.close()

    asyncio.run(main())


def share(*tasks: str) -> None:
    """Give every agent in Tiller your own tasks as tools: write [mcp.tasks] in config.toml.

    Args:
        tasks: More to offer: shipped tasks by name, or task files.
    """
    from tiller.base.paths import data_folder
    from tiller.settings.file import SettingsFile

    files = map(catalog.find, tasks)
    named = [catalog.name_of(f) if f.parent == catalog.SHIPPED else str(f) for f in files]
    # -P keeps a project's own modules from being imported.
    command = [sys.executable, "-P", "-m", "tiller_app.cli.main", "task", "serve"]
    settings = SettingsFile()
    if (entry := settings.current.mcp.get("tasks")) and "serve" not in (entry.command or []):
        raise UsageError("Another server is named [mcp.tasks]. Rename it in config.toml first.")
    changes = {
        ("command",): [*command, *named],
        ("env", "TILLER_HOME"): str(data_folder()),
        ("in_project",): True,
        ("timeout_seconds",): SHARED_SECONDS,
    }
    settings.update({("mcp", "tasks", *key): value for key, value in changes.items()})
    tell(f"From their next turn, agents can call the tasks in {catalog.own_folder()}")


def _in_the_terminal(
    work: Callable[["Host", Callable[[str], None]], Awaitable[Result]],
    selector: Mode | None,
    json: bool,
) -> int:
    from tiller_app.cli.asking import has_terminal
    from tiller_app.cli.run import follow
    from tiller_app.cli.selector import DownloadBar, tell_what_is_sent
    from tiller_app.wiring import build_host
    from tiller_selectors.registry import Selectors

    unwritten: list[OSError] = []

    async def main() -> Result:
        host = build_host(
            attended=has_terminal(), selectors=Selectors(DownloadBar().show), wait_for_selector=True
        )
        try:
            if selector == "hosted":
                tell_what_is_sent(host.settings.current, about("task-step").excerpts or "")
            return await work(host, lambda id: follow(host, id, json, unwritten))
        finally:
            await host.close()

    result = asyncio.run(main())
    if unwritten and not isinstance(unwritten[0], BrokenPipeError):
        raise unwritten[0]
    is_renewable = result.status != "budget_exceeded" or result.reason in RENEWED
    if result.status in _NEXT_STEP and is_renewable:
        tell(_NEXT_STEP[result.status].format(task=result.task))
    if result.offers_fix:
        tell(f"To have an agent fix it: tiller task fix {result.task}")
    if result.reason in WRONG_CALLS:
        if json:
            tell(f"tiller: {result.error}")
        return 2
    return {"done": 0, "cancelled": 130}.get(result.status, 1)


def _counter() -> str:
    return (catalog.SHIPPED / "counter.py").read_text("utf-8")
