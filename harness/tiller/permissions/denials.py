"""Finds the deny rule that a call meets: by its command, its files, its hosts or its MCP tool."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase, translate
from pathlib import Path
from urllib.parse import unquote

import msgspec

from tiller.model.events import ToolCall
from tiller.permissions.commands import CommandPaths, reader_call
from tiller.permissions.paths import protection, resolve
from tiller.permissions.patterns import Match, commands_in, has_option, resembles, resembles_any
from tiller.permissions.rules import (
    DeniedCommand,
    DomainRule,
    McpRule,
    PathRule,
    ascii_host,
    rules_of,
)
from tiller.permissions.script import Part, read_script
from tiller.permissions.syntax import Word
from tiller.permissions.tables import programs
from tiller.permissions.verdicts import UNNAMED_COMMAND, Ruling, denied_by, doubted_by

_MAX_PATH = 1_024
_INSTALLED = frozenset({"node_modules", "site-packages", ".venv", "venv", ".git"})
_PROSE_KEY = re.compile(
    r"(?i)((?<!con)text|contents?|body|message|title|description|comment|query|pattern)s?\Z"
)
_PATH_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def denial(call: ToolCall, deny: Sequence[str], workspace: Path) -> Ruling | None:
    """Denies a match, and asks where one could be hidden. None where no rule can apply."""
    found = [_by_tool(call, deny), _by_host(call, deny), _by_path(call, deny, resolve(workspace))]
    if call.command is not None:
        found.append(command_denial(call.command, deny))
    elif call.kind == "execute" and rules_of(DeniedCommand, deny, "deny"):
        found.append(UNNAMED_COMMAND)
    return min(filter(None, found), key=lambda each: each.verdict != "deny", default=None)


def managed_denial(call: ToolCall, deny: Sequence[str], workspace: Path) -> Ruling | None:
    """Deny wherever an organisation's rule might apply, since the user cannot overrule it."""
    if (found := denial(call, deny, workspace)) is None:
        return None
    if found is UNNAMED_COMMAND:
        return Ruling("deny", "The agent does not say what it runs, and some commands are denied.")
    advice = " Write the command out plainly." if found.verdict == "ask" and call.command else ""
    reason = f"{found.reason} Your organisation set it.{advice}"
    return Ruling("deny", reason, matched=found.matched)


def command_denial(line: str, deny: Sequence[str]) -> Ruling | None:
    """Whether a command line is denied. The verdict is "ask" where Tiller cannot tell."""
    if not (rules := rules_of(DeniedCommand, deny, "deny")):
        return None
    script = read_script(line)
    commands = script.wrapped + [words for part in script.parts for words in commands_in(part)]
    if not script.is_readable:
        commands += _guessed_commands(line, rules)

    def find(wanted: list[str]) -> Match:
        return max((resembles(words, wanted, wary=True) for words in commands), default=Match.NO)

    doubt = None
    for rule in rules:
        match = max(min(map(find, spelling)) for spelling in rule.spellings)
        if match is Match.YES:
            return denied_by(rule.text)
        if match is Match.MAYBE or not script.is_readable:
            doubt = doubted_by(rule.text)
    return doubt


def read_denial(deny: Sequence[str], workspace: Path) -> Callable[[str], bool]:
    """Whether a rule forbids reading a path, made ready for many paths."""
    root, rules = resolve(workspace), rules_of(PathRule, deny, "deny")
    tests = [_covers(rule, root) for rule in rules if rule.denies_reading]
    return lambda path: any(covers(root / path) for covers in tests)


def unreadable_paths(deny: Sequence[str], workspace: Path) -> list[Path]:
    """What a sandbox hides for the rules. Not installed packages, without which nothing runs."""
    rules = [rule for rule in rules_of(PathRule, deny, "deny") if rule.denies_reading]
    patterns = [pattern for rule in rules for pattern in _absolute(rule.pattern, workspace)]
    found = {
        resolve(name)
        for pattern in patterns
        for name in glob.iglob(pattern, recursive=True, include_hidden=True)
        if _INSTALLED.isdisjoint(Path(name.removeprefix(str(workspace))).parts)
    }
    found -= {workspace, *workspace.parents}
    return sorted(path for path in found if found.isdisjoint(path.parents))


def hosts_in(call: ToolCall) -> list[str]:
    """The host of each address that a fetch shows, with any login that precedes it."""
    found = re.findall(r"""(?i)https?://([^\s/?#"]*)""", f"{call.title} {call.input}")
    return [ascii_host(re.sub(r"\.?(?::\d+)?[,']?\Z", "", host).lower()) for host in found]


def paths_in_arguments(call: ToolCall, workspace: Path) -> list[Path]:
    """The existing files and folders that an MCP call's arguments name.

    A server starts in the workspace or the home folder, so a relative name may lead from either.
    Under a key such as `text` or `query`, only an absolute name counts.
    """
    try:
        pending = [("", msgspec.json.decode(call.input or "{}"))]
    except (msgspec.DecodeError, RecursionError):
        return []
    names = set()
    while pending:
        key, value = pending.pop()
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += [(key, item) for item in value]
        elif isinstance(value, str) and 0 < len(value) <= _MAX_PATH and "\0" not in value:
            is_url = value.startswith("file://")
            name = os.path.expanduser(unquote(value[value.find("/", 7) :]) if is_url else value)
            if os.path.isabs(name) or not _PROSE_KEY.search(key):
                names.add(name)
    paths = {folder / name for name in names for folder in (workspace, Path.home())}
    return list(filter(os.path.lexists, paths))


