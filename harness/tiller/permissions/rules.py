"""Reads an allow or a deny rule, in Tiller's spelling or another tool's, or says why it cannot."""

import re
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, TypeVar

from msgspec import Struct

from tiller.permissions.patterns import Match, resembles_any
from tiller.permissions.script import Part, read_script
from tiller.permissions.syntax import Word, parse
from tiller.permissions.tables import programs
from tiller.permissions.verdicts import ONLY
from tiller.settings.schema import Settings

Side = Literal["allow", "deny"]

# Tools by the names that Claude Code, Gemini CLI, Qwen Code, OpenCode, Cursor and Copilot use.
_TOOLS = {
    "exact": "Bash",
    "prefix": "Shell ShellTool run_shell_command shell_command exec_command",
    "read": "Read ReadFile ReadFileTool read_file read_many_files ReadManyFilesTool",
    "edit": "Edit Write MultiEdit NotebookEdit EditTool WriteFile WriteFileTool write_file",
    "fetch": "WebFetch WebFetchTool web_fetch webfetch",
    "mcp": "Mcp",
    "other": "WebSearch websearch web_search google_web_search Glob Grep LS Task Agent Skill "
    "SlashCommand TodoWrite todowrite NotebookRead BashOutput KillShell ExitPlanMode "
    "AskUserQuestion PowerShell list_directory search_file_content grep_search save_memory "
    "write_todos external_directory doom_loop glob edit replace",
}
_KINDS = {name: kind for kind, names in _TOOLS.items() for name in names.split()}
_ANY_CASE = {name.lower(): kind for name, kind in _KINDS.items() if kind != "other"}
_STAR = "\ue000"  # stands in for a `*` in a program's name, which the shell parser would refuse
_ONE_COMMAND = (
    "A rule is the start of one command, such as “git status”, "
    "with no pipe, redirect or second command."
)


class AllowedCommand(Struct):
    text: str
    part: Part
    is_whole: bool  # it takes no further arguments
    has_variants: bool  # it ended in `:*`, so `test` also covers `test:unit`

    def covers(self, part: Part) -> bool:
        """Word for word, so that nothing can be slipped in before the rule's last word."""
        wanted, words = self.part.words, part.words
        if part.via != self.part.via or len(words) < len(wanted):
            return False
        if self.is_whole and len(words) > len(wanted):
            return False
        last = words[len(wanted) - 1]
        is_variant = self.has_variants and fits(last, Word("", f"{wanted[-1].text}:*"))
        return all(map(fits, words, wanted[:-1])) and (is_variant or fits(last, wanted[-1]))


class DeniedCommand(Struct):
    text: str
    spellings: list[list[list[str]]]  # each lists commands that must all be in the line


class McpRule(Struct):
    text: str
    pattern: str

    def covers(self, tool: str) -> bool:
        return fnmatchcase(tool.lower(), self.pattern)


class DomainRule(Struct):
    text: str
    pattern: str


class PathRule(Struct):
    text: str
    pattern: str
    denies_reading: bool


class Unusable(Struct):
    text: str
    problem: str

    @property
    def message(self) -> str:
        return f"The rule “{self.text}” can have no effect. {self.problem}"


Rule = AllowedCommand | DeniedCommand | McpRule | DomainRule | PathRule | Unusable
R = TypeVar("R", bound=Rule)


def rules_of(kind: type[R], texts: Iterable[str], side: Side) -> list[R]:
    return [rule for text in texts if isinstance(rule := read_rule(text, side), kind)]


def unusable_rules(settings: Settings) -> list[Unusable]:
    """The rules that cannot be applied. They are reported, and the settings still load."""
    deny = [*settings.managed.deny, *settings.permissions.deny]
    allow = settings.permissions.allow
    return rules_of(Unusable, deny, "deny") + rules_of(Unusable, allow, "allow")


def denied_prefixes(deny: Iterable[str]) -> list[str]:
    """The deny rules that are plain starts of commands, for an agent's own rule system."""
    spellings = [rule.spellings[0] for rule in rules_of(DeniedCommand, deny, "deny")]
    starts = {" ".join(commands[0]) for commands in spellings if len(commands) == 1}
    return sorted(start for start in starts if "*" not in start)


def ascii_host(host: str) -> str:
    """As a request spells it, so that both spellings of a name meet the same rule."""
    with suppress(UnicodeError):
        return host.encode("idna").decode()
    return host


def fits(word: Word, wanted: Word) -> bool:
    """A wildcard stays within one word, and stands for no option and no way out of a folder."""
    if wanted.pattern is None or word.pattern:
        return word == wanted and not (word.pattern and word.text == "*")
    is_plain = word.is_known and word.is_option == wanted.is_option
    return is_plain and ".." not in word.text.split("/") and fnmatchcase(word.text, wanted.pattern)


@lru_cache(maxsize=4_096)
def read_rule(text: str, side: Side) -> Rule:
    rule = text.strip()
    if found := re.fullmatch(r"(?is)mcp:(.*)|mcp__(.*)", rule):
        return _mcp(text, found[1] if found[2] is None else found[2].replace("__", "/", 1))
    if re.fullmatch(r"mcp_[\w*-]+|[\w-]+__[\w*-]+", rule):
        return Unusable(text, "Write a rule for an MCP tool as “mcp:SERVER/TOOL”.")
    if rule.startswith(ONLY.strip()):
        return _command(text, rule.removeprefix(ONLY.strip()), side, is_whole=True)
    if call := re.fullmatch(r"([A-Za-z_]\w*)\s*\((.*)\)", rule, re.DOTALL):
        return _tool(text, call[1], call[2].strip(), side)
    if rule in _KINDS:
        return _tool(text, rule, "", side)
    if entry := re.fullmatch(r"""["']?(.*?)["']?\s*[:=]\s*["']?(?:allow|deny|ask)["']?,?""", rule):
        return Unusable(text, f"Write only “{entry[1]}”, in the allow or the deny list.")
    if (named := re.fullmatch(r"(\w+):\s*([^*\s].*)", rule)) and named[1].lower() in _ANY_CASE:
        return _tool(text, named[1], named[2], side)
    return _command(text, rule, side, is_whole=False)


