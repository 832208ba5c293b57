"""Turns a conversation into a model's tokens, and its output into text, thoughts and tool calls."""

import json
import re
from collections.abc import Iterator

from tiller_providers.builtin.device.engine import Dialect, Engine, Json
from tiller_providers.builtin.device.process import Call, Piece

CALL = "\n".join([Dialect.call[0], "{}", Dialect.call[1]])
TOOL_INSTRUCTIONS = (
    "You can use these tools:\n{tools}\n\nTo use one, write this and wait for its result:\n{call}"
)

# A file may spell a control token. Tokenised in two halves, it stays text and ends no turn.
_CONTROL_TOKEN = re.compile(
    r"<(?=[|｜]|/?s>|[be]os>|\w{1,20}_of_\w{1,20}>|\w{1,20}\|>)|\[(?=/?INST])"
)
_SPLIT_MARK = "\ufdd0"  # Unicode keeps it for a program's own use

_NAME = re.compile(r'(?:"name"\s*:\s*"|<function=)([\w-]{1,64})')


def tokens_for(engine: Engine, messages: list[Json], tools: list[Json]) -> tuple[str, list[int]]:
    if not engine.dialect.native:
        messages = with_tools_as_text(messages, tools)
    messages = [
        message | {"content": _CONTROL_TOKEN.sub(rf"\g<0>{_SPLIT_MARK}", message["content"])}
        for message in messages
    ]
    prompt = engine.render(messages, tools if engine.dialect.native and tools else None)
    return prompt, [token for part in prompt.split(_SPLIT_MARK) for token in engine.tokenize(part)]


def with_tools_as_text(messages: list[Json], tools: list[Json]) -> list[Json]:
    """For a chat template without tools: writes tools and calls as text, and alternates roles."""
    if tools:
        instructions = TOOL_INSTRUCTIONS.format(
            tools="\n".join(_json(tool["function"]) for tool in tools),
            call=CALL.format('{"name": "the tool", "arguments": {…}}'),
        )
        at = sum(message["role"] == "system" for message in messages)
        messages = [*messages[:at], {"role": "system", "content": instructions}, *messages[at:]]
    turns: list[Json] = []
    for message in messages:
        role, text = message["role"], message["content"]
        if role == "tool":
            role, text = "user", f"<tool_response>\n{text}\n</tool_response>"
        calls = [CALL.format(_json(call["function"])) for call in message.get("tool_calls", [])]
        text = "\n".join(filter(None, [text, *calls]))
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += f"\n\n{text}"
        else:
            turns.append({"role": role, "content": text})
    return turns


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)


class ReplyReader:
    def __init__(self, dialect: Dialect, tools: list[Json], prompt: str) -> None:
        self._dialect = dialect
        self._tools = tools
        # For each part of a reply: the marks that end it, and what follows each.
        self._marks = {
            "text": {dialect.thought[0]: "thought"} | ({dialect.call[0]: "call"} if tools else {}),
            "thought": {dialect.thought[1]: "text"},
            "call": {dialect.call[1]: "text"} if dialect.call[1] else {},
        }
        self._part = "thought" if prompt.rstrip().endswith(dialect.thought[0]) else "text"
        self._held = ""  # it may be the start of a mark
        self._call: list[str] = []
        self._has_begun = False

    def feed(self, text: str) -> Iterator[Piece | Call]:
        text = self._held + text
        while found := [(text.find(m), m) for m in self._marks[self._part] if m in text]:
            at, mark = min(found)
            yield from self._take(text[:at])
            text = text[at:]
            if following := self._marks[self._part].get(mark):
                yield from self._end_call(whole=True)
                text, self._part, self._has_begun = text[len(mark) :], following, False
        starts = [mark[:n] for mark in self._marks[self._part] for n in range(len(mark))]
        self._held = max(filter(text.endswith, starts), key=len, default="")
        yield from self._take(text[: len(text) - len(self._held)])

    def finish(self, *, whole: bool) -> Iterator[Piece | Call]:
        """A call that was cut off must not run, however well its start parses."""
        yield from self._take(self._held)
        yield from self._end_call(whole=whole)

    def _take(self, text: str) -> Iterator[Piece]:
        if self._part == "call":
            self._call.append(text)
        elif text := text if self._has_begun else text.lstrip():
            self._has_begun = True
            # After the reply has begun, such a mark is only being talked about.
            if self._part == "text":
                self._marks["text"].pop(self._dialect.thought[0], None)
            yield Piece("thought" if self._part == "thought" else "text", text)

    def _end_call(self, *, whole: bool) -> Iterator[Call]:
        if self._part != "call":
            return
        text, self._call = "".join(self._call).strip(), []
        try:
            parsed = self._dialect.parse(text, self._tools) if whole else []
            calls = [_call(each) for each in (parsed if isinstance(parsed, list) else [parsed])]
        except Exception:  # each parser has errors of its own
            calls = []
        # What cannot be read goes on as a call with bad arguments, so that the model is told.
        name = _NAME.search(text)
        yield from calls or [Call(name[1] if name else "unknown", f"<unreadable>{text[:2000]}")]


def _call(parsed: Json) -> Call:
    arguments = parsed.get("arguments", parsed.get("parameters", {}))
    return Call(
        str(parsed["name"]), arguments if isinstance(arguments, str) else json.dumps(arguments)
    )
