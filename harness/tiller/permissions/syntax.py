"""Finds every simple command and redirect in a command line.

tree-sitter-bash and bash disagree in corners. So only known shapes are accepted, the space between
nodes is checked, and each word is read again from its source. All else marks the line unreadable.
"""

from __future__ import annotations

import glob
import os
import re
import time
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from tree_sitter import Language, Node

#: Commands: A command line, in bytes. No rule can allow it.
MAX_BYTES = 200_000
#: Commands: Parsing a command line, in seconds. No rule can allow it.
MAX_SECONDS = 0.25  # of CPU time: the parser's error recovery is quadratic
#: Commands: Pipe signs in a command line. No rule can allow it.
MAX_PIPES = 2_000  # a pipeline that never ends takes memory by the square of its length
#: Commands: Syntax nodes in a command line. No rule can allow it.
MAX_NODES = 5_000
#: Commands: Levels of nesting in a command line. No rule can allow it.
MAX_DEPTH = 100

_PIECE_BYTES = 256
_GROUPS = {
    *("program", "list", "pipeline", "subshell", "compound_statement", "negated_command"),
    *("if_statement", "elif_clause", "else_clause", "while_statement", "do_group"),
    *("command_substitution", "process_substitution"),
}
_PUNCTUATION = {
    *(";", "&", "&&", "||", "|", "|&", "!", "(", ")", "{", "}", "$(", "<(", ">("),
    *("if", "then", "elif", "else", "fi", "while", "until", "for", "in", "do", "done"),
}
_RESERVED = {*_PUNCTUATION, "case", "esac", "coproc", "function", "select", "[[", "]]"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_SPACE = re.compile(rb"(?:[ \t\n](?:\\\n)*)*")
_SPACE_IN_LINE = re.compile(rb"(?:[ \t](?:\\\n)*)*")

UNKNOWN = "\0"  # stands for a part that only the running shell knows

_VARIABLE = r"\$(?:\w+|[?$!#@*-]|\{\w+\})"
_PIECE = re.compile(
    rf"""'(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\]|\\.)*)"
    | \\(?P<escaped>[^\n])
    | (?P<variable>{_VARIABLE}|\$'[^'\\]*(?:\\[^'][^'\\]*)*')
    | (?P<bare>[^ \t\n'"`$\\;&|<>()]+|\$\Z)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_IN_QUOTES = re.compile(rf'\\([$`"\\\n])|({_VARIABLE})|(`|\$[({{\[]|\$\\\n)', re.ASCII)


class UnreadableError(Exception):
    """The shell might read this differently than Tiller does."""


class Word(Struct, frozen=True):
    text: str
    pattern: str | None = None  # where the shell will replace it with the names that match
    may_split: bool = False  # it holds an unquoted variable, so it may become several words

    @property
    def is_known(self) -> bool:
        return UNKNOWN not in self.text

    @property
    def is_option(self) -> bool:
        return self.text.startswith("-") and self.text != "-"

    @property
    def program(self) -> str:
        """Its name as a program, wherever it lies. A Mac's disk ignores letter case."""
        return self.text.rpartition("/")[2].casefold()


def read_word(source: str) -> Word:
    """Remove the quoting. In `source`, each substitution has been replaced with UNKNOWN."""
    text, pattern, bare = [], [], []
    position, may_split = 0, False
    while position < len(source):
        if (piece := _PIECE.match(source, position)) is None:
            raise UnreadableError
        position, kind = piece.end(), str(piece.lastgroup)
        value = UNKNOWN if kind == "variable" else piece[kind]
        may_split |= kind != "double" and UNKNOWN in value
        if kind == "double":
            value = _IN_QUOTES.sub(_unquote, value)
        text.append(value)
        pattern.append(value if kind == "bare" else glob.escape(value))
        bare.append(value if kind == "bare" else "'")
    unquoted, home = "".join(bare), ""
    if unquoted == "~" or unquoted.startswith("~/"):
        home, text[0], pattern[0] = os.path.expanduser("~"), text[0][1:], pattern[0][1:]
    elif re.match(r"~|=\w", unquoted):  # another user's home, or zsh's path of a program
        return Word(UNKNOWN)
    between_braces = unquoted.partition("{")[2].rpartition("}")[0]
    if "," in between_braces or ".." in between_braces:
        return Word("".join(text).partition("{")[0] + UNKNOWN, may_split=True)
    is_pattern = "*" in unquoted or "?" in unquoted or "]" in unquoted.partition("[")[2]
    whole = glob.escape(home) + "".join(pattern) if is_pattern else None
    return Word(home + "".join(text), whole, may_split)


def _unquote(special: re.Match[str]) -> str:
    if special[3]:
        raise UnreadableError
    return UNKNOWN if special[2] else special[1].strip("\n")


class Syntax(Struct):
    commands: list[list[Word]] = []  # each with its leading assignments
    inputs: list[Word] = []
    outputs: list[Word] = []
    is_readable: bool = True  # if not, the lists hold only what could be made out


def parse(line: str) -> Syntax:
    source = line.encode(errors="replace")
    is_too_large = len(source) > MAX_BYTES or source.count(b"|") > MAX_PIPES
    root = None if is_too_large or UNKNOWN in line else _tree(source)
    if root is None or root.descendant_count > MAX_NODES:
        return Syntax(is_readable=False)
    walk = _Walk(source)
    edges = source[: root.start_byte] + source[root.end_byte :]
    walk.found.is_readable = not root.has_error and bool(_SPACE.fullmatch(edges))
    walk.visit(root, 0)
    return walk.found


def _tree(source: bytes) -> Node | None:
    """None if it takes too long. The parser is fed in pieces, so that its input can be cut off."""
    from tree_sitter import Parser

    parser = Parser(_bash())
    deadline = time.thread_time() + MAX_SECONDS

    def piece(offset: int, _point: object) -> bytes:
        return source[offset : offset + _PIECE_BYTES] if time.thread_time() < deadline else b""

    tree = parser.parse(piece)
    return tree.root_node if time.thread_time() < deadline else None


@cache
def _bash() -> Language:
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


class _Walk:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self.found = Syntax()

    def visit(self, node: Node, depth: int) -> list[Word] | None:
        """Returns the words of the command that the node ends with, if it ends with one."""
        if depth > MAX_DEPTH:
            self.found.is_readable = False
            return None
        try:
            return self._statement(node, depth + 1)
        except UnreadableError:
            self.found.is_readable = False
            return None

    def _statement(self, node: Node, depth: int) -> list[Word] | None:
        last: list[Word] | None = None
        if node.type in ("command", "declaration_command", "unset_command", "test_command"):
            return self._command(node, depth)
        if node.type == "variable_assignment":
            self.found.commands.append([self._word(node, depth)])
        elif node.type == "redirected_statement":
            self._check_space(node, _SPACE_IN_LINE)
            for child in node.children:
                if child.type in _REDIRECTS:
                    self._redirect(child, last, depth)
                else:
                    last = self.visit(child, depth)
        elif node.type == "for_statement":
            for child in node.children_by_field_name("value"):
                self._word(child, depth)
            variable, body = node.child_by_field_name("variable"), node.children[-1]
            _require(variable is not None and node.children[0].type == "for")
            self.found.commands.append([Word(f"{self._text(variable or node)}={UNKNOWN}")])
            self._check_space(node, _SPACE)
            self.visit(body, depth)
        elif node.type == "comment":
            _require(self._source[: node.start_byte][-1:] in (b"", b" ", b"\t", b"\n", b";"))
        else:
            self._check_space(node, _SPACE)
            for child in node.children:
                last = self.visit(child, depth)
            _require(node.type in _GROUPS or (not node.is_named and node.type in _PUNCTUATION))
        return last

    def _command(self, node: Node, depth: int) -> list[Word]:
        words: list[Word] = []
        self.found.commands.append(words)
        children = node.children
        if node.type == "test_command":
            _require(children[0].type == "[" and len(children) == 3)
            words.append(Word("test"))
            children = children[1].children or [children[1]]
        self._check_space(node, _SPACE_IN_LINE)
        for at, child in enumerate(children):
            if child.type in _REDIRECTS:
                self._redirect(child, words, depth)
                continue
            words.append(self._word(child, depth))
            _require(at == 0 or children[at - 1].end_byte < child.start_byte)
            if child.type == "command_name":
                _require(self._text(child) not in _RESERVED)
                _require("=" not in words[-1].text)  # it would pass for an assignment
        return words

    def _redirect(self, node: Node, command: list[Word] | None, depth: int) -> None:
        parts = [child for child in node.children if child.type != "file_descriptor"]
        operator, rest = parts[0].type, parts[1:]
        if node.type == "heredoc_redirect":
            self._heredoc(node, rest, command, depth)
            return
        self._check_space(node, _SPACE_IN_LINE)
        _require(all(before.end_byte < after.start_byte for before, after in pairwise(rest)))
        words = [self._word(child, depth) for child in rest]
        if operator not in (">&-", "<&-"):
            _require(bool(words))
            target = words.pop(0)
            is_descriptor = operator in (">&", "<&") and re.fullmatch(r"[0-9]+|-", target.text)
            if not is_descriptor and operator != "<<<" and target.text != "/dev/null":
                (self.found.inputs if operator == "<" else self.found.outputs).append(target)
        _require(command is not None or not words)
        if command is not None:
            command += words  # the grammar takes later arguments for more targets

    def _heredoc(self, node: Node, rest: list[Node], words: list[Word] | None, depth: int) -> None:
        _require(len(rest) >= 3 and rest[-1].type == "heredoc_end")
        start, *header, body, end = rest
        for child in header:
            if child.type in _REDIRECTS:
                self._redirect(child, words, depth)
            else:
                self.visit(child, depth)
        marker = re.fullmatch(r"""(['"]?)([\w.-]+)\1""", self._text(start))
        if marker is None or body.type != "heredoc_body":
            raise UnreadableError
        self._check_space(node, _SPACE)
        # Bash starts the text on the next line, and ends it at the first line that is the marker.
        opening, *lines = self._source[start.end_byte : end.end_byte].decode().split("\n")
        _require(start.end_byte + len(opening.encode()) >= (header or [start])[-1].end_byte)
        _require(start.end_byte + len(opening.encode()) < body.start_byte)
        if any(child.type == "<<-" for child in node.children):
            lines = [line.lstrip("\t") for line in lines]
        _require(lines[-1:] == [marker[2]] and marker[2] not in lines[:-1])
        _require(self._source[end.end_byte : end.end_byte + 1] in (b"", b"\n"))
        _require(not opening.endswith("\\"))
        if not marker[1]:
            _require(not re.search(r"`|\$[(\[]|\$\{(?!\w+\})|\\\n", "\n".join(lines)))

    def _word(self, node: Node, depth: int) -> Word:
        pieces, position, pending = [], node.start_byte, [node]
        while pending:
            inner = pending.pop()
            if inner.type not in ("command_substitution", "process_substitution"):
                pending += reversed(inner.children)
                continue
            text = self._text(inner)
            start = inner.end_byte - len(text.lstrip().encode())
            pieces += [self._source[position:start].decode(), UNKNOWN]
            position = inner.end_byte
            self._substitution(inner, text.lstrip(), depth)
        word = read_word("".join(pieces) + self._source[position : node.end_byte].decode())
        # `{name}>file` sets a variable, and a word must end where the shell would end it.
        after = self._source[node.end_byte : node.end_byte + 1]
        _require(after in b" \t\n;&|<>)`" and not (word.text[-1:] == "}" and after in (b"<", b">")))
        return word

    def _substitution(self, node: Node, text: str, depth: int) -> None:
        if text.startswith("`"):
            for child in node.named_children:
                self.visit(child, depth)
            _require(bool(re.fullmatch(r"`[^`\\#'\"\n]*`", text)))
        else:
            self.visit(node, depth)
            _require(not text.startswith("$(("))

    def _check_space(self, node: Node, space: re.Pattern[bytes]) -> None:
        for before, after in pairwise(node.children):
            if not space.fullmatch(self._source, before.end_byte, after.start_byte):
                self.found.is_readable = False

    def _text(self, node: Node) -> str:
        return self._source[node.start_byte : node.end_byte].decode()


def _require(condition: bool) -> None:
    if not condition:
        raise UnreadableError
