"""`tiller decide`."""

import asyncio
import sys

from tiller.base.untrusted import decode_json
from tiller.decide.family import answering_mode
from tiller.decide.policy import shipped_policy
from tiller.errors import UsageError
from tiller.model.enums import Mode
from tiller.settings.file import SettingsFile
from tiller_app.callers_menu import SHAPE, CallersMenu
from tiller_app.cli.output import JsonFlag, say_json, tell
from tiller_app.cli.selector import DownloadBar, tell_what_is_sent
from tiller_app.decide import decide_once, shared_families

#: Decisions: A question to `tiller decide`, in bytes.
MAX_INPUT_BYTES = 4_000_000


def decide(family: str, /, *, selector: Mode | None = None, json: JsonFlag = True) -> None:
    """Make one decision on a state and candidates from standard input, and print its receipt.

    Args:
        family: Any that `tiller policy show` lists, or choice for a menu of your own.
        selector: A mode other than the one in the settings.
    """
    menu = CallersMenu(family, _read_question())
    if menu.unseen_fields:
        known = ", ".join(shipped_policy().families[menu.name].state_fields)
        tell(f"Left out of the state: {', '.join(menu.unseen_fields)[:200]}. It may hold: {known}.")
    settings = SettingsFile().current
    mode = selector or settings.selector.mode
    if answering_mode(mode, menu.name, shared_families(settings)) == "hosted":
        tell_what_is_sent(settings, "this state and the candidates' summaries")
    say_json([asyncio.run(decide_once(menu, selector, DownloadBar().show))])


def _read_question() -> object:
    if sys.stdin.isatty():
        raise UsageError(f"Pipe a question in: {SHAPE}.")
    content = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1)
    if len(content) > MAX_INPUT_BYTES:
        raise UsageError(f"The question is larger than {MAX_INPUT_BYTES:,} bytes. Shorten it.")
    try:
        return decode_json(content.decode("utf-8-sig"))
    except ValueError as error:
        raise UsageError(f"Standard input is not JSON: {error}. Send {SHAPE}.") from error
