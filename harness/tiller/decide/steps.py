"""Summarises the built-in agent's steps for the focus family, without any file content."""

import re
from collections.abc import Mapping, Sequence, Set
from functools import lru_cache
from typing import Any

from msgspec import Struct

from tiller.base import redaction
from tiller.decide.state import scrub
from tiller.model.enums import Focus


class Patterns:
    def __init__(self, patterns: dict[str, str]) -> None:
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}

    def found(self, text: str) -> list[str]:
        return [name for name, pattern in self._patterns.items() if pattern.search(text)]

    def first(self, text: str, default: str) -> str:
        return next(iter(self.found(text)), default)


# The kind of a shell command that only reads, and of one that changes something.
READING = Patterns({"search": r"(^|&& |; )(ls|find|grep|rg|tree|fd|git grep)\b"})
CHANGING = Patterns(
    {
        "vcs": r"\b(git|gh) ",
        "edit": r"\b(sed|perl|patch) ",
        "write": r"(?<!2)>(?!&| ?/dev/)|\btee ",
        "fs": r"\b(rm|mv|cp|mkdir|touch|chmod|ln) ",
    }
)

# What a step is about, by its path or command. The first that fits counts.
SUBJECT = Patterns(
    {
        "pr": r"\bgh pr ",
        "push": r"\bgit push",
        "commit": r"\bgit commit",
        "stage": r"\bgit add",
        "diff": r"\bgit (diff|status)",
        "git": r"\b(git|gh) ",
        "remove": r"^rm ",
        "doc": r"\.(mdx?|rst|txt)\b",
        "scratch": r"repro|debug|(^| )(verify|check|test)_\w+\.py",
        "patch": r"(^| )\w*(fix|patch|apply|edit)\w*\.py",
        "test": r"test|\bspec\b",
        "lint": r"lint|fmt|format|prettier|ruff|biome|\bvet\b",
        "build": r"build|tsc|typecheck|mypy|compile",
        "config": r"\.(json|toml|ya?ml)\b",
    }
)

# In output, in lower case.
OUTPUT = Patterns(
    {
        "error": r"error|exception|fatal|panic",
        "traceback": r"^traceback|\n ?file \"",
        "assertion": r"assert",
        "syntax-error": r"syntaxerror|indentationerror|unexpected (token|eof)|unterminated",
        "name-error": r"nameerror|importerror|modulenotfound|undefined|cannot find|not used",
        "failed": r"(?<!\b0 )fail|✗|✘|❌",
        "passed": r"\bpass|✓|✔|✅",
        "ok": r"\bok\b",
        "success": r"success|\bdone\b|complete|compiled|\bbuilt\b",
        "none-failed": r"\b(0|no) (fail|error|issue|problem)",
        "test-count": r"\bran \d+ test|\d+ (passed|failed|pass|tests)",
        "warning": r"warn|deprecat",
        "missing": r"no such file|not found|does not exist|no module",
        "no-match": r"^no (match|files)",
        "usage": r"usage:|unknown (option|flag|command)|unrecognized|invalid",
        "refused": r"denied|rejected|blocked|interrupt|not allowed",
        "timeout": r"timed out|timeout",
        "background": r"background|still running|pending|in_progress",
        "stale-read": r"not been read|since (it was )?read",
        "edit-miss": r"to replace|failed to find|matches of",
        "reproduced": r"reproduc|\bbug\b|\bissue\b",
        "fixed": r"fixed|correct|expected|verified",
        "diff": r"^diff --git|\n@@ ",
        "diff-stat": r"files? changed",
        "changes": r"not staged|untracked|modified:|(^|\n) ?(m|a|\?\?) \S",
        "clean": r"nothing to commit|up.to.date",
        "ahead": r"\bahead\b",
        "conflict": r"conflict|<<<<<<<",
        "pushed": r"\w -> \w|set up to track",
        "pull-request": r"/pull/\d",
        "commit": r"^\[\S+ [0-9a-f]{7}",
        "log": r"^[0-9a-f]{7,12} ",
        "location": r"\.\w{1,4}[:(]\d+",
        "numbered": r"^\d+[:\-\t →]",
        "top-of-file": r"^(1[:\t →]|import |from |package |#!)",
        "definition": r"\b(def|class|func|function) \w",
        "return": r"\breturn\b[^\n]*$",
        "json": r"^[\[{]\s*[\"{\]]",
        "tests": r"tests?[/_.]",
    }
)
TROUBLE = {"error", "traceback", "failed"}

# In the text that an edit or a script carries.
TEXT = Patterns(
    {
        "imports": r"(^|\n)\W{0,3}(import|from|use|require)\b|(^|\n)\W*\"[\w./-]+\"\n",
        "defines": r"\b(def|class|func|function) \w",
        "declares": r"\b(interface|type|struct|enum|const) \w",
        "exports": r"\bexport ",
        "asserts": r"assert|expect\(|\b(it|test|describe)\(|func Test|def test",
        "comments": r"^\W{0,3}(//|/\*|# )",
        "heading": r"(^|\n)\W?##+ ",
        "returns": r"\breturn\b",
        "markup": r"</?[A-Za-z]+[ >]",
        "prints": r"print\(|console\.log|Printf|DEBUG",
        "rewrites": r"open\(|\.replace\(|readlines|read_text",
        "indented": r"^[+-]?(\t|  )",
        "nested": r"^[+-]?(\t\t|      )",
    }
)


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
    is_pattern = tool == "grep" or (tool == "search" and not READING.found(head))
    target = "" if is_pattern or kind in {"delegate", "other"} else head[:TARGET_LENGTH]
    if ok and kind in {"edit", "write"} and " " not in target:
        output = ""  # the success message differs between agents, and says nothing more
    ending = _output_signals(output)
    return Digest(
        focus,
        kind,
        SUBJECT.first(target, "code"),
        ok,
        focus == "verify" and not TROUBLE.isdisjoint(ending) and "none-failed" not in ending,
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
        return READING.first(head, "read")
    return CHANGING.first(head, "setup") if focus == "implement" else "run"


def _input_signals(first_line: str, text: str) -> list[str]:
    signals = []
    if text:
        signals += ["text", *(f"text-{sign}" for sign in TEXT.found(text.lstrip("@\n")))]
    if lines := _LINE_RANGE.search(first_line):
        signals.append(f"range-{_scale(abs(int(lines[2]) - int(lines[1])))}")
    return signals


def _output_signals(output: str) -> list[str]:
    output = re.sub(r"[ \t]+", " ", output).strip().lower()
    lines = output.splitlines()
    signals = [f"output-{_scale(len(output))}", f"lines-{_scale(len(lines) * 8)}"]
    signals += OUTPUT.found(output)
    signals += [f"last-{sign}" for sign in OUTPUT.found("".join(lines[-1:]))]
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
