"""Builds whole tool calls from the pieces that an agent sends."""

import os
import shlex
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import get_args

import msgspec
from msgspec.structs import replace

from tiller.base.ids import new_id
from tiller.base.redaction import mask_secrets
from tiller.model.events import Diff, ToolCall, ToolKind, ToolStatus
from tiller_providers.acp.definition import Dialect
from tiller_providers.rpc.fields import Json, at, table_at, tables_at, text_at

#: Agents: A tool call's output, in characters. The middle is left out.
MAX_OUTPUT = 32_000
#: Agents: Each side of a diff in a tool call, in characters. Only the path is shown.
MAX_DIFF = 1_000_000
_MAX_TITLE = 2_000
_KINDS: dict[str, ToolKind] = {kind: kind for kind in get_args(ToolKind)}
_STATUSES: dict[str, ToolStatus] = {status: status for status in get_args(ToolStatus)}
_OUTPUT_PLACES = (
    "_meta.terminal_output.data",
    "rawOutput",
    "rawOutput.formatted_output",
    "rawOutput.output",
)
_PATH_PLACES = ("file_path", "filePath", "path")


class ToolCalls:
    def __init__(self, workspace: Path, dialect: Dialect) -> None:
        self._workspace = workspace
        self._dialect = dialect
        self.by_id: dict[str, ToolCall] = {}
        self._open: dict[str, ToolCall] = {}
        self._streaming: set[str] = set()
        self._for_the_gate: dict[str, Json] = {}

    @property
    def open(self) -> list[ToolCall]:
        return list(self._open.values())

    def merge(self, piece: Json) -> tuple[ToolCall, bool]:
        """The call with this piece merged in, and whether it changed."""
        id = text_at(piece, "toolCallId") or new_id("call")
        before = self.by_id.get(id)
        call = replace(before) if before else ToolCall(id, "Tool call")
        if kind := text_at(piece, "kind"):
            call.kind = _KINDS.get(kind, "other")
        call.status = _STATUSES.get(text_at(piece, "status"), call.status)
        call.title = clip(text_at(piece, "title"), _MAX_TITLE) or call.title
        call.parent = text_at(piece, self._dialect.parent_at) or call.parent
        self._read_files(call, piece)
        self._read_input(call, piece)
        self._read_output(call, piece)
        if call.kind == "edit" or call.diffs:
            self._drop_secrets(call)
        self.by_id[id] = self._open[id] = call
        if call.status not in ("pending", "in_progress"):
            del self._open[id]
        signs = self._dialect.gate_call_when
        if call.status in ("completed", "failed"):  # a model may use the id again
            self._for_the_gate.pop(id, None)
            self._streaming.discard(id)
        elif signs and all(at(piece, place, type(sign)) == sign for place, sign in signs.items()):
            self._for_the_gate[id] = piece
        return call, call != before

    def for_the_gate(self, call: ToolCall) -> Json | None:
        """The piece that showed it to be a call to Tiller's MCP gate, if it is one."""
        return None if call.command or call.paths else self._for_the_gate.get(call.id)

    @cached_property
    def _is_protected(self) -> Callable[[str], bool]:
        from tiller.permissions.paths import protection

        return protection(self._workspace)

    def _drop_secrets(self, call: ToolCall) -> None:
        """A request to overwrite a protected file carries its old text. That is never stored."""
        if any(map(self._is_protected, call.paths)):
            call.diffs = [diff for diff in call.diffs if not self._is_protected(diff.path)]
            call.input = ""

    def _absolute(self, path: str) -> str:
        return os.path.join(self._workspace, os.path.expanduser(path.replace("\0", "\ufffd")))

    def _read_files(self, call: ToolCall, piece: Json) -> None:
        diffs = [
            Diff(self._absolute(path), at(item, "oldText", str), text_at(item, "newText"))
            for item in tables_at(piece, "content")
            if item.get("type") == "diff" and (path := text_at(item, "path"))
        ]
        if diffs:
            call.diffs = [diff for diff in diffs if is_showable(diff)]
        named = [text_at(place, "path") for place in tables_at(piece, "locations")]
        if call.kind in ("read", "search", "edit", "delete", "move"):
            named.append(text_at(table_at(piece, "rawInput"), *_PATH_PLACES))
        # Paths only add up, so that a request is judged on every file that its call has named.
        paths = [*call.paths, *map(self._absolute, filter(None, named)), *(d.path for d in diffs)]
        call.paths = list(dict.fromkeys(paths))

    def _read_input(self, call: ToolCall, piece: Json) -> None:
        arguments = piece.get("rawInput")
        if call.kind != "execute":
            call.command = None
        elif command := self._command(piece):
            call.command = command
            if folder := text_at(arguments, "workdir", "directory", "cwd"):
                call.cwd = self._absolute(folder)
        if call.command or call.diffs:
            call.input = ""
        elif arguments:
            call.input = clip(msgspec.json.encode(arguments).decode(), MAX_OUTPUT)

    def _command(self, piece: Json) -> str:
        if words := at(piece, "rawInput.command", list):
            return shlex.join(map(str, words))
        in_title = text_at(piece, "title") if self._dialect.command_in_title else ""
        return text_at(piece, "rawInput.command") or in_title

    def _read_output(self, call: ToolCall, piece: Json) -> None:
        texts = [text_at(item, "content.text") for item in tables_at(piece, "content")]
        if output := "\n".join(filter(None, texts)) or text_at(piece, *_OUTPUT_PLACES):
            call.output = clip(output, MAX_OUTPUT)
        elif more := text_at(piece, "_meta.terminal_output_delta.data"):
            before = call.output if call.id in self._streaming else ""  # that was its description
            self._streaming.add(call.id)
            call.output = clip(before + more, MAX_OUTPUT)
        elif piece.get("content") == [] and call.id not in self._streaming:
            call.output = ""


def is_showable(diff: Diff) -> bool:
    return max(len(diff.old or ""), len(diff.new)) <= MAX_DIFF


def clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    text = mask_secrets(text)  # first, or the cut could leave half a key that nothing recognises
    return f"{text[: limit // 2]}\n[… left out …]\n{text[-limit // 2 :]}"
