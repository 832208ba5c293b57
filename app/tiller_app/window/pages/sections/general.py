"""The Budgets, Record and Appearance sections."""

from tiller.settings.schema import Settings, approver_name
from tiller_app.window.bridge import Bridge
from tiller_app.window.pages.elements import Rows, Section
from tiller_app.window.pages.form import parse_number
from tiller_app.window.pages.sections.controls import Choice, Number, Text

THEMES = {
    "system": ("System", "Follows the system's light or dark setting."),
    "light": ("Light", "Always light."),
    "dark": ("Dark", "Always dark."),
}


class BudgetsSection(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self.group(
            "Budgets for one turn",
            "A turn that reaches a limit stops, keeps its work, and offers to go on.",
            Rows(
                Number(bridge, "budget.steps", "Steps", "Tool calls.", whole=True),
                Number(bridge, "budget.minutes", "Minutes", "Waiting for you does not count."),
                Number(
                    bridge,
                    "budget.dollars",
                    "US dollars",
                    "As far as the agent reports its cost. The selector's calls count too.",
                ),
                Number(
                    bridge,
                    "budget.check_minutes",
                    "Minutes for a check",
                    "For one run of the project's check.",
                ),
                Number(
                    bridge,
                    "budget.silent_minutes",
                    "Minutes of silence in a lane",
                    "It then counts as hung and is ended. The other lanes go on.",
                ),
            ),
        )
        parallel = Number(
            bridge, "max_parallel", "Tasks at once", "Any more wait in a queue.", whole=True
        )
        self.group("For all tasks", "", Rows(parallel))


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
        return parse_number(text, whole=True) if text.strip() else None


class AppearanceSection(Section):
    def __init__(self, bridge: Bridge) -> None:
        super().__init__()
        self.group("Appearance", "", Rows(Choice(bridge, "theme", "Theme", THEMES)))
        hint = "On a Mac its name, such as iTerm; on Linux a command. Empty for the usual one."
        self.group("Applications", "", Rows(Text(bridge, "terminal", "Terminal", hint)))
