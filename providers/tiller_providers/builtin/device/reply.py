"""Splits what a model writes into text, thoughts and tool calls, as it arrives."""

import json
import re
from collections.abc import Iterator

from tiller_providers.builtin.device.engine import Dialect, Json
from tiller_providers.builtin.device.process import Call, Piece

_NAME = re.compile(r'(?:"name"\s*:\s*"|<function=)([\w-]{1,64})')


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
