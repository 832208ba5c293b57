"""When the user gave commands in a folder's terminal, so that a turn does not claim their work."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from tiller.base.files import FILE_CLOCK_NS
from tiller.base.paths import data_folder

CLAIM_SECONDS = 2  # how long after a command a change may be the user's
_KEPT = 5000


class TypedCommands:
    """Only times are kept, in a file, since another Tiller may be running the turn."""

    def __init__(self, workspace: Path) -> None:
        name = hashlib.sha256(bytes(workspace)).hexdigest()[:32]
        self._file = data_folder("typed") / name
        self._times: list[int] = []
        with suppress(OSError, ValueError):
            self._times = [int(word) for word in self._file.read_bytes().split()]

    def note(self) -> None:
        now = time.time_ns()
        with suppress(OSError):
            if len(self._times) > 2 * _KEPT:
                self._times = self._times[-_KEPT:]
                self._file.write_bytes(b"".join(b"%d\n" % each for each in self._times))
            with self._file.open("ab") as file:
                file.write(b"%d\n" % now)

    def explain(self, moment: int | None) -> bool:
        return moment is not None and any(
            -FILE_CLOCK_NS <= moment - each <= CLAIM_SECONDS * 10**9 for each in self._times
        )
