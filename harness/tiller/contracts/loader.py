"""Imports a task file and checks it against the protocol. This runs in the task's own process."""

import difflib
import importlib.util
import inspect
import sys
import traceback
from dataclasses import dataclass, is_dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec

from tiller.contracts import messages
from tiller.contracts.api import Budget, Stop, Task, Tool

#: Authored: Tools of one task.
MAX_TOOLS = 50
MODULE = "tiller_task"


@dataclass
class Contract:
    file: Path
    task: type[Task[Any, Any]]
    inputs: type
    state: type
    tools: dict[str, tuple[Tool, Any]]  # each with its method, in the author's order
    outline: messages.Outline

    def read_inputs(self, text: str) -> Any:
        given = msgspec.json.decode(text)
        known = list(self.outline.inputs.get("properties", {}))
        for name in given:
            if name not in known and not self.outline.inputs.get("additionalProperties"):
                near = difflib.get_close_matches(name, known, n=1)
                cure = f"Did you mean `{near[0]}`?" if near else f"It takes: {', '.join(known)}."
                raise Stop("failed", "bad_inputs", f"The task has no input `{name}`. {cure}")
        if _is_pydantic(self.inputs):
            return _validated(self.inputs, text)
        try:
            return msgspec.json.decode(text, type=self.inputs)
        except msgspec.ValidationError as error:
            raise Stop("failed", "bad_inputs", f"The inputs do not fit: {error}") from error


def load(file: Path) -> Contract:
    module = _import_file(file)
    found = [
        value
        for value in vars(module).values()
        if inspect.isclass(value) and issubclass(value, Task) and value.__module__ == MODULE
    ]
    found = [task for task in dict.fromkeys(found) if not task.__subclasses__()]
    if len(found) != 1:
        raise _bad_contract(f"A task file defines one subclass of Task. This one has {len(found)}.")
    (task,) = found
    if missing := sorted(task.__abstractmethods__):
        raise _bad_contract(
            f"{task.__name__} lacks {' and '.join(f'`{name}`' for name in missing)}."
        )
    inputs, state = _types(task)
    tools = _tools(task)
    outlines = [
        messages.ToolOutline(name, tool.description, tool.effect, list(tool.parameters))
        for name, (tool, _) in tools.items()
    ]
    description = inspect.cleandoc(vars(task).get("__doc__") or module.__doc__ or task.__name__)
    outline = messages.Outline(
        description, outlines, _schema(inputs), _budget(task), str(task.example_goal)
    )
    return Contract(file, task, inputs, state, tools, outline)


