"""Answers one question about the workspace in a context of its own, with tools that only read."""

from copy import copy

from msgspec.structs import replace
from pydantic_ai.messages import InstructionPart
from pydantic_ai.models import ModelRequestParameters

from tiller.model.events import ToolCall
from tiller_providers.builtin.dispatch import Dispatch
from tiller_providers.builtin.history import History
from tiller_providers.builtin.instructions import template
from tiller_providers.builtin.models.requests import Requests
from tiller_providers.builtin.tools.registry import definitions
from tiller_providers.builtin.tools.tool import Tool, ToolError, Workbench

TOOLS = ("read", "list", "glob", "grep")
#: Built-in: Steps of a subagent. It must then answer.
MAX_STEPS = 20
FULL = 0.6  # of the context
ANSWER_NOW = "[Tiller: make no more calls. Answer with what you have, and say what is missing.]"


class _OnlyReads:
    """Stands in for a step's focus."""

    refusal: str | None = f"You have only these tools: {', '.join(TOOLS)}."

    def __init__(self, parent: ToolCall) -> None:
        self._parent = parent

    def admits(self, tool: Tool) -> bool:
        return tool.name in TOOLS

    def labelled(self, call: ToolCall) -> ToolCall:
        return replace(call, focus=self._parent.focus, receipt=self._parent.receipt)


async def explore(
    question: str, call: ToolCall, parent: Workbench, requests: Requests, room: int
) -> str:
    """Its calls and its cost are the turn's own, so the rules and the budget apply to them."""
    history, bench = History(None), copy(parent)
    bench.memory = history.memory  # what it has read, the agent itself has not
    instructions = template("explore", workspace=bench.shown_workspace)
    parameters = ModelRequestParameters(
        function_tools=[tool for tool in definitions(parent).tools if tool.name in TOOLS],
        instruction_parts=[InstructionPart(instructions)],
    )
    history.add_prompt(question)
    for step in range(1, MAX_STEPS + 1):
        if is_last := step == MAX_STEPS or history.tokens > room * FULL:
            history.add_note(ANSWER_NOW)
        response = await requests.send(history.messages, parameters, shown=False)
        if is_last or not response.tool_calls:
            break
        history.add_response(response)
        await Dispatch(bench, history, _OnlyReads(call)).run(response.tool_calls)
    if answer := (response.text or "").strip():
        return answer
    raise ToolError("The subagent came to no answer. Ask a narrower question, or search yourself.")
