"""An agent's questions, in each of the shapes that they come in, put to the user as a form."""

from itertools import islice

import msgspec

from tiller.model.events import Field, FieldValue, Option
from tiller.turn.forms import as_entered, summary
from tiller.turn.provider import TurnHost
from tiller_providers.rpc.connection import INVALID_PARAMS, RpcError
from tiller_providers.rpc.fields import Json, at, table_at, tables_at, text_at

#: Agents: Fields in an agent's form.
MAX_FIELDS = 50
#: Agents: Options in a field of an agent's form.
MAX_OPTIONS = 100
#: Agents: An agent's form, in bytes.
MAX_FORM_BYTES = 500_000
_YES_OR_NO = [Option("true", "Yes"), Option("false", "No")]
BOUNDS = {"text": "Length", "several": "Items", "number": "imum", "integer": "imum"}
_ASKS = "The agent asks:"


async def elicit(params: Json, host: TurnHost) -> Json:
    """Shows an `elicitation/create` request to the user as a form."""
    if params.get("mode", "form") != "form":
        raise RpcError(INVALID_PARAMS, "Tiller takes only the form mode.")
    _refuse_if_long(params)
    properties = islice(table_at(params, "requestedSchema.properties").items(), MAX_FIELDS + 1)
    required = at(params, "requestedSchema.required", list) or []
    fields = [_field(id, schema, id in required) for id, schema in properties]
    text = text_at(params, "message") or _ASKS
    if fields:
        values = await _fill(host, text, fields)
    else:
        values = {} if await host.ask(text, ["Yes", "No"]) == "Yes" else None
    return {"action": "decline"} if values is None else {"action": "accept", "content": values}


def in_words(params: Json, content: Json) -> str:
    """The answer to an `elicitation/create` request, as a prompt."""
    properties = table_at(params, "requestedSchema.properties")
    fields = [_field(id, schema, False) for id, schema in properties.items()]
    return f"You asked: {text_at(params, 'message')}\n\nMy answer: {summary(fields, content)}"


async def answers_by_number(questions: list[Json], host: TurnHost) -> dict[str, str] | None:
    """For questions that come in a tool's input. Each can also be answered in the user's words."""
    _refuse_if_long(questions)
    fields = []
    for number, question in enumerate(questions):
        options = [
            Option(label, label, text_at(option, "description"))
            for option in tables_at(question, "options")
            if (label := text_at(option, "label"))
        ]
        field = Field(str(number), text_at(question, "question"), options=options)
        if options and question.get("multiSelect") is True:
            field.kind = "several"
        fields += [field, Field(f"{number} other", "Or in your own words")] if options else [field]
    if (values := await _fill(host, _ASKS, fields)) is None:
        return None
    answers = {
        id: ", ".join([*as_entered(values.get(id)), *as_entered(values.get(f"{id} other"))])
        for id in map(str, range(len(questions)))
    }
    return {id: answer for id, answer in answers.items() if answer}


async def picks_by_id(params: Json, host: TurnHost) -> dict[str, list[str]] | None:
    """For questions and options that each have an id."""
    _refuse_if_long(params)
    fields = []
    for question in tables_at(params, "questions"):
        options = [
            Option(text_at(option, "id"), text_at(option, "label", "id"))
            for option in tables_at(question, "options")
        ]
        fields.append(Field(text_at(question, "id"), text_at(question, "prompt"), options=options))
        if options and question.get("allowMultiple") is True:
            fields[-1].kind = "several"
    if not fields:
        raise RpcError(INVALID_PARAMS, "The request has no question.")
    values = await _fill(host, text_at(params, "title") or _ASKS, fields)
    return {id: as_entered(value) for id, value in values.items()} if values else None


def _refuse_if_long(form: object) -> None:
    if len(msgspec.json.encode(form)) > MAX_FORM_BYTES:
        raise RpcError(INVALID_PARAMS, f"A form has at most {MAX_FORM_BYTES:,} bytes.")


async def _fill(host: TurnHost, text: str, fields: list[Field]) -> dict[str, FieldValue] | None:
    if len(fields) > MAX_FIELDS or any(len(field.options) > MAX_OPTIONS for field in fields):
        raise RpcError(
            INVALID_PARAMS, f"A form has at most {MAX_FIELDS} fields of {MAX_OPTIONS} options."
        )
    return await host.fill(text, fields)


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
