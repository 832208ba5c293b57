"""`tiller agents`, `tiller keys` and `tiller models`."""

import asyncio
import getpass
import sys
from typing import TYPE_CHECKING

from tiller.base.formatting import size_in_words
from tiller.errors import TillerError, UsageError
from tiller.settings import keys
from tiller.settings.file import SettingsFile
from tiller.settings.schema import Account
from tiller_app.cli.output import (
    JsonFlag,
    say,
    say_json,
    say_table,
    tell,
)
from tiller_app.setup.services import Setup
from tiller_app.wiring import build_host, prepared_host

if TYPE_CHECKING:
    from tiller_providers.acp.setup import AgentState


async def install(id: str, /) -> None:
    """Install an agent's pinned ACP adapter into Tiller's data folder, with npm.

    Args:
        id: The agent, as `tiller doctor` lists it, such as claude.
    """
    async with prepared_host() as host:
        agents = Setup(host).agents
        await agents.install_adapter(id, tell)
        state = await agents.check(id)
    if state.state == "broken":
        raise TillerError(f"The adapter is installed, but does not start. {state.detail}")
    tell(f"The adapter is installed. {_summary(state)}")


async def login(id: str, /) -> None:
    """Start an agent's own sign-in. Tiller never sees the credentials.

    Args:
        id: The agent, as `tiller doctor` lists it, such as claude.
    """
    async with prepared_host() as host:
        tell("Follow the agent's own steps, here or in the browser that it opens.")
        state = await Setup(host).agents.sign_in(id, in_this_terminal=True)
    if state.state != "ready":
        raise TillerError(_summary(state))
    tell(_summary(state))


async def account(id: str, choice: Account, /) -> None:
    """Choose whether an agent uses its own login, or an API key in your environment.

    Until you choose, Tiller withholds the key from an agent that has a login.

    Args:
        id: The agent, as `tiller doctor` lists it, such as claude.
        choice: login or key. A key is billed by use.
    """
    async with prepared_host() as host:
        state = await Setup(host).agents.choose_account(id, choice)
    if choice == "login":
        tell(f"{state.name} uses its own login, and gets no API key from your environment.")
    elif state.inherited_keys:
        tell(f"{state.name} gets {', '.join(state.inherited_keys)}, which is billed by use.")
    else:
        tell(f"{state.name} gets an API key whenever your environment has one for it.")


async def options(
    id: str, name: str | None = None, value: str | None = None, /, *, json: JsonFlag = False
) -> None:
    """List an agent's other options, such as fast mode, or set one for all its tasks.

    Args:
        id: The agent, as `tiller doctor` lists it. claude/opus also asks what that model offers.
        name: The option to set.
        value: Its new value.
    """
    async with prepared_host() as host:
        agents = Setup(host).agents
        if name is not None:
            await agents.set_option(id, name, value or "")
            id = id.partition("/")[0]  # it has just been asked
        found = await agents.options(id)
    if json:
        say_json(found)
        return
    rows = ((o.id, o.current, ", ".join(v.id for v in o.values), o.description) for o in found)
    say_table(("option", "value", "choices", "what it does"), rows, empty=f"{id} offers none.")


def _summary(state: "AgentState") -> str:
    if state.state == "ready":
        return f"{state.name} is ready."
    return f"{state.name} is not ready: {state.detail.rstrip('.')}. {state.cure}"


def set_key(name: str, /) -> None:
    """Save a key in the keychain. It is asked for, or read from standard input.

    Args:
        name: typesafe, openrouter, anthropic, openai, or model-X for the entry [models.X].
    """
    known = _known_names()  # the key is never an argument, which other programs could see
    if name.lower() not in known:
        raise UsageError(f"There is no key named {name!r}. Known: {', '.join(known.values())}.")
    name = known[name.lower()]
    keys.save(name, read_secret(f"Key for {name}: "))
    say(f"The key for {name} is in the keychain.")


def read_secret(prompt: str) -> str:
    if not sys.stdin.isatty():
        return sys.stdin.buffer.read(keys.MAX_LENGTH * 2).decode("utf-8-sig", "replace")
    if problem := keys.keychain_problem():
        raise TillerError(problem)
    return getpass.getpass(prompt)


def forget(name: str, /) -> None:
    """Remove a key from the keychain.

    Args:
        name: The name that the key was saved under.
    """
    name = _known_names().get(name.lower(), name)  # its model may have left the settings
    was_there = keys.forget(name)
    say(f"The key for {name} is removed." if was_there else f"No key for {name} was saved.")


def _known_names() -> dict[str, str]:
    names = [*keys.VARIABLES, *(f"model-{name}" for name in SettingsFile().current.models)]
    return {name.lower(): name for name in names}


def offer(*, json: JsonFlag = False) -> None:
    """List the coding models that fit this machine's memory, and those of Ollama or LM Studio."""
    fitting, served = asyncio.run(Setup(build_host()).models.available())
    rows = [(m.id, m.name, m.repository, m.bytes) for m in fitting]
    rows += [(m.id, m.model, m.server, 0) for m in served]
    header = ("id", "model", "source", "download_bytes")
    if json:
        say_json(dict(zip(header, row, strict=True)) for row in rows)
        return
    say_table(
        (*header[:-1], "download"),
        [(*row, size_in_words(size) if size else "none") for *row, size in rows],
        empty="No model fits this machine's memory, and no Ollama or LM Studio is running.",
    )


def add(id: str | None = None, /) -> None:
    """Download an offered model and make it the route builtin/ID.

    Args:
        id: One from `tiller models offer`. By default, the best that fits.
    """
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    bar = Progress(
        *Progress.get_default_columns(), DownloadColumn(), console=Console(file=sys.stderr)
    )
    row = bar.add_task("Downloading")

    def show(done: int, total: int) -> None:
        bar.start()  # not earlier: a model of a running server needs no download
        bar.update(row, completed=done, total=total)

    try:
        id = asyncio.run(Setup(build_host()).models.add_offered(id, show))
    finally:
        if bar.live.is_started:
            bar.stop()
    say(f"builtin/{id} is ready. Try: tiller run --route builtin/{id} 'Explain this project'")
