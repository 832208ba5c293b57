"""Compares a command with a deny rule or a table's entry, however either is spelled."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from msgspec import Struct

from tiller.permissions.script import MAX_WRAPPING, Part, read_script
from tiller.permissions.syntax import UNKNOWN, Word
from tiller.permissions.tables import Grammar, programs, readers, synonyms

_MAX_RUNNER_WORDS = 64
_MAX_REWRITTEN = 1_000  # characters of one argument
_GIT_INDIRECTION = re.compile(r"(?i)alias\.|include|\0")


class Match(IntEnum):
    NO = 0
    MAYBE = 1  # it depends on what only the running shell or the program knows
    YES = 2


class _Command(Struct):
    program: str
    arguments: list[Word]
    git_options: list[Word] = []  # those before the subcommand
    is_joined: bool = False  # as in `git-push`, which cannot be an alias


class _Operand(Struct):
    word: Word
    follows_option: bool  # so it may be that option's value
    is_value: bool = False  # it surely is


class _Arguments(Struct):
    options: list[str] = []  # each by its first name in the table, if it is there
    operands: list[_Operand] = []
    may_hide_options: bool = False


def resembles(words: list[Word], rule: Sequence[str], *, wary: bool = False) -> Match:
    """Whether it has the rule's program, subcommands, options and operands.

    With `wary`, an alias or a short option that the tables do not know gives MAYBE.
    """
    if "*" in (wanted := " ".join(rule).removeprefix("./")):  # it may span words, as in `*prod*`
        line = " ".join(word.text for word in words).removeprefix("./")
        if fnmatchcase(line, wanted):
            return Match.YES
    return _resembles(_forms(words), tuple(rule), wary)


def resembles_any(words: list[Word], rules: Iterable[str]) -> Match:
    """Whether the command resembles any entry of a table. Entries need no quoting."""
    forms = _forms(words)
    return max((_resembles(forms, tuple(r.split()), False) for r in rules), default=Match.NO)


def has_option(arguments: list[Word], option: str) -> Match:
    """Whether it has the option, also in a cluster (-rf), shortened (--forc) or with a value."""
    texts = [word.text.partition("=")[0] for word in arguments if word.is_option]
    if option.startswith("--"):
        is_there = any(len(text) > 2 and option.startswith(text) for text in texts)
    else:
        letters = {letter for text in texts if text[:2] != "--" for letter in text[1:]}
        is_there = option in texts or (len(option) <= 4 and letters.issuperset(option[1:]))
    if is_there:
        return Match.YES
    could_be = any(word.text[:1] in (UNKNOWN, "-") and not word.is_known for word in arguments)
    return Match.MAYBE if could_be else Match.NO


def split_git(arguments: list[Word]) -> tuple[list[Word], list[Word]]:
    """Git's own options, then the subcommand and the rest."""
    at = 0
    while at < len(arguments) and arguments[at].is_option:
        at += 2 if arguments[at].text in programs().git_values else 1
    return arguments[:at], arguments[at:]


def commands_in(part: Part, depth: int = 0) -> Iterator[list[Word]]:
    """The command itself, and those that it may run, as `uv run` and `python -m` do."""
    yield part.words
    if module := python_module(part.words):
        yield module
    if part.words[:2] == [Word("uv"), Word("pip")]:
        yield part.words[1:]
    if depth < MAX_WRAPPING and resembles_any(part.words, programs().runners) is Match.YES:
        for at, word in enumerate(part.words[1:_MAX_RUNNER_WORDS], 1):
            yield part.words[at:]
            if re.search(r"\s", word.text):
                code = re.sub(r"^[\w-]+=", "", word.text).replace(UNKNOWN, "$_")
                for inner in read_script(code).parts:
                    yield from commands_in(inner, depth + 1)


def python_module(words: list[Word]) -> list[Word]:
    """What `python -m` runs, as a command of its own."""
    is_module = words[1:2] == [Word("-m")] and words[0].program.startswith("python")
    return words[2:] if is_module else []


