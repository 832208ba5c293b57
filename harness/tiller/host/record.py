"""Reads, checks, exports and prunes the record of receipts, approvals and turns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct, structs

from tiller.errors import TillerError, UsageError
from tiller.model.receipt import Approval, Kind, Receipt, ReceiptFilter, TurnRecord, project_id
from tiller.store.chain import ChainReport
from tiller.store.queries import Count, EntryQuery, total
from tiller.store.receipts import ReceiptStore
from tiller.store.stores import Stores

if TYPE_CHECKING:
    from tiller.record.export import Format
    from tiller.record.figures import Section
    from tiller.settings.file import SettingsFile

__all__ = ["ChainReport", "Count", "FilterChoices", "Page", "ReceiptDetail", "total"]

PAGE_ROWS = 200
T = TypeVar("T")
Entry = Receipt | Approval | TurnRecord


class Page(Struct):
    entries: list[Entry]
    older: str | None  # the entry that the next page starts with
    titles: dict[str, str] = {}  # of the entries' tasks, unless deleted


class FilterChoices(Struct):
    families: list[str]
    projects: dict[str, str]  # names by id


class ReceiptDetail(Struct):
    receipt: Receipt
    verdict: str | None
    worker_cost: float | None
    worker_seconds: float | None
    state: dict[str, Any] | None
    task_title: str | None  # None once the task is deleted
    is_scenario: bool = False
    cost_estimated: bool = False


class RecordService:
    """An async method reads on a thread of its own, so that no running task waits for it."""

    def __init__(self, stores: Stores, settings: Callable[[], SettingsFile]) -> None:
        """`settings` is a function, since a listing needs none and starts faster without."""
        self._stores, self._receipts = stores, stores.receipts
        self._load_settings = settings

    def receipt(self, id: str) -> Receipt:
        return self._receipts.get(id)

    def receipts(self, wanted: ReceiptFilter, limit: int | None = None) -> Iterator[Receipt]:
        """The latest first."""
        return self._receipts.find(wanted, limit)

    def turns(self, wanted: ReceiptFilter) -> Iterator[TurnRecord]:
        return self._receipts.turns(wanted)

    def worker_cost(self, task: str) -> float:
        return self._receipts.worker_cost(task)

    def selector_state(self, receipt: str) -> dict[str, Any] | None:
        """What the selector saw. It is deleted with its task."""
        return self._stores.tasks.state(receipt)

    def detail(self, id: str) -> ReceiptDetail:
        from tiller.record.policy.scenarios import Scenarios, scenario_id

        receipt, tasks = self.receipt(id), self._stores.tasks
        verdict, cost, seconds = self._receipts.outcome_figures(id)
        try:
            title = tasks.get(receipt.task or "").title
        except UsageError:
            title = None
        is_kept = Scenarios(tasks.database).has(scenario_id(id))
        state, is_estimated = tasks.state(id), self._receipts.is_cost_estimated(id)
        return ReceiptDetail(receipt, verdict, cost, seconds, state, title, is_kept, is_estimated)

    def filter_choices(self) -> FilterChoices:
        from tiller.model.family import family_names

        folders = [
            Path(each) for each in dict.fromkeys(t.project for t in self._stores.tasks.all())
        ]
        names = [folder.name for folder in folders]
        projects = {
            project_id(str(folder)): folder.name if names.count(folder.name) == 1 else str(folder)
            for folder in folders
        }
        return FilterChoices(family_names(), projects)

    async def page(self, kind: Kind, wanted: ReceiptFilter, start: str | None) -> Page:
        def read(store: ReceiptStore) -> Page:
            finders: dict[Kind, Callable[[ReceiptFilter, int], Iterator[Entry]]] = {
                "receipt": store.find,
                "approval": store.approvals,
                "turn": store.turns,
            }
            found = list(finders[kind](structs.replace(wanted, start=start), PAGE_ROWS + 1))
            return Page(found[:PAGE_ROWS], found[PAGE_ROWS].id if len(found) > PAGE_ROWS else None)

        page = await _in_background(read)
        ids = list({entry.task for entry in page.entries if entry.task})
        page.titles = {task.id: task.title for task in self._stores.tasks.among(ids)}
        return page

    async def counts_by_status(self, kind: Kind, wanted: ReceiptFilter) -> list[Count]:
        """By status and source. All are counted, whichever the filter names."""
        every = structs.replace(wanted, status=None, source=None)
        by = ["status", "source"] if kind == "receipt" else ["status"]
        return await _in_background(
            lambda store: EntryQuery(store.database, every, kind).counts(by=by)
        )

    def insights(self, wanted: ReceiptFilter, tasks: int | None) -> list[Section]:
        """`tasks` is the most tasks to list."""
        from tiller.record.insights import insights, own_rules

        rules = own_rules(self._settings.current, self._stores.grants)
        return insights(self._receipts, wanted, rules, tasks=tasks)

    async def titled_insights(self, wanted: ReceiptFilter, tasks: int) -> list[Section]:
        """The same figures, with each task's title in place of its id."""
        from tiller.record.insights import insights, own_rules

        rules = own_rules(self._settings.last_good, self._stores.grants)
        sections = await _in_background(lambda store: insights(store, wanted, rules, tasks=tasks))
        titles = {task.id: task.title for task in self._stores.tasks.all()}
        for figure in next(each for each in sections if each.name == "tasks").figures:
            figure.cells[0] = titles.get(figure.cells[0], f"{figure.cells[0]} (deleted)")
        return sections

    def export(
        self, format: Format, write: Callable[[bytes], object], wanted: ReceiptFilter, kind: Kind
    ) -> ChainReport:
        from tiller.record.export import export

        return export(self._receipts, format, write, wanted, kind)

    async def export_file(
        self, format: Format, path: Path, wanted: ReceiptFilter, kind: Kind
    ) -> ChainReport:
        """A failed export leaves an earlier file as it was."""
        from tiller.base.files import replacing
        from tiller.record.export import export

        def write(store: ReceiptStore) -> ChainReport:
            try:
                with replacing(path) as file:
                    return export(store, format, file.write, wanted, kind)
            except OSError as error:
                raise TillerError(f"Cannot write {path}: {error.strerror}.") from error

        return await _in_background(write)

    def verify(self, head: str | None = None) -> ChainReport:
        """`head` is a link that was noted earlier, and must still be there."""
        return self._receipts.verify(head=head)

    async def verify_in_background(self, *, quick: bool) -> ChainReport:
        return await _in_background(lambda store: store.verify(quick=quick))

    def database_problems(self) -> dict[str, str | None]:
        from tiller.record.maintenance import backlog

        receipts = self._receipts
        return {
            "tasks": self._stores.tasks.database.check(),
            "receipts": receipts.database.check()
            or receipts.verify(quick=True).problem
            or backlog(receipts.database, self._settings.last_good),
        }

    def prune(self) -> int:
        """Remove what is past the retention period. Returns the number of entries."""
        from tiller.record.maintenance import prune_slowly

        if not (days := self._settings.current.retention_days):
            raise UsageError("Everything is kept. To prune, set `retention_days` in config.toml.")
        return sum(prune_slowly(self._receipts.database, days))

    def send(self) -> int:
        """Send the collector what it lacks. Returns the number of spans."""
        from tiller.record.maintenance import send_spans

        if not (endpoint := self._settings.current.otel_endpoint):
            raise UsageError("No collector is named. Set `otel_endpoint` in config.toml.")
        return sum(send_spans(self._receipts.database, endpoint))

    @cached_property
    def _settings(self) -> SettingsFile:
        return self._load_settings()


async def _in_background(read: Callable[[ReceiptStore], T]) -> T:
    import asyncio
    import threading
    from concurrent.futures import Future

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
