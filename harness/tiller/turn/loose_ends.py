"""Calls, lanes and requests that are still open, so that none outlives its turn."""

from msgspec.structs import replace

from tiller.model.events import CheckRun, Event, Lane, Permission, Question, ToolCall


class LooseEnds:
    def __init__(self) -> None:
        self._open: dict[tuple[type, str], ToolCall | CheckRun | Lane | Permission | Question] = {}

    def note(self, event: Event) -> None:
        if isinstance(event, ToolCall | CheckRun):
            is_open = event.status in ("pending", "in_progress", "running")
        elif isinstance(event, Lane):
            is_open = event.is_active
        elif isinstance(event, Permission | Question):
            is_open = event.state == "pending"
        else:
            return
        if is_open:
            self._open[type(event), event.id] = event
        else:
            self._open.pop((type(event), event.id), None)

    def closing_events(self) -> list[Event]:
        return [
            replace(event, status="cancelled")
            if isinstance(event, ToolCall | CheckRun | Lane)
            else replace(event, state="cancelled")
            for event in self._open.values()
        ]
