"""Labels, counts, sizes, money and times in words, the same wherever they are shown."""

import re
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path

_SPACES_AND_JOINERS = re.compile("[\u00a0\u1680\u2000-\u200a\u200c\u200d\u202f\u205f\u3000]")


def sentence_case(word: str) -> str:
    """A status, family or mode as a label."""
    words = word.replace("_", " ").replace("-", " ")
    return words[:1].upper() + words[1:]


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 1]}…"


def is_showable(text: str) -> bool:
    """As `isprintable`, but with every kind of space, and the joiners of emoji and of Persian."""
    return text.isprintable() or _SPACES_AND_JOINERS.sub("", text).isprintable()


def words_in(text: str) -> list[str]:
    """Runs of letters and digits, in any script, with their case folded."""
    return re.findall(r"[^\W_]+", text.casefold())


@lru_cache(maxsize=16_384)
def stem(word: str) -> str:
    """The English stem of a lower-case word: "migrate" and "migrations" have the same."""
    import snowballstemmer

    return str(snowballstemmer.stemmer("english").stemWord(word))


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(names: Sequence[str], limit: int) -> str:
    listed, more = ", ".join(names[:limit]), len(names) - limit
    return f"{listed} and {more:,} more" if more > 0 else listed


def size_in_words(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def money(dollars: float | None, *, estimated: bool | None = False) -> str:
    if dollars is None:
        return "unknown"
    if estimated:
        return f"about {money(dollars)}"
    return f"${dollars:.2f}" if dollars >= 0.01 or dollars == 0 else f"${dollars:.6f}".rstrip("0")


def duration(seconds: float | None, missing: str = "unknown") -> str:
    if seconds is None:
        return missing
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 or not seconds else "<1 ms"
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:,.1f} h"


def local_time(stamp: str) -> str:
    return f"{datetime.fromisoformat(stamp).astimezone():%Y-%m-%d %H:%M:%S}"


def near_time(when: datetime) -> str:
    """Local time, with the weekday unless it is today, and the date if it is a week away."""
    when = when.astimezone()
    days = abs((when.date() - datetime.now().date()).days)
    return f"{when:{'%H:%M' if not days else '%a %H:%M' if days < 7 else '%b %d %H:%M'}}"


def from_home(path: str) -> str:
    """With ~ for the user's home folder."""
    whole, home = Path(path), Path.home()
    return f"~/{whole.relative_to(home)}" if home in whole.parents else path
