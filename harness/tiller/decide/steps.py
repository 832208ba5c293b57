"""Summarises the built-in agent's steps for the focus family, without any file content."""

import re
from collections.abc import Mapping, Sequence, Set
from functools import lru_cache
from typing import Any

from msgspec import Struct

from tiller.base import redaction
from tiller.decide import step_patterns as patterns
from tiller.decide.scrub import scrub
from tiller.model.terms import Focus

# The head learned from steps cut to these sizes, so live steps are cut alike.
INPUT_HEAD = 200
OUTPUT_END = 148
TARGET_LENGTH = 100

# The kinds are the tool names of recorded rows. The built-in agent's names map onto them.
_KINDS = {"read", "search", "edit", "write", "run", "vcs", "fs", "setup", "web", "delegate", "ask"}
_SEARCH_TOOLS = {"list", "glob", "grep"}

_FILE_NAME = re.compile(r"(?<![\w.-])[\w-]+(?:\.[\w-]+)*\.[a-z]{1,4}\b(?![(.]\w)")
_IDENTIFIER = re.compile(r"\b(?:[A-Za-z]+_\w+|[A-Za-z][a-z]+[A-Z]\w+)")
_PREAMBLE = re.compile(r"^(\*\*\* \w+ File: |cd \S+ *(&&|;|\n)\s*)")
_LINE_RANGE = re.compile(r"(\d{1,7}),(\d{1,7})p")
_WRITERS = r"echo|printf|perl|sed(?! -n)(?: -i)?"
_QUOTED = r"""'[^']*(?:'|$)|"(?:\\.|[^"\\])*(?:"|\\?$)"""
# A command can carry a file's text or a password, and each of these is a place for it.
_CARRIED_TEXT = re.compile(
    "|".join(
        [
            rf"""\b(?P<program>{_WRITERS})(?=[\s'"])(?:{_QUOTED}|\\.|[^'"|;&>])*""",
            _QUOTED,
            r"""(?:(?<==)|(?<=://))[^\s'"]+""",
            r"(?<=<<<).*",
        ]
    ),
    re.DOTALL,
)


class Digest(Struct, frozen=True):
    focus: Focus
    kind: str  # the same for every agent
    subject: str
    ok: bool | None
    troubled: bool  # a run whose output speaks of failure, whatever its exit status
    batch: bool
    target: str  # a path, or the head of a command
    signals: str
    # For comparing steps. These stay out of the state.
    files: frozenset[str]
    files_shown: frozenset[str]
    names: frozenset[str]
    names_shown: frozenset[str]
    input_hash: int
    output_hash: int


def digest(
    focus: Focus, tool: str, input: str, ok: bool | None, output: str, batch: bool
) -> Digest:
    """Looks only at the ends of long text, so that its cost is bounded."""
    if len(output) > 2 * OUTPUT_END + 4:
        output = f"{output[: OUTPUT_END - 1]}\n...\n{output[-OUTPUT_END:]}"
    return _digest(focus, tool, input[: INPUT_HEAD * 4], ok, output, batch)


@lru_cache(maxsize=1024)
def _digest(
    focus: Focus, tool: str, input: str, ok: bool | None, output: str, batch: bool
) -> Digest:
    input = redaction.mask(input)[:INPUT_HEAD]
    call = _PREAMBLE.sub("", input) if focus != "answer" else ""
    first_line, _, text = call.partition("\n")
    # A word that was cut could be half of a key, which nothing would recognise.
    whole_words = re.sub(r"(?<!\S)\S+\Z", "", call) if len(input) == INPUT_HEAD else call
    head = scrub(_CARRIED_TEXT.sub(_blank, whole_words).partition("\n")[0])
    kind = _kind(focus, tool, head)
    is_pattern = tool == "grep" or (tool == "search" and not patterns.READING.found(head))
    target = "" if is_pattern or kind in {"delegate", "other"} else head[:TARGET_LENGTH]
    if ok and kind in {"edit", "write"} and " " not in target:
        output = ""  # the success message differs between agents, and says nothing more
    ending = _output_signals(output)
    return Digest(
        focus,
        kind,
        patterns.SUBJECT.first(target, "code"),
        ok,
        focus == "verify"
        and not patterns.TROUBLE.isdisjoint(ending)
        and "none-failed" not in ending,
        batch,
        target,
        " ".join([f"input-{_scale(len(input))}", *_input_signals(first_line, text), *ending]),
        file_names(first_line),
        file_names(output),
        identifiers(call),
        identifiers(output),
        hash(call),
        hash(output),
    )


def file_names(text: str) -> frozenset[str]:
    return frozenset(_FILE_NAME.findall(text.lower()))


def identifiers(text: str) -> frozenset[str]:
    return frozenset(_IDENTIFIER.findall(text))