def is_interpreter(word: Word) -> bool:
    return word.program.rstrip("0123456789.") in programs().interpreters + programs().shells


def _resembles(forms: list[_Command], rule: tuple[str, ...], wary: bool) -> Match:
    pairs = ((form, wanted) for wanted in _rule_forms(rule) for form in forms)
    return max(
        (_compare(form, wanted, wary) for form, wanted in pairs if _is_program(form, wanted)),
        default=Match.NO,
    )


def _is_program(command: _Command, rule: _Command) -> bool:
    bare = command.program.partition("@")[0].rstrip("0123456789.")  # python3.12, vercel@latest
    return rule.program in (bare, command.program) or (
        "*" in rule.program and fnmatchcase(command.program, rule.program)
    )


def _forms(words: list[Word]) -> list[_Command]:
    """The command as it is written, and under each usual name that an alias in it stands for."""
    if not words:
        return []
    command = _Command(words[0].program, words[1:])
    if command.program.startswith("git-"):
        command = _Command("git", [Word(command.program[4:]), *command.arguments], is_joined=True)
    if command.program == "git":
        command.git_options, command.arguments = split_git(command.arguments)
    forms = [command]
    for alias, (program, *subcommands) in _aliases().get(command.program, []):
        if (rest := _without(command.arguments, alias)) is not None:
            forms.append(_Command(program, [*map(Word, subcommands), *rest], command.git_options))
    # `python manage.py` is `./manage.py`, and `python -m pip` is `pip`.
    if is_interpreter(words[0]) or command.program in ("source", "."):
        script = python_module(words) or words[1:]
        if script and not script[0].is_option and "*" not in script[0].text:
            forms.append(_Command(script[0].program, script[1:]))
    return forms


@lru_cache(maxsize=1_024)
def _rule_forms(rule: tuple[str, ...]) -> list[_Command]:
    if rule and re.search(r"/\*+\Z", rule[0]):  # any program of a folder: its name says nothing
        return []
    forms = _forms(list(map(Word, rule)))
    # `yarn run build` is `yarn build`, but `yarn run` is not all of `yarn`.
    return forms[:1] + [f for f in forms[1:] if f.arguments or f.program != forms[0].program]


@cache
def _aliases() -> dict[str, list[tuple[list[str], list[str]]]]:
    """By program: the rest of each alias, and the command that it stands for."""
    found: dict[str, list[tuple[list[str], list[str]]]] = {}
    for name, aliases in synonyms().aliases.items():
        for program, *rest in map(str.split, aliases):
            found.setdefault(program, []).append((rest, name.split()))
    return found


def _without(arguments: list[Word], alias: list[str]) -> list[Word] | None:
    """The other arguments, if the alias's words are among them and its subcommands come first."""
    wanted, rest = list(alias), list[Word]()
    for word in arguments:
        if wanted and word.text.replace("--", "-", 1) == wanted[0]:
            del wanted[0]
            continue
        may_be_value = bool(rest) and rest[-1].is_option
        if wanted and not (word.is_option or may_be_value):
            return None
        rest.append(word)
    return None if wanted else rest


def _compare(command: _Command, rule: _Command, wary: bool) -> Match:
    if not rule.arguments:
        given = command.git_options
        return min(
            (has_option(given, w.text) for w in rule.git_options if w.is_option), default=Match.YES
        )
    if rule.program in programs().wrappers and not rule.arguments[0].is_option:
        inner = tuple(word.text for word in rule.arguments)
        starts = range(min(len(command.arguments), _MAX_RUNNER_WORDS))
        found = (_resembles(_forms(command.arguments[at:]), inner, wary) for at in starts)
        return max(found, default=Match.NO)
    match = _compare_arguments(command, rule, wary)
    if command.program != "git" or match is Match.YES:
        return match
    is_indirect = any(_GIT_INDIRECTION.search(word.text) for word in command.git_options)
    is_unknown = any(w.text not in synonyms().git_commands.split() for w in command.arguments[:1])
    is_alias = wary and is_unknown and not command.is_joined
    return Match.MAYBE if is_indirect or is_alias else match


