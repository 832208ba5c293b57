"""For tests that use the `host` fixture."""

import asyncio

from tiller.model.receipt import ReceiptFilter
from tiller.model.task import Message, NewTask

NORMAL = '[selector]\nmode = "normal"\n'


def seen(host, kind):
    return [event for event in host.seen if isinstance(event, kind)]


def receipts(host):
    return list(host.stores.receipts.find(ReceiptFilter(family="route")))[::-1]


async def start(host, workspace, prompt="go", **options):
    """The task's id, and its first turn under way."""
    task = await host.turns.create_task(NewTask(workspace), Message(prompt))
    return task.id, asyncio.create_task(host.turns.send(task.id, Message(prompt, **options)))


async def finish(host, workspace, prompt="go", **options):
    return await (await start(host, workspace, prompt, **options))[1]


async def first(host, kind, seconds=30):
    async with asyncio.timeout(seconds):
        while not seen(host, kind):
            await asyncio.sleep(0.01)
    return seen(host, kind)[0]