def _guessed_commands(line: str, rules: list[DeniedCommand]) -> Iterator[list[Word]]:
    """In a line that does not parse: the words that follow each denied program's name."""
    names = {Word(words[0]).program for rule in rules for words in rule.spellings[0]}
    for piece in re.split(r"[;&|()`\n]", re.sub(r"""\\\n|['"\\]""", "", line)):
        words = [Word(text) for text in piece.split()]
        starts = [at for at, word in enumerate(words) if word.program in names]
        yield from (words[at : at + 32] for at in starts[:8])


def _by_tool(call: ToolCall, deny: Sequence[str]) -> Ruling | None:
    own = re.match(r"mcp__(.+?)__(\S+)", call.title)  # a server in the agent's own settings
    tool = call.mcp or (f"{own[1]}/{own[2]}" if own else None)
    rules = rules_of(McpRule, deny, "deny")
    return next((denied_by(rule.text) for rule in rules if tool and rule.covers(tool)), None)


def _by_host(call: ToolCall, deny: Sequence[str]) -> Ruling | None:
    if call.kind != "fetch" or not (rules := rules_of(DomainRule, deny, "deny")):
        return None
    hosts = [name for host in hosts_in(call) for name in re.split(r"[@\\]", host)]
    for rule in rules:
        if any(fnmatchcase(f".{host}", f"*.{rule.pattern}") for host in hosts or [""]):
            return denied_by(rule.text)
    return None if hosts else doubted_by(rules[0].text)


def _by_path(call: ToolCall, deny: Sequence[str], workspace: Path) -> Ruling | None:
    if not (rules := rules_of(PathRule, deny, "deny")):
        return None
    read, written, searched = _files(call, workspace)
    is_protected = protection(workspace)
    for rule in rules:
        if any(map(_covers(rule, workspace), read + written if rule.denies_reading else written)):
            return denied_by(rule.text)
        for pattern in (
            _absolute(rule.pattern, workspace) if rule.denies_reading and searched else ()
        ):
            # A search never shows a protected file, so only the others count.
            for name in glob.iglob(pattern, recursive=True, include_hidden=True):
                if any(map(Path(name).is_relative_to, searched)) and not is_protected(name):
                    reason = f"The deny rule “{rule.text}” covers files there. Search a subfolder."
                    return Ruling("deny", reason, matched=(rule.text,))
    return None


def _files(call: ToolCall, workspace: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """What the call names, what of it may be changed, and the folders that it searches."""
    if call.mcp:
        named = paths_in_arguments(call, workspace)
        return named, named, []
    if call.command is None:
        folder = workspace / (call.cwd or "")
        named = [folder / name for name in [*call.paths, *(diff.path for diff in call.diffs)]]
        is_read = call.kind in ("read", "search") and not call.diffs
        folders = [resolve(path) for path in named or [folder] if os.path.isdir(path)]
        # Only the built-in agent's calls have a receipt. Its search leaves denied files out.
        is_unfiltered = call.kind == "search" and call.receipt is None
        return named, [] if is_read else named, folders if is_unfiltered else []
    script = read_script(call.command)
    reach = CommandPaths(workspace, call.cwd, script)
    read, written, searched = reach.paths(script.inputs), reach.paths(script.outputs), []
    for part in script.parts:
        named = reach.named_paths(reach.file_arguments(part))
        read += named
        if resembles_any(part.words, [*programs().writers, *programs().deleters, "sed -i"]):
            written += named
        if _searches_folders(part):
            searched += [resolve(p) for p in named if os.path.exists(p)] or reach.folders
    return read, written, searched


def _searches_folders(part: Part) -> bool:
    if (reading := reader_call(part.words)) is None:
        return False
    is_recursive = any(has_option(reading.arguments, o) for o in ("-r", "-R", "--recursive"))
    return reading.name in ("rg", "git grep") or (reading.name.endswith("grep") and is_recursive)


def _absolute(pattern: str, workspace: Path) -> list[str]:
    """As in .gitignore, a bare name is at any depth. `//` is the disk's root, and `/` may be."""
    root = glob.escape(str(workspace))
    pattern = pattern.removesuffix("/**").rstrip("/") or "."
    if pattern.startswith("~"):
        found = [glob.escape(str(resolve(Path.home()))) + pattern[1:]]
    elif pattern.startswith("/"):
        found = ["/" + pattern.lstrip("/"), root + pattern]
    else:
        found = [f"{root}/{pattern}" if "/" in pattern else f"{root}/**/{pattern}"]
    return [os.path.normpath(each) for each in found]


def _covers(rule: PathRule, workspace: Path) -> Callable[[Path], bool]:
    """Whether the rule names a path or a folder above it, by its own name or through a link."""
    choices = []
    for pattern in _absolute(rule.pattern, workspace):
        tokens = re.findall(r"\*\*/?|\[!?[^\]]+\]|.", pattern, re.DOTALL)
        choices.append("".join(_PATH_WILDCARDS.get(each) or _character(each) for each in tokens))
    matches = re.compile(rf"(?:{'|'.join(choices)})(?:/|\Z)", re.IGNORECASE | re.DOTALL).match

    def covers(path: Path) -> bool:
        names = () if "\0" in str(path) else (os.path.normpath(path), os.path.realpath(path))
        return any(map(matches, names))

    return covers


def _character(token: str) -> str:
    return translate(token)[:-2] if len(token) > 1 else re.escape(token)
