"""The tools that speak to the user."""

from typing import Annotated, Literal

from msgspec.structs import replace
from pydantic import Field

from tiller.model import events
from tiller.model.enums import Focus
from tiller.model.events import PlanEntry, ToolCall
from tiller_providers.builtin.history import Memory
from tiller_providers.builtin.tools.tool import Arguments, Done, Tool, Workbench

NOBODY = "Nobody is there to answer. Choose what seems best, and say what you assumed."


class PlanStep(Arguments, extra="ignore"):
    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class Plan(Tool):
    """Show the user your plan. Send all of it each time, with one step in progress at most."""

    name = "plan"
    group = "plan"

    steps: Annotated[list[PlanStep], Field(max_length=100)]

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        return replace(call, kind="think", title="Update the plan")

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        entries = [PlanEntry(step.text, step.status) for step in self.steps]
        bench.host.emit(events.Plan(entries))
        return Done("The plan is shown.", learned=Memory(plan=entries))


class Ask(Tool):
    """Ask the user a question that you cannot settle yourself, and wait for the answer."""

    name = "ask"
    group = "ask"

    question: Annotated[str, Field(min_length=1)]
    options: Annotated[list[str], Field(max_length=10, description="Answers to offer")] = []

    def focus(self) -> Focus:
        return "answer"

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        return replace(call, kind="think", title="Ask a question")

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        answer = await bench.host.ask(self.question, self.options)
        return Done(NOBODY if answer is None else f"The user answered: {answer}")
