"""After a turn, a thread sends new entries to an OpenTelemetry collector and prunes old ones."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from hashlib import sha256
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, TraceFlags

from tiller.base.files import locked
from tiller.base.ids import days_ago
from tiller.base.paths import data_folder
from tiller.errors import TillerError
from tiller.settings.schema import Settings
from tiller.store import retention
from tiller.store.database import Database
from tiller.store.export import Link, Outbox
from tiller.store.receipts import ReceiptStore

TIMEOUT_SECONDS = 5
_SCOPE = InstrumentationScope("tiller")

# The library would write each failed try to the terminal, in the middle of a reply.
logging.getLogger("opentelemetry").addHandler(logging.NullHandler())


def send(outbox: Outbox, endpoint: str) -> Iterator[int]:
    """Yields how many spans each request delivered."""
    address = urlsplit(endpoint)
    path = address.path if address.path.strip("/") else "/v1/traces"
    exporter = OTLPSpanExporter(address._replace(path=path).geturl(), timeout=TIMEOUT_SECONDS)
    resource = Resource.create({"service.name": "tiller"})
    try:
        while links := outbox.next_batch():
            spans = [_span(link, resource) for link in links if link.fields]
            if exporter.export(spans) is not SpanExportResult.SUCCESS:
                raise TillerError(
                    f"The collector at {address.hostname} did not take the spans. "
                    "Check `otel_endpoint`. They are sent again next time."
                )
            outbox.mark_sent(links[-1].seq)
            yield len(spans)
    finally:
        exporter.shutdown()  # type: ignore[no-untyped-call]


def _span(link: Link, resource: Resource) -> ReadableSpan:
    """A task is a trace. The ids derive from the record, so a span sent twice is the same span."""
    fields = link.fields
    trace = fields.get("task") or link.subject
    start = end = round(datetime.fromisoformat(fields["time"]).timestamp() * 1000) * 10**6
    end += round(fields.get("latency_ms", 0) * 10**6)
    start -= round((fields.get("seconds", 0) + fields.get("wait_seconds", 0)) * 10**9)
    return ReadableSpan(
        f"tiller.{link.table.removesuffix('s')}",
        _context(trace, fields.get("id") or link.hash),
        _context(trace, fields["receipt"]) if link.table == "outcomes" else None,
        resource,
        {f"tiller.{name}": value for name, value in (fields | {"hash": link.hash}).items()},
        start_time=start,
        end_time=end,
        instrumentation_scope=_SCOPE,
    )


def _context(trace: str, span: str) -> SpanContext:
    trace_id, span_id = (sha256(name.encode()).digest() for name in (trace, span))
    sampled = TraceFlags(TraceFlags.SAMPLED)
    return SpanContext(int.from_bytes(trace_id[:16]), int.from_bytes(span_id[:8]), False, sampled)


CLOSING_SECONDS = 3  # what is not done by then is done next time
PAUSE_SECONDS = 0.15  # between batches; longer than a waiting writer's sleep, so that it gets in
NO_EXTRA = "Sending spans needs the extra: pip install 'tiller-harness[otel]'."


def _outbox(database: Database, endpoint: str) -> Outbox:
    # An address can hold a password, so only its hash is stored.
    return Outbox(database, sha256(endpoint.encode()).hexdigest())


def send_spans(database: Database, endpoint: str) -> Iterator[int]:
    try:
        pass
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
