"""The `tiller` command. Each command's module is imported only when it runs."""

import gc
import io
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cyclopts import (
    App,
    CycloptsError,
    Group,
    MissingArgumentError,
    Parameter,
    UnusedCliTokensError,
)

from tiller import __version__
from tiller.errors import TillerError, UsageError
from tiller.system.machine import allow_more_open_files, is_from_a_launcher

GROUPS = {
    "routes": "The route menu, and what is off it and why.",
    "tasks": "Your tasks so far: transcripts, search, undo, worktrees.",
    "task": "Authored tasks, which the selector drives with no agent.",
    "decisions": "The receipts of decisions.",
    "selector": "The model that picks from menus.",
    "policy": "The policy, and the human gate on every change to it.",
    "keys": "API keys.",
    "mcp": "MCP servers: import, sign in, test.",
    "models": "On-device models for the built-in agent.",
    "agents": "Outside agents: adapters and signing in.",
}
HEADINGS = {  # of `tiller --help`
    "Work": ("run", "tasks", "task", "acp"),
    "Setting up": ("doctor", "agents", "routes", "models", "keys", "mcp", "skills", "roles"),
    "Decisions and evidence": ("decisions", "selector", "policy", "compare", "lab", "decide"),
}
COMMANDS = [
    ("run", "run:run", "Run a task in the terminal."),
    ("acp", "acp:acp", "Be an ACP agent, for an editor."),
    ("doctor", "doctor:doctor", "Agents, logins, models, sandbox, keychain: state and cure."),
    ("roles", "roles:roles", "List the roles of teams and lanes."),
    ("routes pick", "routes:pick", "What Auto would choose for a prompt, and why."),
    ("routes allow", "routes:allow", "Let Auto use a route."),
    ("routes refuse", "routes:refuse", "Keep a route off every menu."),
    ("tasks list", "tasks:list_tasks", "List tasks, the latest first."),
    ("tasks show", "tasks:show", "Print a task's transcript."),
    ("tasks fork", "tasks:fork", "Start a new task from a task's conversation."),
    ("tasks import", "sessions:import_session", "List the agents' own sessions, or import one."),
    ("tasks hand-back", "sessions:hand_back", "Go on with a task in its agent's own terminal."),
    ("tasks search", "tasks:search", "Find words in titles, prompts and replies."),
    ("tasks export", "tasks:export", "Print a task as Markdown."),
    ("tasks apply", "tasks:apply", "Merge a worktree's work into your folder."),
    ("tasks land", "landing:land", "Commit a task's work onto its base branch."),
    ("tasks pr", "landing:pr", "Commit, push and open a pull request."),
    ("tasks checks", "landing:checks", "List a pull request's checks and review comments."),
    ("tasks commit", "landing:commit", "Commit a task's work on its own branch."),
    ("tasks update", "landing:update", "Bring the base branch's new commits into a worktree."),
    ("tasks setup", "tasks:setup", "Show or set the command that readies a new worktree."),
    ("tasks rename", "tasks:rename", "Give a task another title."),
    ("tasks archive", "tasks:archive", "Take a task off the list."),
    ("tasks unarchive", "tasks:unarchive", "Put an archived task back on the list."),
    ("tasks add-to-suite", "compare:add_to_suite", "Add a finished task to a suite."),
    ("tasks ps", "processes:list_processes", "List what agents keep running in the background."),
    ("tasks kill", "processes:kill", "Stop a background process."),
    ("tasks undo", "undo:undo", "Take back a turn's changes. Your own edits stay."),
    ("tasks review", "opinion:review", "Have another vendor's agent review the diff."),
    ("tasks resume", "resume:resume", "Wait for a usage limit to reset, and go on."),
    ("tasks context", "context:list_entries", "List what compaction retained and dropped."),
    ("tasks restore", "context:restore", "Bring a dropped entry back into the context."),
    ("tasks delete", "tasks:delete", "Delete a task. Its receipts stay."),
    ("task list", "task:list_tasks", "List the shipped authored tasks, and your own."),
    ("task spec", "task:spec", "Print the protocol to write a task against."),
    ("task init", "task:init", "Write a runnable counter."),
    ("task check", "task:check", "Validate a task file. Importing it runs it."),
    ("task run", "task:run", "Run an authored task."),
    ("task resume", "task:resume", "Go on with a run from its last stored step."),
    ("task fix", "task:fix", "Hand a diagnosis to an agent, to fix what it found."),
    ("task serve", "task:serve", "Offer your tasks as tools, as an MCP server."),
    ("task share", "task:share", "Give every agent in Tiller your tasks as tools."),
    ("decisions list", "decisions:list_decisions", "List receipts, the latest first."),
    ("decisions show", "decisions:show", "Print one receipt."),
    ("decisions stats", "record:stats", "Insights: who decided, time, cost, rules and approvals."),
    ("decisions export", "record:export", "Write the record as CSV, JSON lines or a report."),
    ("decisions verify", "record:verify", "Check the hash chain."),
    ("decisions prune", "record:prune", "Remove what is past the retention period."),
    ("decisions send", "record:send", "Send the record to your OpenTelemetry collector."),
    ("selector install", "selector:install", "Download and check the local selector."),
    ("selector status", "selector:status", "Say whether the local selector is ready."),
    ("selector train", "selector_heads:train", "Train a head."),
    ("selector eval", "selector_heads:evaluate", "Score a selector on labelled rows."),
    ("selector test", "selector:test", "Try the hosted selector."),
    ("selector usage", "selector:usage", "List the selector's calls, tokens and cost."),
    ("selector serve", "selector:serve", "Serve the local selector as a System One API."),
    ("policy show", "policy:show", "Print the policy in force, as TOML."),
    ("policy propose", "policy:propose", "Propose the changes in a file."),
    ("policy proposals", "policy:proposals", "List the proposals that wait for a review."),
    ("policy replay", "policy:replay", "Decide the scenarios under the old and the new policy."),
    ("policy approve", "policy:approve", "Put a replayed proposal in force."),
    ("policy reject", "policy:reject", "Close a proposal."),
    ("policy rollback", "policy:rollback", "Take back the latest approval."),
    ("policy history", "policy:history", "List all that has happened to the policy."),
    ("policy keep", "policy:keep", "Keep a receipt as a scenario."),
    ("policy import", "policy:import_scenarios", "Add the scenarios of a file."),
    ("policy scenarios", "policy:scenarios", "List the scenarios."),
    ("policy forget", "policy:forget", "Delete a scenario."),
    ("compare", "compare:compare", "Run the same tasks with the selector off and on."),
    ("lab", "lab:lab", "Four experiments in a throwaway repository."),
    ("decide", "decide:decide", "Make one decision on your own state and candidates."),
    ("skills", "context:skills", "List the built-in agent's skills."),
    ("mcp list", "mcp:list_servers", "List the MCP servers that every agent gets."),
    ("mcp import", "mcp:import_servers", "Import the servers that your agents already have."),
    ("mcp test", "mcp:test", "Start a server, and list its tools."),
    ("mcp login", "mcp:login", "Sign in to a server in your browser."),
    ("mcp logout", "mcp:logout", "Sign out of a server."),
    ("mcp token", "mcp:token", "Save a server's token in the keychain."),
    ("mcp remove", "mcp:remove", "Remove a server, with its tokens."),
    ("keys set", "setup:set_key", "Save an API key in the keychain."),
    ("keys forget", "setup:forget", "Remove an API key from the keychain."),
    ("models offer", "setup:offer", "List models that would run on this machine."),
    ("models add", "setup:add", "Download an offered model and make it a route."),
    ("agents install", "setup:install", "Install an agent's pinned ACP adapter."),
    ("agents login", "setup:login", "Start an agent's own sign-in."),
    ("agents options", "setup:options", "List or set an agent's options, such as fast mode."),
    ("agents account", "setup:account", "Choose whether an agent's login or an API key pays."),
]


