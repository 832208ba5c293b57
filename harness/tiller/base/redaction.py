"""Keeps secrets out of what Tiller stores or prints.

`mask` and `masked` take out the keys that Tiller has seen in the environment or the keychain, and
are safe on any text. `mask_secrets` also takes out what merely looks like a secret.
"""

import os
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from tiller.base.secret_patterns import Span, find_secrets, is_cut_key, merged, unfinished

MASK = "[redacted]"
T = TypeVar("T")

_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSW|CREDENTIAL|AUTH(?!OR)|(^|_)PAT$", re.IGNORECASE)
_ONLY_POINTS_TO_ONE = re.compile(r"_(FILE|PATH|DIR|SOCK|URL|BACKEND)$", re.IGNORECASE)
_secrets: list[str] = []  # longest first, so that no key is masked only in part


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _ONLY_POINTS_TO_ONE.search(name)


def remember(secret: str) -> None:
    global _secrets
    # A short value or a plain word, such as "true" or "postgres", would mask ordinary text.
    is_distinctive = len(secret) >= (12 if secret.isalpha() else 8) and secret.isprintable()
    if is_distinctive and secret not in _secrets:
        _secrets = sorted([*_secrets, secret], key=len, reverse=True)


def remember_environment(environment: Mapping[str, str]) -> None:
    for name, value in environment.items():
        if is_secret_name(name):
            remember(value.strip())


def mask(text: str) -> str:
    return _replaced(text, _secrets)


def mask_secrets(text: str, source: str = "", *, typed: bool = False) -> str:
    """The arguments are those of `find_secrets`."""
    return replace_spans(text, secret_spans(text, source, typed=typed), lambda _: MASK)


def mask_title(title: str) -> str:
    """A title may have been cut in the middle of a key."""
    whole = title.removesuffix("…")
    start = len(whole) - unfinished(whole)
    if whole != title and is_cut_key(whole[start:]):
        title = whole[:start] + MASK
    return mask_secrets(title, typed=True)


def secret_spans(text: str, source: str = "", *, typed: bool = False) -> list[Span]:
    return merged(known_spans(text) + find_secrets(text, source, typed=typed))


def known_spans(text: str) -> list[Span]:
    present = (secret for secret in _secrets if secret in text)
    return [found.span() for secret in present for found in re.finditer(re.escape(secret), text)]


def replace_spans(text: str, spans: list[Span], replacement: Callable[[str], str]) -> str:
    pieces, position = [], 0
    for start, end in spans:
        pieces += [text[position:start], replacement(text[start:end])]
        position = end
    return "".join([*pieces, text[position:]])


def masked(value: T, also: Collection[str] = ()) -> T:
    """The same struct, fit to store: its strings hold whole characters and no known key."""
    secrets = sorted([*_secrets, *also], key=len, reverse=True) if also else _secrets
    with suppress(UnicodeEncodeError):
        plain = msgspec.json.encode(value)
        if not any(msgspec.json.encode(secret)[1:-1] in plain for secret in secrets):
            return value
    cleaned: T = _cleaned(value, secrets)
    return cleaned


def whole_characters(text: str) -> str:
    """JSON can spell half of an emoji. Halves that meet are joined, and a lone one is marked."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def unfinished_secret(text: str) -> int:
    """How many characters at the end of a stream could be the start of a key."""
    longest = 0
    for secret in _secrets:
        start = text.find(secret[0], max(0, len(text) - len(secret) + 1))
        while start != -1 and not secret.startswith(text[start:]):
            start = text.find(secret[0], start + 1)
        if start != -1:
            longest = max(longest, len(text) - start)
    return longest


def _replaced(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, MASK)
    return text


def _cleaned(value: Any, secrets: list[str]) -> Any:
    clean = partial(_cleaned, secrets=secrets)
    if isinstance(value, str):
        return _replaced(whole_characters(value), secrets)
    if isinstance(value, list | tuple):
        return type(value)(map(clean, value))
    if isinstance(value, dict):
        return {clean(key): clean(item) for key, item in value.items()}
    if isinstance(value, msgspec.Raw):
        return msgspec.Raw(msgspec.json.encode(clean(msgspec.json.decode(value))))
    if isinstance(value, msgspec.Struct):
        fields = {name: clean(getattr(value, name)) for name in _free_fields(type(value))}
        return msgspec.structs.replace(value, **fields)
    return value


@cache
def _free_fields(kind: type) -> list[str]:
    """The fields to mask. Literals such as `read-only` are skipped, since they are never keys."""
    return [
        field.name
        for field in msgspec.structs.fields(kind)
        if not any(get_origin(each) is Literal for each in (field.type, *get_args(field.type)))
    ]


remember_environment(os.environ)
