"""`tiller selector`: installing, testing and serving a selector, and what it has cost."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Annotated, Any

import msgspec
from cyclopts import Parameter, validators

from tiller.base.formatting import local_time, money, size_in_words
from tiller.decide import receipt_text
from tiller.errors import TillerError, UsageError
from tiller.model.enums import Mode
from tiller.model.receipt import ReceiptFilter
from tiller.model.selector import Selector, SelectorError, SelectorStatus
from tiller.settings.file import SettingsFile
from tiller.settings.schema import Settings
from tiller_app.cli.decisions import TABLE_ROWS, Limit
from tiller_app.cli.output import JsonFlag, say, say_json, say_table, tell
from tiller_app.setup.services import Setup
from tiller_app.wiring import build_host
from tiller_selectors.backend import find_backend
from tiller_selectors.hosted.endpoint import destination
from tiller_selectors.registry import Selectors, backends

BAR_CELLS = 25
Port = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))]
LEDGER = """id time task backend model status latency_ms request_id input_tokens output_tokens
    cost cached""".split()
TASK = (
    "the start of your prompt, the routes' summaries, and the file names and commands of the "
    "built-in agent's recent steps"
)


def install(*, backend: str | None = None) -> None:
    """Download the local selector's model, check it and load it once.

    Args:
        backend: A backend other than the one in the settings.
    """

    async def prepare() -> None:
        async with prepared_selector("local", backend) as selector:
            say(f"The {selector.backend} selector is ready.")

    asyncio.run(prepare())


def status(*, json: JsonFlag = False) -> None:
    """Say which backend is chosen, and whether each one's model is on this machine."""
    settings = SettingsFile().current
    chosen = find_backend(settings.selector.backend).id
    known = {info.id: info for info in backends()}
    rows: list[dict[str, Any]] = [
        {
            "backend": id,
            "name": known[id].name if id in known else id,
            "chosen": id == chosen,
            "mode": settings.selector.mode,
            "download_bytes": known[id].download_bytes if id in known else 0,
            "state": (now := Selectors().local(_with_backend(settings, id)).status()).state,
            "detail": now.detail,
        }
        for id in dict.fromkeys([chosen, *known])
    ]
    if json:
        say_json(rows)
        return
    say(f"Mode: {settings.selector.mode}. Local backend: {chosen}.")
    say_table(
        ["backend", "model", "download", "state", "note"],
        [
            [
                r["backend"],
                r["name"],
                size_in_words(r["download_bytes"]) if r["download_bytes"] else "none",
                r["state"],
                r["detail"],
            ]
            for r in rows
        ],
    )


@asynccontextmanager
async def prepared_selector(mode: Mode, backend: str | None) -> AsyncIterator[Selector]:
    """A selector that is ready to answer. A download shows its progress on standard error."""
    settings = _with_backend(SettingsFile().current, backend)
    if mode == "local" and (problem := find_backend(settings.selector.backend).problem):
        raise UsageError(f"The {settings.selector.backend} selector cannot run. {problem}")
    selectors = Selectors(DownloadBar().show)
    try:
        try:
            selector = selectors.get(mode, settings)
            await selector.prepare()
        except SelectorError as error:
            detail = selectors.local(settings).status().detail if mode == "local" else ""
            raise TillerError(detail or str(error)) from error
        yield selector
    finally:
        await selectors.close()


class DownloadBar:
    """A bar on a terminal, and one line elsewhere."""

    def __init__(self) -> None:
        self._showing = False

    def show(self, now: SelectorStatus) -> None:
        downloading, is_terminal = now.state == "downloading", sys.stderr.isatty()
        if downloading and not self._showing:
            tell(f"Downloading the selector's model ({size_in_words(now.total_bytes)}), once.")
        if downloading and is_terminal:
            share = min(1, now.done_bytes / max(1, now.total_bytes))
            tell(f"{'█' * round(share * BAR_CELLS):░<{BAR_CELLS}} {share:4.0%}", end="")
            sys.stderr.write("\r")
        if self._showing and not downloading and is_terminal:
            tell("")
        if now.state == "ready" and now.detail:
            tell(now.detail)
        self._showing = downloading


def _with_backend(settings: Settings, backend: str | None) -> Settings:
    selector = msgspec.structs.replace(
        settings.selector, backend=backend or settings.selector.backend
    )
    return msgspec.structs.replace(settings, selector=selector)


def test(*, json: JsonFlag = False) -> int:
    """Ask the hosted selector one fixed question: its model and latency, or the cause and cure."""
    host = build_host()
    try:
        address = destination(host.settings.current.selector.hosted)
    except SelectorError as error:
        raise UsageError(str(error)) from error
    report = asyncio.run(Setup(host).selector.test_connection())
    if json:
        say_json([report])
    elif report.problem:
        raise TillerError(f"{report.problem} {report.cure}")
    else:
        say(f"Service: {report.service}, at {address}")
        say(f"Model: {report.model}\nLatency: {report.latency_ms} ms")
    return 1 if report.problem else 0


def usage(*, task: str | None = None, limit: Limit = None, json: JsonFlag = False) -> None:
    """List the calls to selectors, the latest first, with the cost that each service reported.

    Args:
        task: Only this task's.
        limit: At most this many. By default the table has 50 and --json has all.
    """
    limit = TABLE_ROWS if limit is None and not json else limit
    calls = build_host().record.receipts(ReceiptFilter(task=task, asked=True), limit)
    if json:
        say_json({"purpose": r.family} | {name: getattr(r, name) for name in LEDGER} for r in calls)
        return
    rows = (
        (
            local_time(r.time),
            r.family,
            r.model or r.backend or r.mode,
            f"{r.status} (cached)" if r.cached else r.status,
            receipt_text.latency(r),
            r.request_id or "–",
            "–" if r.input_tokens is None else f"{r.input_tokens} + {r.output_tokens or 0}",
            money(r.cost),
        )
        for r in calls
    )
    header = ("time", "purpose", "model", "status", "latency", "request", "tokens", "cost")
    say_table(header, rows, empty="No selector has been asked yet.")


def serve(*, port: Port = 8000) -> None:
    """Serve the local selector as a System One API on 127.0.0.1, until interrupted.

    Args:
        port: 0 takes a free one.
    """
    asyncio.run(_serve(port))


async def _serve(port: int) -> None:
    from tiller_selectors.hosted.server import serving

    stopped = asyncio.Event()
    async with prepared_selector("local", None) as selector, AsyncExitStack() as stack:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
        try:
            address = await stack.enter_async_context(serving(selector, port))
        except OSError as error:
            cause = f"Cannot listen on port {port}: {error.strerror}."
            raise TillerError(f"{cause} Choose another with --port.") from error
        say(f"Serving the {selector.backend} selector at {address}")
        await stopped.wait()


def tell_what_is_sent(settings: Settings, what: str) -> None:
    """The terminal has no consent dialog, so a command that goes hosted says what that means."""
    if settings.managed.forbid_hosted:
        return
    with suppress(SelectorError):  # then nothing is sent, and the receipt says why
        tell(
            f"Hosted selector: decisions send {what} to {destination(settings.selector.hosted)}. "
            "Keys, e-mail addresses, home paths and fenced code are taken out first."
        )