def _tool(text: str, name: str, argument: str, side: Side) -> Rule:
    kind = _ANY_CASE.get(name.lower())
    if name == "prefix_rule":
        listed = re.search(r"\[([^\[\]]*)\]\s*(?:,\s*\w|,?\s*\Z)", argument)
        start = " ".join(re.findall(r"""["']([^"']*)["']""", listed[1])) if listed else ""
        return Unusable(text, f"Write the command's start, such as “{start or 'git push'}”.")
    if kind in ("exact", "prefix"):
        is_whole = name == "Bash" and not argument.endswith("*")
        return _command(text, argument or "*", side, is_whole=is_whole)
    if kind == "mcp":
        return _mcp(text, argument.replace(":", "/", 1))
    if kind == "fetch":
        domain = argument.removeprefix("domain:").strip().lower().rstrip(".") if argument else "*"
        if re.fullmatch(r"[\w*.-]+", domain):
            return DomainRule(text, ascii_host(domain))
        return Unusable(text, "Name a host alone, as in “WebFetch(domain:example.com)”.")
    if kind in ("read", "edit") and side == "deny":
        if re.match(r"!|.*\{.*,.*\}", argument):
            return Unusable(text, "Write one rule for each path, with no braces and no “!”.")
        return PathRule(text, argument or "**", kind == "read")
    if kind == "read":
        return Unusable(text, "The project's files can be read without a rule. Remove it.")
    if kind == "edit":
        return Unusable(text, "To allow edits, choose the access level “edit”. Remove the rule.")
    return Unusable(
        text,
        f"Tiller has no rules for the tool “{name}”. Remove it, or name a command, an MCP tool, "
        "Read(PATH), Edit(PATH) or WebFetch(domain:HOST).",
    )


def _mcp(text: str, name: str) -> Rule:
    server, _, tool = (each.strip() for each in name.lower().partition("/"))
    if not re.fullmatch(r"[\w*?.\[\]-]+", server) or "(" in tool:
        return Unusable(text, "Write it as “mcp:SERVER” or “mcp:SERVER/TOOL”.")
    return McpRule(text, f"{server}/{tool or '*'}")


def _command(text: str, line: str, side: Side, *, is_whole: bool) -> Rule:
    line = re.sub(r"\$HOME\b|\$\{HOME\}", "~", line.strip()) if side == "deny" else line.strip()
    has_variants = not is_whole and bool(re.search(r"\S:\*\Z", line))
    if not is_whole:
        line = re.sub(r"(?<=\S)\s*[ :]\*\Z", "", line)
    if problem := _mistaken_for_command(line):
        return Unusable(text, problem)
    if side == "deny":
        return _denied(text, line, has_variants)
    if line.startswith("*"):
        return Unusable(text, "Name the program. To allow all, choose the access level “full”.")
    script = read_script(re.sub(r"""^[^\s'"]+""", lambda name: name[0].replace("*", _STAR), line))
    is_simple = len(script.parts) == 1 and not (script.inputs or script.outputs)
    if not (is_simple and script.is_readable and script.parts[0].words):
        return Unusable(text, _ONE_COMMAND)
    (first, *rest), via = script.parts[0].words, script.parts[0].via
    if not all(word.is_known for word in [*via, *rest]):
        return Unusable(text, "Write it out, with no variable or braces.")
    if _STAR in first.text:
        first = Word(name := first.text.replace(_STAR, "*"), name)
    if resembles_any([first, *rest], programs().irreversible) is Match.YES:
        return Unusable(text, "What cannot be undone is asked, except at the access level “full”.")
    return AllowedCommand(text, Part([first, *rest], via), is_whole, has_variants)


def _mistaken_for_command(line: str) -> str | None:
    """What to write instead, where the shell would parse the text but it names no program."""
    first = line.partition(" ")[0]
    if re.match(r"https?://|domain:", first):
        return "For a web host, write “WebFetch(domain:example.com)”."
    if line == first and re.fullmatch(r"\*\*/.*|.*/\*\*|.*/|\*?\.\w[\w.*]*", line):
        return f"For files, deny “Read({line})” or “Edit({line})”."
    if re.match(r"/?\^", first):
        return "A rule is no regular expression. Write the command's start, where * is any text."
    if re.match(r"[-“‘]|[\w.]+:.", first) or re.search(r"\A[^'\"]*, ", line):
        return "Write one command for each rule, starting with its program."
    return None


def _denied(text: str, line: str, has_variants: bool) -> Rule:
    syntax = parse(line)
    words = [word for command in syntax.commands for word in command]
    if not (syntax.is_readable and words) or syntax.inputs or syntax.outputs:
        return Unusable(text, "A deny rule names a command, such as “git push”, with no redirect.")
    if not all(word.is_known for word in words) or any("=" in c[0].text for c in syntax.commands):
        return Unusable(text, "Write it out, with no variable or braces.")
    commands = [[word.text for word in command] for command in syntax.commands]
    spellings = [commands]
    if has_variants and len(last := commands[-1]) > 1 and not words[-1].is_option:
        spellings.append([*commands[:-1], [*last[:-1], f"{last[-1]}:*"]])
    return DeniedCommand(text, spellings)
