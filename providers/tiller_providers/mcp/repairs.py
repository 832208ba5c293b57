"""Makes a server's flawed answers valid, since the library and the agents refuse them whole."""

import json
from contextlib import suppress
from typing import Any

from mcp.types import ContentBlock
from pydantic import TypeAdapter

from tiller_providers.rpc.fields import Json, at, tables_at, text_at

_BLOCK: TypeAdapter[ContentBlock] = TypeAdapter(ContentBlock)
#: MCP: Parts of one result. The rest become one text.
MAX_PARTS = 1_000


async def repair(message: Any, call_next: Any) -> Any:
    """A middleware of the library's client."""
    result = await call_next(message)
    if message.method == "tools/list":
        tools = [_tool(each) for each in tables_at(result, "tools") if text_at(each, "name")]
        return result | {"tools": tools}
    if message.method == "tools/call" and result.get("resultType", "complete") == "complete":
        return whole_result(result)
    return result


def whole_result(result: Json) -> Json:
    """All that it holds, as content. Given structured content too, agents show only one of them."""
    rest = dict(result)
    rest.pop("_meta", None)  # for the client, not the model
    kept = {"resultType": rest.pop("resultType", "complete")}
    is_error = rest.pop("isError", None) in (True, "true")
    content, data = rest.pop("content", None), rest.pop("structuredContent", None)
    parts = content if isinstance(content, list) else [content]
    blocks = [_block(part) for part in parts[:MAX_PARTS] if part is not None]
    if more := parts[MAX_PARTS:]:
        blocks.append(_as_text(more))
    if data is not None and not any(_spells(block, data) for block in blocks):
        blocks.append(_as_text(data))
    if rest := {key: value for key, value in rest.items() if value is not None}:
        blocks.append(_as_text(rest))
    return kept | {"content": blocks, "isError": is_error}


def _block(part: object) -> Json:
    with suppress(ValueError):
        block = _BLOCK.validate_python(part, by_name=False)
        return block.model_dump(mode="json", by_alias=True, exclude_none=True)
    return _as_text(part)


def _as_text(value: object) -> Json:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return {"type": "text", "text": text}


def _spells(block: Json, data: object) -> bool:
    """Many servers send the same twice: as JSON in a text, or as a text wrapped in one key."""
    text = block.get("text")
    if text is None:
        return False
    if isinstance(data, dict) and list(data.values()) == [text]:
        return True
    with suppress(ValueError, RecursionError):
        return bool(data in (said := json.loads(text), {"result": said}))
    return False


def _tool(listed: Json) -> Json:
    schema = {**(at(listed, "inputSchema", dict) or {}), "type": "object"}
    for key, kind in (("properties", dict), ("required", list)):
        if not isinstance(schema.get(key), kind):
            schema.pop(key, None)
    return {
        "name": listed["name"],
        "description": text_at(listed, "description"),
        "inputSchema": schema,
        "annotations": {"readOnlyHint": at(listed, "annotations.readOnlyHint", bool) is True},
    }