def open_window(
    folder: Path | None = None, *, prompt: str | None = None, route: str | None = None
) -> int:
    """A coding harness: a small model picks the agent, and Tiller checks the pick.

    With no command it opens the window. `tiller doctor` says what is ready.

    Args:
        folder: Open the window on this project.
        prompt: Start this task in it.
        route: Pin the task to this route.
    """
    if folder and not folder.is_dir():
        raise UsageError(f"There is no folder or command {folder}. See `tiller --help`.")
    from tiller_app.window.instance import HandedOver, Instance, Request

    try:
        with Instance(Request.of(folder, prompt, route)) as instance:
            if is_from_a_launcher():
                from tiller.system.environment import ask_login_shell

                ask_login_shell()  # it starts while Qt loads
            from tiller_app.window.launch import launch

            return launch(instance, folder, prompt=prompt, route=route)
    except HandedOver:
        print("Opened in the window that is running.", file=sys.stderr)
        return 0


def show_routes(*, json: bool = False) -> None:
    """The route menu, and what is off it and why.

    Args:
        json: Print one JSON object a line.
    """
    from tiller_app.cli.routes import show

    show(json=json)


def build_app() -> App:
    app = App(
        name="tiller",
        version=__version__,
        help_format="plaintext",  # Markdown would load a parser and a highlighter
        default_command=open_window,
        default_parameter=Parameter(negative="", show_default=_default_worth_showing),
        result_action="return_value",
    )
    places: dict[str, dict[str, Any]] = {}
    for heading, names in HEADINGS.items():
        panel = Group.create_ordered(heading)
        places |= {name: {"group": panel, "sort_key": n} for n, name in enumerate(names)}
    app.group_parameters = Group.create_ordered("Options")
    app["--help"].group = app["--version"].group = app.group_parameters
    for name, summary in GROUPS.items():
        app.command(App(name=name, help=summary, **places[name]))
    app["routes"].default(show_routes)
    for words, target, summary in COMMANDS:
        group, _, name = words.rpartition(" ")
        parent, place = (app[group], {}) if group else (app, places[name])
        parent.command(f"tiller_app.cli.{target}", name=name, help=summary, **place)
    return app


