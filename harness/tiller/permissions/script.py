"""What a command line really runs, seen through env, sudo, xargs, sh -c and their like."""

import re
from functools import lru_cache
from itertools import takewhile

from msgspec import Struct

from tiller.permissions.syntax import UNKNOWN, Word, parse
from tiller.permissions.tables import Wrapper, programs

#: Commands: Wrappers, such as `env`, around one command. No rule can allow it.
MAX_WRAPPING = 8
#: Commands: Commands in a command line. No rule can allow it.
MAX_PARTS = 500

_SYSTEM_FOLDER = re.compile(r"^(?:/usr)?/bin/(?=[^/]+\Z)")
_ASSIGNMENT = re.compile(r"[^=/\0-][^=/\0]*=")
_SHELL_OPTION = re.compile(r"-[celux]+|--(?:login|norc|noprofile)")


class Part(Struct):
    """One program and its arguments."""

    words: list[Word]  # empty for a bare assignment
    via: list[Word] = []  # what precedes it and changes what it does, such as `sudo`


class Script(Struct):
    parts: list[Part] = []
    wrapped: list[list[Word]] = []  # the wrappers' own command lines, for a rule that denies one
    inputs: list[Word] = []
    outputs: list[Word] = []
    is_readable: bool = True  # if not, it may run more than its parts


@lru_cache(maxsize=256)
def read_script(line: str) -> Script:
    """The result is shared: do not change it."""
    script = Script()
    _add_line(script, line, [], 0)
    return script


def _add_line(script: Script, line: str, via: list[Word], depth: int) -> None:
    syntax = parse(line)
    script.inputs += syntax.inputs
    script.outputs += syntax.outputs
    script.is_readable &= syntax.is_readable
    for words in syntax.commands:
        _add(script, words, via, depth)


def _add(script: Script, words: list[Word], via: list[Word], depth: int) -> None:
    if depth > MAX_WRAPPING or len(script.parts) >= MAX_PARTS:
        script.is_readable = False
        return
    assigned = list(takewhile(lambda word: _ASSIGNMENT.match(word.text), words))
    words, table = words[len(assigned) :], programs()
    via = via + [
        word
        for word in assigned
        if {word.text, word.text.split("=")[0]}.isdisjoint(table.harmless_variables)
    ]
    if any("[" in word.text.split("=")[0] for word in assigned):  # an index is evaluated
        script.is_readable = False
    if not words:
        script.parts.append(Part([], via))
        return
    if not words[0].is_known or words[0].pattern:
        script.is_readable = False
        return
    first = Word(_SYSTEM_FOLDER.sub("", words[0].text))
    words, name = [first, *words[1:]], first.program
    if name in [*table.wrappers, *table.shells, "eval"]:
        script.wrapped.append(words)
    is_genuine = first.text == name  # `./env` could be anything
    if name == "command" and words[1:2] in ([Word("-v")], [Word("-V")]) and is_genuine:
        script.parts.append(Part([Word("type"), *words[2:]], via))
    elif name in table.wrappers and len(words) > 1:
        _add_wrapped(script, words, table.wrappers[name], via, depth)
    elif name == "eval":
        _add_code(script, words[1:], [*via, first], depth)
    elif name in table.shells:
        _add_shell(script, words, via if is_genuine and name != "fish" else [*via, first], depth)
    else:
        script.parts.append(Part(words, via))
        if name == "find":
            _add_found(script, words, via, depth)


def _add_wrapped(
    script: Script, words: list[Word], wrapper: Wrapper, via: list[Word], depth: int
) -> None:
    options: dict[str, str] = {}
    at = 1
    while at < len(words) and words[at].text.startswith("-"):
        text, at = words[at].text, at + 1
        name, _, value = text.partition("=") if text[:2] == "--" else (text[:2], "", text[2:])
        if text == "--":
            break
        if name in wrapper.values and not value and at < len(words):
            value, at = words[at].text, at + 1
        elif name not in wrapper.values and text not in wrapper.flags:
            script.is_readable = False
        options[name] = value
    at += wrapper.operands
    own, inner = words[:at], words[at:]
    script.is_readable &= all(word.is_known and not word.pattern for word in own)
    if not inner:
        script.parts.append(Part(words, via))
        return
    if words[0].program == "xargs":
        slot = options.get("-I")
        inner = [
            Word(word.text.replace(slot, UNKNOWN)) if slot and slot in word.text else word
            for word in inner
        ]
        inner += [] if slot else [Word(UNKNOWN)]
    is_plain = wrapper.plain is not None and options.keys() <= set(wrapper.plain)
    is_genuine = words[0].text == words[0].program
    _add(script, inner, via if is_plain and is_genuine else via + own, depth + 1)


def _add_shell(script: Script, words: list[Word], via: list[Word], depth: int) -> None:
    options = [word.text for word in takewhile(lambda word: word.is_option, words[1:])]
    operands = words[1 + len(options) :]
    are_usual = all(map(_SHELL_OPTION.fullmatch, options))
    if are_usual and operands and any("c" in text for text in options if text[1] != "-"):
        script.is_readable &= not operands[0].text.startswith(("+", "-"))
        _add_code(script, operands[:1], via, depth)
        return
    script.parts.append(Part(words, via))
    # With no script file it runs its input, which cannot be seen from here.
    has_file = bool(operands) and not re.match(r"[-+]|/dev/|/proc/|.*\0", operands[0].text)
    script.is_readable &= (are_usual and has_file) or options in (["--version"], ["-n"])


def _add_code(script: Script, words: list[Word], via: list[Word], depth: int) -> None:
    if any(word.pattern for word in words):
        script.is_readable = False
    _add_line(script, " ".join(word.text for word in words), via, depth + 1)


def _add_found(script: Script, words: list[Word], via: list[Word], depth: int) -> None:
    """The commands of `find -exec`."""
    remaining = iter(words)
    for word in remaining:
        if word.text in ("-exec", "-execdir", "-ok", "-okdir"):
            inner = takewhile(lambda word: word.text not in (";", "+"), remaining)
            named = [Word(word.text.replace("{}", f"./{UNKNOWN}"), word.pattern) for word in inner]
            _add(script, named, via, depth + 1)