def _compare_arguments(command: _Command, rule: _Command, wary: bool) -> Match:
    grammar, depth = _grammar(rule)
    given, wanted = _read(command.arguments, grammar), _read(rule.arguments, grammar)
    # The rule's subcommands must come first. What follows an option or a `*` may be anywhere.
    texts = [operand.word.text for operand in wanted.operands]
    ends = [at for at, o in enumerate(wanted.operands) if o.follows_option or texts[at] == "*"]
    count = min([len(texts), *ends]) if depth is None else depth
    matches = [_leads_with(given.operands, texts[:count], grammar)]
    for text in texts[count:]:
        if text != "*":
            match = max((_is_operand(o.word, text) for o in given.operands), default=Match.NO)
            is_left_open = grammar.defaults and _leaves_open(given, len(texts))
            matches.append(max(match, Match(is_left_open)))
    for option in wanted.options:
        if option != "--" or rule.arguments[-1].text == "--":
            matches.append(_has(command, given, option, grammar, wary))
    return min(matches)


def _grammar(rule: _Command) -> tuple[Grammar, int | None]:
    """How to read the arguments, and how many are subcommands if the table says."""
    names = [rule.program, *(word.text for word in rule.arguments[:2])]
    for depth in reversed(range(len(names))):
        if grammar := synonyms().commands.get(" ".join(names[: depth + 1])):
            return grammar, None if grammar.subcommands else depth
    takes_files = rule.program in [*readers(), *programs().writers, *programs().deleters]
    return Grammar(), 0 if takes_files else None


def _read(arguments: list[Word], grammar: Grammar) -> _Arguments:
    found, names = _Arguments(), _option_names(tuple(grammar.options))
    follows_option = is_value = has_ended = False

    def add(word: Word, *, is_option: bool, is_value: bool = False) -> None:
        for text in _rewritten(word.text, grammar):
            if text.startswith("-") and (is_option or text != word.text):
                found.options.append(text)
            else:
                each = word if text == word.text else Word(text)
                found.operands.append(_Operand(each, follows_option, is_value))

    for word in arguments:
        if not word.is_known and not has_ended:
            could_be_option = not is_value and re.match(r"\0|-[^=]*\0", word.text)
            found.may_hide_options |= word.may_split or bool(could_be_option)
        if is_value or has_ended or not word.is_option:
            add(word, is_option=False, is_value=is_value)
            follows_option, is_value = word.text.startswith("+"), False  # as in `cargo +nightly`
            continue
        options, value = _split_option(word.text, grammar)
        follows_option = True
        for option in options:
            add(Word(option), is_option=True)
        if value is not None:
            add(Word(value), is_option=False, is_value=True)
            follows_option = False
        is_value = value is None and options[-1] in names and names[options[-1]][1]
        has_ended = word.text == "--" and bool(grammar.options) and not grammar.subcommands
    return found


def _split_option(text: str, grammar: Grammar) -> tuple[list[str], str | None]:
    """The options in one word, and the value that is attached to the last."""
    names = _option_names(tuple(grammar.options))
    name, is_assigned, attached = text.partition("=")
    value = attached if is_assigned else None
    if text == "--":
        return [text], None
    if grammar.single_dash:
        return ["-" + name.lstrip("-")], value
    if name in names:
        return [names[name][0]], value
    if name.startswith("--"):
        return [names[each][0] for each in names if each.startswith(name)] or [name], value
    if not grammar.options:  # `-name` may be one option or four
        return [name], value
    options = []
    for at, letter in enumerate(text[1:], 2):
        option, takes_value = names.get(f"-{letter}", (f"-{letter}", False))
        options.append(option)
        if takes_value:
            return options, text[at:] or None
    return options, None


