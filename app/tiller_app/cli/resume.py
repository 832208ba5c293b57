"""`tiller tasks resume`."""

import asyncio

from tiller.base.formatting import near_time
from tiller.errors import TillerError
from tiller.model.enums import GO_ON
from tiller.system.machine import sleep_until
from tiller_app.cli.output import JsonFlag, tell
from tiller_app.cli.run import run
from tiller_app.wiring import unattended_host


def resume(id: str, /, *, json: JsonFlag = False) -> int:
    """Wait until a task's usage limit resets, then go on with it on the same route.

    Args:
        id: A task that stopped at a usage limit.
    """
    asyncio.run(_wait(id))
    return run(GO_ON, task=id, json=json)


async def _wait(id: str) -> None:
    async with unattended_host() as host:
        turns, reset = host.tasks.get(id).turns, host.turns.reset_of(id)
        tell(f"Waiting until {near_time(reset)}. Ctrl-C gives up.")
        await sleep_until(reset)
        if host.tasks.get(id).turns != turns:
            raise TillerError(f"Task {id} has gone on meanwhile, so nothing was sent.")
