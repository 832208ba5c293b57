"""The record as OpenTelemetry spans. It needs the `otel` extra, so import it only to send."""

import logging
from collections.abc import Iterator
from datetime import datetime
from hashlib import sha256
from urllib.parse import urlsplit

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, TraceFlags

from tiller.errors import TillerError
from tiller.store.export import Link, Outbox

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
