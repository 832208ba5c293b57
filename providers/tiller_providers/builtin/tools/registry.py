"""Lists the tools for the model, and parses the model's calls."""

import hashlib
import inspect
from functools import cache, lru_cache
from typing import Any

import msgspec
from msgspec import Struct
from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from tiller_providers.builtin.tools.background import Process
from tiller_providers.builtin.tools.browser import BrowserAct, BrowserOpen
from tiller_providers.builtin.tools.edit import Edit, Write
from tiller_providers.builtin.tools.fetch import Fetch
from tiller_providers.builtin.tools.interaction import Ask, Plan
from tiller_providers.builtin.tools.mcp import McpCall, acceptable
from tiller_providers.builtin.tools.read import List, Read
from tiller_providers.builtin.tools.search import Explore, Glob, Grep
from tiller_providers.builtin.tools.shell import SANDBOX_NOTE, Shell
from tiller_providers.builtin.tools.skill import UseSkill
from tiller_providers.builtin.tools.tool import Tool, ToolError, Workbench
from tiller_providers.mcp.hub import McpTool

TOOLS: dict[str, type[Tool]] = {
    tool.name: tool
    for tool in (
        *(Read, List, Glob, Grep, Write, Edit, Shell, Plan, Ask, UseSkill),
        *(Process, Fetch, Explore, BrowserOpen, BrowserAct),
    )
}
# Checked here, but not sent: servers that compile a schema to a grammar refuse large counts.
_UNSAID = ("minLength", "maxLength", "maxItems")
_UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class Definitions(Struct):
    tools: list[ToolDefinition]
    hash: str


def definitions(bench: Workbench) -> Definitions:
    """The tools on offer. They depend on access, the sandbox and MCP, never on the focus."""
    own = _definitions(_offered(bench), bench.host.settings.permissions.sandbox)
    if not bench.hub.tools:
        return own
    mcp = _mcp_definitions(msgspec.json.encode(list(bench.hub.tools.values())))
    return Definitions(own.tools + mcp.tools, _hash([own.hash, mcp.hash]))


def parse(call: ToolCallPart, bench: Workbench) -> Tool:
    if served := bench.hub.tools.get(call.tool_name):
        try:
            return McpCall(tool=served, arguments=_arguments(call))
        except _UNREADABLE as error:
            raise ToolError(f"Invalid arguments: {error}. Give a JSON object.") from error
    if call.tool_name not in TOOLS:
        names = ", ".join([*_offered(bench), *bench.hub.tools])
        raise ToolError(f"There is no tool {call.tool_name[:80]!r}. Use one of: {names}.")
    tool = TOOLS[call.tool_name]
    try:
        given = {name: value for name, value in _arguments(call).items() if value is not None}
        return tool.model_validate(given)
    except ValidationError as error:
        faults = [(".".join(map(str, each["loc"])), each["msg"]) for each in error.errors()[:3]]
        problem = "; ".join(f"`{place[:80]}`: {message}" for place, message in faults)
    except _UNREADABLE as error:
        problem = str(error)
    fields = [name if f.is_required() else f"[{name}]" for name, f in tool.model_fields.items()]
    raise ToolError(
        f"Invalid arguments: {problem}. {tool.name} takes a JSON object with {', '.join(fields)}."
    )


def _arguments(call: ToolCallPart) -> dict[str, Any]:
    text = call.args if isinstance(call.args, str) else msgspec.json.encode(call.args or {})
    return msgspec.json.decode(text or "{}", type=dict[str, Any])


def _offered(bench: Workbench) -> tuple[str, ...]:
    return tuple(name for name, tool in TOOLS.items() if tool.is_offered(bench))


@cache
def _definitions(names: tuple[str, ...], sandboxed: bool) -> Definitions:
    tools = []
    for tool in (TOOLS[name] for name in names):
        description = " ".join((inspect.getdoc(tool) or "").split())
        schema = _schema(tool)
        if tool is Shell and sandboxed:
            description += f" {SANDBOX_NOTE}"
        tools.append(_defined(tool.name, description, schema))
    described = [(tool.name, tool.description, tool.parameters_json_schema) for tool in tools]
    return Definitions(tools, _hash(described))


@lru_cache(16)
def _mcp_definitions(listing: bytes) -> Definitions:
    served = msgspec.json.decode(listing, type=list[McpTool])
    tools = [_defined(tool.name, tool.description, acceptable(tool.schema)) for tool in served]
    return Definitions(tools, _hash(served))


def _defined(name: str, description: str, schema: dict[str, Any]) -> ToolDefinition:
    return ToolDefinition(
        name=name, description=description, parameters_json_schema=schema, strict=False
    )


def _hash(described: object) -> str:
    return hashlib.sha256(msgspec.json.encode(described)).hexdigest()[:12]


class _Untitled(GenerateJsonSchema):
    """A title only repeats the field's name, at a cost in tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _schema(tool: type[Tool]) -> dict[str, Any]:
    """The tool's JSON schema, with references inlined because many servers cannot follow them."""
    top = tool.model_json_schema(schema_generator=_Untitled)
    models = top.pop("$defs", {})

    def inline(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            node = models[node["$ref"].rpartition("/")[2]]
        unsaid = (*_UNSAID, "title", "description") if "properties" in node else _UNSAID
        return {key: inline(value) for key, value in node.items() if key not in unsaid}

    return {"required": [], **inline(top)}