def _blank(match: re.Match[str]) -> str:
    return f"{match['program']} … " if match["program"] else "…"


def _kind(focus: Focus, tool: str, head: str) -> str:
    if tool in _SEARCH_TOOLS:
        return "search"
    if tool != "shell":
        return tool if tool in _KINDS else "other"
    if focus == "inspect":
        return patterns.READING.first(head, "read")
    return patterns.CHANGING.first(head, "setup") if focus == "implement" else "run"


def _input_signals(first_line: str, text: str) -> list[str]:
    signals = []
    if text:
        signals += ["text", *(f"text-{sign}" for sign in patterns.TEXT.found(text.lstrip("@\n")))]
    if lines := _LINE_RANGE.search(first_line):
        signals.append(f"range-{_scale(abs(int(lines[2]) - int(lines[1])))}")
    return signals


def _output_signals(output: str) -> list[str]:
    output = re.sub(r"[ \t]+", " ", output).strip().lower()
    lines = output.splitlines()
    signals = [f"output-{_scale(len(output))}", f"lines-{_scale(len(lines) * 8)}"]
    signals += patterns.OUTPUT.found(output)
    signals += [f"last-{sign}" for sign in patterns.OUTPUT.found("".join(lines[-1:]))]
    if numbers := re.findall(r"(?m)^ ?(\d{1,6})[:→ ]", output):
        signals.append(f"span-{_scale(abs(int(numbers[-1]) - int(numbers[0])))}")
    return signals


def _scale(size: int) -> int:
    """A logarithmic size class, with two classes for each doubling."""
    return (size * size).bit_length()


RECENT = 6  # steps that are described in full


def describe_history(task: str, steps: Sequence[Digest]) -> dict[str, Any]:
    named, task_names = _mentions(task)
    touched: dict[str, set[str]] = {"read": set(), "edit": set(), "write": set(), "run": set()}
    recent = []
    for index, step in enumerate(steps):
        if index >= len(steps) - RECENT:
            signals = [
                step.signals,
                *_file_links(step, {"task": named, **touched}),
                *_neighbour_links(step, steps[:index]),
                *_repeat_links(step, steps[:index]),
            ]
            if step.names & task_names:
                signals.append("name-in-task")
            if step.names_shown & task_names:
                signals.append("shows-name-in-task")
            recent.append(
                {"step": _word(step), "target": step.target, "signals": " ".join(signals)}
            )
        if step.kind in touched:
            touched[step.kind] |= step.files
    changed = touched["edit"] | touched["write"]
    return {
        "history": " ".join(map(_word, steps)),
        "recent": recent,
        "files": {
            "read": len(touched["read"]),
            "changed": len(changed),
            "read_not_changed": len(touched["read"] - changed),
            "written_not_run": len(touched["write"] - touched["run"]),
            "named": len(named),
            "named_not_read": len(named - touched["read"] - changed),
            "named_not_changed": len(named - changed),
        },
    }


@lru_cache(maxsize=16)
def _mentions(task: str) -> tuple[frozenset[str], frozenset[str]]:
    return file_names(task), identifiers(task)


def _word(step: Digest) -> str:
    """Such as `verify:run:test:ok`, with `+` in front for a batched step."""
    ending = "fail" if step.ok is False else "bad" if step.troubled else "ok"
    return f"{'+' if step.batch else ''}{step.focus}:{step.kind}:{step.subject}:{ending}"


def _file_links(step: Digest, known: Mapping[str, Set[str]]) -> list[str]:
    return [
        f"files-{min(len(step.files), 3)}",
        f"shown-{min(len(step.files_shown), 3)}",
        *(f"file-in-{where}" for where, files in known.items() if step.files & files),
        *(f"shows-{where}" for where, files in known.items() if step.files_shown & files),
    ]


def _neighbour_links(step: Digest, earlier: Sequence[Digest]) -> list[str]:
    links = []
    for distance, before in enumerate(reversed(earlier[-3:]), 1):
        if step.files & before.files:
            links.append(f"same-file-{distance}")
        if step.files & before.files_shown:
            links.append(f"file-shown-{distance}")
        if step.names & before.names:
            links.append(f"same-name-{distance}")
        if step.names & before.names_shown:
            links.append(f"name-shown-{distance}")
    return links


def _repeat_links(step: Digest, earlier: Sequence[Digest]) -> list[str]:
    """How the same call went the last time, and what came after it."""
    for index in reversed(range(len(earlier))):
        before = earlier[index]
        if before.kind == step.kind and before.target == step.target:
            return [
                "repeat" if before.input_hash == step.input_hash else "similar",
                "failed-before" if before.ok is False or before.troubled else "worked-before",
                "same-output" if before.output_hash == step.output_hash else "new-output",
                *(f"led-to-{after.focus}" for after in earlier[index + 1 : index + 2]),
            ]
    return []
