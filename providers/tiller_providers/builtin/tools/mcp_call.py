"""A call of an MCP server's tool."""

from typing import Any

import msgspec
from msgspec.structs import replace
from pydantic import InstanceOf

from tiller.events import ToolCall
from tiller.provider import Answered
from tiller.terms import Focus
from tiller_providers.acp.fields import Json, tables_at, text_at
from tiller_providers.builtin.tools.tool import Done, Tool
from tiller_providers.builtin.tools.workbench import Workbench
from tiller_providers.mcp.hub import McpTool


class McpCall(Tool):
    name = "mcp"

    tool: InstanceOf[McpTool]
    arguments: dict[str, Any]

    def needs(self) -> set[str]:
        return {"mcp-read" if self.tool.only_reads else "mcp-act"}

    def focus(self) -> Focus:
        return "inspect" if self.tool.only_reads else "verify"

    def subject(self) -> str:
        return self.tool.name

    def outgoing(self) -> list[str]:
        return [] if self.tool.only_reads else [msgspec.json.encode(self.arguments).decode()]

    async def describe(self, call: ToolCall, bench: Workbench) -> ToolCall:
        described = self.tool.describe(call.id, self.arguments)
        return replace(described, focus=call.focus, receipt=call.receipt)

    async def permit(self, call: ToolCall, bench: Workbench) -> Answered:
        answer = await super().permit(call, bench)
        if answer.allowed:  # so that the dispatch's last check sees the definitions of now
            await bench.hub.refresh(self.tool.server, bench.host)
        return answer

    async def run(self, call: ToolCall, bench: Workbench) -> Done:
        result = await bench.hub.call(self.tool, self.arguments, bench.host)
        return Done(_text_of(result), ok=not result.get("isError"))


def _text_of(result: Json) -> str:
    parts = [
        text_at(part, "text", "resource.text", "uri") or f"[{text_at(part, 'type')}, not shown]"
        for part in tables_at(result, "content")
    ]
    if not parts and "structuredContent" in result:
        return msgspec.json.encode(result["structuredContent"]).decode()
    return "\n".join(parts) or "It returned nothing."
