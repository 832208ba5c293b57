"""The rule that "always allow" keeps for a command.

It is the whole command and nothing else, unless grants.toml says that the arguments only choose
what is worked on, as those of a test runner do.
"""

import re
import shlex
from collections.abc import Iterable

from tiller.base.redaction import mask
from tiller.permissions.commands import reader_call
from tiller.permissions.patterns import (
    commands_in,
    is_interpreter,
    python_module,
    resembles_any,
    split_git,
)
from tiller.permissions.rules import AllowedCommand, fits, read_rule
from tiller.permissions.script import Part
from tiller.permissions.syntax import Word
from tiller.permissions.tables import grant_scopes, programs
from tiller.permissions.verdicts import ONLY

MAX_RULE = 200  # characters, so that a prompt can show all of it
_MAX_RUNNERS = 4


def rule_for(part: Part) -> str | None:
    """The rule to keep for a command, or None if no rule would be both safe and useful."""
    start = _runners_end(part.words)
    inner = part.words[start:]
    if (variables := _variables(part.via)) is None or not inner or _is_never_kept(inner):
        return None
    for template in grant_scopes().templates:
        if _start_length(part.words, [template]) == len(part.words):
            return ONLY + variables + template
    count = _open_length(inner)
    is_open = count > 0 and not is_unusual(part, Part(part.words[: start + count]))
    kept = part.words[: start + count] if is_open else part.words
    text = variables + shlex.join(word.text for word in kept)
    if len(text) > MAX_RULE or not text.isprintable() or any(word.pattern for word in kept):
        return None
    if mask(text) != text:  # a key must not be stored
        return None
    return text if is_open else ONLY + text


def narrowed(grant: str) -> str:
    """A stored rule as it applies. Releases up to 0.2.0 kept wide ones, such as `git checkout`."""
    rule = read_rule(grant, "allow")
    if not isinstance(rule, AllowedCommand) or rule.is_whole or rule_for(rule.part) == grant:
        return grant
    return ONLY + grant


def is_unusual(part: Part, rule: Part) -> bool:
    """Whether it has an option such as `--amend`, which the rule lacks."""
    given, ruled = list(commands_in(part)), list(commands_in(rule))
    return any(
        any(resembles_any(words, [entry]) for words in given)
        and not any(resembles_any(words, [entry]) for words in ruled)
        for entry in grant_scopes().unusual
    )


def _variables(via: list[Word]) -> str | None:
    """The assignments as a rule spells them. None if anything else precedes the command."""
    text = ""
    for word in via:
        found = re.fullmatch(r"(\w+)=(.*)", word.text, re.ASCII)
        if not (found and word.is_known) or re.fullmatch(grant_scopes().never_variables, found[1]):
            return None
        text += f"{found[1]}={shlex.quote(found[2])} "
    return text


def _runners_end(words: list[Word]) -> int:
    """Where the command starts that `uv run`, `python -m` and their like run."""
    at = 0
    for _ in range(_MAX_RUNNERS):
        at += 2 if python_module(words[at:]) else _start_length(words[at:], grant_scopes().runners)
        if words[at : at + 1] == [Word("--")]:
            at += 1
    return at


def _is_never_kept(words: list[Word]) -> bool:
    table = programs()
    never = [*grant_scopes().never, *table.deleters, *table.runners, *table.wrappers]
    if words[0].is_option or resembles_any(words, never):
        return True
    if (reader := reader_call(words)) and words[0].text != "git":
        return not reader.only_reads
    if is_interpreter(words[0]):  # with no script it runs any code
        has_script = len(words) > 1 and not re.match(r"-|/dev/", words[1].text)
        return not has_script and not _start_length(words, grant_scopes().open)
    if words[0].program == "git":  # its settings can name a program to run
        own, rest = split_git(words[1:])
        return not rest or any(word.text.startswith(("-c", "--config")) for word in own)
    return False


def _open_length(words: list[Word]) -> int:
    """How many words say what is done, whatever follows. Zero if the rest matters too."""
    scopes = grant_scopes()
    if reader := reader_call(words):
        is_plain = reader.only_reads and reader.reader.only is None
        return _start_length(words, [reader.name]) if is_plain else 0
    named = [Word(words[0].text.rpartition("/")[2]), *words[1:]]  # as in .venv/bin/pytest
    if count := _start_length(named, scopes.open):
        return count
    at = 1
    while at + 1 < len(words) and words[at].text.partition("=")[0] in scopes.package_options:
        at += 1 if "=" in words[at].text else 2
    if count := _start_length(named[:1] + words[at:], scopes.launchers):
        return _job_end(words, at + count - 1)
    is_script = "/" in words[0].text and not words[0].text.startswith("/")
    if not (is_interpreter(words[0]) or is_script):
        return 0
    script = 1 if is_interpreter(words[0]) else 0
    name = words[script].program
    if re.fullmatch(scopes.job_scripts, name):
        return script + 1
    return 0 if name in ("gradlew", "mvnw", "rake") else _job_end(words, script + 1)


def _job_end(words: list[Word], at: int) -> int:
    is_job = at < len(words) and re.fullmatch(grant_scopes().jobs, words[at].text)
    return at + 1 if is_job else 0


def _start_length(words: list[Word], entries: Iterable[str]) -> int:
    """The length of the longest entry that the words start with."""
    starts = (
        [Word(text, text if "*" in text else None) for text in entry.split()] for entry in entries
    )
    fitting = (s for s in starts if len(s) <= len(words) and all(map(fits, words, s)))
    return max(map(len, fitting), default=0)
