"""What a selector may see: small fields, without secrets, e-mail addresses or home paths.

Nobody reads or edits this text, so it masks more than `redaction` does: whatever might be a secret.
"""

import math
import os
import re
import string
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from tiller.base import redaction
from tiller.base.redaction import MASK
from tiller.base.secret_patterns import KEY_FORMAT, find_secrets

MAX_WORD = 500  # a longer word is data
ENTROPY_LIMIT = 4.5  # bits a character

_KEY_BLOCK = re.compile(
    r"(?:-{0,5} ?BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY|PuTTY-User-Key-File-).*?"
    r"(?:END [A-Z0-9 ]{0,20}PRIVATE KEY[A-Z ]{0,6}-{0,5}|\Z)",
    re.DOTALL,
)
_NAME = (
    r"(?:key|token|secret|passw(?:or)?d\w{0,20}|passphrase|(?:db|database|key|_)pass|pwd"
    r"|credentials?|contrase[nñ]a|authorization|cookie)(?:[_-]\w{1,20})?"
)
_NAMED_VALUE = re.compile(
    rf"""({_NAME}["'\]]{{0,2}}[ \t]{{0,40}}(?::=|=>|==?|:)[ \t]{{0,40}}"""
    r"(?:(?:bearer|basic|token) )?"
    r"""|--[\w-]{0,20}(?:key|token|secret|password) |pass(?:word|phrase) is """
    r"""|(?:bearer|password) (?=[^\s\d]{0,40}\d)|(?:-u|--user) [\w.-]{1,40}:)"""
    r"""(?:"[^"\n]*"?|'[^'\n]*'?|\S+)""",
    re.IGNORECASE,
)
# Text with none of these is skipped.
_HINTS = "key token secret pass pwd cred contrase auth cookie bearer -u".split()
_HOME = re.compile(
    r"(?:(?<![\w.-])|(?<=-[A-Z]))/(?:Users|home)/[^/\s\"'`]+|[A-Z]:\\Users\\[^\\\s]+"
)
_SUSPECT_WORD = re.compile(r"(?<!\S)(?:\S{12,}|\S*@\S*)")
_MORE_THAN_A_NAME = re.compile(r"[0-9A-Z@]|[a-z]{16}")
_EMAIL = re.compile(r"(?<![\w.+%'-])[\w.+%'-]+@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}\b")
_URL_PASSWORD = re.compile(r"(?<=://)[^/\s]*:[^/\s]*@")
_TOKEN = re.compile(r"[A-Za-z0-9_+/=-]{20,}")
_REST_OF_TOKEN = r"(?:\.?[\w+/=-])*"
# Unlike elsewhere a sample counts too, as does any long mix of letters and digits.
_KEY = re.compile(
    rf"(?<![A-Za-z0-9])(?:{KEY_FORMAT})|(?=[A-Za-z0-9]{{20}})[A-Za-z]*(?:\d+[A-Za-z]+){{2}}"
)


def scrub(text: str) -> str:
    return _scrub(redaction.mask(text), os.environ.get("HOME", "").rstrip("/"))


@lru_cache(maxsize=2048)
def _scrub(text: str, home: str) -> str:
    if "PRIVATE KEY" in text or "PuTTY" in text:
        text = _KEY_BLOCK.sub(MASK, text)
    text = redaction.replace_spans(text, find_secrets(text), lambda _: MASK)
    lower = text.lower()
    if any(hint in lower for hint in _HINTS):
        text = _NAMED_VALUE.sub(rf"\1{MASK}", text)
    if home and home in text:
        text = re.sub(rf"(?<![\w.-]){re.escape(home)}(?![\w-])", "~", text)
    return _SUSPECT_WORD.sub(_scrub_match, _HOME.sub("~", text))


def _scrub_match(match: re.Match[str]) -> str:
    # Chinese and Japanese prose has no spaces, so its words are the runs of ASCII in it.
    if len(word := match[0]) <= MAX_WORD:
        return _scrub_word(word)
    return re.sub("[!-~]+", lambda run: _scrub_word(run[0][: MAX_WORD + 1]), word)


@lru_cache(maxsize=4096)
def _scrub_word(word: str) -> str:
    if len(word) > MAX_WORD:
        return MASK
    if not _MORE_THAN_A_NAME.search(word):
        return word
    word = _EMAIL.sub("[e-mail]", _URL_PASSWORD.sub(f"{MASK}@", word))
    word = _mask_matches(_KEY, word)
    return _TOKEN.sub(lambda token: MASK if _entropy(token[0]) > ENTROPY_LIMIT else token[0], word)


def _mask_matches(rule: re.Pattern[str], word: str) -> str:
    """A rule may match only the start of a key, so the rest of the token goes too."""
    if not (found := rule.search(word)):
        return word
    rest = re.sub(_REST_OF_TOKEN, "", word[found.end() :], count=1)
    return word[: found.start()] + MASK + _mask_matches(rule, rest)


def _entropy(token: str) -> float:
    shares = [count / len(token) for count in Counter(token).values()]
    return -sum(share * math.log2(share) for share in shares)


#: Decisions: A string that a selector sees, in characters. State is cut; a summary is refused.
MAX_TEXT = 2000
#: Decisions: Items in a list or an object that a selector sees. It is cut.
MAX_ITEMS = 64
#: Decisions: Levels of the state that a selector sees. It is cut.
MAX_DEPTH = 6
CODE_LEFT_OUT = "[code left out]"

_KEY_CHARACTERS = string.ascii_letters + string.digits + "_+/=.@-"
# A fence ends on its own line, or with a line that ends in it. One left open takes all the rest.
_FENCED = re.compile(
    r"(`{3,}+|~{3,}+)(?:[^\n]*?\1|.*?(?:\1[`~]*+[ \t\r]*+$|\Z))", re.DOTALL | re.MULTILINE
)


def redact_state(state: dict[str, Any], fields: list[str]) -> dict[str, Any]:
    """Only the listed fields, bounded and scrubbed."""
    return {name: _bounded(state[name], redact_text, MAX_DEPTH) for name in fields if name in state}


def redact_text(text: str) -> str:
    # Cut after scrubbing, so that the cut cannot leave half of a key unrecognised.
    head = text[: MAX_TEXT * 2]
    if head != text:
        head = head.rstrip(_KEY_CHARACTERS) or head
    return scrub(head)[:MAX_TEXT]


def excerpt(text: str, length: int) -> str:
    """Both ends of a long text. A word that a cut would halve is left out: it may be a key."""
    if len(text) <= length:
        return text
    head, tail = text[: length // 2], text[-length // 2 :]
    return f"{head.rstrip(_KEY_CHARACTERS)} … {tail.lstrip(_KEY_CHARACTERS)}"


def for_hosted(value: Any) -> Any:
    """A state or a summary as a hosted selector may see it: without fenced code."""
    return _bounded(value, _without_code, MAX_DEPTH + 1)


def without_fences(text: str) -> str:
    return _FENCED.sub(CODE_LEFT_OUT, text)


def _without_code(text: str) -> str:
    return without_fences(redact_text(text))


def _bounded(value: Any, redact: Callable[[str], str], depth: int) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple) and depth:
        return [_bounded(item, redact, depth - 1) for item in value[-MAX_ITEMS:]]
    if isinstance(value, dict) and depth:
        items = list(value.items())[:MAX_ITEMS]
        return {redact(str(key)): _bounded(item, redact, depth - 1) for key, item in items}
    return value if isinstance(value, int | float) else None
