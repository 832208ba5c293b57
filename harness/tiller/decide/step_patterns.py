"""The fixed words that describe an agent's step, each with the pattern that detects it."""

import re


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
