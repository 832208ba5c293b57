"""`tiller tasks review`."""

import asyncio
import signal
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from tiller.errors import UsageError
from tiller.host.host import Host
from tiller.model.events import Opinion
from tiller_app import wording
from tiller_app.cli.output import JsonFlag, say, say_json, tell
from tiller_app.cli.run import run
from tiller_app.wiring import unattended_host

Numbers = Annotated[
    Sequence[int], Parameter(negative_iterable="", show_default=False, consume_multiple=True)
]


def review(
    id: str,
    /,
    *,
    route: str | None = None,
    send: Numbers = (),
    dismiss: Numbers = (),
    json: JsonFlag = False,
) -> int:
    """Have another vendor's agent review a task's diff, read-only.

    Args:
        id: The task.
        route: The reviewer. By default the best route of another vendor that Auto may use.
        send: Send these findings of the latest review to the task's agent, as agreed.
        dismiss: Count these findings of the latest review as wrong.
    """
    if route and (send or dismiss):
        raise UsageError("--route asks for a new review. --send and --dismiss answer the latest.")
    if both := set(send) & set(dismiss):
        raise UsageError(f"Finding {min(both)} is under both --send and --dismiss.")
    if not (send or dismiss):
        return asyncio.run(_ask(id, route, json))
    message = asyncio.run(_judge(id, send, dismiss))
    return run(message, task=id, json=json) if send else 0


async def _ask(id: str, route: str | None, json: bool) -> int:
    async with unattended_host() as host:
        if not route and (reviewer := await host.opinions.reviewer(id)):
            tell(f"{reviewer.label} is reviewing…")
        asking = asyncio.create_task(host.opinions.ask(id, route))
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, asking.cancel)
        await asyncio.wait([asking])
        if asking.cancelled():
            return 130
        opinion = asking.result()
        if json:
            say_json([opinion])
        else:
            say(wording.describe(opinion))
        if opinion.findings:
            tell(f"To answer: tiller tasks review {id} --send NUMBER… --dismiss NUMBER…")
            _tell_agreement(host, opinion)
    return {"done": 0, "cancelled": 130}.get(opinion.status, 1)


async def _judge(id: str, send: Sequence[int], dismiss: Sequence[int]) -> str:
    async with unattended_host() as host:
        opinion = host.opinions.latest(id)
        message = host.opinions.message(opinion, send)
        host.opinions.judge(opinion.id, dismiss, agrees=False)
        host.opinions.judge(opinion.id, send, agrees=True)
        _tell_agreement(host, opinion)
        return message


def _tell_agreement(host: Host, opinion: Opinion) -> None:
    so_far = host.opinions.agreement(opinion.route)
    if text := wording.agreement(opinion.label, so_far.agreed, so_far.dismissed):
        tell(text)
