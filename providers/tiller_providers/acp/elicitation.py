"""Shows an agent's `elicitation/create` request to the user as a form."""

from tiller.model.events import Field, Option
from tiller.turn.forms import as_entered
from tiller.turn.provider import TurnHost
from tiller_providers.rpc.connection import INVALID_PARAMS, RpcError
from tiller_providers.rpc.fields import Json, at, table_at, tables_at, text_at

#: Agents: Fields in an agent's form.
MAX_FIELDS = 50
#: Agents: Options in a field of an agent's form.
MAX_OPTIONS = 100

_YES_OR_NO = [Option("true", "Yes"), Option("false", "No")]
BOUNDS = {"text": "Length", "several": "Items", "number": "imum", "integer": "imum"}


async def elicit(params: Json, host: TurnHost) -> Json:
    if params.get("mode", "form") != "form":
        raise RpcError(INVALID_PARAMS, "Tiller takes only the form mode.")
    properties = table_at(params, "requestedSchema.properties")
    required = at(params, "requestedSchema.required", list) or []
    fields = [_field(id, schema, id in required) for id, schema in properties.items()]
    if len(fields) > MAX_FIELDS or any(len(field.options) > MAX_OPTIONS for field in fields):
        raise RpcError(
            INVALID_PARAMS, f"A form has at most {MAX_FIELDS} fields of {MAX_OPTIONS} options."
        )
    text = text_at(params, "message") or "The agent asks:"
    if fields:
        values = await host.fill(text, fields)
    else:
        values = {} if await host.ask(text, ["Yes", "No"]) == "Yes" else None
    return {"action": "decline"} if values is None else {"action": "accept", "content": values}


def _field(id: str, schema: object, is_required: bool) -> Field:
    field = Field(id, text_at(schema, "title") or id, required=is_required)
    field.description, field.options = text_at(schema, "description"), _options(schema)
    field.is_secret = any(at(each, "isSecret", bool) for each in table_at(schema, "_meta").values())
    table = schema if isinstance(schema, dict) else {}
    match table.get("type"):
        case "array" if options := _options(table.get("items")):
            field.kind, field.options = "several", options
        case "boolean":
            field.kind, field.options = "boolean", _YES_OR_NO
        case "number" | "integer":
            field.kind = table["type"]
    field.default = as_entered(table.get("default"))
    bounds = [table.get(f"{end}{BOUNDS.get(field.kind)}") for end in ("min", "max")]
    field.least, field.most = (
        float(bound) if isinstance(bound, int | float) and abs(bound) < 1 << 53 else None
        for bound in bounds
    )
    return field


def _options(schema: object) -> list[Option]:
    titled = [
        Option(value, text_at(item, "title") or value, text_at(item, "description"))
        for item in [*tables_at(schema, "oneOf"), *tables_at(schema, "anyOf")]
        if (value := text_at(item, "const"))
    ]
    plain = at(schema, "enum", list) or []
    return titled or [Option(value, value) for value in plain if value and isinstance(value, str)]
