"""The terminal has no consent dialog, so a command that goes hosted says what that means."""

from contextlib import suppress

from tiller.model.selector import SelectorError
from tiller.settings.schema import Settings
from tiller_app.cli.output import tell
from tiller_selectors.hosted.endpoint import destination

TASK = (
    "the start of your prompt, the routes' summaries, and the file names and commands of the "
    "built-in agent's recent steps"
)


def tell_what_is_sent(settings: Settings, what: str) -> None:
    if settings.managed.forbid_hosted:
        return
    with suppress(SelectorError):  # then nothing is sent, and the receipt says why
        tell(
            f"Hosted selector: decisions send {what} to {destination(settings.selector.hosted)}. "
            "Keys, e-mail addresses, home paths and fenced code are taken out first."
        )
