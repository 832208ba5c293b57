"""The conversation as the model sees it. It only grows, and each addition is stored at once."""

from dataclasses import replace
from functools import cached_property
from typing import cast

import msgspec
from msgspec import Raw, Struct
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from tiller.base import redaction
from tiller.base.ids import new_id
from tiller.base.secret_patterns import find_secrets
from tiller.model.events import PlanEntry
from tiller.store.compaction import Manifest
from tiller.store.tasks import ProviderLog
from tiller_providers.builtin import content, masks

SMALLEST_COUNT = 500  # the instructions alone take more, so a lower count is no true one
INTERRUPTED = "The turn was stopped before this call ended. It may have run in part, or not at all."


class Memory(Struct, tag="memory", omit_defaults=True):
    """What the agent knows apart from its messages."""

    plan: list[PlanEntry] | None = None
    seen: dict[str, str] = {}  # by path, a stamp of each file as the model last read or wrote it
    instructed: set[str] = set()  # the folders whose AGENTS.md is among the messages
    notes: set[str] = set()  # Tiller's own, among the messages
    opens_with_summary: bool = False
    has_seen_masks: bool = False  # of secrets

    def update(self, changes: "Memory") -> None:
        self.notes |= changes.notes
        self.opens_with_summary |= changes.opens_with_summary
        self.has_seen_masks |= changes.has_seen_masks
        self.instructed |= changes.instructed
        self.seen |= changes.seen
        if changes.plan is not None:
            self.plan = changes.plan


class _Message(Struct, tag="message"):
    body: Raw


class _Note(Struct, tag="note"):
    text: str


_decode = msgspec.json.Decoder(_Message | _Note | Memory).decode


