"""The tools of MCP servers: their calls, and their schemas as the model APIs accept them."""

from base64 import b64decode
from typing import Any

import msgspec
from msgspec.structs import replace
from pydantic import InstanceOf
from pydantic_ai.messages import BinaryContent

from tiller.model.enums import Focus
from tiller.model.events import ToolCall
from tiller.turn.attachments import MAX_BYTES, media_type_of
from tiller.turn.provider import Answered
from tiller_providers.builtin.tools.tool import Done, Tool, Workbench
from tiller_providers.mcp.hub import McpTool
from tiller_providers.rpc.fields import Json, at, table_at, tables_at, text_at

#: MCP: Images of one result that the built-in agent sees. It is told of the rest.
MAX_IMAGES = 4
_COMBINERS = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_COMBINERS, "enum", "not")
_DATA = ("const", "default", "enum", "examples")
_BY_NAME = ("properties", "$defs", "definitions")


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
        texts: list[str] = []
        images: list[BinaryContent] = []
        for part in tables_at(result, "content"):
            if bench.takes_images and len(images) < MAX_IMAGES and (image := _image(part)):
                images.append(image)
                texts.append(f"[Image {len(images)}, attached]")
            else:
                texts.append(_part_text(part))
        text = "\n".join(texts) or "It returned nothing."
        return Done(text, ok=not result.get("isError"), images=images)


def _image(part: Json) -> BinaryContent | None:
    """Only one that the model APIs take, whatever the server calls it."""
    try:
        content = b64decode(text_at(part, "data", "resource.blob"))
    except ValueError:
        return None
    kind = media_type_of(content)
    fits = kind.startswith("image/") and len(content) <= MAX_BYTES["image"]
    return BinaryContent(content, media_type=kind) if fits else None


def _part_text(part: Json) -> str:
    if part["type"] == "text":
        return text_at(part, "text")
    if part["type"] == "resource_link":
        return msgspec.json.encode(part).decode()
    about = text_at(part, "resource.uri", "mimeType")
    if text := text_at(part, "resource.text"):
        return f"[{about}]\n{text}"
    return f"[{part['type']} {about}, not shown]"


def acceptable(schema: Json) -> Json:
    """Flattens a top-level choice, which the model APIs refuse, into one object."""
    top = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    properties = table_at(schema, "properties")
    for key in _COMBINERS:
        for branch in (_resolved(each, schema) for each in tables_at(schema, key)):
            for name, field in table_at(branch, "properties").items():
                if name not in table_at(schema, "properties"):
                    known = properties.get(name, field)
                    properties = properties | {name: _either(known, field)}
            if key == "allOf" and (required := at(branch, "required", list)):
                known = at(top, "required", list) or []
                top["required"] = known + [name for name in required if name not in known]
    return dict(_with_items(top | {"type": "object", "properties": properties}))


def _either(known: Any, field: Any) -> Any:
    choices = tables_at(known, "anyOf") or [known]
    return known if field == known or field in choices else {"anyOf": [*choices, field]}


def _resolved(branch: Json, schema: Json) -> Json:
    reference = at(branch, "$ref", str) or ""
    return table_at(schema, reference.removeprefix("#/").replace("/", ".")) or branch


def _with_items(node: Any) -> Any:
    """OpenAI refuses an array that does not say what it holds."""
    if isinstance(node, list):
        return list(map(_with_items, node))
    if not isinstance(node, dict):
        return node
    walked = {}
    for key, value in node.items():
        if key in _BY_NAME and isinstance(value, dict):
            walked[key] = {name: _with_items(each) for name, each in value.items()}
        else:
            walked[key] = value if key in _DATA else _with_items(value)
    if "array" in (at(node, "type", list) or [node.get("type")]):
        walked.setdefault("items", {})
    return walked