def main() -> int:
    return _exit_status_of(_run_command)


def _run_command() -> Any:
    """Modules stay to the end, so no collection need walk them: that was a tenth of a listing."""
    allow_more_open_files()
    gc.disable()
    try:
        if _is_a_command(sys.argv[1:]) and is_from_a_launcher():  # an editor, say, or launchd
            from tiller.system.environment import adopt_login_environment

            adopt_login_environment()
        (app := build_app()).parse_commands()  # which imports the command's module
        gc.freeze()
    finally:
        gc.enable()
    return app(print_error=False, exit_on_error=False)


def _is_a_command(words: list[str]) -> bool:
    """Not help, and not the window, which shows its first screen before the shell has answered."""
    is_named = any(word in names for word in words[:1] for names in HEADINGS.values())
    return is_named and "--help" not in words


def _default_worth_showing(value: object) -> Any:
    """None shows nothing: a flag is off until it is given."""
    return str(value) if value else None


def _exit_status_of(command: Callable[[], int | None]) -> int:
    _ready_streams()
    try:
        _check_arguments()
        return command() or 0
    except BrokenPipeError:  # the reader closed the pipe, as `head` does
        _drop_output()
        return 1
    except (CycloptsError, TillerError, OSError, KeyboardInterrupt) as error:
        return _report(error)
    except Exception as error:
        _end_json(error)
        raise


def _ready_streams() -> None:
    """A closed stream acts as /dev/null, and a character that a locale lacks is escaped."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, encoding="utf-8"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _check_arguments() -> None:
    for argument in sys.argv[1:]:
        try:
            os.fsencode(argument).decode()
        except UnicodeDecodeError:
            raise UsageError(
                f"An argument is not UTF-8 text: {argument[:80]}. Type or rename it as UTF-8."
            ) from None


def _report(error: BaseException) -> int:
    from tiller_app.cli.output import tell

    _end_json(error)
    if isinstance(error, KeyboardInterrupt):
        return 130
    tell(f"tiller: {_misuse(error) if isinstance(error, CycloptsError) else error}")
    if isinstance(error, OSError):
        _drop_output()
    return 2 if isinstance(error, CycloptsError | UsageError) else 1


def _misuse(error: CycloptsError) -> str:
    """Rewords a parser error, and points to the command's own help."""
    command = " ".join(["tiller", *(error.command_chain or ())])
    cause = str(error)
    if isinstance(error, UnusedCliTokensError):
        cause = f"`{command}` does not take {shlex.join(error.unused_tokens or ())}."
        if command == "tiller run":
            cause += " Put the prompt in quotes."
    elif type(error) is MissingArgumentError and error.argument and not error.keyword:
        cause = f"`{command}` needs {error.argument.name}."
    return f"{cause} See `{command} --help`."


def _end_json(error: BaseException) -> None:
    runs = sys.argv[1:2] == ["run"] or sys.argv[1:3] in (["task", "run"], ["task", "resume"])
    if runs and "--json" in sys.argv:
        from tiller_app.cli.run import say_failure

        with suppress(OSError):
            say_failure(error)


def _drop_output() -> None:
    """Discards unwritten output, which Python would otherwise try to flush at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


if __name__ == "__main__":
    sys.exit(main())
