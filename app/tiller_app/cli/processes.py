"""`tiller tasks ps` and `tiller tasks kill`."""

import asyncio

import msgspec

from tiller.base.formatting import clipped, local_time
from tiller_app.cli.output import JsonFlag, say, say_json, say_table
from tiller_app.wiring import build_host


def list_processes(id: str | None = None, /, *, json: JsonFlag = False) -> None:
    """List what agents keep running in the background, in any Tiller that is open.

    Args:
        id: Only this task's.
    """
    host = build_host()
    wanted = host.tasks.get(id).id if id else None
    found = [
        (task, process)
        for task, processes in host.processes.running().items()
        for process in processes
        if wanted in (None, task)
    ]
    if json:
        say_json({"task": task, **msgspec.to_builtins(process)} for task, process in found)
        return
    rows = [
        (p.id, task, local_time(p.started), clipped(" ".join(p.command.split()), 80))
        for task, p in found
    ]
    empty = "Nothing is running in the background."
    say_table(("Process", "Task", "Started", "Command"), rows, empty=empty)


def kill(process: str, /) -> None:
    """Stop a background process, with all that it started.

    Args:
        process: As `tiller tasks ps` shows it.
    """
    asyncio.run(build_host().processes.stop(process))
    say(f"Stopped {process}.")
