"""What surrounds every command: its streams, piped input, arguments and exit status."""

import io
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress

from cyclopts import CycloptsError, MissingArgumentError, UnusedCliTokensError

from tiller.errors import TillerError, UsageError


def exit_status_of(command: Callable[[], int | None]) -> int:
    _ready_streams()
    try:
        _check_arguments()
        return command() or 0
    except BrokenPipeError:  # the reader has had enough, as `head` does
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
    """In a user's words, with the help of the command itself."""
    command = " ".join(["tiller", *(error.command_chain or ())])
    cause = str(error)
    if isinstance(error, UnusedCliTokensError):
        cause = f"`{command}` does not take {shlex.join(error.unused_tokens or ())}."
        cause += " Put the prompt in quotes." * (command == "tiller run")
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
    """What could not be written, Python would try again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def piped_text(what: str, most: int, cure: str, error: type[UsageError] = UsageError) -> str:
    """With LF endings and no byte order mark. Nothing past `most` characters is waited for."""
    stream = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig")
    try:
        text = stream.read(most + 1)
    except UnicodeDecodeError:
        raise error(f"{what} is not UTF-8 text. Save or type it as UTF-8.") from None
    finally:
        stream.detach()
    if len(text) > most:
        raise error(f"{what} is longer than {most:,} characters. {cure}")
    return text
