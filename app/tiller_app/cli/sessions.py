"""`tiller tasks import` and `tiller tasks hand-back`."""

import asyncio
import shlex
from pathlib import Path

from msgspec.structs import asdict

from tiller.base.formatting import counted, local_time
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_app.wiring import unattended_host


async def import_session(
    session: str | None = None,
    /,
    *,
    cwd: Path | None = None,
    route: str | None = None,
    json: JsonFlag = False,
) -> int:
    """List the agents' own sessions in a project, or make one a task and print its id.

    Args:
        session: A session's id, or its start. A second import adds only what is new in it.
        cwd: The project. By default, the current folder.
        route: Ask only this agent.
    """
    async with unattended_host() as host:
        if session is not None:
            task = await host.sessions.adopt(session, cwd or Path(), route)
            if json:
                say_json([{"task": task.id, **asdict(task)}])
            else:
                say(task.id)
                tell(f"{counted(task.turns, 'turn')}. Continue: `tiller run --task {task.id}`.")
            return 0
        found = await host.sessions.listed(cwd or Path(), route)
    if json:
        say_json(
            {"id": each.session, "route": each.agent, **asdict(each)} for each in found.sessions
        )
    else:
        rows = (
            (s.session, s.agent, s.updated and local_time(s.updated), s.task or "–", s.title)
            for s in found.sessions
        )
        header = ("session", "agent", "updated", "task", "title")
        say_table(header, rows, empty="No agent has a session in this project.")
    for problem in found.problems:
        tell(problem)
    return int(bool(route and found.problems))


def hand_back(id: str, /, *, print: bool = False) -> int:
    """Go on with a task in its agent's own terminal. What you do there joins the transcript.

    Args:
        id: The task, as `tiller tasks list` shows it.
        print: Only print the command, as it does when there is no terminal.
    """
    from tiller_app.cli.asking import has_terminal

    return asyncio.run(_hand_back(id, is_printed=print or not has_terminal()))


async def _hand_back(id: str, *, is_printed: bool) -> int:
    from tiller.system.terminal import run_here

    async with unattended_host() as host:
        command = await host.sessions.hand_back(id)
        if is_printed:
            own = [f"{k}={v}" for k, v in command.public_env.items() if k != "PATH"]
            words = ["env", *own, *command.argv] if own else command.argv
            say(f"cd {shlex.quote(str(command.folder))} && {shlex.join(words)}")
            return 0
        tell("The agent's own permissions apply there, and not Tiller's.")
        await run_here(command.argv, command.env, command.folder)
        tell(f"Task {id} has {counted(await host.sessions.take_back(id), 'new turn')}.")
    return 0
