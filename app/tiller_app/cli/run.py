"""`tiller run`: one turn of a task in the terminal."""

import asyncio
import os
import re
import signal
import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tiller.base.formatting import clipped
from tiller.errors import UsageError
from tiller.host.host import Host
from tiller.model.enums import Access, Mode
from tiller.model.events import Attachment, Event, Prompt, Result
from tiller.model.plans import BUILD
from tiller.model.task import Message, NewTask, Task
from tiller.turn.attachments import NEW_TASK, attach_file, check_limits, discard
from tiller.turn.prompts import MAX_PROMPT, SHORTEN
from tiller.workspace.project import workspace_at
from tiller_app.cli.asking import TerminalAsker, has_terminal
from tiller_app.cli.output import JsonFlag, inert, piped_text, say_json, tell
from tiller_app.cli.selector import TASK, DownloadBar, tell_what_is_sent
from tiller_app.cli.transcript import Transcript, say_json_events
from tiller_app.wiring import build_host
from tiller_selectors.registry import Selectors


def run(
    prompt: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    cwd: str | None = None,
    selector: Mode | None = None,
    route: str | None = None,
    access: Access | None = None,
    task: str | None = None,
    worktree: bool = False,
    verify: str | None = None,
    collaborative: bool = False,
    plan: bool = False,
    attach: Annotated[list[Path] | None, Parameter(negative=())] = None,
    edit: int | None = None,
    json: JsonFlag = False,
) -> int:
    """Run a task in the terminal.

    Args:
        prompt: What to do, or - to read it from standard input.
        cwd: The workspace. By default, the current folder.
        selector: Who picks the route and the focus.
        route: Pin the task to PROVIDER, PROVIDER/MODEL or builtin/NAME.
        access: What the agent may do unasked.
        task: Continue this task.
        worktree: Work in a copy of the folder. `tiller tasks apply` brings the work back.
        verify: A command that must pass for the task to be done.
        collaborative: Give the prompt to a team. A prompt that starts `/multitask N` gets N lanes.
        plan: End this turn with a plan, and write nothing.
        attach: An image, a PDF or a text file to send with the prompt. Repeat it for more.
        edit: With --task, the turn that this prompt replaces. Later turns leave the context.
    """
    text = _read_prompt(prompt)
    for option, value in (("--cwd", cwd), ("--route", route), ("--task", task)):
        if value == "":  # as from a shell variable that is not set
            raise UsageError(f"{option} is empty. Give it a value, or leave it out.")
    if edit is not None and task is None:
        raise UsageError("--edit replaces a turn of a task. Name the task with --task.")

    unwritten: list[OSError] = []

    async def main() -> Result:
        host = build_host(
            attended=has_terminal(), selectors=Selectors(DownloadBar().show), wait_for_selector=True
        )
        message = Message(
            text,
            route,
            access,
            replaces=edit,
            collaborative=collaborative,
            mode=selector,
            verify=verify,
            plan=plan,
        )
        try:
            known = host.tasks.get(task) if task else None
            folder = Path(known.workspace) if known else workspace_at(cwd or ".")
            _attach(message.attachments, folder, attach or [])
            new = NewTask(folder, worktree)
            id = _continued(known, cwd, worktree) if known else new.id
            if (selector or (known.mode if known else host.turns.default_mode())) == "hosted":
                tell_what_is_sent(host.settings.current, TASK)
            follow(host, id, json, unwritten)
            result = await host.turns.send(id if known else new, message)
            for process in host.turns.processes(id):
                tell(f"This ends with `tiller run`: {clipped(process.command, 200)}")
            return result
        finally:
            for attachment in message.attachments:
                discard(attachment)  # unless the task has taken it
            await host.close()

    result = asyncio.run(main())
    if unwritten and not isinstance(unwritten[0], BrokenPipeError):
        raise unwritten[0]
    if worktree and result.changed_files:
        tell(f"The work is in {result.workspace}.")
        tell(f"To bring it back: tiller tasks apply {result.task}")
        tell("`tiller tasks land` commits it, and `tiller tasks pr` opens a pull request.")
    if plan and result.status == "done":
        tell(f'To build it: tiller run --task {result.task} "{BUILD}"')
        tell("Add --route for another agent, or use --plan and say what should change.")
    if result.limited:
        tell(f"To go on at the reset: tiller tasks resume {result.task}")
    if result.status in _NEXT_STEP:
        tell(
            _NEXT_STEP[result.status].format(task=f"{result.task} --plan" if plan else result.task)
        )
    return {"done": 0, "cancelled": 130}.get(result.status, 1)


def say_failure(error: BaseException) -> None:
    """The last line of `--json` where no turn could start."""
    if isinstance(error, KeyboardInterrupt):
        say_json([Result(None, "cancelled", None, "")])
    else:
        reason = getattr(error, "reason", None) if isinstance(error, UsageError) else None
        say_json([Result(None, "failed", None, "", error=inert(str(error)), reason=reason)])


_NEXT_STEP = {
    "budget_exceeded": 'To go on: tiller run --task {task} "Go on."',
    "needs_approval": (
        'To be asked, go on in a terminal: tiller run --task {task} "Go on."\n'
        "Or add an allow rule, `--access edit` for edits, or `--access full` for commands too."
    ),
}


def _read_prompt(argument: str) -> str:
    if re.fullmatch(r"--[a-z][a-z-]*(=\S*)?", argument) and "--" not in sys.argv:
        raise UsageError(f"There is no option {argument}. If it is the prompt, put -- before it.")
    if argument == "-":
        return piped_text("The prompt", MAX_PROMPT, SHORTEN).strip()
    return os.fsencode(argument).decode("utf-8-sig").replace("\r\n", "\n").strip()


def _attach(attachments: list[Attachment], workspace: Path, files: list[Path]) -> None:
    for file in files:
        attachments.append(attach_file(NEW_TASK, workspace, file))
        check_limits(attachments)


def _continued(task: Task, cwd: str | None, worktree: bool) -> str:
    id, workspace = task.id, task.workspace
    if cwd and os.path.realpath(os.path.expanduser(cwd)) not in (workspace, task.project):
        raise UsageError(f"Task {id} works in {workspace}. Leave out --cwd to continue it.")
    if worktree and not task.has_worktree:
        raise UsageError(f"Task {id} works in {workspace} itself. --worktree is for a new task.")
    return id


def follow(host: Host, id: str, json: bool, unwritten: list[OSError]) -> None:
    """Print the task's events, ask what needs asking, and stop it on a signal."""
    transcript = Transcript(live=True)
    show = say_json_events if json else transcript.show
    asker = TerminalAsker(
        lambda request, reply: host.turns.reply(id, request, reply), transcript.end_line
    )

    def listen(_task: str, _position: int, events: list[Event]) -> None:
        if isinstance(events[0], Prompt):  # until now there was no turn to stop
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, host.turns.interrupt, id)
        try:
            show(events)
            asker.note(events)
        except OSError as error:  # nobody reads any more, or the disk is full
            unwritten.append(error)
            host.turns.interrupt(id)

    host.turns.subscribe(listen)
