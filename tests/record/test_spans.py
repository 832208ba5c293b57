import socket

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.builtin_server import RawModel, Response
from support.host import NORMAL, finish
from support.record import ago, approval, receipt
from support.terminal import configure, flood_entry, wait_for
from tiller.errors import TillerError
from tiller.model.receipt import Outcome, ReceiptFilter
from tiller.record.maintenance import backlog, send_spans
from tiller.settings.schema import Settings


def spans(request):
    sent = ExportTraceServiceRequest.FromString(request.raw).resource_spans
    return [span for resource in sent for scope in resource.scope_spans for span in scope.spans]


def test_each_entry_is_sent_once_and_again_after_a_refusal(store):
    store.add(made := receipt(task="t_1", latency_ms=12.0))
    store.conclude(made.id, Outcome(outcome="done"))
    store.record(approval(approver="kim", wait_seconds=2))
    with RawModel(Response("", 400), Response("")) as collector:
        with pytest.raises(TillerError, match="did not take"):
            sum(send_spans(store.database, collector.url))
        assert [sum(send_spans(store.database, collector.url)) for _ in range(2)] == [3, 0]
    assert [request.path for request in collector.requests] == ["/v1/traces"] * 2
    decision, outcome, asked = spans(collector.requests[1])
    assert (decision.name, outcome.name) == ("tiller.receipt", "tiller.outcome")
    assert decision.trace_id == outcome.trace_id == asked.trace_id
    assert outcome.parent_span_id == decision.span_id
    assert decision.end_time_unix_nano - decision.start_time_unix_nano == 12_000_000
    said = {each.key: each.value.string_value for each in asked.attributes}
    assert (said["tiller.approver"], said["tiller.hash"]) == ("kim", store.verify().head)
    assert "tiller.cost" not in [each.key for each in decision.attributes]


def test_overdue_upkeep_is_told(store):
    store.add(receipt(time=ago(days=5)))
    assert backlog(store.database, Settings(retention_days=5)) is None
    assert "decisions prune" in backlog(store.database, Settings(retention_days=2))
    with RawModel(Response("")) as collector:
        assert "decisions send" in backlog(store.database, Settings(otel_endpoint=collector.url))
        sum(send_spans(store.database, collector.url))
    assert backlog(store.database, Settings(otel_endpoint=collector.url)) is None


async def test_a_turn_is_followed_by_sending_and_pruning(store, host, home, workspace):
    store.add(old := receipt(time=ago(days=40)))
    with RawModel(Response("")) as collector:
        settings = f'otel_endpoint = "{collector.url}"\nretention_days = 30'
        configure(home, settings, NORMAL, flood_entry())
        await finish(host, workspace)
        wait_for(lambda: old.id not in [each.id for each in store.find(ReceiptFilter())])
    assert "tiller.turn" in [span.name for span in spans(collector.requests[0])]
    assert store.verify().problem is None


async def test_a_collector_that_never_answers_holds_no_turn_up(host, home, workspace):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(30)
        address = f"http://127.0.0.1:{silent.getsockname()[1]}"
        configure(home, f'otel_endpoint = "{address}"', NORMAL, flood_entry())
        first = await finish(host, workspace)
        with silent.accept()[0] as waiting:
            assert (await host.turns.send(first.task, "again")).status == "done"
            assert waiting.recv(4) == b"POST"
            waiting.sendall(b"HTTP/1.1 400 No\r\nContent-Length: 0\r\n\r\n")
    assert host.stores.receipts.database.row("SELECT * FROM sent") is None