def describe_error(error: BaseException, file: Path) -> str:
    """The error, with the last line of the task's file in its traceback."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
    where = f" ({file.name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {str(error)[:1000]}".removesuffix(": ") + where


def _import_file(file: Path) -> Any:
    sys.path.append(str(file.parent))  # last, so that a neighbour hides no library
    loader = SourceFileLoader(MODULE, str(file))
    spec = importlib.util.spec_from_file_location(MODULE, file, loader=loader)
    assert spec
    module = sys.modules[MODULE] = importlib.util.module_from_spec(spec)
    try:
        # From the source: cached bytecode misses an edit within the same second.
        exec(loader.source_to_code(file.read_bytes(), file), vars(module))
    except (Exception, SystemExit) as error:
        detail = f"{file.name} cannot be imported. {describe_error(error, file)}"
        raise Stop("failed", "import_failed", detail) from error
    return module


def _types(task: type) -> tuple[type, type]:
    bases = [base for cls in task.__mro__ for base in vars(cls).get("__orig_bases__", ())]
    kinds = next((get_args(base) for base in bases if get_origin(base) is Task), ())
    if not kinds or not (_is_plain(kinds[0]) or _is_pydantic(kinds[0])) or not _is_plain(kinds[1]):
        raise _bad_contract(
            f"Declare it as `{task.__name__}(Task[Inputs, State])`, with two dataclasses. "
            "Inputs may also be a pydantic model."
        )
    inputs, state = kinds
    try:
        msgspec.json.decode(msgspec.json.encode(state()), type=state)
    except Exception as error:
        detail = f"{state.__name__} needs a default for each field, and must fit in JSON: {error}"
        raise _bad_contract(detail) from error
    return inputs, state


def _is_plain(kind: Any) -> bool:
    return is_dataclass(kind) or isinstance(kind, msgspec.StructMeta)


def _is_pydantic(kind: Any) -> bool:
    """Checked without importing pydantic, which is slow to load."""
    return hasattr(kind, "__pydantic_validator__")


def _validated(model: type, text: str) -> Any:
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(model).validate_json(text)
    except ValidationError as error:
        problems = "; ".join(
            f"`{'.'.join(map(str, each['loc']))}`: {each['msg']}" if each["loc"] else each["msg"]
            for each in error.errors()
        )
        raise Stop("failed", "bad_inputs", f"The inputs do not fit: {problems}") from error


def _schema(inputs: type) -> dict[str, Any]:
    """The JSON schema, with the inputs' own properties at the top."""
    try:
        if _is_pydantic(inputs):
            from pydantic import TypeAdapter

            whole = TypeAdapter(inputs).json_schema()
        else:
            whole = msgspec.json.schema(inputs)
    except Exception as error:
        raise _bad_contract(f"{inputs.__name__} must fit in JSON: {error}") from error
    if "$ref" not in whole:
        return whole
    definitions = whole["$defs"]
    own: dict[str, Any] = definitions[whole["$ref"].rpartition("/")[2]]
    is_nested = b'"$ref"' in msgspec.json.encode(own)
    return own | {"$defs": definitions} if is_nested else own


def _budget(task: type) -> Budget:
    budget = getattr(task, "budget", None)
    if not isinstance(budget, Budget):
        raise _bad_contract(f"{task.__name__} lacks a budget, such as `budget = Budget(steps=40)`.")
    try:
        return msgspec.convert(msgspec.structs.asdict(budget), Budget)
    except msgspec.ValidationError as error:
        raise _bad_contract(f"The budget is out of bounds: {error}") from error


def _tools(task: type) -> dict[str, tuple[Tool, Any]]:
    members = {name: v for cls in reversed(task.__mro__) for name, v in vars(cls).items()}
    tools = {}
    for name, method in members.items():
        if isinstance(tool := getattr(method, "tool", None), Tool):
            _check_tool(name, tool, method)
            tools[name.removesuffix("_")] = tool, method
    if not 0 < len(tools) <= MAX_TOOLS:
        raise _bad_contract(f'A task has 1 to {MAX_TOOLS} methods marked `@tool("What it does")`.')
    return tools


def _check_tool(name: str, tool: Tool, method: Any) -> None:
    if hasattr(Task, name) or name in Task.__annotations__:
        raise _bad_contract(f"Task has its own `{name}`. Write `{name}_` for a tool of that name.")
    if not isinstance(tool.description, str) or not tool.description.strip():
        raise _bad_contract(f"The tool `{name}` needs a description.")
    if tool.when is not None and not callable(tool.when):
        raise _bad_contract(f"`when` of `{name}` must be a function of the task.")
    if (taken := set(arguments_of(method))) != (listed := set(tool.parameters)):
        odd = ", ".join(sorted(taken ^ listed))
        raise _bad_contract(
            f"Each parameter of `{name}` needs candidates, and nothing else does: {odd}."
        )
    earlier: set[str] = set()
    for parameter, candidates in tool.parameters.items():
        if not callable(candidates):
            raise _bad_contract(f"The candidates of `{name}.{parameter}` must come from a method.")
        if later := set(arguments_of(candidates)) - earlier:
            raise _bad_contract(
                f"The candidates of `{name}.{parameter}` take `{min(later)}`, "
                "which is no earlier parameter."
            )
        earlier.add(parameter)


def arguments_of(method: Any) -> list[str]:
    return list(inspect.signature(method).parameters)[1:]


def _bad_contract(detail: str) -> Stop:
    return Stop("failed", "bad_contract", detail)