@cache
def _option_names(options: tuple[str, ...]) -> dict[str, tuple[str, bool]]:
    """Each name, with the option's first name and whether it takes a value."""
    groups = [(entry.rstrip("=").split(), entry.endswith("=")) for entry in options]
    return {name: (group[0], takes_value) for group, takes_value in groups for name in group}


def _rewritten(text: str, grammar: Grammar) -> list[str]:
    texts = [text]
    for pattern, meaning in grammar.rewrites.items() if len(text) <= _MAX_REWRITTEN else ():
        found = [(each, re.fullmatch(pattern, each)) for each in texts]
        texts = [new for old, m in found for new in (m.expand(meaning).split() if m else [old])]
    return texts


def _has(command: _Command, given: _Arguments, option: str, grammar: Grammar, wary: bool) -> Match:
    names = _option_names(tuple(grammar.options))
    if option in given.options:
        return Match.YES
    if "*" in option:
        spellings = given.options + [n for n in names if names[n][0] in given.options]
        if any(fnmatchcase(name, option) for name in spellings):
            return Match.YES
    unlisted = [Word(name) for name in given.options if name not in names and UNKNOWN not in name]
    if not grammar.single_dash and option not in names:
        if has_option(unlisted, option) is Match.YES:
            return Match.YES
        if wary and any(_may_be_same(word.text, option) for word in unlisted):
            return Match.MAYBE
    doubt, everything = grammar.doubts.get(option), command.git_options + command.arguments
    is_doubted = doubt and any(re.fullmatch(doubt, word.text) for word in everything)
    return Match.MAYBE if is_doubted or given.may_hide_options else Match.NO


def _may_be_same(given: str, wanted: str) -> bool:
    """Most programs take a long option's first letter for its short name."""
    if given.startswith("--") == wanted.startswith("--"):
        return not given.startswith("--") and sorted(given) == sorted(wanted)
    long, short = (given, wanted) if given.startswith("--") else (wanted, given)
    is_initial = len(long) > 2 and len(short) <= 4 and long[2].lower() in short.lower()
    return is_initial or long[1:] == short


def _leads_with(operands: list[_Operand], wanted: list[str], grammar: Grammar) -> Match:
    """A word after an option may be its value, so it may be passed over."""
    found, best = 0, Match.YES
    for operand in operands:
        if found == len(wanted):
            break
        if operand.is_value:
            continue
        text = operand.word.text
        is_short = grammar.abbreviates and not found and len(text) > 2
        if is_short and wanted[0].startswith(text):
            found += 1
        elif match := _is_operand(operand.word, wanted[found]):
            if match is Match.MAYBE and not operand.word.is_known:
                return match  # it may hold the remaining words too
            found, best = found + 1, min(best, match)
        elif not operand.follows_option and not text.startswith("+"):
            return Match.NO
    return best if found == len(wanted) else Match.NO


def _is_operand(word: Word, wanted: str) -> Match:
    text, wanted = (os.path.normpath(each).casefold() for each in (word.text or " ", wanted or " "))
    text = text[1:] if text.startswith("//") else text
    if text == wanted or fnmatchcase(text, wanted):
        return Match.YES
    if not word.is_known:
        start = word.text.partition(UNKNOWN)[0].removeprefix("./").casefold()
        return Match(wanted.startswith(start))
    if word.pattern and text.count("/") == wanted.count("/"):
        return Match(fnmatchcase(wanted, text))
    # Another path to the same file, such as an absolute one.
    return Match(text.startswith(("/", "../")) and text.endswith(f"/{wanted}"))


def _leaves_open(given: _Arguments, count: int) -> bool:
    """Whether git picks the branches to push, as in `git push` or `git push origin HEAD`."""
    texts = [operand.word.text for operand in given.operands if not operand.is_value]
    return len(texts) < min(count, 3) or bool({"HEAD", "@", "--all"} & {*texts, *given.options})
