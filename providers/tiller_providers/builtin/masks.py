"""Hides secrets from the model, and keeps the masks that it sees out of the user's files.

Each mask has a tag, as in `[redacted:5d41402a]`. An edit may repeat the masks of its own file, and
they become the real values again. Anywhere else a mask is refused.
"""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from itertools import count

from tiller.base import redaction
from tiller.base.secret_patterns import Span, find_secrets
from tiller.errors import TillerError
from tiller.model.masking import WITHHELD

TAGGED = re.compile(r"\[redacted:[0-9a-f]{8}\]")
UNTAGGED = re.compile(f"{re.escape(redaction.MASK)}|{re.escape(WITHHELD)}")

_SALT = os.urandom(16)  # so that a tag cannot confirm a guessed password
_STAND_IN = "q7Zk2LmX9vB4nR8tW1yH"


class MaskError(TillerError):
    def __init__(self, mask: str) -> None:
        super().__init__(
            f"{mask} is Tiller's mask for a secret, not its value, so nothing was done. Read the "
            "file again and edit around the mask, or let a command take the value from its file."
        )


def masked(text: str, source: str = "", keep: Collection[str] = ()) -> str:
    """Line numbers stay the same. `source` is the path or the command that the text came from."""
    spans = [span for span in _spans(text, source) if text[slice(*span)] not in keep]
    return redaction.replace_spans(text, spans, _mask_for)


def refuse_masks(text: str, has_seen_masks: bool, old: str = "") -> None:
    """Raises MaskError if `text` holds a mask that `old` does not.

    Code may say `[redacted]` for reasons of its own, so that counts only in a secret's place.
    """
    for mask in TAGGED.findall(text):
        if mask not in old:
            raise MaskError(mask)
    if has_seen_masks and _untagged_masks(text) > _untagged_masks(old):
        raise MaskError(redaction.MASK)


class MaskedFile:
    """A file's text with one private-use character for each secret, which no edit can split."""

    def __init__(self, text: str, path: str) -> None:
        self._path = path
        self._symbols: dict[str, str] = {}  # by secret
        unused = (symbol for symbol in map(chr, count(0x100000)) if symbol not in text)

        def symbol_for(secret: str) -> str:
            if secret not in self._symbols:
                self._symbols[secret] = next(unused)
            return self._symbols[secret]

        self.text = redaction.replace_spans(text, list(_spans(text, path)), symbol_for)

    @property
    def has_secrets(self) -> bool:
        return bool(self._symbols)

    def encode(self, written: str) -> str:
        """What the model wrote, in the terms of `text`."""
        symbols = {_mask_for(secret): symbol for secret, symbol in self._symbols.items()}
        return TAGGED.sub(lambda mask: symbols.get(mask[0], mask[0]), written)

    def locate(self, written: str) -> str:
        """As `encode`, for text to look for. The model may know a value, having written it."""
        wanted = self.encode(written)
        if wanted not in self.text:
            for secret in sorted(self._symbols, key=len, reverse=True):
                wanted = wanted.replace(secret, self._symbols[secret])
        return wanted

    def shown(self, text: str) -> str:
        return text.translate({ord(s): _mask_for(secret) for secret, s in self._symbols.items()})

    def restore(self, text: str) -> str:
        """With the real values. One that has lost the name which marked it stays hidden."""
        if not self._symbols:
            return text
        real = text.translate({ord(symbol): secret for secret, symbol in self._symbols.items()})
        still_found = {real[start:end] for start, end in _spans(real, self._path)}
        for secret in self._symbols.keys() - still_found:
            if self._symbols[secret] in text:
                redaction.remember(secret)
        return real


def _spans(text: str, source: str) -> Iterator[Span]:
    for start, end in redaction.secret_spans(text, source):
        if "\n" in text[start:end]:
            yield from (line.span() for line in _key_lines(text, start, end))
        else:
            yield start, end


def _key_lines(text: str, start: int, end: int) -> Iterator[re.Match[str]]:
    """The lines of a private key, but for those that only say where it begins and ends."""
    for line in re.compile(r"\S(?:[^\n]*\S)?").finditer(text, start, end):
        if not re.fullmatch(r".?-----[A-Z0-9 ]+-----", line[0]):
            yield line


def _mask_for(secret: str) -> str:
    tag = hashlib.blake2s(secret.encode(errors="replace"), key=_SALT, digest_size=4).hexdigest()
    return f"[redacted:{tag}]"


def _untagged_masks(text: str) -> int:
    if not UNTAGGED.search(text):
        return 0
    filled = UNTAGGED.sub(_STAND_IN, text)
    return sum(_STAND_IN in filled[start:end] for start, end in find_secrets(filled))
