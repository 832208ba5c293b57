"""`tiller selector test`, `usage` and `serve`."""

import asyncio
import signal
from contextlib import AsyncExitStack
from typing import Annotated

from cyclopts import Parameter, validators

from tiller.base.formatting import local_time, money
from tiller.decide import receipt_text
from tiller.errors import TillerError, UsageError
from tiller.model.receipt import ReceiptFilter
from tiller.model.selector import SelectorError
from tiller.settings.file import SettingsFile
from tiller.store.receipts import ReceiptStore
from tiller_app.cli.decisions import TABLE_ROWS, Limit
from tiller_app.cli.output import JsonFlag, say, say_json, say_table
from tiller_app.cli.selector import prepared_selector
from tiller_selectors.hosted.connection import test_connection
from tiller_selectors.hosted.endpoint import destination

Port = Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))]
LEDGER = """id time task backend model status latency_ms request_id input_tokens output_tokens
    cost cached""".split()


def test(*, json: JsonFlag = False) -> int:
    """Ask the hosted selector one fixed question: its model and latency, or the cause and cure."""
    settings = SettingsFile().current.selector.hosted
    try:
        address = destination(settings)
    except SelectorError as error:
        raise UsageError(str(error)) from error
    report = asyncio.run(test_connection(settings))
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
    calls = ReceiptStore().find(ReceiptFilter(task=task, asked=True), limit)
    if json:
        say_json({"purpose": r.family} | {name: getattr(r, name) for name in LEDGER} for r in calls)
        return
    rows = (
        (
            local_time(r.time),
            r.family,
            r.model or r.backend or r.mode,
            r.status + " (cached)" * r.cached,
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
