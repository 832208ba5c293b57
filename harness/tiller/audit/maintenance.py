"""Sends and prunes the record after a turn, on a thread that no turn waits for."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from hashlib import sha256

from tiller.errors import TillerError
from tiller.files import locked
from tiller.ids import days_ago
from tiller.paths import data_folder
from tiller.settings.schema import Settings
from tiller.store.database import Database
from tiller.store.receipts import ReceiptStore

CLOSING_SECONDS = 3  # what is not done by then is done next time
PAUSE_SECONDS = 0.15  # between batches; longer than a waiting writer's sleep, so that it gets in
NO_EXTRA = "Sending spans needs the extra: pip install 'tiller-harness[otel]'."


def collector_id(endpoint: str) -> str:
    """An address can hold a password, so only its hash is stored."""
    return sha256(endpoint.encode()).hexdigest()


def sending(database: Database, endpoint: str) -> Iterator[int]:
    try:
        from tiller.audit.spans import send
    except ModuleNotFoundError as error:
        raise TillerError(NO_EXTRA) from error
    with locked(data_folder("locks") / "spans"):
        yield from send(database, endpoint, collector_id(endpoint))


def pruning(database: Database, days: int) -> Iterator[int]:
    from tiller.store.retention import prune

    for removed in prune(database, days):
        yield removed
        time.sleep(PAUSE_SECONDS)


def backlog(database: Database, settings: Settings) -> str | None:
    """What is a day overdue, since a failure in the background shows nowhere else."""
    if settings.otel_endpoint:
        sql = """
            SELECT time FROM filed
            WHERE seq > ifnull((SELECT through FROM sent WHERE collector = ?), 0) LIMIT 1"""
        unsent = database.row(sql, [collector_id(settings.otel_endpoint)])
        if unsent and unsent["time"] < days_ago(2):
            return "The collector is more than a day behind. Run `tiller decisions send`."
    oldest = database.row("SELECT time FROM filed ORDER BY seq LIMIT 1")
    if (days := settings.retention_days) and oldest and oldest["time"] < days_ago(days + 2):
        return "Some receipts are past the retention period. Run `tiller decisions prune`."
    return None


class Maintenance:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._due: Settings | None = None
        self._thread: threading.Thread | None = None

    def soon(self, settings: Settings) -> None:
        if settings.retention_days or settings.otel_endpoint:
            with self._lock:
                self._due = settings
                if self._thread is None:
                    self._thread = threading.Thread(target=self._run, name="upkeep", daemon=True)
                    self._thread.start()

    def close(self) -> None:
        if thread := self._thread:
            thread.join(CLOSING_SECONDS)

    def _run(self) -> None:
        """A failure waits for the next turn. `tiller decisions send` and `prune` tell its cause."""
        while settings := self._take():
            with suppress(TillerError, OSError), closing(ReceiptStore().database) as database:
                if settings.otel_endpoint:
                    with suppress(TillerError):
                        sum(sending(database, settings.otel_endpoint))
                if settings.retention_days:
                    sum(pruning(database, settings.retention_days))

    def _take(self) -> Settings | None:
        with self._lock:
            settings, self._due = self._due, None
            if settings is None:
                self._thread = None
            return settings
