"""File names on a disk that ignores letter case or Unicode form, as a Mac's does."""

import os
import tempfile
import unicodedata
from contextlib import suppress
from pathlib import Path


def ignores_case(folder: Path) -> bool:
    """Probes the folder itself, which may be on another volume than its parent."""
    with suppress(OSError):
        names = set(os.listdir(folder))
        for name in names:
            if name.isascii() and name.swapcase() != name:
                return name.swapcase() not in names and os.path.lexists(folder / name.swapcase())
        with tempfile.NamedTemporaryFile(dir=folder, prefix=".tiller-", suffix=".tmp") as probe:
            return os.path.lexists(folder / os.path.basename(probe.name).swapcase())
    return False


def folded(name: bytes | str) -> str:
    """The same for all spellings of a name."""
    return unicodedata.normalize("NFD", os.fsdecode(name)).casefold()


def real_path(path: Path | str) -> Path:
    """With links resolved, and each part spelled as its folder lists it."""
    below_root = os.fsencode(os.path.realpath(path))[1:]
    return Path("/", os.fsdecode(Spellings(Path("/")).on_disk(below_root)))


class Spellings:
    """Looks up names below a folder. Each listing is read once, so use it while nothing changes."""

    def __init__(self, folder: Path) -> None:
        self._base = os.path.join(bytes(folder), b"")
        self._listings: dict[bytes, set[bytes]] = {}
        self._folded: dict[bytes, dict[str, bytes]] = {}

    def on_disk(self, name: bytes) -> bytes:
        """Parts that do not exist stay as they are."""
        found = b""
        for part in name.split(b"/"):
            if part not in self._listing(found) and os.path.lexists(self._base + found + part):
                if found not in self._folded:
                    self._folded[found] = {folded(each): each for each in self._listing(found)}
                part = self._folded[found].get(folded(part), part)
            found += part + b"/"
        return found[:-1]

    def _listing(self, folder: bytes) -> set[bytes]:
        if folder not in self._listings:
            self._listings[folder] = set()
            with suppress(OSError):
                self._listings[folder] = set(os.listdir(self._base + folder))
        return self._listings[folder]


def as_on_disk(path: Path) -> Path:
    """A user or a model types a plain space where a name has another, as macOS's screenshots do."""
    if " " not in str(path) or os.path.lexists(path):
        return path
    found = Path(path.anchor)
    for part in path.parts[1:]:
        if " " in part and not os.path.lexists(found / part):
            with suppress(OSError, ValueError):  # there is no such name, or there are several
                (part,) = [name for name in os.listdir(found) if _plain_spaces(name) == part]
        found /= part
    return found


def _plain_spaces(name: str) -> str:
    return "".join(" " if unicodedata.category(letter) == "Zs" else letter for letter in name)