class History:
    """Requests and responses take turns, starting with a request."""

    def __init__(self, log: ProviderLog | None) -> None:
        """With no `log`, as for a subagent, nothing is stored."""
        self._log = log
        self._call_ids: set[str] = set()
        self._unanswered: dict[str, ToolCallPart] = {}
        self._tokens_counted = 0  # by the server, up to its last response
        self._characters_since = 0
        self._words = self._words_counted = self._input_counted = 0
        self.pasted: set[str] = set()  # secrets from the user: the model gets them, the log not
        self.messages: list[ModelMessage] = []
        self.memory = Memory()

    @cached_property
    def manifest(self) -> Manifest:
        assert self._log
        return Manifest(self._log.database, self._log.task)

    @property
    def tokens(self) -> int:
        """An estimate that errs on the high side."""
        return self._tokens_counted + self._characters_since // 3

    def was_cut(self, input_tokens: int, *, is_count_exact: bool) -> bool:
        """Whether a server that read so many tokens cannot have read all of the messages.

        A word takes at least one token. An exact count must also have grown since the last one.
        """
        least = self._words
        if is_count_exact and self._input_counted:
            least = max(least, self._input_counted + self._words - self._words_counted)
        return SMALLEST_COUNT <= input_tokens < least * 0.9

    def load(self) -> None:
        """A log that cannot be read leaves the history empty, so that the host hands over."""
        try:
            for entry in map(_decode, self._log.read() if self._log else []):
                if isinstance(entry, Memory):
                    self.memory.update(entry)
                elif isinstance(entry, _Note):
                    self._extend_last_part(entry.text)
                else:
                    self._take(ModelMessagesTypeAdapter.validate_json(bytes(entry.body))[0])
        except (ValueError, IndexError):
            self.start_afresh()

    def from_user(self, text: str) -> str:
        """Takes note of the secrets in what the user typed, and returns it as it is."""
        self.pasted.update(text[start:end] for start, end in find_secrets(text, typed=True))
        self.pasted.update(text[start:end] for start, end in redaction.known_spans(text))
        return text

    def add_prompt(self, prompt: content.Content) -> None:
        for call in list(self._unanswered.values()):
            self.add_result(call, INTERRUPTED, Memory())
        self._input_counted = 0  # chat templates drop the reasoning that precedes a prompt
        self._add(ModelRequest([UserPromptPart(prompt)]))

    def add_response(self, response: ModelResponse) -> None:
        for call in response.tool_calls:
            if not call.tool_call_id or call.tool_call_id in self._call_ids:
                call.tool_call_id = new_id("call")  # some servers give every call the same id
            self._call_ids.add(call.tool_call_id)
        self._add(response)

    def add_result(self, call: ToolCallPart, given: content.Content, learned: Memory) -> None:
        self.memory.update(learned)
        result = ModelRequest([ToolReturnPart(call.tool_name, given, call.tool_call_id)])
        self._add(result, *([learned] if learned != Memory() else []))

    def add_note(self, text: str) -> None:
        """At the end of the unsent request. As a message of its own it would look like a new
        prompt, which some servers refuse after a tool result and others drop reasoning for."""
        self._store(_Note(text))
        self._extend_last_part(text)

    def has_noted(self, text: str) -> bool:
        return any(text in note for note in self.memory.notes)

    def forget_notes_before(self, index: int) -> None:
        parts = [part for message in self.messages[index:] for part in message.parts]
        later = "\0".join(map(content.text_in, parts))
        self.memory.notes = {note for note in self.memory.notes if note in later}

    def start_afresh(self) -> None:
        self.memory.notes, self.memory.opens_with_summary = set(), False
        self.manifest.drop_all()
        self.rewrite([])

    def drop_media(self) -> bool:
        """Removes images and PDF files. Returns whether there were any."""
        return self._rewrite_if_other(list(map(content.without_media, self.messages)))

    def drop_thinking(self) -> bool:
        """Removes the model's reasoning. Returns whether there was any."""
        plain = [
            replace(each, parts=[part for part in each.parts if not isinstance(part, ThinkingPart)])
            if isinstance(each, ModelResponse)
            else each
            for each in self.messages
        ]
        return self._rewrite_if_other(plain)

    def rewrite(self, messages: list[ModelMessage]) -> None:
        self._store(*messages, self.memory, replace=True)
        self.messages, self._unanswered, self._words = [], {}, 0
        for message in messages:
            self._take(message)
        self._tokens_counted, self._characters_since = 0, sum(map(length, messages))
        self._input_counted = 0

    def _rewrite_if_other(self, messages: list[ModelMessage]) -> bool:
        if is_other := messages != self.messages:
            self.rewrite(messages)
        return is_other

    def _add(self, message: ModelMessage, *learned: Memory) -> None:
        self._store(message, *learned)
        self._take(message)

    def _store(self, *entries: ModelMessage | _Note | Memory, replace: bool = False) -> None:
        if self._log:
            self._log.write(list(map(self._stored, entries)), replace=replace)

    def _stored(self, entry: ModelMessage | _Note | Memory) -> bytes:
        if not isinstance(entry, Struct):
            message = _Message(Raw(ModelMessagesTypeAdapter.dump_json([entry])))
            return msgspec.json.encode(redaction.masked(message, self.pasted))
        return msgspec.json.encode(redaction.masked(entry, self.pasted))

    def _take(self, message: ModelMessage) -> None:
        self._characters_since += length(message)
        if isinstance(message, ModelResponse):
            self._unanswered = {call.tool_call_id: call for call in message.tool_calls}
            self._call_ids.update(self._unanswered)
            if message.usage.input_tokens:
                self._tokens_counted, self._characters_since = message.usage.total_tokens, 0
                self._input_counted, self._words_counted = message.usage.input_tokens, self._words
        else:
            for part in message.parts:
                text = content.text_in(part)
                # Some servers only estimate their count, at four characters a token.
                self._words += min(len(text.split()), len(text) // 4)
                self.memory.has_seen_masks |= _shows_a_mask(part)
                if isinstance(part, ToolReturnPart):
                    self._unanswered.pop(part.tool_call_id, None)
            if self.messages and isinstance(last := self.messages[-1], ModelRequest):
                self.messages[-1] = ModelRequest([*last.parts, *message.parts])
                return
        self.messages.append(message)

    def _extend_last_part(self, text: str) -> None:
        self.memory.notes.add(text)
        *earlier, last = self.messages[-1].parts
        last = cast(UserPromptPart, last)  # or a tool's result, which also has `content`
        self.messages[-1] = ModelRequest(
            [*earlier, replace(last, content=content.extended(last.content, text))]
        )


def length(message: ModelMessage) -> int:
    return sum(
        content.length(cast(content.Content, part.content))
        if isinstance(part, UserPromptPart | ToolReturnPart)
        else len(str(part.args if isinstance(part, ToolCallPart) else getattr(part, "content", "")))
        for part in message.parts
    )


def _shows_a_mask(part: ModelRequestPart) -> bool:
    """In what `read` and `grep` return, a mask with no tag is the file's own text."""
    text = content.text_in(part)
    is_file = isinstance(part, ToolReturnPart) and part.tool_name in ("read", "grep")
    return bool(masks.TAGGED.search(text) or (not is_file and masks.UNTAGGED.search(text)))
