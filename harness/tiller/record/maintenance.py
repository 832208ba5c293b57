"""After a turn, a thread sends new entries to an OpenTelemetry collector and prunes old ones."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from hashlib import sha256

from tiller.base.files import locked
from tiller.base.ids import days_ago
from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller.settings.schema import Settings
from tiller.store import retention
from tiller.store.database import Database
from tiller.store.export import Outbox
from tiller.store.receipts import ReceiptStore

CLOSING_SECONDS = 3  # what is not done by then is done next time
PAUSE_SECONDS = 0.15  # between batches; longer than a waiting writer's sleep, so that it gets in
NO_EXTRA = "Sending spans needs the extra: pip install 'tiller-harness[otel]'."


def _outbox(database: Database, endpoint: str) -> Outbox:
    # An address can hold a password, so only its hash is stored.
    return Outbox(database, sha256(endpoint.encode()).hexdigest())


def send_spans(database: Database, endpoint: str) -> Iterator[int]:
    try:
        from tiller.record.spans import send
    except ModuleNotFoundError as error:
        raise TillerError(NO_EXTRA) from error
    with locked(data_folder("locks") / "spans"):
        yield from send(_outbox(database, endpoint), endpoint)


def prune_slowly(database: Database, days: int) -> Iterator[int]:
    for removed in retention.prune(database, days):
        yield removed
        time.sleep(PAUSE_SECONDS)


def backlog(database: Database, settings: Settings) -> str | None:
    """A warning if sending or pruning is a day overdue. Nothing else reports their failures."""
    if settings.otel_endpoint:
        unsent = _outbox(database, settings.otel_endpoint).oldest_time()
        if unsent and unsent < days_ago(2):
            return "The collector is more than a day behind. Run `tiller decisions send`."
    oldest = retention.oldest_time(database)
    if (days := settings.retention_days) and oldest and oldest < days_ago(days + 2):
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
                    self._thread = threading.Thread(
                        target=self._run, name="maintenance", daemon=True
                    )
                    self._thread.start()

    def close(self) -> None:
        if thread := self._thread:
            thread.join(CLOSING_SECONDS)

    def _run(self) -> None:
        """A failure is retried after the next turn. `tiller decisions send` and `prune` show it."""
        while settings := self._take():
            with suppress(TillerError, OSError), closing(ReceiptStore().database) as database:
                if settings.otel_endpoint:
                    with suppress(TillerError):
                        sum(send_spans(database, settings.otel_endpoint))
                if settings.retention_days:
                    sum(prune_slowly(database, settings.retention_days))

    def _take(self) -> Settings | None:
        with self._lock:
            settings, self._due = self._due, None
            if settings is None:
                self._thread = None
            return settings
