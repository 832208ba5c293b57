"""What the viewer reads. A scan of the store has a thread of its own, so that no task waits."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, structs

from tiller.errors import UsageError
from tiller.model.family import family_names
from tiller.model.receipt import Approval, Kind, Receipt, ReceiptFilter, TurnRecord, project_id
from tiller.record.policy.scenarios import Scenarios, scenario_id
from tiller.store.queries import Count, EntryQuery
from tiller.store.receipts import ReceiptStore

if TYPE_CHECKING:
    from tiller_app.window.core import Core

PAGE_ROWS = 200
T = TypeVar("T")
Entry = Receipt | Approval | TurnRecord


class Page(Struct):
    entries: list[Entry]
    older: str | None  # the entry that the next page starts with


class Choices(Struct):
    families: list[str]
    projects: dict[str, str]  # names by id


class Detail(Struct):
    receipt: Receipt
    verdict: str | None
    worker_cost: float | None
    worker_seconds: float | None
    state: dict[str, Any] | None
    task_title: str | None  # None once the task is deleted
    is_scenario: bool = False


async def page(kind: Kind, wanted: ReceiptFilter, start: str | None) -> Page:
    def read(store: ReceiptStore) -> Page:
        finders: dict[Kind, Callable[[ReceiptFilter, int], Iterator[Entry]]] = {
            "receipt": store.find,
            "approval": store.approvals,
            "turn": store.turns,
        }
        found = list(finders[kind](structs.replace(wanted, start=start), PAGE_ROWS + 1))
        return Page(found[:PAGE_ROWS], found[PAGE_ROWS].id if len(found) > PAGE_ROWS else None)

    return await apart(read)


async def counts(kind: Kind, wanted: ReceiptFilter) -> list[Count]:
    """Of every status, since the tiles are what chooses one."""
    every = structs.replace(wanted, status=None)
    return await apart(lambda store: EntryQuery(store.database, every, kind).counts(by=["status"]))


def choices(core: "Core") -> Choices:
    folders = [
        Path(folder) for folder in dict.fromkeys(t.project for t in core.host.stores.tasks.all())
    ]
    names = [folder.name for folder in folders]
    projects = {
        project_id(str(folder)): folder.name if names.count(folder.name) == 1 else str(folder)
        for folder in folders
    }
    return Choices(family_names(), projects)


def detail(core: "Core", id: str) -> Detail:
    receipts, tasks = core.host.stores.receipts, core.host.stores.tasks
    receipt = receipts.get(id)
    verdict, cost, seconds = receipts.outcome_figures(id)
    try:
        title = tasks.get(receipt.task or "").title
    except UsageError:
        title = None
    is_scenario = Scenarios(tasks.database).has(scenario_id(id))
    return Detail(receipt, verdict, cost, seconds, tasks.state(id), title, is_scenario)


async def apart(read: Callable[[ReceiptStore], T]) -> T:
    answer: Future[T] = Future()
    answer.set_running_or_notify_cancel()

    def run() -> None:
        try:
            store = ReceiptStore()
            with closing(store.database):
                answer.set_result(read(store))
        except Exception as error:
            answer.set_exception(error)

    # Not the loop's executor, for which closing the window would have to wait.
    threading.Thread(target=run, name="receipts", daemon=True).start()
    return await asyncio.wrap_future(answer)
