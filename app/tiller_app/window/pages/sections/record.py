"""Who approves, how long the record is kept, and where it is sent."""

from tiller.settings.schema import Settings, approver_name
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.core_calls import typed
from tiller_app.window.pages.parts import Rows
from tiller_app.window.pages.sections.controls import Text
from tiller_app.window.pages.sections.section import Section


class RecordSection(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        approver = Text(bridge, "approver", "Approver", "Recorded with each answer to a request.")
        approver.field.setPlaceholderText(approver_name(Settings()))
        days = _Days(
            bridge,
            "retention_days",
            "Days to keep receipts",
            "Older ones are deleted for good after the next turn, and that is recorded.",
        )
        days.field.setPlaceholderText("Keep everything")
        collector = Text(
            bridge,
            "otel_endpoint",
            "OpenTelemetry collector",
            "An OTLP/HTTP address, such as http://localhost:4318. It gets the whole record.",
        )
        collector.field.setPlaceholderText("Send nothing")
        self.group("Receipts, approvals and turns", "", Rows(approver, days, collector))


class _Days(Text):
    def read(self, text: str) -> float | None:
        return typed.number(text, whole=True) if text.strip() else None
